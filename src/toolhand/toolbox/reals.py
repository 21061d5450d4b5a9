"""The calculator's numbers: exact fractions, or close ones that know how far off they may be.

Everything here expects `CONTEXT` to be the current decimal context.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from functools import cache, reduce
from typing import NamedTuple

MAX_DIGITS = 10_000
TOO_LARGE = f"A number in this has more than {MAX_DIGITS:,} digits, which is the limit."
CONTEXT = Context(prec=150, rounding="ROUND_HALF_EVEN", Emin=-999_999, Emax=999_999)
_LIMIT = 10**MAX_DIGITS
_PRINTABLE = 10**4300  # Python refuses to print a longer int
_TRUSTED = Decimal("1e-100")  # of the 150 digits, the last 50 absorb the rounding inside a function
_NEGLIGIBLE = Decimal("1e-40")


class Real(NamedTuple):
    value: Fraction
    error: Decimal = Decimal(0)
    percent: bool = False  # written with a % sign, so adding it means adding a share


def real(value: Fraction | int, error: Decimal = Decimal(0)) -> Real:
    """Every result passes here, to be held to the limit and rid of noise."""
    value = Fraction(value)
    if abs(value) >= _LIMIT or 0 < abs(value) * _LIMIT < 1:
        raise ValueError(TOO_LARGE)
    if value.denominator > _LIMIT:
        close = _decimal(value)
        value, error = Fraction(close), error + abs(close) * _TRUSTED
    if 0 < error < _NEGLIGIBLE and abs(_decimal(value - (plain := round(value, 12)))) <= error:
        return Real(plain)  # so sin(pi) is 0, and floor(sqrt(2)^2) is 2
    return Real(value, error)


def shown(x: Real) -> int | float | Decimal:
    """An int if whole, a float if one prints the right digits, else a Decimal."""
    if not x.error and x.value.denominator == 1:
        whole = int(x.value)
        return whole if abs(whole) < _PRINTABLE else Decimal(whole)
    close = _decimal(x.value)
    if x.error > abs(close) * Decimal("1e-17"):
        raise ValueError("The 100 digits that are kept are too few to give this result. Simplify the expression.")
    digits = max(15, close.adjusted() + 7) if close.adjusted() < 50 else 15
    if x.error:
        digits = min(digits, close.adjusted() - x.error.adjusted() - 1)
    elif Fraction(Context(prec=50).plus(close)) == x.value:
        digits = 50
    close = Context(prec=digits).normalize(close)
    return float(close) if Decimal(repr(float(close))) == close else close


def _decimal(value: Fraction) -> Decimal:
    return Decimal(value.numerator) / value.denominator


def negate(x: Real) -> Real:
    return x._replace(value=-x.value)


def add(x: Real, y: Real) -> Real:
    return real(x.value + y.value, x.error + y.error)


def multiply(x: Real, y: Real) -> Real:
    if not (x.error or y.error):
        return real(x.value * y.value)
    error = abs(_decimal(x.value)) * y.error + abs(_decimal(y.value)) * x.error + x.error * y.error
    return real(x.value * y.value, error)


def divide(x: Real, y: Real) -> Real:
    if not y.value:
        raise ValueError("Division by zero has no result.")
    return multiply(x, Real(1 / y.value, y.error and y.error / _decimal(y.value) ** 2))


def quotient(x: Real, y: Real) -> Real:
    return _stepped(math.floor)(divide(x, y))


def remainder(x: Real, y: Real) -> Real:
    return add(x, negate(multiply(y, quotient(x, y))))


def power(x: Real, y: Real) -> Real:
    if not x.value and y.value < 0:
        raise ValueError("Division by zero has no result, and a negative power of zero is one.")
    if not (x.error or y.error) and y.value.denominator == 1:
        bits = max(abs(x.value.numerator), x.value.denominator).bit_length() - 1
        if bits * abs(y.value) <= _LIMIT.bit_length():
            return real(x.value**y.value.numerator)
    if x.value < 0:
        if y.error or y.value.denominator % 2 == 0:
            raise ValueError("This root or power of a negative number is not a real number.")
        result = power(negate(x), y)
        return negate(result) if y.value.numerator % 2 else result
    if y.value == Fraction(1, 2) and not (x.error or y.error):
        root = Fraction(math.isqrt(x.value.numerator), math.isqrt(x.value.denominator))
        if root * root == x.value:
            return Real(root)
    return _close(pow, x, y)


def _close(function: Callable[..., Decimal], *arguments: Real) -> Real:
    """Apply a function in decimals. Moving each argument by its own error shows the result's."""
    points = [_decimal(x.value) for x in arguments]
    result = function(*points)
    if abs(result.adjusted()) > MAX_DIGITS and (result or function in (pow, Decimal.exp)):
        raise ValueError(TOO_LARGE)
    error = abs(result) * _TRUSTED
    for i, (x, point) in enumerate(zip(arguments, points, strict=True)):
        if x.error or Fraction(point) != x.value:
            moved = point - (x.error + abs(point) * _TRUSTED).copy_sign(point)
            error += abs(function(*points[:i], moved, *points[i + 1 :]) - result)
    return real(Fraction(result), error)


