"""No total counts as a policy, no policy is taken for a total, and a correction quotes the book it was fitted on."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.models.coding import NumberCoding

ROLES = {"price": "p", "outcome": "c", "exposure": "e", "protected": ["sex"], "factors": ["age", "region"]}


def policies(size=600):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": [f"P{at}" for at in range(size)],
            "sex": rng.choice(["F", "M"], size),
            "age": rng.integers(18, 80, size),
            "region": rng.choice(list("ABCD"), size),
            "e": rng.integers(10, 101, size) / 100,
            "p": rng.uniform(200, 500, size).round(2),
            "c": (rng.lognormal(6, 1, size) * (rng.random(size) < 0.3)).round(2),
        }
    )


BOOK = policies()
HEADER, *LINES = BOOK.write_csv().splitlines()


def sums(start=0, stop=None):
    return ",".join(f"{BOOK[name][start:stop].sum():.2f}" for name in "epc")


def saved(folder, lines, header=HEADER):
    (folder / "rows.csv").write_text("\n".join([header, *lines]) + "\n")
    return folder / "rows.csv"


@pytest.mark.parametrize(
    ("lines", "line"),
    [
        ([f"Total,,,,{sums()}", *LINES], 2),
        ([f",,,,{sums()}", *LINES], 2),
        ([f"Book,Both,,All,{sums()}", *LINES], 2),
        ([*LINES[:300], f"Subtotal,,,,{sums(0, 300)}", *LINES[300:]], 302),
        ([*LINES[:2], f"Subtotal,,,A,{sums(0, 2)}", *LINES[2:]], 4),
        ([*LINES[:2], f",F,,Total,{sums(0, 2)}", *LINES[2:]], 4),
        ([*LINES[:2], f"Total for May,,,,{sums(0, 2)}", *LINES[2:]], 4),
        ([*LINES[:99], f"North total,F,40,A,{sums(0, 99)}", *LINES[99:]], 101),
        ([row for at in range(0, 600, 60) for row in (f",,,,{sums(at, at + 60)}", *LINES[at : at + 60])], 2),
        ([*LINES, f"Total,,,,{sums()}", "Rows:,,,,600,,"], 602),
        ([*LINES, f"Total,,,,{sums()}", "Extracted,2024-01-05,,,,,"], 602),
        ([*LINES, f"Total,F,,,{sums()}"], 602),
    ],
)
def test_a_total_is_never_counted(tmp_path, lines, line):
    with pytest.raises(eh.InputError, match=rf"lines? {line}\b.* looks like a total"):
        eh.Portfolio(saved(tmp_path, lines), **ROLES, missing="drop")


@pytest.mark.parametrize("place", [0, 300, 600])
@pytest.mark.parametrize("factors", [["age", "region"], ["region"], []])
@pytest.mark.parametrize(
    "row",
    [
        "9999,X,40,Average,1,300,9000",
        "Mean Street Cars Ltd,,40,A,1,300,0",
        "9,,40,Total Care,1,300,0",
        "Vans,,,,30,300,0",
    ],
)
def test_a_policy_is_counted_wherever_it_stands(tmp_path, row, factors, place):
    book = eh.Portfolio(saved(tmp_path, [*LINES[:place], row, *LINES[place:]]), **ROLES | {"factors": factors})
    assert book.rows_read == 601


def test_a_cut_off_policy_is_no_note(tmp_path):
    with pytest.raises(eh.InputError, match=r"Line 602 .* has 2 cells"):
        eh.Portfolio(saved(tmp_path, [*LINES, "Mean Street Cars Ltd,M"]), **ROLES)


@pytest.fixture(scope="module")
def fix(tmp_path_factory):
    fitted = eh.DiscriminationFree(adjust=False, unseen="average").fit(eh.Portfolio(BOOK, **ROLES))
    return fitted.save(tmp_path_factory.mktemp("fix") / "fix.json")


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    ("row", "rows", "warning"),
    [
        ("Mean Street Cars Ltd,40,C,", 3, None),
        ("Sum Yee Wong,40,,", 3, None),
        ("3,40,C,Total Care", 3, None),
        ("3,40,All,", 3, None),
        ("Smith,,,", 3, None),
        ("Total,71,,", 3, "labelled like a total"),
        ("Total,,,", 2, "is a total"),
        ("Source: renewals,,,", 2, "is a note"),
    ],
)
def test_whether_a_row_is_quoted_does_not_depend_on_its_place(cli, fix, tmp_path, row, rows, warning, place):
    lines = ["Jo,30,A,", "Al,41,B,"]
    lines.insert(place, row)
    said = cli("quote", fix, saved(tmp_path, lines, "name,age,region,cover"), "--format", "json").json
    assert said["rows"] == len(said["fair_price"]) == rows
    named = [note for note in said["notes"] if f"line {place + 2}" in note]
    assert [warning in note for note in named] == [True] * bool(warning)


def test_a_short_last_line_may_be_a_row_to_quote(fix, tmp_path):
    with pytest.raises(eh.InputError, match=r"Line 3 .* fewer cells"):
        eh.load(fix).transform(saved(tmp_path, ["Jo,30,A", "Smith"], "name,age,region"))


def test_python_says_which_rows_of_a_file_it_left_out(fix, tmp_path):
    with pytest.warns(eh.EvenhandWarning, match="line 602, below the table, is a total"):
        assert len(eh.load(fix).transform(saved(tmp_path, [*LINES, f"Total,,,,{sums()}"]))) == 600


@pytest.mark.parametrize("method", [eh.Multicalibration(), eh.Wasserstein(), eh.DiscriminationFree(max_increase=0.1)])
def test_an_earned_row_without_exposure_gets_no_price(method):
    rows = BOOK.with_columns(e=pl.when(pl.col("age") > 20).then("e").otherwise(0.0)).with_columns(
        pl.col("p") * pl.col("e")
    )
    fitted = method.fit(eh.Portfolio(rows, **ROLES | {"price": None, "earned": "p"}))
    quotes = fitted.transform(rows, notes=True)
    assert quotes["fair_price"].is_null().equals(rows["e"] == 0)
    assert quotes.filter(e=0)["fair_price_note"].str.contains('^no price, since "e" is zero[^;]*$').all()
    assert quotes.filter(pl.col("e") > 0).equals(fitted.transform(rows.filter(pl.col("e") > 0), notes=True))


@pytest.mark.parametrize("levels", [4, 60])
def test_a_32_bit_factor_is_quoted_like_its_text(tmp_path, levels):
    narrow = BOOK.with_columns((pl.col("age") % levels * 1.1).round(1).cast(pl.Float32))
    narrow.write_csv(tmp_path / "rows.csv")
    sources = (narrow, tmp_path / "rows.csv")
    fits = [eh.DiscriminationFree(adjust=False).fit(eh.Portfolio(source, **ROLES)) for source in sources]
    first, *others = (fitted.transform(source)["fair_price"] for fitted in fits for source in sources)
    for other in others:
        np.testing.assert_allclose(other, first, rtol=1e-9)


def test_a_fit_that_holds_32_bit_values_knows_their_decimals():
    low, high = (float(np.float32(value)) for value in (1.1, 2.2))
    coding = NumberCoding("x", ("low", "high"), (high,), (low, high))
    assert coding.encode(pl.Series([1.1, 2.2, low, high, 1.2])).tolist() == [0, 1, 0, 1, -1]


@pytest.mark.parametrize(
    ("row", "options", "separator"),
    [
        ("31,5;A;12", [], ";"),
        ("31;A;1.234,50", [], ";"),
        ("31;A;1.234", ["--decimal", "comma"], ";"),
        ("31;A;1,234.50", [], ","),
    ],
)
def test_quotes_have_one_decimal_mark(cli, fix, tmp_path, row, options, separator):
    path = saved(tmp_path, [row, "30;B;7"], "age;region;premium")
    prices = cli("quote", fix, path, *options, "--format", "json").json["fair_price"]
    assert cli("quote", fix, path, *options).status == 0
    quotes = pl.read_csv(Path("evenhand-quote/quotes.csv"), separator=separator, infer_schema=False)
    assert quotes.row(0) == (*row.split(";"), str(prices[0]).replace(".", "," if separator == ";" else "."))


def test_a_last_amount_with_a_thousands_mark_is_not_compared_with_decimals(tmp_path):
    incomes = [f"${thousands},000" for thousands in [*range(10, 61), 32]]
    pl.DataFrame({"name": range(len(incomes)), "income": incomes}).write_csv(tmp_path / "people.csv")
    result = eh.allocate(tmp_path / "people.csv", rule="egalitarian", stock="income", budget=10, decimal="point")
    assert result.scope.rows_used == len(incomes)


def test_a_total_whose_formulas_were_saved_as_zeros_is_not_counted(tmp_path):
    BOOK.write_excel(tmp_path / "book.xlsx", column_totals=True)
    book = eh.Portfolio(tmp_path / "book.xlsx", **ROLES)
    assert (book.rows_read, book.attributes[0].labels) == (len(BOOK), ("F", "M"))
    assert book.cautions() == ["Not counted: row 602, below the table, is a row of zeros."]


def test_refusals_of_unknown_sex_at_the_foot_are_people():
    rows = pl.DataFrame({"sex": ["F", "M"] * 10 + [None] * 3, "approved": [1] * 20 + [0] * 3, "default": 0})
    assert eh.Portfolio(rows, decision="approved", outcome="default", protected=["sex"]).rows_read == 23


def test_many_dates_are_refused_as_a_factor():
    born = pl.date(1950, 1, 1) + pl.duration(days=pl.int_range(pl.len()) * 20)
    for column in (born, born.dt.strftime("%d/%m/%Y"), born.dt.strftime("%d-%b-%y"), born.cast(pl.Datetime)):
        with pytest.raises(eh.InputError, match='"age" holds dates'):
            eh.audit(eh.Portfolio(BOOK.with_columns(age=column), **ROLES))


def test_codes_and_dates_are_the_same_levels_in_any_type():
    rows = BOOK.with_columns(age=pl.col("age") % 4, region=pl.date(2020, 1 + pl.col("age") % 3, 1))
    fix = eh.DiscriminationFree(adjust=False).fit(eh.Portfolio(rows, **ROLES, categorical=["age"]))
    expected = fix.transform(rows)["fair_price"]
    for code in (pl.format("{}.0", "age"), pl.format("{},00", "age"), pl.col("age").cast(pl.Decimal(6, 3))):
        quotes = rows.with_columns(pl.col("region").cast(pl.Datetime), age=code)
        assert fix.transform(quotes)["fair_price"].equals(expected)


def test_a_factor_that_ran_into_thousands_is_not_read_as_decimals():
    rows = BOOK.with_columns(age=pl.col("age") * 500)
    fix = eh.DiscriminationFree(adjust=False).fit(eh.Portfolio(rows, **ROLES))
    with pytest.raises(eh.InputError, match="is ambiguous"):
        fix.transform(pl.DataFrame({"age": ["12.500", "35.000"], "region": "A"}))


def test_whole_numbers_of_a_workbook_are_written_back_whole(cli):
    eh.DiscriminationFree(adjust=False).fit(eh.Portfolio(BOOK, **ROLES)).save("correction.json")
    pl.DataFrame({"policy": [132465, 7], "age": [30, 40], "region": "A"}).write_excel("new.xlsx")
    assert cli("quote", "correction.json", "new.xlsx").status == 0
    assert Path("evenhand-quote/quotes.csv").read_text().splitlines()[1].startswith("132465,30,A,")
