"""Prints the tables, and redraws the charts, of the worked examples in the docs.

python -m benchmarks.studies [STUDY ...]
"""

import argparse
import itertools
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import evenhand as eh
from benchmarks.books import REAL_BOOKS, data_folder
from benchmarks.table_books import postcode_tariff, write_table
from benchmarks.tariff_books import POSTCODE_ROLES, by_postcode, log_error, true_ratio
from evenhand.book.sample import Sample
from evenhand.documents.charts import number
from evenhand.documents.drawing import ACCENT, to_svg

IMAGES = Path(__file__).parents[1] / "docs" / "images"
MOTOR_BOOKS = {
    "ausprivauto0405": REAL_BOOKS["ausprivauto0405"] | {"claim_count": "ClaimNb"},
    "beMTPL97": REAL_BOOKS["beMTPL97"]
    | {
        "claim_count": "nclaims",
        "factors": ["coverage", "fuel", "use", "fleet", "postcode", "bm", "power", "ageph", "agec"],
    },
}


def motor_book(name, **roles):
    rows = pl.read_parquet(data_folder() / f"{name}.parquet")
    return rows, eh.Portfolio(rows, **(MOTOR_BOOKS[name] | roles))


def print_table(header, rows):
    print(
        "", *("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows)), "", sep="\n"
    )


def estimate(result, metric, **fields):
    return result.table.filter(metric=metric, **fields)["estimate"][0]


def insensitive():
    for name in MOTOR_BOOKS:
        rows, book = motor_book(name)
        fixes = {
            "Discrimination-free": eh.DiscriminationFree(adjust=False),
            "KL, default": eh.KLInsensitive(),
            "KL, published form": eh.KLInsensitive(balance="policy", ranks="frozen"),
            "KL, policy balance, anchored": eh.KLInsensitive(balance="policy"),
            "Marginally fair": eh.MarginallyFair(),
            "Wasserstein": eh.Wasserstein(),
        }
        compared = eh.compare(book, fixes)
        gaps = ("largest_discrimination_free_gap", "largest_solidarity_gap", "largest_actuarial_gap")
        print(name)
        print_table(
            ["Price", "Proxy gap", "Price gap", "Loss-ratio gap", "Deviance"],
            [
                [
                    price,
                    *(f"{estimate(compared, gap, scenario=price):.1%}" for gap in gaps),
                    f"{estimate(compared, 'deviance_change', scenario=price):+.2%}",
                ]
                for price in ("today", "unaware premium", *fixes)
            ],
        )
        solver = []
        for price, fix in fixes.items():
            if found := {f.metric: f.estimate for f in fix.fit(book).findings(Sample.of(book))}:
                moves = f"{found['least_premium_change']:+.1%} to {found['greatest_premium_change']:+.1%}"
                solver.append(
                    [
                        price,
                        f"{found['converged_share']:.0%}",
                        f"{found['most_newton_steps']:.0f}",
                        f"{found['sensitivity_before']:.1%}",
                        f"{found['sensitivity_after']:.1%}",
                        moves,
                    ]
                )
        print_table(
            ["Price", "Solved", "Most steps", "Sensitivity before", "After", "Change in a loaded premium"], solver
        )
        if name == "ausprivauto0405":
            _draw_changes(rows, book, fixes)
        _recalibrate(book)


def _draw_changes(rows, book, fixes):
    """Each method against its own starting point, by the chance that the driver is a man."""
    benchmarks, sample = eh.benchmark_premiums(book), Sample.of(book)
    rule = fixes["KL, default"].fitted.rule
    order = sample.frame["line"].arg_sort()
    starts = {"Discrimination-free": benchmarks["unaware"], "Wasserstein": rows["premium"]}
    loaded, men = (
        pl.Series(rule.solve(sample.rows).premium_before)[order],
        rule.propensity.predict(sample.rows)[order, 1],
    )
    panels = []
    for price in ("Discrimination-free", "KL, default", "KL, published form", "Wasserstein"):
        start, new = starts.get(price, loaded), fixes[price].transform(rows, notes=True)["fair_price"]
        change = new / start * start.dot(rows["Exposure"]) / new.dot(rows["Exposure"]) - 1
        bins = pl.DataFrame({"x": (men * 20).round() / 20, "change": change}).group_by("x")
        bins = bins.agg(
            pl.len(),
            y=pl.col("change").mean(),
            low=pl.col("change").quantile(0.05),
            high=pl.col("change").quantile(0.95),
        )
        x = number("x", title="Chance that the driver is a man", axis={"format": "%"}, scale={"domain": [0.2, 0.85]})
        y = number("y", title="Change in price", axis={"format": "+%"})
        layers = [
            {
                "mark": {"type": "area", "color": ACCENT, "opacity": 0.15},
                "encoding": {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}},
            },
            {"mark": {"type": "line", "color": ACCENT}, "encoding": {"x": x, "y": y}},
        ]
        values = bins.filter(pl.col("len") >= 50).sort("x").to_dicts()
        panels.append({"title": price, "data": {"values": values}, "width": 280, "height": 160, "layer": layers})
    chart = {"concat": panels, "columns": 2, "resolve": {"scale": {"y": "shared"}}}
    (IMAGES / "insensitive.svg").write_text(to_svg(chart), encoding="utf-8")


