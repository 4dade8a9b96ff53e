from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from longcast.errors import LongcastError
from longcast.tables import Reading, parse_numbers

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "1,234", " 7 "], [1234.5, 1234, 7]),
        (["1.234,5", "1.234", "0,5"], [1234.5, 1234, 0.5]),
        (["1\u00a0234,5", "1\u202f000"], [1234.5, 1000]),
        (["1'234.50", "12,34,567"], [1234.5, 1234567]),
        (["$1,200.50", "-$3", "$-4", "($5.5)", "¥12", "7元"], [1200.5, -3, -4, -5.5, 12, 7]),
        (["12,50 €", "EUR 3", "4,5-"], [12.5, 3, -4.5]),
        (["0.23%", "-5 %"], [0.0023, -0.05]),
        (["133.19K", "2M", "1.5万"], [133190, 2e6, 15000]),
        (["\u22121.5", "１２．５", "+3", "1.5E+03", ".5"], [-1.5, 12.5, 3, 1500, 0.5]),
        (["1", "n/a", "#DIV/0!", "-", "", "NULL", None], [1, *[NAN] * 6]),
        (["TRUE", "false"], [1, 0]),
        ([Decimal("1.234"), 2, 1.125, None], [1.234, 2, 1.125, NAN]),
        (pd.array([1, None], "Int64"), [1, NAN]),
        (pd.array([True, None], "boolean"), [1, NAN]),
        (pd.Categorical([3, 1]), [3, 1]),
        ([None, None], [NAN, NAN]),
    ],
)
def test_spellings(cells, numbers):
    assert_array_equal(parse_numbers(pd.Series(cells), Reading()), np.array(numbers, float), strict=True)


def test_float64_is_not_copied():
    column = pd.Series([1.0, 2.0])
    assert np.shares_memory(parse_numbers(column, Reading()), column.to_numpy())


@pytest.mark.parametrize("word", ["about 5", "1,23,4", "1)", "12 apples"])
def test_a_word_is_named(read_text, word):
    frame = read_text(f"date;y\n2024-01-01;1\n2024-01-02;{word}\n2024-01-03;3\n")
    with pytest.raises(LongcastError, match=r"'y' has .* in data row 2.*missing=") as caught:
        parse_numbers(frame["y"], Reading())
    assert word in str(caught.value)
    assert_array_equal(parse_numbers(frame["y"], Reading(missing=word)), [1, NAN, 3])


def test_an_ambiguous_mark_needs_evidence_or_the_setting(read_text):
    text = "date;y\n2024-01-01;1.234\n2024-01-02;987\n"
    with pytest.raises(LongcastError, match=r"'1\.234'.*--decimal"):
        read_text(text)
    assert read_text(text, decimal=",")["y"].tolist() == [1234, 987]
    assert read_text(text, decimal=".")["y"].tolist() == [1.234, 987]
    assert read_text(text.replace(";", ","))["y"].tolist() == [1.234, 987]
    assert read_text("date;y;price\n2024-01-01;1.234;0,5\n")["y"].tolist() == [1234]


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "12"],
        ["12345678901234567", "1"],
        ["1" * 25, "2"],
        ["NA", "EU"],
        ["NA", "NA"],
        ["2B", "3"],
        ["1E5", "2"],
        ["1.1", "1.10"],
        ["10-20-30", "10-11-12"],
    ],
)
def test_ids_stay_text(read_text, ids):
    assert read_text("id,date,y\n" + "".join(f"{id},2024-01-01,1.5\n" for id in ids))["id"].tolist() == ids


def test_invisible_differences_do_not_split_an_id(read_text):
    frame = read_text("id,date,y\nKöln,2024-01-01,1\n Ko\u0308ln\u00a0,2024-01-02,2\n")
    assert frame["id"].tolist() == ["Köln", "Köln"]


@pytest.mark.parametrize("codes", [[-200, "broken"], ["-200", "broken"]])
def test_missing_codes(read_text, codes):
    frame = read_text("step;a;b\n-200;-200,0;broken\n-199;1,5;2\n", missing=codes)
    assert_array_equal(frame.to_numpy(), [[-200, NAN, NAN], [-199, 1.5, 2]])
