"""Encodings, R's habits and long cells."""

import csv
import json
from pathlib import Path

import pytest

import evenhand as eh
from evenhand.auditing.profiles.loading import load_profile, profile_text
from evenhand.io.decoding import read_text
from evenhand.io.settings import read_toml
from support import OPTIONS, book

HEADER = "price,loss,years,group"


def saved(folder, *lines, encoding="utf-8", name="book.csv"):
    (folder / name).write_bytes("".join(f"{line}\r\n" for line in lines).encode(encoding))
    return folder / name


def lines_of(labels, rows=60):
    return [f"{300 + at * 7.31:.2f},0,1,{labels[at % len(labels)]}" for at in range(rows)]


def labels_of(path, **roles):
    return set(book(path, **roles).attributes[0].labels)


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1250", ["Łukasz", "Anna"]),
        ("cp1250", ["Žena", "Muž"]),
        ("cp1251", ["Женщина", "Мужчина"]),
        ("cp1252", ["España", "Cataluña"]),
        ("cp1252", ["Liège", "Namur"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("cp932", ["女性", "男性"]),
        ("utf-16", ["Straße €", "Женщина"]),
        ("utf-16-be", ["a", "b"]),
        ("utf-8-sig", ["a", "b"]),
        ("utf-8", ["+AB-", "~{b~}"]),
    ],
)
def test_the_encoding_is_found_and_recorded(tmp_path, encoding, labels):
    path = saved(tmp_path, HEADER, *lines_of(labels), encoding=encoding)
    portfolio = book(path)
    assert set(portfolio.attributes[0].labels) == set(labels)
    assert path.read_bytes().decode(portfolio.provenance.record["encoding"]) == path.read_bytes().decode(encoding)
    assert any("--encoding" in text for text in portfolio.cautions()) == encoding.startswith("cp")


def test_one_name_far_into_a_file_decides_its_encoding(cli, tmp_path):
    path = saved(tmp_path, HEADER, *lines_of(["Anna"], 20_000), "1,0,1,Łukasz", encoding="cp1250")
    result = cli("audit", path, *OPTIONS, "--id", "none", "--check", "independence", "--format", "json").json
    assert result["input"]["encoding"] == "cp1250"
    assert "Łukasz" in {row["group"] for row in result["findings"]}


@pytest.mark.parametrize("sign", ["£{}", '"£{}"', "€{}", "{} €"])
def test_money_in_windows_1252(tmp_path, sign):
    lines = [f"{sign.format(300 + at)},0,1,a" for at in range(60)]
    assert book(saved(tmp_path, HEADER, *lines, encoding="cp1252")).overview.price_span == (300, 359)


def test_a_refusal_says_that_the_encoding_was_a_guess(tmp_path):
    path = saved(tmp_path, HEADER.replace("price", "Prämie"), *lines_of("ab"), encoding="cp850")
    with pytest.raises(eh.InputError, match=r'no column "Prämie".*was taken to be.*--encoding'):
        book(path, price="Prämie")
    assert book(path, price="Prämie", encoding="cp850").provenance.record["encoding"] == "cp850"


@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
@pytest.mark.parametrize("rows", [10, 20_000])
def test_a_file_joined_from_two_encodings_never_splits_a_group(tmp_path, encodings, rows):
    path = saved(tmp_path, HEADER, *lines_of(["Féminin"], rows), encoding=encodings[0])
    path.write_bytes(path.read_bytes() + "1,0,1,Féminin\r\n".encode(encodings[1]))
    with pytest.raises(eh.InputError, match=r"one (known )?encoding"):
        book(path)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8-sig", "utf-32", "cp1252"])
def test_settings_in_any_encoding(tmp_path, encoding):
    config = saved(tmp_path, 'price = "Prämie"', 'protected = ["Geschlecht"]', encoding=encoding, name="roles.toml")
    assert read_toml(config) == {"price": "Prämie", "protected": ["Geschlecht"]}
    profile = saved(tmp_path, *profile_text("actuarial").splitlines(), encoding=encoding, name="ours.toml")
    assert load_profile(profile).limits == load_profile("actuarial").limits


