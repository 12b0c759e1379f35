"""A setting of the wrong form is refused by name, in words, and with its value."""

import math
import re
from types import MappingProxyType

import pytest

from evenhand.book.roles import Roles
from evenhand.errors import InputError
from evenhand.io.table import Reading


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"price": ["a"]}, "price must be one column name, not ['a']"),
        ({"id": " "}, "id must be one column name, not ' '"),
        ({"factors": ["a", 2]}, "factors must be a list of column names, not ['a', 2]"),
        ({"factors": ["a", None]}, "factors must be a list of column names, not ['a', None]"),
        ({"protected": {"a", "b"}}, "protected must be a list of column names, not set"),
        ({"controls": {"age": 3}}, "controls must be a table of names and their columns, not {'age': 3}"),
        ({"propensity": ["a"]}, "propensity must be a table of names and their columns, not ['a']"),
        (
            {"groups": {"young": 25}},
            "groups must be a table of names and texts such as \"age < 25\", not {'young': 25}",
        ),
        ({"score": "s", "threshold": "0.5"}, "threshold must be one number, not '0.5'"),
        ({"score": "s", "threshold": math.nan}, "threshold must be one number, not nan"),
        ({"top_k": 5}, "--top-k must be given with --score"),
        ({"adverse": "yes"}, "adverse must be true or false, not 'yes'"),
        ({"bands": {"age": [1, math.inf], "car": [1]}}, "such as 25,40,60, not {'age': [1, inf]}"),
        ({"bands": {"age": [1, 1]}}, 'The bands of "age" must be rising numbers'),
        ({"bands": {"age": []}}, "bands must be a table of rising numbers"),
        (
            {"population": {"sex": {"F": 2, "M": -1}}},
            "population must be a table of columns with a share for each group",
        ),
        ({"population": {"sex": {"F": 0.5}}}, "adding up to 1, not {'F': 0.5}"),
        ({"responsibility": {"age": {"status": "pooled"}}}, 'why in the responsibility statement for "age" must be a'),
        ({"responsibility": {"age": {"staus": "pooled"}}}, 'Did you mean "status"'),
    ],
)
def test_a_wrong_role_is_named(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Roles(**settings)


@pytest.mark.parametrize("settings", [{"sheet": 1}, {"decimal": "dot"}, {"separator": ",\n"}, {"encoding": "cp0"}])
def test_a_wrong_way_of_reading_is_named(settings):
    [(name, value)] = settings.items()
    with pytest.raises(InputError, match=f"{name} must be .*, not {re.escape(repr(value))}"):
        Reading(**settings)


def test_short_forms_mean_the_full_ones():
    short = Roles(
        protected="sex", factors=["a", "a"], controls=["a"], bands=MappingProxyType({"a": (1, 2)}), groups=None
    )
    assert short == Roles(protected=("sex",), factors=("a",), controls={"a": "a"}, bands={"a": [1.0, 2.0]})
