"""Books that come with their rating table, and a way to multiply such a table out that shares no code with Evenhand."""

import csv
import itertools
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.tariff_books import POSTCODE_ROLES

LONG_ROLES = POSTCODE_ROLES | {"factors": ["postcode", "cover", "age", "bonus", "power"]}
BELGIAN_ROLES = {
    "price": "premium",
    "outcome": "nclaims",
    "exposure": "expo",
    "protected": ["sex"],
    "factors": ["coverage", "fuel", "ageph", "power", "bm", "region", "occupation"],
}
_EDGES = {"ageph": [26, 30, 35, 45, 55, 65], "power": [40, 55, 75, 100]}
_OCCUPATIONS = {"building": 0.1, "driving": 0.17, "office": 0.3, "retail": 0.4, "teaching": 0.5, "care": 0.6}
"""About the share of women in each."""


def by_hand(table, rows):
    """The price of each row from the CSV of a rating table."""
    price, fees, minimum = np.ones(len(rows)), 0.0, 0.0
    with Path(table).open(encoding="utf-8", newline="") as file:
        lines = list(csv.DictReader(file))
    texts = rows.cast(pl.String)
    for line in lines:
        figure, applies = float(line["relativity"]), np.ones(len(rows), bool)
        fees += figure * (line["factor"] == "(add)")
        minimum += figure * (line["factor"] == "(minimum)")
        if line["factor"] in ("(add)", "(minimum)"):
            continue
        for ending in (each for each in ("", "_2") if line.get(f"factor{each}") and line["factor"] != "(base)"):
            name, low, below = (line.get(part + ending) for part in ("factor", "from", "below"))
            if low or below:
                applies &= rows[name].is_between(float(low or "-inf"), float(below or "inf"), "left").to_numpy()
            else:
                applies &= (texts[name] == line[f"level{ending}"]).to_numpy()
        price[applies] *= figure
    return np.maximum(price + fees, minimum)


def write_table(path, base, terms, *, fee=0.0, minimum=0.0):
    """`terms` gives each factor's relativities by level. A band is a pair of ends, and two factors are a pair too."""

    def named(factor, level, ending):
        if not isinstance(level, tuple):
            return {f"factor{ending}": factor, f"level{ending}": str(level)}
        text = f"{level[0] or 'any'} to below {level[1] or 'any'}"
        return {
            f"factor{ending}": factor,
            f"level{ending}": text,
            f"from{ending}": level[0],
            f"below{ending}": level[1],
        }

    lines = [{"factor": "(base)", "relativity": base}]
    for factor, relativities in terms.items():
        for level, relativity in relativities.items():
            parts = zip(factor, level, ("", "_2"), strict=True) if isinstance(factor, tuple) else [(factor, level, "")]
            lines.append(
                {key: cell for part in parts for key, cell in named(*part).items()} | {"relativity": relativity}
            )
    lines += [{"factor": "(add)", "level": "policy fee", "relativity": fee}] * bool(fee)
    lines += [{"factor": "(minimum)", "relativity": minimum}] * bool(minimum)
    pl.DataFrame(lines, infer_schema_length=None).write_csv(path)
    return path


def bands(edges):
    return list(itertools.pairwise([None, *edges, None]))


def postcode_tariff(rows):
    """The base and the terms of a book from `by_postcode`: a rate for each postcode, times one for each cover."""
    covers = dict(zip("UVWXY", (0.75, 0.9, 1.0, 1.2, 1.6), strict=True))
    rates = rows.group_by("postcode").agg(rate=(pl.col("price") / pl.col("cover").replace_strict(covers)).first())
    rates = dict(rates.sort("postcode").rows())
    base = rates[rows["postcode"].mode().min()]
    return base, {"cover": covers, "postcode": {name: rate / base for name, rate in rates.items()}}


def with_long_table(rng, rows, path):
    """Such a book with three more factors that its claims follow, a fee and a minimum. Its table goes to `path`."""
    base, terms = postcode_tariff(rows)
    age, bonus, power = (rng.integers(0, levels, len(rows)) for levels in (12, 23, 8))
    by_age, by_bonus, by_power = 0.96 ** np.arange(-4, 8), 1.03 ** np.arange(-11, 12), 1.05 ** np.arange(-3, 5)
    terms["age"] = dict(zip(bands(list(range(23, 78, 5))), by_age, strict=True))
    terms |= {"bonus": dict(enumerate(by_bonus)), "power": dict(enumerate(by_power))}
    write_table(path, base, terms, fee=10.0, minimum=80.0)
    more = pl.Series(by_age[age] * by_bonus[bonus] * by_power[power])
    price = (pl.col("price") * more + 10).clip(80).round(2)
    return rows.with_columns(price, pl.col("loss") * more, age=18 + 5 * age, bonus=bonus, power=power)


def belgian(rng, rows, path, *, effect=1.0):
    """beMTPL97 with a tariff that is fitted to its numbers of claims, and written to `path`.

    Each driver gets an occupation, which reveals their sex and says nothing else. With an `effect`, women claim that
    many times as often as they did, so the fit makes occupation a proxy. The bonus-malus scale is not fitted.
    """
    is_woman, women = (rows["sex"] == "female").to_numpy(), np.array(list(_OCCUPATIONS.values()))
    sizes = np.array([0.35, 0.25, 0.15, 0.08, 0.08, 0.09])
    of_women, of_men = (rng.choice(6, len(rows), p=each / each.sum()) for each in (sizes * women, sizes * (1 - women)))
    more = rng.poisson((effect - 1) * is_woman * rows["expo"].to_numpy() * rows["premium"].to_numpy() / 1309)
    rows = rows.with_columns(
        pl.col("nclaims") + pl.Series(more),
        occupation=pl.Series(list(_OCCUPATIONS)).gather(np.where(is_woman, of_women, of_men)),
        region="R" + (pl.col("postcode") // 1000).cast(pl.String),
    )
    levels, codes = {}, {}
    for name in ("coverage", "fuel", "ageph", "power", "region", "occupation"):
        if name in _EDGES:
            levels[name], codes[name] = bands(_EDGES[name]), np.searchsorted(_EDGES[name], rows[name], side="right")
        else:
            levels[name], codes[name] = np.unique(rows[name].to_numpy().astype(str), return_inverse=True)
    scale = (1.055 ** np.arange(23)).round(2)
    expected, claims = rows["expo"].to_numpy() * scale[rows["bm"].to_numpy()], rows["nclaims"].to_numpy()
    fitted = {name: np.ones(len(each)) for name, each in levels.items()}
    for name in [*levels] * 10:
        step = np.bincount(codes[name], claims) / np.bincount(codes[name], expected)
        fitted[name], expected = fitted[name] * step, expected * step[codes[name]]
    fitted["power"] = np.maximum.accumulate(fitted["power"])
    bases = {name: fitted[name][np.bincount(codes[name]).argmax()] for name in levels}
    terms = {name: dict(zip(levels[name], (fitted[name] / bases[name]).round(3), strict=True)) for name in levels}
    terms["bm"] = dict(enumerate(scale))
    young, strong = bands([26]), bands([100])
    terms["ageph", "power"] = {
        cell: 1.1 if cell == (young[0], strong[1]) else 1.0 for cell in itertools.product(young, strong)
    }
    write_table(path, round(2000 * np.prod(list(bases.values())), 2), terms, fee=15.0, minimum=150.0)
    return rows.with_columns(premium=by_hand(path, rows.select(BELGIAN_ROLES["factors"])).round(2))
