"""A model of the user's gets what it was fitted on, whichever library made it."""

import datetime
import json
import re
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from glum import GeneralizedLinearRegressor
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from pytest import approx
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import evenhand as eh
from support import one

RNG, SIZE = np.random.default_rng(0), 600
PLAIN = pd.DataFrame(
    {
        "policy": np.arange(SIZE),
        "sex": RNG.integers(1, 3, SIZE),
        "zone": RNG.choice([10, 20, 30], SIZE),
        "age": RNG.integers(2, 8, SIZE) * 10,
        "cover": RNG.choice(["third party", "full"], SIZE),
        "years": RNG.uniform(0.5, 1, SIZE),
    }
)
CATEGORIES = PLAIN.astype(
    {
        "sex": "category",
        "zone": pd.CategoricalDtype([30, 10, 20]),
        "cover": pd.CategoricalDtype(["third party", "full"]),
    }
)
NAMES = ["cover", "sex", "age", "zone"]
ROLES = {"protected": ["sex"], "factors": ["age", "zone", "cover"], "categorical": ["sex", "zone"], "exposure": "years"}
ROLES |= {"id": "none"}
TREES = {"n_estimators": 8, "learning_rate": 0.8, "n_jobs": 1}
QUIET = {"iterations": 15, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def tariff(rows):
    by_zone = np.select([rows["zone"] == 10, rows["zone"] == 20], [1.0, 2.0], 1.3)
    by_cover = np.where(rows["cover"] == "full", 1.2, 1)
    return 100 * np.where(rows["sex"] == 2, 1.5, 1) * by_zone * by_cover * 1.005 ** np.asarray(rows["age"])


RATE = tariff(PLAIN)
PRICED = eh.Portfolio(PLAIN.assign(price=RATE), price="price", **ROLES)
QUOTES = pl.DataFrame(PLAIN[:3])
POISSON = sm.families.Poisson()


def encoded(model):
    steps = (OneHotEncoder(handle_unknown="ignore"), ["sex", "zone", "cover"]), ("passthrough", ["age"])
    return make_pipeline(make_column_transformer(*steps), model)


def handing_on(model):
    first = make_column_transformer((FunctionTransformer(np.log), ["age"]), remainder="passthrough")
    return make_pipeline(first.set_output(transform="pandas"), model)


def fitted(model, frame=CATEGORIES[NAMES]):
    """A model, the frame that it was fitted on, and how its own library has it predict."""
    return model.fit(frame, RATE), frame, model.predict


def booster(library):
    frame = CATEGORIES[NAMES]
    if library is lightgbm:
        model = lightgbm.train({"verbose": -1, "learning_rate": 0.8}, lightgbm.Dataset(frame, RATE), 8)
        return lightgbm.Booster(model_str=model.model_to_string()), frame, model.predict
    model = xgboost.train({"objective": "reg:gamma"}, xgboost.DMatrix(frame, RATE, enable_categorical=True), 8)
    return model, frame, lambda rows: model.predict(xgboost.DMatrix(rows, enable_categorical=True))


def general_catboost():
    frame = PLAIN[NAMES]
    model = catboost.CatBoost({"loss_function": "Poisson", "learning_rate": 0.4, **QUIET})
    model.fit(frame, RATE / 100, cat_features=["cover", "zone"])
    return model, frame, lambda rows: np.exp(model.predict(rows))


def formula(frame, **offset):
    rows = frame.assign(total=RATE * PLAIN.years)
    model = smf.glm("total ~ C(sex) + C(zone) + cover + np.log(age)", rows, family=POISSON, **offset).fit()
    return model, frame[NAMES], model.predict


def without_formula():
    frame = PLAIN[["zone", "sex", "age"]]
    model = sm.GLM(RATE * PLAIN.years, sm.add_constant(frame), family=POISSON, exposure=PLAIN.years).fit()
    return model, frame, lambda rows: model.predict(sm.add_constant(rows, has_constant="add"))


def glm():
    return PoissonRegressor(alpha=1e-4, solver="newton-cholesky")


def xgb():
    return xgboost.XGBRegressor(enable_categorical=True, **TREES)


MODELS = {
    "function": lambda: (tariff, PLAIN[NAMES], tariff),
    "pipeline fitted on text": lambda: fitted(encoded(glm()), PLAIN[NAMES].astype({"sex": str, "zone": str})),
    "pipeline that drops columns": lambda: fitted(encoded(glm()), PLAIN),
    "pipeline that drops by a function": lambda: fitted(
        make_pipeline(FunctionTransformer(lambda rows: rows.drop(columns=["policy", "years"])), encoded(glm())), PLAIN
    ),
    "pipeline that hands categories to XGBoost": lambda: fitted(handing_on(xgb())),
    "pipeline that hands categories to LightGBM": lambda: fitted(
        handing_on(lightgbm.LGBMRegressor(verbose=-1, **TREES))
    ),
    "histogram boosting": lambda: fitted(HistGradientBoostingRegressor(max_iter=8, learning_rate=0.8)),
    "histogram boosting on codes as text": lambda: fitted(
        handing_on(HistGradientBoostingRegressor(max_iter=8, learning_rate=0.8)),
        PLAIN[NAMES].astype({"zone": str}).astype(dict.fromkeys(["cover", "sex", "zone"], "category")),
    ),
    "XGBoost in a search": lambda: fitted(GridSearchCV(xgb(), {"max_depth": [4]}, cv=2)),
    "wrapped": lambda: fitted(
        TransformedTargetRegressor(lightgbm.LGBMRegressor(verbose=-1, **TREES), func=np.log, inverse_func=np.exp)
    ),
    "vote": lambda: fitted(VotingRegressor([("one", xgb()), ("other", lightgbm.LGBMRegressor(verbose=-1, **TREES))])),
    "XGBoost Booster": lambda: booster(xgboost),
    "LightGBM Booster": lambda: booster(lightgbm),
    "LightGBM on ordered and plain numbers": lambda: fitted(
        lightgbm.LGBMRegressor(verbose=-1, **TREES),
        PLAIN[NAMES].astype({"cover": "category", "zone": pd.CategoricalDtype([30, 10, 20], ordered=True)}),
    ),
    "CatBoost": lambda: fitted(catboost.CatBoostRegressor(cat_features=["cover", "sex", "zone"], **QUIET)),
    "CatBoost, general": general_catboost,
    "glum": lambda: fitted(GeneralizedLinearRegressor(family="gamma", drop_first=True)),
    "glum formula": lambda: fitted(
        GeneralizedLinearRegressor(family="gamma", drop_first=True, formula="C(sex) + zone + cover + age")
    ),
    "statsmodels with exposure": lambda: formula(CATEGORIES, exposure=PLAIN.years),
    "statsmodels with offset": lambda: formula(PLAIN, offset=np.log(PLAIN.years)),
    "statsmodels without formula": without_formula,
}


def as_each_sex(frame, predict):
    codes = frame.sex.drop_duplicates().sort_values()
    return [np.asarray(predict(frame.assign(sex=pd.Series([code] * SIZE, dtype=frame.sex.dtype)))) for code in codes]


@pytest.fixture(scope="module")
def text_book(tmp_path_factory):
    PLAIN.to_csv(file := tmp_path_factory.mktemp("book") / "book.csv", index=False)
    return eh.Portfolio(file, **ROLES)


@pytest.mark.parametrize("name", MODELS)
def test_each_librarys_model_is_audited_corrected_and_quoted_as_it_predicts(name, text_book, tmp_path):
    model, frame, predict = MODELS[name]()
    (first, second), weight = as_each_sex(frame, predict), PLAIN.years
    book = eh.Portfolio(CATEGORIES.assign(price=np.asarray(predict(frame), dtype=float)), price="price", **ROLES)
    (ratio,) = [f.estimate for f in eh.checks.direct_use(book, tariff=model) if f.group == "2" and not f.segment]
    assert ratio == approx(weight @ second / (weight @ first), rel=1e-5)
    assert ratio > 1.3

    if ("XGBoost" in name or name == "vote") and not hasattr(xgboost.Booster, "get_categories"):
        with pytest.raises(eh.InputError, match="has not kept the categories"):
            eh.DiscriminationFree(model=model).fit(text_book)
        text_book = eh.Portfolio(CATEGORIES, **ROLES)
    fix = eh.DiscriminationFree(model=model).fit(text_book)
    quoted = eh.load(fix.save(tmp_path / "fix.json"), model=model).transform(QUOTES)
    share = np.average(PLAIN.sex == 1, weights=weight)
    assert_allclose(quoted["fair_price"], (share * first + (1 - share) * second)[:3], rtol=1e-5)


@pytest.mark.parametrize("source", [PLAIN, pl.DataFrame(PLAIN)], ids=["pandas", "Polars"])
def test_a_loading_on_a_sex_that_is_coded_in_numbers_is_flagged(source):
    rows = (
        pl.DataFrame(source).with_columns(price=RATE) if isinstance(source, pl.DataFrame) else source.assign(price=RATE)
    )
    result = eh.audit(eh.Portfolio(rows, price="price", **ROLES), profile="discrimination-free", tariff=tariff)
    assert (result.verdict, one(result, "price_ratio", check="direct_use", group="2").estimate) == (
        "flagged",
        approx(1.5),
    )


def odd_columns():
    pick, day = np.arange(60) % 3, datetime.date(2024, 2, 1)
    columns = {
        "Spelt": pd.Series(["a ", "A", None], dtype="str"),
        "objects": pd.Series(["x", 7, None], dtype=object),
        "digits": pd.Series(["1,5", "2", "03,0"], dtype="str"),
        "small": pd.Series([1, 2, 3], dtype="int8"),
        "nullable": pd.Series([1, None, 3], dtype="Int32"),
        "narrow": pd.Series([1.1, np.nan, 3.3], dtype="float32"),
        "code": pd.Series([1.0, np.nan, 2.5]),
        "yes": pd.Series([True, False, True]),
        "maybe": pd.Series([True, None, False], dtype="boolean"),
        "grade": pd.Categorical(["low", None, "high"], ["low", "unused", "high"], ordered=True),
        "band": pd.cut([20, 30, 70], [18, 25, 60, 99]),
        "day": pd.Series([day, None, day.replace(month=3)], dtype=object),
        "moment": pd.Series(pd.to_datetime(["2024-01-01 12:30", None, "2024-07-01 00:00"]).tz_localize("Europe/Oslo")),
    }
    rows = pd.DataFrame(columns).iloc[pick].reset_index(drop=True)
    return rows.assign(group=np.where(np.arange(60) % 2, "F ", "M "), row=np.arange(60.0))


def spied(source, quotes, **roles):
    """The frames that a function gets for a book as it is, and for some quotes as the first group."""
    seen = []

    def model(rows):
        seen.append(rows)
        return np.ones(len(rows))

    fix = eh.DiscriminationFree(model=model).fit(eh.Portfolio(source, protected="group", **roles))
    of_book = seen[0]
    fix.transform(quotes)
    return of_book, seen[-2]


def test_a_function_gets_a_pandas_book_exactly_as_it_is_held():
    rows = odd_columns()
    factors = [name.lower() for name in reversed(rows.columns) if name != "group"]
    of_book, of_quote = spied(rows, rows[1:2], factors=factors, categorical=["code", "small"])
    assert_frame_equal(of_book.sort_values("row", ignore_index=True), rows)
    assert_frame_equal(of_quote, rows[1:2].assign(group="F ").reset_index(drop=True))


def test_a_function_gets_a_polars_book_exactly_as_it_is_held(tmp_path):
    rows = pl.from_pandas(odd_columns().drop(columns=["objects", "band", "grade"]))
    grades = pl.Series(["low", None, "high"] * 20, dtype=pl.Enum(["low", "unused", "high"]))
    rows = rows.with_columns(grade=grades, kind=grades.cast(pl.String).cast(pl.Categorical))
    factors = [name for name in rows.columns if name != "group"]
    rows.write_csv(tmp_path / "quotes.csv")
    of_book, of_quotes = spied(rows, tmp_path / "quotes.csv", factors=factors, categorical=["nullable", "small"])
    for found, wanted in ((of_book.sort("row"), rows), (of_quotes, rows.with_columns(group=pl.lit("F ")))):
        assert (found.schema, found.rows()) == (wanted.schema, wanted.rows())


def test_a_text_file_has_the_types_that_a_reader_would_give_it(tmp_path):
    lines = ["group,code,zip,size,ok,region", "1,7,06520,1.5,TRUE,NA", "2,,10001,2,FALSE,", "2,8,10001,2,TRUE,EU"]
    (file := tmp_path / "book.csv").write_text("\n".join(lines))
    roles = {"factors": ["code", "zip", "size", "ok", "region"], "categorical": ["group", "code", "zip", "region"]}
    of_book, _ = spied(file, file, **roles)
    assert of_book.dtypes == [pl.Int64, pl.Int64, pl.String, pl.Float64, pl.Boolean, pl.String]
    wanted = {(1, 7, "06520", 1.5, True, "NA"), (2, None, "10001", 2, False, None), (2, 8, "10001", 2, True, "EU")}
    assert set(of_book.rows()) == wanted


@pytest.fixture(scope="module")
def boosted():
    model, _, _ = fitted(
        lightgbm.LGBMRegressor(verbose=-1, **TREES), CATEGORIES[NAMES].rename(columns={"age": "an age"})
    )
    roles = ROLES | {"factors": ["an age", "zone", "cover"]}
    return model, eh.DiscriminationFree(model=model).fit(eh.Portfolio(PLAIN.rename(columns={"age": "an age"}), **roles))


def test_a_quote_may_spell_a_label_otherwise_but_not_bring_one_that_the_model_never_saw(boosted):
    _, fix = boosted
    quotes = pl.DataFrame({"an age": 40, "zone": ["20", "20.0", "10"], "cover": ["full", " FULL", "full"]})
    price = fix.transform(quotes)["fair_price"]
    assert price[0] == price[1] > 1.5 * price[2]
    with pytest.raises(eh.InputError, match=r'"40", which the fit never saw.*row 1'):
        fix.transform(quotes.with_columns(zone=40)[:1])
    own = eh.DiscriminationFree(model=tariff).fit(eh.Portfolio(PLAIN, **ROLES))
    with pytest.warns(eh.EvenhandWarning, match='"cover" that the fit never saw, left to the model'):
        own.transform(PLAIN[:1].assign(cover="new"))


def test_labels_that_histogram_boosting_takes_as_missing_are_noticed():
    model, _, _ = MODELS["histogram boosting"]()
    rows = PLAIN.assign(price=RATE, loss=RATE * PLAIN.years, cover=PLAIN.cover.str[0])
    other_cover = eh.Portfolio(rows, price="price", outcome="loss", **ROLES)
    assert 'whatever the book holds in "cover"' in str(
        eh.audit(other_cover, checks="proxy", model=model).scope.cautions
    )
    with pytest.raises(eh.InputError, match='whatever the book holds in "sex"'):
        eh.DiscriminationFree(model=model).fit(eh.Portfolio(PLAIN.assign(sex=PLAIN.sex + 2), **ROLES))
    as_text = eh.DiscriminationFree(model=model).fit(eh.Portfolio(PLAIN.astype({"zone": str}), **ROLES))
    as_fitted = eh.DiscriminationFree(model=model).fit(eh.Portfolio(CATEGORIES, **ROLES))
    assert_allclose(*(fix.transform(PLAIN)["fair_price"] for fix in (as_text, as_fitted)))


def test_histogram_boosting_gets_labels_as_it_knows_them_and_names_any_that_it_does_not():
    model, _, _ = MODELS["histogram boosting"]()
    label = min(PLAIN.cover.unique(), key=lambda each: (PLAIN.cover == each).sum())

    def book(spelt):
        rows = PLAIN.assign(price=RATE, loss=RATE * PLAIN.years, cover=PLAIN.cover.replace(label, spelt))
        return eh.Portfolio(rows, price="price", outcome="loss", **ROLES)

    def cautions(spelt):
        return str(eh.audit(book(spelt), checks="proxy", model=model).scope.cautions)

    as_fitted, shouted = (eh.DiscriminationFree(model=model).fit(book(each)) for each in (label, f"{label.upper()} "))
    assert_allclose(*(fix.transform(PLAIN)["fair_price"] for fix in (shouted, as_fitted)))
    assert re.search('"mistyped"[^.]* in "cover"[^.]* a label that it never saw', cautions("mistyped"))
    assert f'"{label}"' not in cautions(label)
    for new in ({"cover": "new"}, {"zone": 40}):
        with pytest.raises(eh.InputError, match="which the fit never saw"):
            as_fitted.transform(PLAIN[:1].assign(**new))


def test_loading_with_another_model_is_refused(boosted, tmp_path):
    _, fix = boosted
    with pytest.raises(eh.InputError, match="not what the correction was fitted with"):
        eh.load(fix.save(tmp_path / "fix.json"), model=lambda rows: np.full(len(rows), RATE.mean()))


def test_a_saved_correction_holds_nobodys_own_figure_however_many_rows_they_have(tmp_path):
    people = pl.DataFrame({"id": range(40), "sex": ["F", "M"] * 20, "income": 20_000.37 + 997 * np.arange(40)})
    book = eh.Portfolio(pl.concat([people] * 12), protected=["sex"], factors=["income"], id="id")
    fix = eh.DiscriminationFree(model=lambda rows: rows["income"].to_numpy() / 100).fit(book)
    saved = fix.save(tmp_path / "fix.json").read_text()
    assert '"probes"' in saved
    assert [income for income in people["income"] if str(income) in saved] == []


def test_a_stored_correction_gives_its_model_the_types_of_the_fit():
    stored = eh.load(Path(__file__).parents[1] / "samples" / "own-model-1.json", model=tariff)
    quotes = pl.DataFrame({"age": 0, "zone": ["10", "20"], "cover": ["third party", "full"]})
    assert stored.transform(quotes)["fair_price"].to_list() == approx([125, 300])


def test_a_file_that_gives_only_the_kind_of_each_column_loads(tmp_path):
    model, frame, predict = fitted(
        lightgbm.LGBMRegressor(verbose=-1, **TREES), PLAIN[NAMES].astype({"cover": "category"})
    )
    columns = {"cover": "text", "sex": "integer", "age": "integer", "zone": "float"}
    costs = {"columns": columns, "stand_ins": [{"sex": 1.0}, {"sex": 2.0}], "classes": [], "wants_pandas": True}
    rule = {"costs": {"kind": "outside model", **costs}, "weights": [0.5, 0.5], "addend": 0.0, "propensity": None}
    state = {"protected": ["sex"], "sample": {}, "level": 1.0, "scale": 1.0, "present": [], "ceiling": None}
    saved = {"format": 1, "method": "discrimination-free", "needs": ["cover", "age", "zone"]}
    saved |= {"params": {"model": "(the user's own)"}, "fitted": state | {"rule": {"kind": "averaged", **rule}}}
    (tmp_path / "fix.json").write_text(json.dumps(saved))
    quoted = eh.load(tmp_path / "fix.json", model=model).transform(PLAIN)
    assert_allclose(quoted["fair_price"], np.mean(as_each_sex(frame, predict), axis=0))


NUMBERS = PLAIN[["zone", "sex", "age"]].assign(**{name: RNG.integers(0, 9, SIZE) for name in "uvw"})


@pytest.mark.parametrize(
    ("make", "order"),
    [
        (lambda x, y: LinearRegression().fit(x, y), ["age", "sex", "zone"]),
        (lambda x, y: xgboost.XGBRegressor(**TREES).fit(x, y), ["sex", "zone"]),
        (lambda x, y: sm.GLM(y, sm.add_constant(x), family=POISSON).fit(), ["zone", "age", "sex"]),
        (lambda x, y: lightgbm.LGBMRegressor(verbose=-1, **TREES).fit(x, y), list(NUMBERS)),
    ],
    ids=["scikit-learn", "XGBoost", "statsmodels", "LightGBM"],
)
# LightGBM 4.6 makes up names for an array's columns, and then misses them.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names, but LGBM")
def test_a_model_fitted_on_an_array_gets_the_order_that_the_book_proves(make, order):
    model = make(NUMBERS[order].to_numpy(), RATE)

    def predict(rows):
        array = rows[order].to_numpy()
        return model.predict(sm.add_constant(array, has_constant="add") if hasattr(model, "summary") else array)

    factors = ["zone", "age", *"wvu" * (len(order) > 3)]
    rows = NUMBERS.assign(price=predict(NUMBERS).round(2))
    first, second = as_each_sex(NUMBERS, predict)
    result = eh.audit(
        eh.Portfolio(rows, price="price", protected="sex", factors=factors), checks="direct_use", tariff=model
    )
    assert one(result, "price_ratio", group="1").estimate == approx(first.sum() / second.sum(), rel=1e-5)
    assert "fitted on an array" in result.scope.cautions[-1]
    for unproven in (
        rows.assign(price=rows.price * RNG.uniform(0.7, 1, SIZE)),
        rows.assign(zone=rows.zone[::-1].values),
    ):
        with pytest.raises(eh.InputError, match="No order that was tried"):
            eh.checks.direct_use(eh.Portfolio(unproven, price="price", protected="sex", factors=factors), tariff=model)


def test_an_array_whose_order_the_book_cannot_tell_is_refused():
    rows = NUMBERS.assign(copy=NUMBERS.sex, price=50.0 * NUMBERS.sex + NUMBERS.age)
    model = LinearRegression().fit(rows[["sex", "age"]].to_numpy(), rows.price)
    with pytest.raises(eh.InputError, match="fit the book alike"):
        eh.explain(eh.Portfolio(rows, price="price", protected="sex", factors=["age", "copy"]), model=model)
    with pytest.raises(eh.InputError, match="Fit it on a frame"):
        eh.DiscriminationFree(model=model).fit(eh.Portfolio(rows, outcome="price", protected="sex", factors="age"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LinearRegression().fit(PLAIN[["age", "policy"]], RATE), 'reads "policy", which is not a factor'),
        (
            lambda: make_pipeline(FunctionTransformer(np.square), LinearRegression()).fit(
                PLAIN[["age", "policy"]], RATE
            ),
            'reads "policy"',
        ),
        (
            lambda: encoded(glm()).fit(PLAIN.assign(sex=PLAIN.sex - 1), RATE),
            'knows "0" and "1", and the book holds "2"',
        ),
        (lambda: xgb().fit(PLAIN[["age"]].assign(cover=PLAIN.sex), RATE), 'fitted on numbers in "cover"'),
        (lambda: formula(PLAIN, offset=np.log(PLAIN.age))[0], "an offset other than"),
        (lambda: lambda rows: tariff(rows) / tariff(rows).mean(), "depends on that row alone"),
        (lambda: lambda rows: tariff(rows.sort_values("age")), "keeps the rows in order"),
        (lambda: lambda rows: rows["nothing"], "The model failed.*KeyError"),
        (lambda: lambda rows: 1.0, "one number for each row"),
        (lambda: lambda rows: rows["cover"], "must give numbers"),
        (lambda: lightgbm.LGBMRegressor(), "is not fitted"),
        (lambda: xgb(), "is not fitted"),
        (lambda: LinearRegression, "a fitted model or a function"),
    ],
)
def test_a_model_that_cannot_be_given_what_it_needs_is_refused(make, message):
    with pytest.raises(eh.InputError, match=message):
        eh.checks.direct_use(PRICED, tariff=make())


