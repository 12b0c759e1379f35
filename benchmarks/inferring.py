"""The races of inferred race: `infer_race` against surgeo, and an audit against one with race known."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from numpy.testing import assert_allclose

import evenhand as eh
from benchmarks.books import RATED_FACTORS, RATED_ROLES, fully_rated
from benchmarks.race_books import NAMES
from benchmarks.timing import Race
from evenhand.book.examples import invented_people
from evenhand.book.race.census import COUNTS, FIRST_LISTED, Census
from evenhand.book.race.inference import COLUMNS


def inferring_race():
    from surgeo import BIFSGModel

    people = invented_people(np.random.default_rng(0), 1_000_000).drop("race")
    # Each side gets its own kind of frame, and has read its tables.
    columns, peer = people.to_pandas(), BIFSGModel()
    roles = {part: part for part in people.columns}
    eh.infer_race(people.head(), **roles)

    def agree(ours, theirs):
        assert len(ours) == len(theirs)
        agree_on_bisg(people.head(100_000))

    yield Race(
        "Race from surname, first name and ZIP code, 1M people",
        "surgeo `BIFSGModel`",
        lambda: eh.infer_race(people, **roles),
        lambda: peer.get_probabilities(columns["first_name"], columns["surname"], columns["zip_code"]),
        agree,
        target=10,
        repeats=3,
        clock=time.process_time,
    )


def agree_on_bisg(people):
    """surgeo has the tables of 2010, and first names from another source. So it is given ours, and no first name."""
    from surgeo import SurgeoModel

    def as_frame(table, shares):
        return pd.DataFrame(shares[FIRST_LISTED:], index=table.keys.to_list(), columns=COUNTS)

    peer, surnames, areas = SurgeoModel(), Census()["surnames"], Census()["zip_codes"]
    peer._PROB_RACE_GIVEN_SURNAME = as_frame(surnames, surnames.people / np.maximum(surnames.sizes, 1)[:, None])
    peer._PROB_GEO_GIVEN_RACE = as_frame(areas, areas.people / areas.totals)
    # surgeo takes such endings for suffixes, and gives nothing for an unlisted name.
    people = people.filter(~people["surname"].str.contains("(?i)(jr|sr|iii|iv)$"))
    theirs = peer.get_probabilities(people["surname"].to_pandas(), people["zip_code"].to_pandas())[list(COUNTS)]
    ours = eh.infer_race(people, surname="surname", zip_code="zip_code", smoothing=0).select(COLUMNS).to_numpy()
    answered = theirs.notna().all(axis=1).to_numpy()
    assert answered.mean() > 0.85
    assert_allclose(ours[answered], theirs[answered], rtol=1e-9)


def inferred_audit():
    """The same people, with their race held and with it inferred."""
    rng, rows = np.random.default_rng(0), 200_000
    people = invented_people(rng, rows, areas=2_000)
    book = fully_rated(rng, rows).drop("group").with_columns(people)
    score = (pl.col("price").rank() / rows).round(4)
    book = book.with_columns(score=score, referred=score > 0.8, claimed=pl.col("claims") > 0)
    of_prices = RATED_ROLES | {"protected": []}
    of_decisions = {"score": "score", "decision": "referred", "outcome": "claimed", "factors": RATED_FACTORS}
    groups = NAMES, {"protected": ["race"]}

    def agree(*results):
        assert results[0]["rows"] == results[1]["rows"]

    def in_python(roles):
        return {"rows": eh.audit(eh.Portfolio(book, **roles)).scope.rows_used}

    with tempfile.TemporaryDirectory() as place:
        book.write_csv(file := Path(place, "book.csv"))

        def command(roles):
            config = Path(place, "roles.toml")
            config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in roles.items()))
            words = [sys.executable, "-m", "evenhand", "audit", file, "--config", config, "--out", Path(place, "out")]
            subprocess.run(words, check=True, capture_output=True)
            return json.loads(Path(place, "out", "result.json").read_text(encoding="utf-8"))

        for kind, roles in (("prices", of_prices), ("decisions", of_decisions)):
            for where, run in (("`evenhand audit`", command), ("`eh.audit`", in_python)):
                job = f"{where} of 200,000 {kind} with race inferred"
                yield Race(job, "race known", *(partial(run, roles | each) for each in groups), agree, 1 / 2, repeats=3)
