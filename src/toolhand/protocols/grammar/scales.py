"""Puts right a number that has the request's digits and the wrong size. Small models miscount noughts."""

from __future__ import annotations

import re
from decimal import Decimal

from toolhand.messages import Json
from toolhand.models.request import Spec
from toolhand.protocols.grammar.parameters import Parameter, parameters
from toolhand.protocols.grammar.wording import amounts

_UNIT = re.compile(r"thousand|illion|\b(?:[kmb]n?|[kmgt](?:b|w|wh|hz|m|g)|cents?|pence)\b|\b(?:kilo|mega|giga|tera)")
_PERCENT = re.compile(r"percent|%")
_FRACTION = re.compile(r"decimal|fraction|\bratio\b|proportion|(?<!\d)0\.\d|\b0 (?:and|to) 1\b|\b0 ?- ?1\b")


def rescaled(arguments: Json, tool: Spec, request: str) -> Json:
    """`arguments`, with "2 million" written out in full, and "5%" as 5 or 0.05, whichever the parameter asks for.

    Nothing changes unless one argument alone can be meant, and the tool names no unit that would explain it.
    """
    written = {name: Decimal(str(value)) for name, value in arguments.items() if type(value) in (int, float)}
    declared = parameters(tool)
    about = dict.fromkeys(written, "") | {name: each.about for name, each in declared.items()}
    stated = {(each.number, each.power) for each in amounts(request)}
    as_stated = {number.scaleb(power) for number, power in stated}
    digits = {number for number, _ in stated}
    mended = dict(arguments)

    def says(pattern: re.Pattern[str], name: str) -> bool:
        return bool(pattern.search(f"{about[name]} {tool.description.lower()}"))

    def resize(names: list[str], size: Decimal) -> None:
        if len(names) == 1:
            mended[names[0]] = plain(size.copy_sign(written[names[0]]))

    def holding(*sizes: Decimal) -> list[str]:
        return [name for name, value in written.items() if abs(value) in sizes]

    for number, power in stated:
        size = number.scaleb(power)
        if power < 0:
            shares = [name for name in holding(size) if _PERCENT.search(about[name]) and not says(_FRACTION, name)]
            resize(shares * (size not in digits), number)
            held = [name for name in holding(number) if name in declared]
            fractions = [name for name in held if _is_fraction(declared[name]) and not says(_PERCENT, name)]
            resize(fractions * (number not in as_stated), size)
        elif power and not holding(size):
            names = holding(*{number, size / 100, size / 10, size * 10, size * 100} - as_stated)
            resize(names * (not any(says(_UNIT, name) for name in names)), size)
    return mended


def _is_fraction(parameter: Parameter) -> bool:
    """Whether it is described as one, or by one, and nothing says that it may pass 1."""
    sizes = [each.size for each in amounts(f"{parameter.about} {parameter.schema.get('maximum', '')}")]
    described = re.search(r"\bdecimal\b|fraction|proportion|\b0 (?:and|to) 1\b", parameter.about)
    return bool(described or any(0 < size < 1 for size in sizes)) and max(sizes, default=0) <= 1


def plain(number: Decimal) -> int | float:
    return int(number) if number == number.to_integral_value() else float(number)
