"""Puts right a number that has the request's digits and the wrong size. Small models miscount noughts."""

from __future__ import annotations

import re
from decimal import Decimal

from toolhand.messages import Json
from toolhand.models.request import Spec
from toolhand.protocols.grammar.gbnf import resolve
from toolhand.protocols.grammar.wording import amounts

_UNIT = re.compile(r"thousand|illion|\b(?:[kmb]n?|[kmgt](?:b|w|wh|hz|m|g)|cents?|pence)\b|\b(?:kilo|mega|giga|tera)")
_PERCENT = re.compile(r"percent|%")
_FRACTION = re.compile(r"decimal|fraction|\bratio\b|proportion|0\.\d|\b0 (?:and|to) 1\b|\b0 ?- ?1\b")


def rescaled(arguments: Json, tool: Spec, request: str) -> Json:
    """`arguments`, with "2 million" written out in full, and "5%" as 5 for a parameter that asks for a percentage.

    Nothing changes unless one argument alone can be meant, and the tool names no unit that would explain it.
    """
    root = tool.parameters
    properties = resolve(root, root).get("properties") or {}
    written = {name: Decimal(str(value)) for name, value in arguments.items() if type(value) in (int, float)}
    stated = set(amounts(request))
    as_stated = {number.scaleb(power) for number, power in stated}

    def about(name: str) -> str:
        return f"{name} {resolve(properties.get(name), root).get('description', '')}".replace("_", " ").lower()

    mended = dict(arguments)
    for number, power in stated:
        size = number.scaleb(power)
        if power < 0:
            names = [name for name, value in written.items() if abs(value) == size and _PERCENT.search(about(name))]
            explained, size = _FRACTION, number
        else:
            slips = {number, size / 100, size / 10, size * 10, size * 100} - as_stated
            names = [name for name, value in written.items() if power and abs(value) in slips]
            explained = _UNIT
        if len(names) == 1 and size not in map(abs, written.values()):
            (name,) = names
            if not explained.search(f"{about(name)} {tool.description.lower()}"):
                size = size.copy_sign(written[name])
                mended[name] = int(size) if size == size.to_integral_value() else float(size)
    return mended
