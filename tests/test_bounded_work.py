"""A small input must not stand for endless work or a deep C stack."""

import pytest

import pyruntime as rt


def cast(value, text):
    return rt.get_function("anyrt.cast")(value, text, "the test")


def test_operators_after_parentheses_count_as_nesting():
    extent = "n"
    for _ in range(20):
        extent = f"({extent}{' + 1' * 20})"
    with pytest.raises(ValueError, match="expected less nesting"):
        cast([1, 401], f"Shape[(n, {extent})]")


def test_a_hundred_operators_in_a_row_are_within_the_limit():
    assert list(cast([1, 101], f"Shape[(n, n{' + 1' * 100})]")) == [1, 101]
