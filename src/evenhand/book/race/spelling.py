"""Names and codes as the Census spells them. It joins a name's words, and keeps only the letters A to Z."""

import polars as pl

# Unicode does not take these apart into a plain letter and an accent.
_LETTERS = {"Ø": "O", "Ł": "L", "Đ": "D", "Ð": "D", "Æ": "AE", "Œ": "OE", "Þ": "TH"}
_APOSTROPHES = r"['`\x{B4}\x{2018}\x{2019}\x{2BB}\x{2BC}]"
_SUFFIXES = r"( (JR|SR|JNR|SNR|JUNIOR|SENIOR|II|III|IV|2ND|3RD|4TH|ESQ|MD|PHD|PH|DDS|DMD|DVM|CPA|RN|[A-Z]))+$"
_TITLE = "MR|MRS|MS|MX|DR|PROF"
_TITLES = rf"^(({_TITLE}|MISS|REV|SIR|FR|HON|CAPT|SGT|LT|COL|DOCTOR|PASTOR|RABBI|AND) )+"
_NO_NAME = r"^(UNKNOWN|UNK|MISSING|REDACTED|FNU|LNU|NFN|NLN|NOT (AVAILABLE|PROVIDED|GIVEN))$| (LLC|LLP|INC|CORP|LTD)$"
_PADDING = r"^[\s'\p{Cf}]+|[\s\p{Cf}]+$|[.,]0+\s*$"


def _words(texts: pl.Series) -> pl.Series:
    """Capitals without accents, with one space between words."""
    plain = texts.str.replace_all(_APOSTROPHES, "").str.normalize("NFKD").str.to_uppercase()
    plain = plain.str.replace_all(r"[\p{M}\p{Cf}]", "").str.replace_many(_LETTERS)
    return plain.str.replace_all(r"[^\p{L}\d]+", " ").str.strip_chars()


def joined_words(texts: pl.Series) -> pl.Series:
    """The key of each name in a table."""
    return _words(texts).str.replace_all(" ", "", literal=True)


def surname_words(texts: pl.Series) -> pl.Series:
    """The words of each surname, or null. A suffix needs a word before it, since Ii and Senior are surnames."""
    words = _words(texts.str.replace(r"(\p{L}.*?),.*", "$1"))
    return _names_only(words.str.replace(rf"^(({_TITLE}|AND) )+", "").str.replace(_SUFFIXES, ""))


def first_name_words(texts: pl.Series) -> pl.Series:
    """The words of each first name, without titles and initials, or null."""
    words = _words(texts).str.replace(_TITLES, "").str.replace(_SUFFIXES, "").str.replace(r"^([A-Z] )+", "")
    return _names_only(words.str.replace(f"^({_TITLE})$", ""))


def _names_only(words: pl.Series) -> pl.Series:
    is_no_name = words.str.contains(rf"^[A-Z]?$|\d|{_NO_NAME}")
    return words.set(is_no_name.fill_null(False), None)


def zip_codes(texts: pl.Series) -> pl.Series:
    """Five digits, or null. A spreadsheet drops up to two leading zeros, also from the nine digits of ZIP+4."""
    bare = texts.str.replace_all(_PADDING, "")
    five = bare.str.extract(r"^([0-9]{3,5})(?:[0-9]{4}|\s*[\s\p{Pd}+]\s*[0-9]{0,4})?$")
    return five.str.zfill(5)


def is_three_digits(texts: pl.Series) -> pl.Series:
    """Whether a code may as well be the first three digits of a ZIP code as one that lost two zeros."""
    return texts.str.contains(r"^\s*[0-9]{3}(\.0+)?\s*$").fill_null(False)


def tract_codes(texts: pl.Series) -> pl.Series:
    """The eleven digits of state, county and tract, or null."""
    bare = texts.str.replace_all(_PADDING, "").str.replace(r"^140+US", "").str.replace(r"\.([0-9]{2})$", "$1")
    return bare.str.replace_all(r"[\s-]", "").str.extract(r"^([0-9]{10,11})$").str.zfill(11)
