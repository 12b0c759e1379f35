"""The races. Each function prepares its data, untimed, and yields what to time."""

import itertools
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from subprocess import check_output

import numpy as np
import polars as pl
from numpy.testing import assert_allclose
from scipy import special

import evenhand as eh
from benchmarks.books import FACTORS, RATED_ROLES, ROLES, fully_rated, simulate, with_factors
from benchmarks.commands import commands, reviewing
from benchmarks.inferring import inferred_audit, inferring_race
from benchmarks.memory import data_set
from benchmarks.primal import by_slsqp
from benchmarks.retraining import retraining
from benchmarks.table_books import LONG_ROLES, with_long_table
from benchmarks.tariff_books import by_postcode
from benchmarks.timing import Race
from evenhand.allocation.rules import RULES
from evenhand.stats import loss_atoms
from evenhand.stats.insensitive import Atoms, centred_effects
from evenhand.stats.insensitive import insensitive as solve


def multicalibration():
    from insurance_fairness import MulticalibrationAudit

    rows = simulate(np.random.default_rng(0), 1_000_000)
    years, price = rows["years"].to_numpy(), rows["price"].to_numpy()
    # The peer is quickest with its groups as integers, so it gets them that way.
    arrays = rows["loss"].to_numpy() / years, price, (rows["group"] == "b").to_numpy().astype(int), years

    def agree(ours, theirs):
        cells = ours.table.filter(check="multicalibration", metric="actual_to_expected")
        expected = theirs.bin_group_table.sort("group", "bin")["ae_ratio"]
        assert_allclose(cells["estimate"], expected, rtol=0.02)  # Band edges differ by up to 0.05%.

    yield Race(
        "Calibration and multicalibration with intervals, 1M rows",
        "insurance-fairness `MulticalibrationAudit`",
        lambda: eh.audit(eh.Portfolio(rows, **ROLES), checks=["calibration", "multicalibration"]),
        lambda: MulticalibrationAudit().audit(*arrays),
        agree,
        target=4,
    )


def whole_audit():
    from insurance_fairness import FairnessAudit

    rows, factors = with_factors(np.random.default_rng(0), 200_000)

    def agree(ours, theirs):
        means = ours.table.filter(check="independence", metric="mean_price")["estimate"]
        peer = theirs.results["group"].demographic_parity
        # The peer averages logs, so its ratio is of geometric means.
        assert_allclose(means[0] / means[1], np.exp(peer.group_means["a"] - peer.group_means["b"]), rtol=0.005)
        assert ours.table.filter(metric="proxy_ratio")["estimate"].null_count() == 0
        assert theirs.results["group"].proxy_detection is not None

    yield Race(
        "Default audit with proxy tests, 200,000 rows, 15 factors",
        "insurance-fairness `FairnessAudit`",
        lambda: eh.audit(eh.Portfolio(rows, **ROLES, factors=factors)),
        lambda: FairnessAudit(None, rows, ["group"], "price", "loss", "years", factors).run(),
        agree,
        target=20,
        repeats=2,
    )


def wasserstein():
    from equipy.fairness import FairWasserstein, MultiWasserstein

    rows = simulate(np.random.default_rng(0), 100_000, overcharge=1.2, part_years=False)
    price = rows["price"].to_numpy()

    def ours(names):
        return eh.Wasserstein().fit(eh.Portfolio(rows, price="price", protected=names)).transform(rows)

    def theirs(peer, groups):
        peer.fit(price, groups)
        return peer.transform(price, groups)

    def agree(result, peer):
        # In the far tails the two differ in how they read a rank between observations.
        assert np.quantile(np.abs(result["fair_price"].to_numpy() / peer - 1), 0.99) < 0.005

    # With one attribute the peer is far quicker, and the target there is only to win.
    for names, kind, target in ((["group", "cover"], MultiWasserstein, 100), (["group"], FairWasserstein, 1)):
        groups = rows.select(names).to_pandas()
        yield Race(
            f"Wasserstein fit and transform, 100,000 rows, {len(names)} attribute{'s' * (len(names) > 1)}",
            f"EquiPy `{kind.__name__}`",
            partial(ours, names),
            lambda kind=kind, groups=groups: theirs(kind(), groups),
            agree,
            target,
            repeats=3,
        )