def _series(term: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    total, n = term, 1
    while total + (term := term * ratio(n)) != total:
        total, n = total + term, n + 1
    return total


def _atan(x: Decimal) -> Decimal:
    for _ in range(4):  # each pass halves the angle
        x /= 1 + (1 + x * x).sqrt()
    return 16 * _series(x, lambda n: -x * x * (2 * n - 1) / (2 * n + 1))


@cache
def _pi() -> Decimal:
    return 4 * _atan(Decimal(1))


def _sin(x: Decimal) -> Decimal:
    if x.adjusted() >= 30:
        raise ValueError("An angle must be smaller than 1e30.")
    x = x.remainder_near(2 * _pi())
    return _series(x, lambda n: -x * x / (2 * n * (2 * n + 1)))


def _sinh(x: Decimal) -> Decimal:
    return _series(x, lambda n: x * x / (2 * n * (2 * n + 1))) if abs(x) < 1 else (x.exp() - (-x).exp()) / 2


def _cosh(x: Decimal) -> Decimal:
    return (x.exp() + (-x).exp()) / 2


def pi(times: Fraction = Fraction(1)) -> Real:
    return multiply(Real(Fraction(_pi()), _TRUSTED), Real(times))


def _cos(x: Real) -> Real:
    return _close(_sin, add(x, pi(Fraction(1, 2))))


def _tan(x: Real) -> Real:
    if not (cosine := _cos(x)).value:
        raise ValueError("The tangent of a right angle is not defined.")
    return divide(_close(_sin, x), cosine)


def _atan2(y: Real, x: Real) -> Real:
    if not x.value:
        return pi(Fraction((y.value > 0) - (y.value < 0), 2))
    return add(_close(_atan, divide(y, x)), pi(Fraction(0 if x.value > 0 else 1 if y.value >= 0 else -1)))


def _other_side(x: Real) -> Real:
    if abs(x.value) > 1:
        raise ValueError("asin and acos take a number from -1 to 1.")
    return _root(add(real(1), negate(multiply(x, x))))


def _log(x: Real, base: Real | None = None) -> Real:
    if x.value <= 0 or (base and (base.value <= 0 or base.value == 1)):
        raise ValueError("A logarithm needs a number above zero, and a base above zero that is not 1.")
    return divide(_log(x), _log(base)) if base else _close(Decimal.ln, x)


def _root(x: Real, degree: int = 2) -> Real:
    return power(x, Real(Fraction(1, degree)))


def _stepped(step: Callable[[Fraction], Fraction | int]) -> Callable[[Real], Real]:
    return lambda x: real(step(x.value), x.error if x.error >= _NEGLIGIBLE else Decimal(0))


def _round(x: Real, places: Real | None = None) -> Real:
    """Halves go away from zero, as they do on paper."""
    count = _whole(places, "round's number of places") if places else 0
    if abs(count) > 40:
        raise ValueError("round takes at most 40 places.")
    unit = Fraction(10) ** -count
    return _stepped(lambda v: math.floor(abs(v) / unit + Fraction(1, 2)) * (unit if v > 0 else -unit))(x)


def _whole(x: Real, what: str) -> int:
    if x.error or x.value.denominator != 1:
        raise ValueError(f"{what} must be a whole number.")
    return int(x.value)


def _count(n: Real, k: Real | None = None, *, ordered: bool = True) -> Real:
    """The ways to pick k of n. A factorial picks them all, in order."""
    total, picked = (_whole(x, "The argument of factorial, comb or perm") for x in (n, k or n))
    if min(total, picked) < 0:
        raise ValueError("factorial, comb and perm are not defined for negative numbers.")
    if picked > total:
        return real(0)
    picked = picked if ordered else min(picked, total - picked)
    each = total // 3 if ordered else total // max(picked, 1)  # the result is at least each^picked
    if picked * (each.bit_length() - 1) > _LIMIT.bit_length():
        raise ValueError(TOO_LARGE)
    return real((math.perm if ordered else math.comb)(total, picked))


def _of_integers(function: Callable[[int, int], int]) -> Callable[..., Real]:
    what = f"Each argument of {function.__name__}"
    return lambda *xs: reduce(lambda x, y: real(function(_whole(x, what), _whole(y, what))), xs)


CONSTANTS: dict[str, Callable[[], Real]] = {
    "pi": pi,
    "tau": lambda: pi(Fraction(2)),
    "e": lambda: _close(Decimal.exp, real(1)),
}
_OF_ONE: dict[str, Callable[..., Real]] = {
    "sqrt": _root,
    "cbrt": lambda x: _root(x, 3),
    "abs": lambda x: Real(abs(x.value), x.error),
    "floor": _stepped(math.floor),
    "ceil": _stepped(math.ceil),
    "trunc": _stepped(math.trunc),
    "factorial": _count,
    "exp": lambda x: _close(Decimal.exp, x),
    "ln": _log,
    "log2": lambda x: _log(x, real(2)),
    "log10": lambda x: _log(x, real(10)),
    "sin": lambda x: _close(_sin, x),
    "cos": _cos,
    "tan": _tan,
    "asin": lambda x: _atan2(x, _other_side(x)),
    "acos": lambda x: _atan2(_other_side(x), x),
    "atan": lambda x: _close(_atan, x),
    "sinh": lambda x: _close(_sinh, x),
    "cosh": lambda x: _close(_cosh, x),
    "tanh": lambda x: _close(lambda v: _sinh(v) / _cosh(v) if abs(v) < 200 else Decimal(1).copy_sign(v), x),
    "degrees": lambda x: divide(x, pi(Fraction(1, 180))),
    "radians": lambda x: multiply(x, pi(Fraction(1, 180))),
}
# Each function, with the fewest and the most arguments that it takes.
FUNCTIONS: dict[str, tuple[Callable[..., Real], int, float]] = {
    **{name: (function, 1, 1) for name, function in _OF_ONE.items()},
    "log": (_log, 1, 2),
    "round": (_round, 1, 2),
    "pow": (power, 2, 2),
    "mod": (remainder, 2, 2),
    "atan2": (_atan2, 2, 2),
    "perm": (_count, 2, 2),
    "comb": (lambda n, k: _count(n, k, ordered=False), 2, 2),
    "gcd": (_of_integers(math.gcd), 2, math.inf),
    "lcm": (_of_integers(math.lcm), 2, math.inf),
    "hypot": (lambda *xs: _root(reduce(add, map(multiply, xs, xs))), 2, math.inf),
    "min": (lambda *xs: min(xs), 1, math.inf),
    "max": (lambda *xs: max(xs), 1, math.inf),
    "sum": (lambda *xs: reduce(add, xs), 1, math.inf),
    "mean": (lambda *xs: divide(reduce(add, xs), real(len(xs))), 1, math.inf),
}
