import math

import pytest

from workbench.model.errors import InputError
from workbench.model.graders.formula import Formula, Undefined

SCORES = {"a": 0.5, "b": 2.0, "pass": 1.0, "min": 3.0}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(a + b) / 2", 1.25),
        ("1 - a - a * b", -0.5),
        ("8 / b / b", 2),
        ("b ^ 3", 8),
        ("1 + b^3 * 2", 17),
        ("b^3^2", 512),
        ("-b^2", -4),
        ("b^-1", 0.5),
        (" 010 *\n b", 20),
        ("min(a, b, .25) + max(a, 1e1)", 10.25),
        ("abs(-a) + floor(1.9) + ceil(a)", 2.5),
        ("exp(a) * sqrt(b) - log(b)", math.exp(0.5) * math.sqrt(2) - math.log(2)),
        ("pass * min(min, 4)", 3),
        (" + ".join(["a"] * 300), 150),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_formula_is_arithmetic_with_a_caret_for_power(text, value):
    assert Formula(text, SCORES).value(SCORES) == value


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "ends where a number"),
        ("(a + b", "where ')' should be"),
        ("a b", "'b' at character 3"),
        ("a ** 2", "^ (power)"),
        ("a +", "ends where a number"),
        ("a) + (b", "')' at character 2"),
        ("a, b", "cannot be read"),
        ("min(*a)", "'*' at character 5"),
        ("min()", "cannot be read"),
        ("a.real", "'.' at character 2"),
        ("a if b else 0", "'if'"),
        ("open(a)", "no function 'open'"),
        ("sqr(a)", "Did you mean 'sqrt'?"),
        ("passs", "Did you mean 'pass'?"),
        ("log(a, 2)", "takes one value"),
        ("1e999", "too large"),
        ("(" * 99 + "a" + ")" * 99, "deep"),
        ("a+" * 999 + "a", "parts"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_is_refused(text, words):
    with pytest.raises(InputError) as error:
        Formula(text, SCORES)
    assert words in str(error.value)


@pytest.mark.parametrize("text", ["1 / (a - a)", "log(0)", "sqrt(-a)", "(-b)^a", "9^9^9", "min(1e308 * 9, 1)"])
def test_a_value_that_is_not_finite_is_an_error(text):
    with pytest.raises(Undefined):
        Formula(text, SCORES).value(SCORES)


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("(a + b) / 2", {"a": 0.5, "b": 0.5}),
        ("a * 2^2 - 0.5 * (b - a)", {"a": 4.5, "b": -0.5}),
        ("a * b", None),
        ("1 - a", None),
        ("1 / a", None),
        ("a / 0", None),
        ("max(a, b)", None),
    ],
)
def test_only_a_weighted_sum_has_weights(text, weights):
    assert Formula(text, SCORES).weights == weights