def insensitive():
    rng, profiles, raced = np.random.default_rng(0), 4_000, 20
    share = rng.uniform(0.1, 0.9, profiles)
    frequency, scale = (
        rng.uniform(0.08, 0.3, (profiles, 1)) * [1, 1.3],
        rng.uniform(1500, 3000, (profiles, 1)) * [1, 1.1],
    )
    losses, chances = loss_atoms.poisson_gamma(np.column_stack([1 - share, share]), frequency, 0.8, scale, 0.99)
    effects = centred_effects(0.8 * frequency * scale, np.array([[0], [1]]), [np.array([0.5, 0.5])])
    flat = [values.reshape(profiles, -1) for values in (losses, chances)]
    atoms = Atoms.split(*flat, np.repeat(effects, losses.shape[2], axis=2), 0.99, 0.02)

    def theirs():
        for at in range(raced):
            held = atoms.chances[at] > 0
            features = np.stack([atoms.directions[at, 0] * atoms.weights[at], atoms.is_tail[at] - 0.01])[:, held]
            yield by_slsqp(atoms.chances[at, held], features) @ (atoms.losses[at] * atoms.weights[at])[held]

    yield Race(
        "KL-insensitive premium, per profile of 50 atoms",
        "SciPy's SLSQP",
        lambda: solve(atoms, balance="none", ranks="anchored", solution="joint", weights=np.ones(1)).premium,
        lambda: list(theirs()),
        lambda ours, peer: assert_allclose(ours[:raced], peer, rtol=1e-5),
        target=100,
        shares=(1 / profiles, 1 / raced),
    )


def _scored(people):
    rng = np.random.default_rng(0)
    sex, race, outcome = rng.integers(0, 2, people), rng.integers(0, 5, people), (rng.random(people) < 0.3).astype(int)
    score = special.expit(rng.normal(1.2 * outcome + 0.4 * sex - 1))
    groups = {"sex": pl.Series(["F", "M"]).gather(sex), "race": pl.Series(list("ABCDE")).gather(race)}
    return pl.DataFrame(groups | {"outcome": outcome, "score": score, "decision": (score > 0.5).astype(int)})


def rates():
    from fairlearn import metrics
    from sklearn.metrics import accuracy_score, precision_score

    rows = _scored(1_000_000)
    frame, roles = rows.to_pandas(), {"decision": "decision", "outcome": "outcome", "protected": ["sex", "race"]}
    six = {
        name: getattr(metrics, name)
        for name in ("selection_rate", "false_positive_rate", "false_negative_rate", "true_positive_rate")
    }
    six |= {"positive_predictive_value": precision_score, "accuracy": accuracy_score}

    def agree(ours, theirs):
        for name in six:
            assert_allclose(ours.table.filter(attribute="sex × race", metric=name)["estimate"], theirs[name], rtol=1e-9)

    yield Race(
        "Six rates by two attributes with intervals, 1M rows",
        "Fairlearn `MetricFrame`, without intervals",
        lambda: eh.audit(eh.Portfolio(rows, **roles), checks=["selection", "error_rates"]),
        lambda: (
            metrics.MetricFrame(
                metrics=six, y_true=frame.outcome, y_pred=frame.decision, sensitive_features=frame[["sex", "race"]]
            ).by_group
        ),
        agree,
        target=200,
        repeats=2,
    )


