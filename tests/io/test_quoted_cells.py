"""`quote` hands back the cells as they came."""

import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import evenhand as eh

QUOTES = Path("evenhand-quote/quotes.csv")


@pytest.fixture(scope="module")
def fix(tmp_path_factory):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"zone": ["06520", "100000", "75001"] * 100, "sex": rng.choice(["F", "M"], 300)})
    rows = rows.with_columns(price=pl.Series(rng.uniform(200, 400, 300)), loss=pl.Series(rng.gamma(2, 100, 300)))
    book = eh.Portfolio(rows, price="price", outcome="loss", protected=["sex"], factors=["zone"])
    return eh.DiscriminationFree(adjust=False).fit(book).save(tmp_path_factory.mktemp("fix") / "fix.json")


def without_prices(content, separator=","):
    return [line.rpartition(separator)[0] for line in content.splitlines()]


@pytest.mark.parametrize(
    ("encoding", "name", "separator"),
    [
        ("utf-8", "Łukasz", ","),
        ("utf-8-sig", "Łukasz", ","),
        ("utf-8-sig", "Jo", ","),
        ("cp1250", "Łukasz", ","),
        ("cp1252", "Tromsø", ","),
        ("mac-roman", "Hélène", ","),
        ("utf-16", "Łukasz", ","),
        ("utf-16", "Łukasz", "\t"),
    ],
)
def test_a_text_file_comes_back_in_its_own_bytes(cli, fix, encoding, name, separator):
    lines = [",name,zone,start,paid", f"1,{name},06520,31/01/2026,12.50", "2,NA,1e+05,,007"]
    lines = [line.replace(",", separator) for line in lines]
    Path("new.csv").write_text("\n".join(lines), encoding=encoding)
    assert cli("quote", fix, "new.csv").status == 0
    assert without_prices(QUOTES.read_text(encoding=encoding), separator) == lines
    assert QUOTES.read_bytes()[:4] == Path("new.csv").read_bytes()[:4]


@pytest.mark.parametrize(("header", "cell"), [('"name, in full"', "Jo"), ("name", '"Doe, Jo"'), ("name", "Doe; Jo")])
@pytest.mark.parametrize("options", [(), ("--notes",), ("--decimal", "comma")])
def test_cells_get_quotation_marks_wherever_they_need_them(cli, fix, header, cell, options):
    Path("new.csv").write_text(f"{header},zone\n{cell},06520\nAl,99999\n")
    assert cli("quote", fix, "new.csv", "--unseen", "average", *options).status == 0
    quotes = pl.read_csv(QUOTES, separator=";" if "comma" in options else ",", infer_schema=False)
    assert quotes[header.strip('"')].to_list() == [cell.strip('"'), "Al"]
    assert quotes.width == 3 + ("--notes" in options)


def test_a_workbook_s_cells_come_back_as_they_show(cli, fix):
    with xlsxwriter.Workbook("new.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        formats = ["00000", "@", "yyyy-mm-dd", "yyyy-mm-dd hh:mm", "General", "General", "General", r"000\-00"]
        rows = [
            [6520, "007", datetime.date(2026, 1, 31), datetime.datetime(2026, 1, 31, 9, 30), 12, 1.25, True, 1234],
            [75001, "12", None, None, 12.5, "NA", False, 1234567],
        ]
        sheet.write_row(1, 1, ["zone", "agent", "start", "sent", "paid", "rate", "new", "file"])
        for row, cells in enumerate(rows):
            for at, cell in enumerate(cells):
                sheet.write(2 + row, 1 + at, cell, workbook.add_format({"num_format": formats[at]}))
    assert cli("quote", fix, "new.xlsx").status == 0
    assert without_prices(QUOTES.read_text())[1:] == [
        "06520,007,2026-01-31,2026-01-31 09:30:00,12,1.25,TRUE,012-34",
        "75001,12,,,12.5,NA,FALSE,12345-67",
    ]


def test_codes_typed_as_text_keep_their_zeros_and_figures_stay_numbers(fix, tmp_path):
    rows = pl.DataFrame({"zone": ["06520", "75001"], "policy": [7, 8], "paid": [1.234, 850]})
    rows.write_excel(tmp_path / "new.xlsx")
    assert eh.load(fix).transform(tmp_path / "new.xlsx").drop("fair_price").equals(rows)


def test_a_formula_that_was_never_calculated_is_not_quoted(cli, fix):
    with xlsxwriter.Workbook("new.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["zone", "75001", "=A2"])
    run = cli("quote", fix, "new.xlsx", "--unseen", "average")
    assert (run.status, "no saved value" in run.err) == (2, True)


@pytest.mark.parametrize(("unseen", "status"), [("error", 2), ("average", 0)])
def test_a_new_level_may_be_a_misread_one(cli, fix, unseen, status):
    Path("new.csv").write_text("name,zone\nJo,Genève\n", encoding="cp1252")
    run = cli("quote", fix, "new.csv", "--unseen", unseen)
    assert (run.status, "give --encoding" in run.err) == (status, True)


@pytest.mark.parametrize("content", ["name,zone\nJo,{}\n", "name,{}\nJo,75001\n"])
def test_an_error_shows_only_the_start_of_a_long_cell(cli, fix, content):
    Path("new.csv").write_text(content.format("x" * 200_000))
    run = cli("quote", fix, "new.csv")
    assert run.status == 2
    assert "xxx..." in run.err
    assert len(run.err) < 1_000