def test_a_pipeline_gets_polars_or_a_missing_none_if_it_was_fitted_on_that():
    rows = pl.DataFrame(PLAIN).with_columns(cover=pl.when(pl.col("age") > 20).then("cover"))
    objects = rows.to_pandas().assign(cover=pd.Series(rows["cover"].to_list(), dtype=object))
    in_polars = make_pipeline(FunctionTransformer(lambda rows: rows.select("sex", pl.col("age").log())), glm())
    for model, frame in ((in_polars, rows), (encoded(glm()), objects)):
        price = model.fit(frame, RATE * np.where(PLAIN.age > 20, 1, 3)).predict(frame)
        if not hasattr(model, "feature_names_in_"):
            continue  # To scikit-learn 1.6, a frame of Polars 2 is an array.
        priced = rows.with_columns(price=price)
        book = eh.Portfolio(priced.to_pandas() if frame is rows else priced, price="price", **ROLES)
        result = eh.explain(book, model=model)
        means = [np.average(price, weights=PLAIN.years * (PLAIN.sex == code)) for code in (1, 2)]
        assert one(result, "gap").estimate == approx(means[0] - means[1])


def test_a_method_or_a_function_may_stand_for_a_model_that_takes_the_columns_as_they_were_named():
    model = LinearRegression().fit(PLAIN[["age", "zone", "sex"]], RATE)
    rows = PLAIN.assign(price=model.predict(PLAIN[["age", "zone", "sex"]]))
    book = eh.Portfolio(rows, price="price", protected="sex", factors=["age", "zone"])
    for way in (model.predict, lambda rows: model.predict(rows)):
        assert one(eh.explain(book, model=way), "driver", segment="sex").estimate == approx(-model.coef_[2])