def _recalibrate(book):
    fix = eh.Multicalibration()
    results = {"Before": eh.audit(book), "Corrected": eh.correct(book, fix)}
    results["With 10 rounds forced"] = eh.correct(book, eh.Multicalibration(rounds=10))
    ratios = {
        when: r.table.filter(check="calibration", metric="relative_actual_to_expected").row(0, named=True)
        for when, r in results.items()
    }
    rows = [
        [when, f"{f['estimate']:.3f} ({f['low']:.3f} to {f['high']:.3f})", results[when].verdict]
        for when, f in ratios.items()
    ]
    print_table([f"Multicalibration, {len(fix.fitted.rule.stages)} rounds", "Women against men", "Verdict"], rows)


def claimants():
    factors = ["dep", "recall", "durable", "nondurable", "lusd", "husd", "agelt35", "agegt54", "abdt"]
    path = data_folder() / "penn_jae.parquet"
    terms = {"need": "inuidur1", "at_least": 26, "cross_fit": True, "places": 1000, "gain": 0.05, "enough": 0.25}
    result = eh.allocate(path, **terms, protected=["female"], factors=factors, accountable=["recall"])
    print_table(
        ["Rule", "Women served", "Men served", "Still above the line"],
        [
            [
                rule,
                *(f"{estimate(result, 'share_served', scenario=rule, group=sex):.1%}" for sex in "10"),
                f"{estimate(result, 'people_below_enough', scenario=rule):,.0f}",
            ]
            for rule in result.details["scenarios"]
        ],
    )
    print(
        result.table.filter(
            pl.col("metric").is_in(["prediction_bias", "rule_effect", "prediction_effect"]),
            pl.col("scenario").fill_null("egalitarian") == "egalitarian",
        ).select("metric", "group", "estimate", "low", "high")
    )


def pooling_age():
    statement = {name: {"status": "charged", "why": "As today."} for name in MOTOR_BOOKS["beMTPL97"]["factors"]}
    statement["ageph"] = {"status": "pooled", "why": "Nobody chooses their age."}
    _, book = motor_book("beMTPL97", responsibility=statement, bands={"ageph": [26, 35, 50, 65]})
    fix = eh.Responsibility()
    changes = eh.correct(book, fix).table.filter(
        pl.col("segment").fill_null("ageph").str.starts_with("ageph"), scenario=fix.method
    )
    money, shares = (changes.filter(metric=name) for name in ("price_change", "relative_price_change"))
    rows = zip(money.iter_rows(named=True), shares["estimate"], strict=True)
    print_table(
        ["Who", "Change", "Share"],
        [[f["segment"] or f["group"], f"{f['estimate']:+,.0f}", f"{share:+.1%}"] for f, share in rows],
    )
    market = eh.simulate(book, {"age pooled": fix})
    final = market.table.filter(pl.col("group").is_null(), segment="round 10")
    print_table(
        ["Assumption", *market.details["scenarios"]],
        [
            [name, *(f"{share:.0%}" for share in final.filter(metric="take_up", reference=name)["estimate"])]
            for name in market.details["assumptions"]
        ],
    )
    print(
        eh.fit_elasticity(
            data_folder() / "eudirectlapse.parquet", lapse="lapse", offered="prem_final", benchmark="prem_pure"
        )
    )