def test_settings_that_are_no_text_are_refused():
    with pytest.raises(eh.InputError, match="does not hold text"):
        read_text(Path(__file__).parents[1] / "samples" / "book.sas7bdat")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('"price"\t"loss"\t"years"\t"group"\t"remark"', '"{at}"\t300.5\t0\t1\t"a"\t'),
        ("price,loss,years,group,remark", "{at},300.5,0,1,a,"),
        ("policy;price;loss;years;group;remark", "{at};7;300,5;0;1;a;"),
        ("policy,price,loss,years,group,remark", "row{at},P{at},300.5,0,1,a,"),
        ("price,loss,years,group,remark", "Mazda {at},300.5,0,1,a,"),
    ],
)
def test_row_names_never_shift_the_columns(tmp_path, header, row):
    path = saved(tmp_path, header, *(row.format(at=at) for at in (1, 2, 5, 9)))
    with pytest.raises(eh.InputError, match=r"Line 2 .*row\.names = FALSE"):
        book(path)


def test_row_names_under_an_empty_name_and_a_spare_separator_are_read(tmp_path):
    named = saved(tmp_path, f'"",{HEADER},remark', '"1",300.5,0,1,a,', '"2",400.5,0,1,b,')
    assert book(named).overview.price_span == (300.5, 400.5)
    assert book(saved(tmp_path, HEADER, "300.5,0,1,a,", "400.5,0,1,b,")).overview.price_span == (300.5, 400.5)


def test_a_round_code_as_r_writes_it(tmp_path):
    codes = ["1e+05", "100000", "100001", '"1,5e+07"', "1E5"]
    labels = labels_of(saved(tmp_path, HEADER, *lines_of(codes)), categorical=["group"])
    assert labels == {"100000", "100001", "15000000", "1E5"}


@pytest.mark.parametrize("separator", [", ", ";  ", "\t "])
def test_a_space_before_a_quotation_mark(tmp_path, separator):
    rows = [HEADER.split(","), ["10", "0", "1", "F"], [], ["20", "5", "1", f"Other{separator}unsaid"]]
    lines = [separator.join(f'"{cell}"' for cell in row) for row in rows]
    portfolio = book(saved(tmp_path, *lines))
    assert (portfolio.overview.price_span, portfolio.attributes[0].labels) == ((10, 20), ("F", rows[3][3]))
    with pytest.raises(eh.InputError, match='line 5: "x"'):
        book(saved(tmp_path, *lines, lines[1].replace("10", "x")))


def test_such_a_space_only_far_into_a_file_is_refused(tmp_path):
    with pytest.raises(eh.InputError, match=r"Line 70002 .* space before a quotation mark"):
        book(saved(tmp_path, HEADER, *lines_of("F", 70_000), '1,0,1, "F"'))


@pytest.mark.parametrize("place", [0, 30])
@pytest.mark.parametrize(
    "cell",
    ["a" * 200_000, "7" * 150_000, f'"{"so, then; " * 15_000}"', "é" * 450_000, json.dumps("x," * 99_000)],
    ids=["letters", "digits", "prose", "accents", "list"],
)
def test_a_long_cell_below_the_limit_is_read(tmp_path, cell, place):
    lines = [f"{line},{cell if at == place else ''}" for at, line in enumerate(lines_of("ab"))]
    limit = csv.field_size_limit()
    assert book(saved(tmp_path, f"{HEADER},remark", *lines)).rows_read == 60
    assert csv.field_size_limit() == limit


def test_a_line_past_the_limit_is_refused(tmp_path):
    with pytest.raises(eh.InputError, match="over 1 MB"):
        book(saved(tmp_path, HEADER, *lines_of("ab"), f"1,0,1,{'a' * 3_000_000}"))


@pytest.mark.parametrize("word", ["é", "£", "€", "ü", "12\xa0€", "Zoë", "BMé", "男"])
def test_one_short_word_of_utf_8_is_never_misread(tmp_path, word):
    for lines in ([word], [HEADER, *lines_of("ab", 20_000), f"1,0,1,{word}"]):
        assert read_text(saved(tmp_path, *lines)).splitlines() == lines


def test_two_spellings_of_a_long_label_are_shown_by_their_start(tmp_path):
    path = saved(tmp_path, HEADER, *lines_of(["x" * 200_000, "x" * 200_000 + "."], 2))
    with pytest.raises(eh.InputError, match=r'both "x{200}\.\.\." and "x{200}\.\.\."'):
        book(path)