def assert_priced_as_by_hand(model, prepare, rows, held):
    """The book `held` holds the `rows` in other types than those that `prepare` gives the model."""
    book = eh.Portfolio(held, protected=["sex"], factors=["age", "extra"], outcome="claims", id="none")
    prices = eh.DiscriminationFree(model=model, revenue="none").fit(book).transform(held)["fair_price"]
    by_hand = sum(np.mean(rows.sex == sex) * model.predict(prepare(rows.assign(sex=sex))) for sex in (1, 2))
    assert_allclose(prices, by_hand, rtol=1e-9)


@pytest.mark.parametrize(("in_model", "in_book"), [("sex", "extra"), ("extra", "sex")])
def test_lightgbm_s_category_is_not_confused_with_a_column_of_the_same_codes(in_model, in_book):
    rows = PLAIN.assign(extra=1 + PLAIN.policy % 2, claims=RATE * (1 + PLAIN.policy % 2))

    def prepare(rows):
        return rows[["sex", "extra", "age"]].astype({in_model: pd.CategoricalDtype([1, 2])})

    model = lightgbm.LGBMRegressor(verbose=-1, **TREES).fit(prepare(rows), rows.claims)
    assert_priced_as_by_hand(model, prepare, rows, rows.astype({in_book: "category"}))


def test_a_model_of_numbers_gets_plain_ones():
    rows = PLAIN.assign(extra=PLAIN.zone == 20, claims=RATE)
    model = smf.glm("claims ~ C(sex) + age + extra", rows, family=POISSON).fit()
    assert_priced_as_by_hand(model, lambda rows: rows, rows, rows.convert_dtypes())

    def prepare(rows):
        return rows[["sex", "extra", "age"]].astype(float)

    rows["extra"] = rows.extra.astype(object).mask(rows.zone == 30)
    model = lightgbm.LGBMRegressor(verbose=-1, **TREES).fit(prepare(rows), RATE)
    assert_priced_as_by_hand(model, prepare, rows, pl.from_pandas(rows))