def thresholds():
    from fairlearn.postprocessing import ThresholdOptimizer
    from sklearn.linear_model import LinearRegression

    rows = _scored(1_000_000)
    frame = rows.to_pandas()
    identity = LinearRegression().fit(frame[["score"]], frame.score)
    peer = ThresholdOptimizer(
        estimator=identity, constraints="false_positive_rate_parity", prefit=True, predict_method="predict"
    )

    def theirs():
        return peer.fit(frame[["score"]], frame.outcome, sensitive_features=frame.sex)

    # The peer has no budget, so Evenhand gets the share that the peer selects.
    decided = theirs().predict(frame[["score"]], sensitive_features=frame.sex, random_state=0)

    def agree(ours, _):
        assert np.mean(ours.transform(rows)["fair_decision"].to_numpy() == decided) > 0.99

    yield Race(
        "Fitting thresholds, 1M rows",
        "Fairlearn `ThresholdOptimizer`",
        lambda: eh.Thresholds(budget=decided.mean()).fit(
            eh.Portfolio(rows, score="score", outcome="outcome", protected=["sex"])
        ),
        theirs,
        agree,
        target=20,
        repeats=3,
    )


def allocation():
    rng, people = np.random.default_rng(0), 10_000_000
    stock = rng.lognormal(0, 1, people)
    columns = {
        "gain": rng.uniform(0.5, 2, people),
        "deserved": rng.lognormal(0, 1, people),
        "sex": rng.integers(0, 2, people),
    }
    rows = pl.DataFrame({"stock": stock, **columns})
    shared = {"stock": "stock", "gain": "gain", "deserved": "deserved", "enough": 1.0, "protected": ["sex"]}

    def agree(ours, _):
        assert 0 < ours.people["allocation"].sum() <= 1e6

    for rule, resource in itertools.product(RULES, ({"budget": 1e6, "cap": 1.0}, {"places": 10**6})):
        job = partial(eh.allocate, rows, rule=rule, **shared, **resource)
        name = f"Allocating {'places' if 'places' in resource else 'a budget'} to 10M people, {rule}"
        yield Race(name, "`np.argsort` of their stocks", job, partial(np.argsort, stock), agree, 0.1, repeats=2)


def scaling():
    """Ten times the rows must cost at most about ten times the time, so the small run must take a tenth or more."""
    small = simulate(np.random.default_rng(0), 300_000)

    def agree(large, little):
        ratios = [r.table.filter(check="calibration", metric="actual_to_expected")["estimate"] for r in (large, little)]
        assert_allclose(*ratios, rtol=1e-9)

    with tempfile.TemporaryDirectory() as folder:
        for suffix, write in ((".csv", pl.DataFrame.write_csv), (".parquet", pl.DataFrame.write_parquet)):
            paths = [Path(folder, f"{times}{suffix}") for times in (10, 1)]
            write(pl.concat([small] * 10), paths[0])
            write(small, paths[1])
            runs = [lambda path=path: eh.audit(eh.Portfolio(path, **ROLES, factors=FACTORS)) for path in paths]
            yield Race(f"Default audit of 3M rows from {suffix}", "the same on 300,000 rows", *runs, agree, 0.1, 2)


def bare_scan():
    for millions in (10, 100):
        yield from _bare_scan(millions)


def _bare_scan(millions):
    with data_set(millions) as folder:

        def scan():
            sums = pl.col("years", "loss").sum(), pl.col("price").dot("years")
            return pl.scan_parquet(folder).group_by("group").agg(*sums).sort("group").collect(engine="streaming")

        def agree(ours, theirs):
            ratios = ours.table.filter(check="calibration", metric="actual_to_expected")["estimate"]
            assert_allclose(ratios, theirs["loss"] / theirs["price"], rtol=1e-9)

        yield Race(
            f"Calibration and multicalibration, {millions}M rows of Parquet",
            "one bare scan of their columns",
            lambda: eh.audit(eh.Portfolio(folder, **ROLES), checks=["calibration", "multicalibration"]),
            scan,
            agree,
            target=1 / 4,
        )


