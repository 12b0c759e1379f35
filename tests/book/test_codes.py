"""A column that is named `categorical` keeps every value."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from support import book, small


@pytest.mark.parametrize("role", ["protected", "factors"])
@pytest.mark.parametrize(
    ("cells", "kept", "merged"),
    [
        (["NA", "", "ZA", None], ("NA", "ZA", "(missing)"), ("ZA", "(missing)")),
        (["a", "A", " a", "b"], ("A", "a", "b"), ("a", "b")),
        (["null", "N/A", "Y", "1"], ("1", "N/A", "null", "Y"), ("1", "(missing)")),
    ],
)
def test_codes_are_kept_apart_and_other_labels_are_merged_with_a_note(cells, kept, merged, role):
    rows = small([1] * 4, [0] * 4, list("abab"), code=cells)
    codes, labels = (book(rows, **{role: ["code"]}, categorical=named).for_run() for named in (["code"], []))
    assert (codes.column("code").labels, labels.column("code").labels) == (kept, merged)
    assert [any("counted as" in note for note in each.notes()) for each in (codes, labels)] == [False, True]


def test_a_word_among_the_codes_of_a_sheet_is_kept(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["price", "loss", "years", "group"])
        for row, code in enumerate([1, "NA", None, 2], 1):
            sheet.write_row(row, 0, [100, 0, 1, code])
    assert book(tmp_path / "book.xlsx", categorical=["group"]).attributes[0].labels == ("1", "2", "NA", "(missing)")


def test_a_saved_correction_prices_each_code_as_itself(tmp_path):
    rng = np.random.default_rng(0)
    price = np.tile([100.0, 200.0, 400.0], 300)
    rows = small(price, rng.gamma(50, price / 50), rng.choice(["F", "M"], 900), code=["ab", "AB", "NA"] * 300)
    fitted = eh.DiscriminationFree(adjust=False).fit(book(rows, factors=["code"], categorical=["code"]))
    fix = eh.load(fitted.save(tmp_path / "fix.json"))
    quotes = fix.transform(pl.DataFrame({"code": [" ab", "AB ", "NA"]}))
    np.testing.assert_allclose(quotes["fair_price"], [100, 200, 400], rtol=0.05)
    for unknown in ("Ab", "", None):
        with pytest.raises(eh.InputError, match="not fitted on"):
            fix.transform(pl.DataFrame({"code": ["ab", unknown]}))
