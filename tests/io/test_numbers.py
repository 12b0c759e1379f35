from decimal import Decimal

import narwhals as nw
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from evenhand import InputError, Portfolio
from evenhand.engine.backends import collect
from evenhand.io.numbers import read_numbers
from evenhand.io.readers import open_table
from evenhand.io.table import Reading


def read(cells, decimal=None):
    table = open_table(pl.DataFrame({"x": cells}, schema={"x": pl.String}), ["x"], Reading())
    return collect(table.frame.select(x=read_numbers(table, {0: "--price"}, {}, decimal)[0]))["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "5.5"], [1234, 5.5]),
        (["1,234", "5,5"], [1.234, 5.5]),
        (["1,234", "0,500"], [1.234, 0.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1.234", "12.500", "0"], [1.234, 12.5, 0]),
        (["12,34,567.5", "1'000", "2 000"], [1234567.5, 1000, 2000]),
        (["(12)", "12-", "−12", "+12", "-1e-2", "1.5E+03", ".5", "5."], [-12, -12, -12, 12, -0.01, 1500, 0.5, 5]),
        (["$ -", "($1.50)", "-$2", "$-3"], [0, -1.5, -2, -3]),
        (["EUR 1,5", "2 EUR"], [1.5, 2]),
        (["kr. 1.200,50"], [1200.5]),
        (["kr.12", "kr.1.5"], [12, 1.5]),
        (["$1,200.5"] * 200 + ["-$3", "$1 000", "($2)"], [1200.5] * 200 + [-3, 1000, -2]),
        (["12.5%", "0.3"], [0.125, 0.3]),
        (["Yes", "no", "TRUE", "0", ""], [1, 0, 1, 0, None]),
        (["NA", "n/a", "#N/A", ".", "-", " ", "NaN", "7"], [None] * 7 + [7]),
    ],
)
def test_forms(cells, values):
    assert read(cells) == approx(values)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "12"], 'ambiguous.*"1,234".*--decimal'),
        (["1.234", "850"], "ambiguous"),
        (["€1.234"], "ambiguous"),
        (["1.5", "2,5"], "a decimal point in .* and a decimal comma in"),
        (["€1", "$2"], "mixes the units"),
        (["€1"] * 200 + ["$2"], "mixes the units"),
        *(
            ([cell], "not a number")
            for cell in ["1 2", "1,2,3", "12k", "1-2", "(5", "--5", "#DIV/0!", "2024-01-02", "inf", "\uff11"]
        ),
    ],
)
def test_refusals(cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


def test_a_stated_mark_settles_and_is_held_to():
    assert (read(["1,234"], "."), read(["1,234"], ",")) == ([1234], [1.234])
    with pytest.raises(InputError, match="does not fit --decimal comma"):
        read(["1.5"], ",")


@given(
    st.lists(st.decimals(-(10**9), 10**9, places=3), min_size=1, max_size=6),
    st.integers(0, 4),
    st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u202f"), (",", " ")]),
    st.sampled_from(["{}", "€{}", "{} €", "£ {}", " {} ", "USD {}"]),
    st.sampled_from(["-{}", "({})"]),
)
def test_any_style_is_read_right_or_refused_as_ambiguous(numbers, places, marks, currency, negative):
    numbers = [round(number, places) for number in numbers]
    signs = str.maketrans({".": marks[0], ",": marks[1]})
    sizes = [currency.format(f"{abs(number):,f}".translate(signs)) for number in numbers]
    cells = [
        negative.format(size) if number < Decimal(0) else size for size, number in zip(sizes, numbers, strict=True)
    ]
    expected = [float(number) for number in numbers]
    assert read(cells, marks[0]) == expected
    try:
        unaided = read(cells)
    except InputError as error:
        assert "ambiguous" in str(error) and places in (0, 3)  # noqa: PT017, PT018
    else:
        assert unaided == expected


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=6))
def test_floats_come_back_exactly(numbers):
    assert read([repr(number) for number in numbers], ".") == numbers


@given(st.text("0123456789.,-+()e%€ '", max_size=8))
def test_any_text_is_a_number_or_a_clear_refusal(cell):
    try:
        (value,) = read([cell])
    except InputError as error:
        assert "not a number" in str(error) or "ambiguous" in str(error) or "units" in str(error)  # noqa: PT017
    else:
        assert value is None or isinstance(value, float)


@pytest.mark.parametrize(
    ("first", "late", "read"),
    [
        ("12", "", None),
        ("12", "-3", -3),
        ("12", "2.5", 2.5),
        ("1.25", "1,234.5", 1234.5),
        ("1", "7", 7),
        ("12", " NA", None),
    ],
)
def test_a_cell_far_down_a_plain_column_has_its_say(first, late, read):
    rows = pl.DataFrame({"loss": [first] * 300 + [late], "group": ["a", "b"] * 150 + ["a"]})
    found = Portfolio(rows, outcome="loss", protected=["group"], missing="drop").every_row(nw.col("outcome"))
    assert found.to_list() == [float(first)] * 300 + [read]
