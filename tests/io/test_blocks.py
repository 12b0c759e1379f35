"""A text file reads alike wherever its blocks happen to end."""

import csv
import io

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenhand as eh
from evenhand.io.readers import open_table
from evenhand.io.row_files import write_rows
from evenhand.io.table import LINE, Reading
from support import book

CELLS = ["a", "", "é", '6" pipe', '"x,y"', '"two\nlines"', '"say ""so""\r\nand ""so"""', '""', '"\n"']


@given(
    rows=st.lists(st.lists(st.sampled_from(CELLS), min_size=3, max_size=3), min_size=1, max_size=8),
    end=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    space=st.sampled_from(["", " "]),
    block=st.integers(1, 60),
)
def test_cells_are_those_of_python_s_reader(tmp_path_factory, rows, end, space, block):
    content = end.join(f",{space}".join(row) for row in [['"n"', '"a"', '"b"', '"c"'], *(["1", *row] for row in rows)])
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    path.write_bytes(content.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("evenhand.io.readers.lines._BLOCK", block)
        table = open_table(path, ["n", "a"], Reading(), whole=True)
    expected = enumerate(csv.reader(io.StringIO(content, newline=""), skipinitialspace=True), 1)
    assert table.frame.to_native().select(LINE, pl.exclude(LINE)).collect().rows() == [
        (line, *cells) for line, cells in expected if cells and line > 1
    ]


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens a book whose 40 first rows are alike, and whose last are in a later block."""
    monkeypatch.setattr("evenhand.io.readers.lines._BLOCK", 200)

    def open_book(usual, *last, **options):
        lines = ["price;loss;years;group;zone", *[usual] * 40, *last]
        (tmp_path / "book.csv").write_text("\n".join(lines))
        return book(tmp_path / "book.csv", factors=["zone"], **options)

    return open_book


@pytest.mark.parametrize(
    ("usual", "last", "span"),
    [
        ("10.5", "1.234", (1.234, 10.5)),
        ("10,5", "1,234", (1.234, 10.5)),
        ("10,5", "1.234", (10.5, 1234)),
        ("10.5", "1,234", (10.5, 1234)),
        ("10", "12.5", (10, 12.5)),
        ("10", " $12 ", (10, 12)),
        ("1.234", "1.234,5", (1234, 1234.5)),
    ],
)
def test_a_late_cell_has_its_say(opened, usual, last, span):
    assert opened(f"{usual};0;1;a;1", f"{last};0;1;a;1").overview.price_span == span


def test_a_late_leading_zero_makes_codes_that_keep_their_spelling(opened):
    assert opened("10;0;1;a;1.10", "10;0;1;a;1.1", "10;0;1;a;01").column("zone").labels == ("01", "1.1", "1.10")


def test_plain_numbers_prove_their_mark_to_other_columns(opened):
    assert opened("1.234;0;0.5;a;1").overview.price_span == (1.234, 1.234)


@pytest.mark.parametrize(
    ("last", "options", "message"),
    [
        (["10.5;0;1.234;a;1", "10.5;0;850;a;1"], {}, '"years".* is ambiguous'),
        (["inf;0;1;a;1"], {}, 'not a number in 1 row .line 42: "inf"'),
        (["NA;0;1;a;1"], {}, "no value in 1 row .line 42"),
        (["10,5;0;1;a;1"], {}, "a decimal point .* and a decimal comma"),
        ([], {"decimal": "comma"}, "does not fit --decimal comma"),
        (["10.5;0;1;a", "10.5;0;1;a;1"], {}, "Line 42 .* has 4 cells"),
        (['10.5;0;1;a;"1'], {}, "quotation mark on line 42"),
    ],
)
def test_a_late_fault_is_named(opened, last, options, message):
    with pytest.raises(eh.InputError, match=message):
        opened("10.5;0;1;a;1", *last, **options)


def test_only_formulas_are_changed_in_writing(tmp_path):
    cells = ["a", "", None, "=1", "\u2003=1", " @a", "\ta", "-5", "+a", "é", " b"]
    rows = pl.DataFrame({"cell": cells, "n": 1})
    write_rows(tmp_path / "rows.csv", [rows[:4], rows[4:]])
    written = ["cell,n", "a,1", ",1", ",1", "'=1,1", "'\u2003=1,1", "' @a,1", "'\ta,1", "-5,1", "'+a,1", "é,1", " b,1"]
    assert (tmp_path / "rows.csv").read_text(encoding="utf-8").splitlines() == written
    assert rows["cell"].to_list() == cells
