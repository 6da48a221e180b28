"""From raw examples and tables to scaled rows."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies as st

from upslope import InputError
from upslope.core.tables import read_table
from upslope.online.cleaning import clean
from upslope.online.columns import LEVELS, Columns
from upslope.online.scaling import fit_scaling, scale_rows
from upslope.online.table_rows import ClassReader, FieldReader


def fields_of(**columns):
    table = read_table(pl.DataFrame(columns))
    return list(FieldReader(table, leave_out=[]).fields(table))


def test_examples_are_flattened_without_their_missing_values():
    raw = {"a": np.int8(1), "b": None, "c": math.nan, 4: "x", "d": {"e": True, "f": [2, "y"]}}
    assert clean(raw) == {"a": 1, "4": "x", "d.e": 1, "d.f.0": 2, "d.f.1": "y"}


def test_masked_numbers_are_missing():
    assert clean(np.ma.masked_equal([1, -999], -999)) == pytest.approx([1, math.nan], nan_ok=True)


def test_true_and_false_are_numbers_in_any_case():
    assert fields_of(paid=["TRUE", "false", ""], x=[1, 2, 3])[:2] == [
        {"paid": 1, "x": 1},
        {"paid": 0, "x": 2},
    ]


def test_fields_are_matched_by_name_and_arrays_by_position():
    columns = Columns()
    columns.admit(np.zeros(2))
    assert columns.row({"1": 5, "0": 4}).tolist() == columns.row(np.array([4.0, 5])).tolist()
    columns.admit({"colour": "red"})
    assert columns.row(np.array([4.0, 5])).tolist() == [4, 5, 0]
    assert columns.row({"colour": "red", "0": 4}) == pytest.approx([4, math.nan, 1], nan_ok=True)


def test_ids_share_a_bounded_number_of_columns():
    columns = Columns()
    for number in range(1000):
        columns.admit({"id": str(number)})
    assert len(columns.blank) == LEVELS
    assert columns.row({"id": "999"}).sum() == 1


@given(st.floats(1e-30, 1e30), st.floats(-1e4, 1e4), st.booleans())
def test_scaling_does_not_depend_on_units(unit, offset, compress_tails):
    rows = np.random.default_rng(0).lognormal(size=(50, 2)) ** [0.1, 2]
    moved = (rows + offset) * unit
    expected = scale_rows(rows, fit_scaling(rows, compress_tails))
    assert scale_rows(moved, fit_scaling(moved, compress_tails)) == pytest.approx(
        expected, abs=1e-6
    )


def test_an_outlier_does_not_flatten_its_column():
    rows = np.r_[1e9, np.random.default_rng(0).normal(size=200)][:, None]
    assert scale_rows(rows, fit_scaling(rows, False))[1:].std() > 0.8


def test_a_column_is_numbers_or_strings_by_its_majority():
    assert fields_of(
        size=["1.5", "NA", " 2", "", "3"],
        code=["01", "1", "NA", "x", "y"],
        doors=["2", "4", "more", "4", "?"],
    ) == [
        {"size": 1.5, "code": "01", "doors": 2},
        {"code": "1", "doors": 4},
        {"size": 2, "code": "NA", "doors": "more"},
        {"code": "x", "doors": 4},
        {"size": 3, "code": "y"},
    ]


def test_wide_digits_and_hard_spaces_are_read_as_plain_ones():
    found = fields_of(size=["\uff11.\uff15", "2"], city=["La\u00a0Paz", "La Paz"])
    assert found == [{"size": 1.5, "city": "La Paz"}, {"size": 2, "city": "La Paz"}]


@pytest.mark.parametrize("variant", ["Spam", "spam.", "\uff53pam"])
def test_one_class_typed_in_two_ways_is_refused(variant):
    table = read_table({"y": ["a", "A", "spam", variant]})
    with pytest.raises(InputError, match=r"row 4, column 'y' .* an earlier row has 'spam'"):
        ClassReader("y").names(table)


@pytest.mark.parametrize("cell", ["1,200", "$5", "12%", "(5)", "5-", "inf"])
def test_a_number_that_cannot_be_read_is_not_taken_for_a_word(cell):
    with pytest.raises(InputError, match="row 2, column 'price' holds"):
        fields_of(price=["3", cell, "4"])
