import math
from decimal import Decimal
from fractions import Fraction
from operator import add, mul, sub, truediv

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import call

from toolhand.toolbox import calculator

ANSWERS = {
    "405": ["(121 * 3) + 42", "`121 x 3 + 42 =`", '"121\xd73+42 = ?"', "0405", "810 ÷ 2", "406 \u2212 1", "81x5"],
    "0.3": ["0.1 + 0.2", "30%", ".3", "3e-1", "10% + 20%"],
    "1": ["1/3*3", "10 % 3", "10%3", "10 mod 3", "ln(e)", "tan(45°)", "sin(1)^2 + cos(1)^2", "0^0", "(-1)^(10^99)"],
    "2": ["sqrt(2)**2", "floor(√2²)", "math.sqrt(4)", "8^(1/3)", "log(100, 10)", "7 // 3", "mean([1, 2, 3])"],
    "0": ["sin(pi)", "cos(90 degrees)", "sqrt(2)^2 - 2", "sin(2π)", "acos(1)", "sqrt(0)", "0^0.5", "comb(2, 5)"],
    "1000": ["1,000", "1 000", "1\u202f000", "1e3", "$1,000.00", "1_000", "10³", "sqrt(1,000,000)", "max(1 000, 2)"],
    "12": ["15% of 80", "15 % of $80", "80 * 15%", "gcd(48,180)", "0xc", "max(1,12)", "(1+2)(2+2)", "2(3+3)"],
    "92": ["80 + 15%", "What is 90 + 2?", "```python\n90 + 2\n```"],
    "99": ["100+10%-10%"],
    "120": ["5!", "factorial(5)", "degrees(acos(-0.5))"],
    "-4": ["-2^2", "-2²", "cbrt(-64)", "round(-3.5)"],
    "-2": ["10 % -3"],
    "512": ["2^3^2"],
    "0.5": ["2^-1", "2⁻¹", "sin(30 deg)"],
    "2.68": ["round(2.675, 2)"],
    "0.333333333333333": ["1/3"],
    "1.4142135623731": ["sqrt(2)", "sqrt(2) + 10^200 - 10^200"],
    "1234567890123456789.01": ["1234567890123456789 + 0.01"],
    "2.71828169254497": ["1.0000001^10000000"],
    "5.07595889754946E-435": ["exp(-1000)"],
}


@pytest.mark.parametrize(("text", "answer"), [(text, answer) for answer, texts in ANSWERS.items() for text in texts])
def test_what_people_type_is_understood(text, answer):
    assert str(calculator(text)) == answer


def test_large_integers_are_exact():
    assert calculator("2**1000") == 2**1000
    assert calculator("100!") == math.factorial(100)
    assert calculator("3000!") == math.factorial(3000)
    assert calculator("sqrt(7^600)") == 7**300
    assert str(calculator("10^5000 + 1")) == "1" + "0" * 4999 + "1"


REFUSALS = {
    "two ways": ["1,5", "max(1,000)", "1.000,5", "0,500", "1,0000", "sqrt(2,5)", "max(100,200)", "7%-3", "20% (50)"],
    "10,000 digits": ["9**9**9", "factorial(10**9)", "1e999999999", "1e-99999", "0.5^1e9", "comb(1e9, 1e8)", "e^1e9"],
    "40 places": ["round(1, 10**9)"],
    "nested": ["(" * 900 + "1" + ")" * 900, "1^" * 900 + "1", "√" * 900 + "1", "abs(" * 300],
    "2,000 characters": ["1+" * 10**5],
    "by zero": ["1/0", "1 mod 0", "0^-1", "1/sin(pi)"],
    "not a real": ["sqrt(-1)"],
    "not defined": ["tan(pi/2)", "(-1)!"],
    "logarithm": ["ln(0)", "log(2, 1)"],
    "too few": ["floor(pi * 10^200) mod 10"],
    "not known": ["open(1)", "5 apples"],
    "Expected": ["", "2 3", "1.2.3", "(1", "5!!", "2½", "1 = 2"],
}


@pytest.mark.parametrize(
    ("text", "why"), [(t, why) for why, texts in REFUSALS.items() for t in texts], ids=lambda text: text[:20]
)
def test_a_refusal_names_its_cause(text, why):
    with pytest.raises(ValueError, match=why):
        calculator(text)


def test_the_program_gets_a_number_and_the_model_its_digits(server):
    texts = ["0.1 + 0.2", "10^20 + 0.5", "10^5000", "121 * 3 + 42"]
    server.script(*(call("calculator", expression=text) for text in texts), "Done.")
    assert server.agent([calculator]).run("Go.").output == 405
    assert server.results() == ["0.3", "100000000000000000000.5", "1" + "0" * 5000, "405"]


def joined(parts):
    (left, x), (sign, operation), (right, y) = parts
    return (f"({left} {sign} {right})", operation(x, y)) if y else (left, x)


NUMBERS = st.decimals(-(10**6), 10**6, places=3).map(lambda number: (f"{number:,}", Fraction(number)))
SIGNS = st.sampled_from([("+", add), ("-", sub), ("*", mul), ("/", truediv)])


@given(st.recursive(NUMBERS, lambda inner: st.tuples(inner, SIGNS, inner).map(joined), max_leaves=12))
def test_it_agrees_with_fractions(case):
    text, value = case
    error = abs(Fraction(str(calculator(text))) - value)
    assert error <= (0 if value.denominator == 1 else abs(value) / 10**14)


@given(
    st.sampled_from(["sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "exp", "asin", "acos"]),
    st.decimals(-1, 1, places=3),
)
def test_functions_agree_with_math(name, x):
    x = x if name in ("asin", "acos") else x * 20
    assert calculator(f"{name}({x})") == pytest.approx(getattr(math, name)(float(x)), rel=1e-10)


PIECES = [*"0129.,()[]+-*/^%!e x√²°$", "pi", "max(", "round(", "tan(", "log(", "comb(", "1e999", " of ", "mod"]


@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_a_number_or_a_refusal(text):
    try:
        answer = calculator(text)
    except ValueError:
        return
    assert Decimal(answer).is_finite()
