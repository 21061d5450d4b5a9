"""`calculator`: reads arithmetic as people and models write it.

Python's parser, and so simpleeval, has no 5!, 2(3+4), 15% or 1,000, and turns 0.1 into a float as it reads.
"""

from __future__ import annotations

import re
from decimal import Decimal, DecimalException, Overflow, localcontext
from fractions import Fraction

from toolhand.toolbox import reals
from toolhand.toolbox.reals import CONSTANTS, FUNCTIONS, Real, add, multiply, negate, real
from toolhand.tools.marks import observation

MAX_LENGTH = 2_000
MAX_DEPTH = 50

_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_PLAIN = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)} | {  # full-width forms first
    ord(sign): plain
    for signs, plain in [("\xd7·⋅\u2217✕", "*"), ("÷\u2215", "/"), ("\u2212\u2013", "-"), ("π", " pi "), ("τ", " tau ")]
    for sign in signs
}
_ALIASES = {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "int": "trunc", "fabs": "abs", "average": "mean"}
_PRODUCTS = {"*": multiply, "x": multiply, "of": multiply, "/": reals.divide, "//": reals.quotient}
_CLOSERS = {"(": r"\)", "[": r"\]"}
_TAIL = r"(?:e[-+]?\d+)?(?![\d.])"
_NUMBER = rf"(?:(?:[1-9]\d{{0,2}}(?: \d{{3}})+|\d+(?:_\d+)*)(?:\.\d*)?|\.\d+){_TAIL}"
_GROUPED = rf"[1-9]\d{{0,2}}(?:,\d{{3}})+(?:\.\d*)?{_TAIL}"
_OPERATOR_WORD = r"(?:x|of|mod)(?![a-z])"
_IMPLIED_FACTOR = rf"(?=[(\[√∛]|(?!{_OPERATOR_WORD})[a-z])"
# A % before an operand is a remainder. So is the one in "10 % -3", but not those in "10% - 3" and "10% -3".
_REMAINDER = rf"%(?= ?(?:[\d.$€£¥]|{_IMPLIED_FACTOR}))|(?<= )%(?= ?-[^ ])"


@observation(parallel=True)
def calculator(expression: str) -> int | float | Decimal:
    """Work out an arithmetic expression exactly.

    It has + - * / ^ ! mod, percentages, pi, e, and functions such as sqrt, round, ln, log10, sin, max and comb.
    log is the natural logarithm. Angles are radians unless written as 30 deg.

    Args:
        expression: Numbers and operators with no units or variables, such as (121 * 3) + 42 or 15% of 80.
    """
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"The expression is longer than the limit of {MAX_LENGTH:,} characters. Work it out in parts.")
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda run: f"^({run[0].translate(_RAISED)})", expression)
    text = re.sub(r"\A\s*(?:```[a-z]+\n|what is |calculate )", "", text.translate(_PLAIN).lower())
    text = " ".join(text.split())
    text = text.strip(" \"'`“”\u2018\u2019=?$").replace("**", "^")
    try:
        with localcontext(reals.CONTEXT):
            return reals.shown(_Reader(text).whole())
    except Overflow:
        raise ValueError(reals.TOO_LARGE) from None
    except DecimalException:
        raise ValueError("The result is not defined, or needs more than the 100 digits that are kept.") from None