def direct_use_subsets():
    """The premium never saw sex, so no choice of factors may flag it."""
    roles, verdicts = MOTOR_BOOKS["beMTPL97"], Counter()
    rows, factors = pl.read_parquet(data_folder() / "beMTPL97.parquet"), roles["factors"]
    for subset in (each for size in range(len(factors)) for each in itertools.combinations(factors, size + 1)):
        book = eh.Portfolio(rows, **roles | {"factors": subset})
        verdicts[eh.audit(book, profile="discrimination-free", checks=["direct_use"]).verdict] += 1
    print_table(["Verdict", "Subsets"], [[verdict, str(number)] for verdict, number in verdicts.items()])


def keeping(runs=20):
    """How far the default correction and a rebuilt price are from the true discrimination-free price."""
    more = {"effects": (1.4, 1.0)}
    books = {
        **{f"Unaware, {size:,} postcodes": more | {"postcodes": size} for size in (250, 2_000, 20_000)},
        **{
            f"Rated, {size:,} postcodes": more | {"postcodes": size, "tariff": "rated"} for size in (250, 2_000, 20_000)
        },
        "Redlined, 2,000 postcodes": {"surcharge": 1.4},
        "Fair, 2,000 postcodes": more | {"tariff": "free"},
    }
    table = []
    for name, options in books.items():
        figures = []
        for seed in range(runs):
            rows = by_postcode(np.random.default_rng(seed), **options)
            book = eh.Portfolio(rows, **POSTCODE_ROLES)
            kept, rebuilt = (eh.DiscriminationFree(adjust=way).fit(book).transform(rows) for way in (None, False))
            errors = log_error(rows, "price"), log_error(kept, "fair_price"), log_error(rebuilt, "fair_price")
            figures.append([*errors, true_ratio(rows, "price", "free"), true_ratio(kept, "fair_price", "free")])
        today, kept = np.array(figures).T[:2]
        table.append([name, *(f"{mean:.3f}" for mean in np.mean(figures, axis=0)), int((kept > today + 1e-6).sum())])
    print_table(["Today's tariff", "Error today", "Kept", "Rebuilt", "Gap today", "Kept", "Runs made worse"], table)


def revising(runs=40):
    """How often a constrained table is nearer the true discrimination-free price than the table that went in."""
    more = {"effects": (1.4, 1.0)}
    books = {
        **{f"Unaware, {size:,} postcodes": more | {"postcodes": size} for size in (250, 2_000, 20_000)},
        **{f"Rated, {size:,} postcodes": more | {"postcodes": size, "tariff": "rated"} for size in (250, 2_000)},
        "Redlined, 2,000 postcodes": {"surcharge": 1.4},
        "Fair, 2,000 postcodes": more | {"tariff": "free"},
    }
    table = []
    for name, options in books.items():
        errors = []
        for seed in range(runs):
            rows = by_postcode(np.random.default_rng(seed), **options)
            fix = eh.DiscriminationFree(fixed=["cover"], max_move=0.15)
            with tempfile.TemporaryDirectory() as folder:
                tariff = write_table(Path(folder, "tariff.csv"), *postcode_tariff(rows))
                fix.fit(eh.Portfolio(rows, **POSTCODE_ROLES), tariff=tariff)
            errors.append([log_error(rows, "price"), log_error(fix.transform(rows), "fair_price")])
        today, revised = np.array(errors).T
        counts = (revised < today - 1e-6).sum(), (abs(revised - today) <= 1e-6).sum(), (revised > today + 1e-6).sum()
        table.append([name, f"{today.mean():.3f}", f"{revised.mean():.3f}", *map(int, counts)])
    print_table(["Today's tariff", "Error today", "Error, revised", "Nearer", "Unchanged", "Further"], table)


STUDIES = {
    study.__name__: study for study in (insensitive, claimants, pooling_age, direct_use_subsets, keeping, revising)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}; all by default")
    for chosen in parser.parse_args().studies or STUDIES:
        STUDIES[chosen]()
