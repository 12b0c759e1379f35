"""The race between `infer_race` and surgeo."""

import time

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import evenhand as eh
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
