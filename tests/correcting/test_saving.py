"""A saved correction is whole or refused, and its options are what scikit-learn and NumPy users expect."""

import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.utils.validation import check_is_fitted

import evenhand as eh
from benchmarks.books import with_proxy
from support import book

SAMPLES = sorted(path for path in Path(__file__).parents[1].glob("samples/corrections-*/*") if path.stem != "prices")
ROWS = with_proxy(np.random.default_rng(0), 1_500)
BOOK = book(ROWS, factors=["car"])
GONE = object()


def places(part, path=()):
    """The path to each part, and to the last entry of each list and of each table of labels."""
    keys = list(part) if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else []
    for key in keys[-1:] if isinstance(part, list) or path[-1:] == ("members",) else keys:
        yield (*path, key), part[key]
        yield from places(part[key], (*path, key))


def damages(saved):
    """Each path into the state with a damage to do there, and whether it can never be part of a sound file."""
    for path, part in places(saved["fitted"], ("fitted",)):
        if isinstance(part, float):
            yield path, float("inf" if len(path) % 2 else "nan"), True
        if isinstance(part, int) and not isinstance(part, bool):
            yield path, part + 1_000, False
        if isinstance(part, list) and part:
            yield from ((path, shorter, False) for shorter in (part[:-1], []))
        if isinstance(part, dict):
            yield from ((path, nothing, False) for nothing in (None, GONE))


def written(saved, path, value, file):
    *outer, last = path
    holder = changed = json.loads(json.dumps(saved))
    for key in outer:
        holder = holder[key]
    if value is GONE:
        del holder[last]
    else:
        holder[last] = value
    file.write_text(json.dumps(changed))
    return file


def quotes_for(sample):
    if sample.stem == "thresholds":
        return pl.DataFrame({"score": 640, "sex": ["Female", "Male"]})
    return pl.DataFrame(json.loads((sample.parent / "prices.json").read_text())["rows"])


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_damaged_sample_is_refused_on_loading_or_gives_finite_prices(sample, tmp_path):
    saved, rows, refused = json.loads(sample.read_text()), quotes_for(sample), 0
    for path, value, is_never_sound in damages(saved):
        try:
            loaded = eh.load(written(saved, path, value, tmp_path / "damaged.json"))
        except eh.InputError:
            refused += 1
            continue
        assert not is_never_sound, path
        loaded.unseen = "average"
        quoted = loaded.transform(rows, notes=True)
        # A group without exposure has no curve, and in a file without a checksum any group may seem to be one.
        is_idle = quoted[f"{loaded.column}_note"].str.contains("no exposure in the fit").fill_null(False)
        assert (quoted[loaded.column].cast(float).is_finite().fill_null(False) | is_idle).all(), (path, value)
    assert refused > 0


def test_any_change_to_the_figures_of_a_new_file_is_refused_and_saving_it_again_is_not(tmp_path):
    fix = eh.Wasserstein().fit(BOOK)
    saved, file = json.loads(fix.to_json()), tmp_path / "fix.json"
    for path, value in [(("fitted", "rule", "curves", 1), None), (("fitted", "level"), 2.0)]:
        with pytest.raises(eh.InputError, match="not a whole saved correction"):
            eh.load(written(saved, path, value, file))
    file.write_text(fix.to_json().replace('"scale": ', '"scale": 1e999, "_": '))
    with pytest.raises(eh.InputError, match="holds 1e999"):
        eh.load(file)
    file.write_text(json.dumps(saved, sort_keys=True, indent=2).replace(".0,", ","), encoding="utf-16")
    assert eh.load(file).transform(ROWS).equals(fix.transform(ROWS))


@pytest.mark.parametrize(
    "fix",
    [
        eh.Multicalibration(rounds=np.int64(2), bands=np.uint8(4), blind=np.True_, credibility=np.float32(50)),
        eh.Multicalibration(rounds=np.array(1), credibility=np.inf),
        eh.Responsibility(dial={np.str_("car"): np.float32(0.5)}, strength=np.float16(0.5)),
        eh.MarginallyFair(distribution="scenarios", scenarios=np.array([[0, 0.9], [1, 0.07], [5, 0.03]]), alpha=0.95),
    ],
    ids=lambda fix: fix.method,
)
def test_numpy_typed_options_save_and_load(fix, tmp_path):
    with warnings.catch_warnings(action="ignore", category=eh.EvenhandWarning):
        fix.fit(book(ROWS, accountable=["car"]))
        loaded = eh.load(fix.save(tmp_path / "fix.json"))
        assert loaded.transform(ROWS).equals(fix.transform(ROWS))
    assert loaded.settings == fix.settings


def test_set_params_checks_the_options_and_forgets_the_fit():
    fix = eh.Wasserstein().fit(BOOK)
    check_is_fitted(fix)
    with pytest.raises(ValueError, match='Did you mean "strength"'):
        fix.set_params(strenght=0.5)
    with pytest.raises(ValueError, match="strength must be"):
        fix.set_params(strength=2)
    assert fix.set_params(strength=np.float64(0.5)) is fix
    with pytest.raises(NotFittedError):
        check_is_fitted(fix)
    assert fix.fit(BOOK).to_json() == eh.Wasserstein(strength=0.5).fit(BOOK).to_json()


def test_a_clone_is_unfitted_and_keeps_the_users_fitted_model():
    model = LinearRegression().fit(ROWS.select("age").to_pandas(), ROWS["price"])
    portfolio = book(ROWS, factors=["car", "age"])
    fix = eh.DiscriminationFree(model=model, adjust=False).fit(portfolio)
    other = clone(fix)
    assert (other == fix, other.__sklearn_is_fitted__()) == (True, False)
    assert other.fit(portfolio).to_json() == fix.to_json()