class _Reader:
    """Recursive descent, with a method for each level of precedence. It works values out as it goes."""

    def __init__(self, text: str) -> None:
        self.text, self.at, self.depth = text, 0, 0
        self.list_of = ""  # the function whose arguments a comma would part here

    def whole(self) -> Real:
        value = self.sum()
        if self.at < len(self.text):
            raise self.unexpected("an operator")
        return value

    def sees(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern).match(self.text, self.at + self.text.startswith(" ", self.at))

    def take(self, pattern: str) -> str:
        if found := self.sees(pattern):
            self.at = found.end()
        return found[0] if found else ""

    def unexpected(self, wanted: str) -> ValueError:
        if self.sees(r"(?<=\d),\d"):
            return ValueError(
                "A comma here could be read two ways. Write decimals with a point (1.5), thousands with no comma "
                "(1000), and a space after each comma between arguments."
            )
        rest = self.text[self.at :].strip()
        return ValueError(f"Expected {wanted} at {repr(rest[:20]) if rest else 'the end'}. Write it like (2 + 3) * 4.")

    def sum(self) -> Real:
        total = self.product()
        while sign := self.take("[-+]"):
            term = self.product() if sign == "+" else negate(self.product())
            share = term.percent and not total.percent
            total = add(total, multiply(total, term) if share else term)._replace(
                percent=total.percent and term.percent
            )
        return total

    def product(self) -> Real:
        value = self.signed()
        while True:
            if self.take(rf"mod(?![a-z])|{_REMAINDER}"):
                value = reals.remainder(value, self.signed())
            elif (sign := self.take(rf"//|[*/]|{_OPERATOR_WORD}")) or self.sees(_IMPLIED_FACTOR):
                value = _PRODUCTS[sign or "*"](value, self.signed())
            else:
                return value

    def signed(self) -> Real:
        if self.depth > MAX_DEPTH:
            raise ValueError(f"The expression is nested deeper than the limit of {MAX_DEPTH}.")
        self.depth += 1
        signs = self.take("[-+$€£¥ ]+")
        if root := self.take("[√∛]"):
            value = FUNCTIONS["sqrt" if root == "√" else "cbrt"][0](self.signed())
        else:
            value = self.suffixed(self.atom())
            if self.take(r"\^"):
                value = reals.power(value, self.signed())
        self.depth -= 1
        return negate(value) if signs.count("-") % 2 else value

    def suffixed(self, value: Real) -> Real:
        self.take("[$€£¥]")
        if self.take("!"):
            value = FUNCTIONS["factorial"][0](value)
        if self.take(r"°|deg(?:rees?)?(?![a-z(])"):
            return FUNCTIONS["radians"][0](value)
        if self.sees(r"(?<! )%(?:-(?![\d.]+%)[^ ]| [\d(])"):
            raise ValueError("This % could be read two ways. Write mod for a remainder, or 7% of 3, or 7% - 3.")
        if not self.sees(_REMAINDER) and self.take("%|percent"):
            return reals.divide(value, real(100))._replace(percent=True)
        return value

    def atom(self) -> Real:
        if bracket := self.take(r"[(\[]"):
            return self.inside(bracket, "")[0]
        if based := self.take(r"0(?:x[0-9a-f]+|b[01]+|o[0-7]+)(?![\d.])"):
            return real(int(based, 0))
        if digits := self.number():
            if len(digits.partition("e")[2].lstrip("+-0")) > 5:
                raise ValueError(reals.TOO_LARGE)
            number = Decimal(re.sub("[ ,]", "", digits))
            if abs(number.adjusted()) > reals.MAX_DIGITS:
                raise ValueError(reals.TOO_LARGE)
            return real(Fraction(number))
        self.take(r"(?:math|numpy|np)\.")
        if not (name := self.take(r"[a-z][a-z0-9]*")):
            raise self.unexpected("a number")
        return CONSTANTS[name]() if name in CONSTANTS else self.call(_ALIASES.get(name, name))

    def number(self) -> str:
        if not self.list_of:
            return self.take(_GROUPED) or self.take(_NUMBER)
        # pow(2,100) has one reading, as the function needs two arguments. max(2,100) has two.
        pair = FUNCTIONS[self.list_of][1] == 2 and self.sees(r"(?<=\()\d+,[1-9]\d*\)")
        doubtful = not pair and (self.sees(_GROUPED) or self.sees(r"\d+,0\d"))
        digits = self.take(_NUMBER)
        if doubtful:
            raise self.unexpected("an operator")
        return digits

    def call(self, name: str) -> Real:
        if name not in FUNCTIONS:
            known = ", ".join([*CONSTANTS, *FUNCTIONS])
            raise ValueError(f"{name[:30]!r} is not known. Leave out words, units and variables. Known are: {known}.")
        function, fewest, most = FUNCTIONS[name]
        if not self.take(r"\("):
            raise self.unexpected(f"( after {name}")
        if most > 2 and self.sees(r"\[[^\[\]]*\] ?\)"):  # max([1, 2])
            arguments = self.inside(self.take(r"\["), name)
            self.take(r"\)")
        else:
            arguments = self.inside("(", name if most > 1 else "")
        if not fewest <= len(arguments) <= most:
            count = f"{fewest} or more" if most > 2 else most if most == fewest else f"{fewest} or {most}"
            raise ValueError(f"{name} takes {count} arguments, not {len(arguments)}.")
        return function(*arguments)

    def inside(self, bracket: str, list_of: str) -> list[Real]:
        outer, self.list_of = self.list_of, list_of
        values = [self.sum()]
        while list_of and self.take(","):
            values.append(self.sum())
        if not self.take(_CLOSERS[bracket]):
            raise self.unexpected(f"an operator or {_CLOSERS[bracket][1]}")
        self.list_of = outer
        return values