def model_free():
    checks = ["balance", "calibration", "multicalibration", "independence", "scan"]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "book.parquet")
        fully_rated(np.random.default_rng(0), 2_000_000).write_parquet(file)

        def scan():
            sums = pl.col("loss").sum().alias("actual"), pl.col("price").dot("years").alias("expected")
            return pl.scan_parquet(file).select(pl.all().max(), *sums).collect(engine="streaming")

        def agree(ours, theirs):
            ratio = ours.table.filter(check="balance", metric="actual_to_expected")["estimate"][0]
            assert_allclose(ratio, theirs["actual"] / theirs["expected"], rtol=1e-9)

        yield Race(
            "The five checks that need no model, 2M rows of Parquet, in processor time",
            "one bare scan of their columns",
            lambda: eh.audit(eh.Portfolio(file, **RATED_ROLES), checks=checks),
            scan,
            agree,
            target=1 / 8,
            clock=time.process_time,
        )


def revising():
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "tariff.csv")
        rows = by_postcode(np.random.default_rng(0), 1_000_000, postcodes=5_000, effects=(1.4, 1.0))
        book = eh.Portfolio(with_long_table(np.random.default_rng(1), rows, table), **LONG_ROLES)
        fix = partial(eh.DiscriminationFree, fixed=["bonus"], monotonic=["age"], max_move=0.15, decimals=3)

        def agree(ours, audited):
            revised = ours.details.revision if isinstance(ours, eh.Result) else ours.revised
            assert set(audited.table.filter(metric="proxy_ratio")["verdict"]) == {"flagged"}
            assert abs(revised.gaps[0].left - 1) < abs(revised.gaps[0].today - 1) / 2

        for name, job in {
            "Fitting a constrained table of 5,000 rows to 1M policies": lambda: fix().fit(book, tariff=table),
            "The same with `correct`, which also refits on three folds and audits": lambda: eh.correct(
                book, fix(), tariff=table
            ),
        }.items():
            audit = partial(eh.audit, book, tariff=table, profile="discrimination-free")
            yield Race(
                f"{name}, in processor time", "their audit", job, audit, agree, 1 / 2, 1, clock=time.process_time
            )


def start_up():
    def agree(ours, theirs):
        assert b"audit" in ours

    commands = [Path(sys.executable).with_name("evenhand"), "--help"], [sys.executable, "-c", "import polars"]
    yield Race("`evenhand --help`", "`import polars`", *(partial(check_output, c) for c in commands), agree, 1 / 3)


def single_quote():
    rng = np.random.default_rng(0)
    rows, factors = with_factors(rng, 20_000)
    policy, calls = rows.row(0, named=True), 200
    zones = pl.DataFrame({"factor": "zone", "level": [f"Z{at}" for at in range(5_000)]})
    zones = zones.with_columns(relativity=pl.Series(rng.uniform(0.7, 1.5, len(zones))))
    rebuilt = eh.DiscriminationFree(adjust=False).fit(eh.Portfolio(rows, **ROLES, factors=factors))
    policy["zone"], batch = "Z17", rows.with_columns(zone=pl.lit("Z17"))
    with tempfile.TemporaryDirectory() as folder:
        pl.concat([rebuilt.rating_table(), zones], how="diagonal").write_csv(Path(folder, "table.csv"))
        loaded = {
            "a saved correction": eh.load(rebuilt.save(Path(folder, "correction.json"))),
            "a rating table of 5,000 rows": eh.load(Path(folder, "table.csv")),
        }
    for name, each in loaded.items():
        yield Race(
            f"One quote from {name}, {len(each.inputs)} columns",
            "`import polars`",
            lambda each=each: [each.quote(policy) for _ in range(calls)],
            partial(check_output, [sys.executable, "-c", "import polars"]),
            lambda ours, _, each=each: assert_allclose(ours, each.transform(batch)["fair_price"][0], rtol=1e-12),
            target=100,
            shares=(1 / calls, 1),
        )


RACES = {
    race.__name__: race
    for race in (
        multicalibration,
        whole_audit,
        wasserstein,
        insensitive,
        rates,
        thresholds,
        allocation,
        scaling,
        bare_scan,
        model_free,
        revising,
        start_up,
        single_quote,
        commands,
        reviewing,
        inferring_race,
        retraining,
        inferred_audit,
    )
}
