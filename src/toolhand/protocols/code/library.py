"""The tools as a program's functions: their names and signatures, and a Python call as a model's call."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import msgspec

from toolhand.errors import UsageError
from toolhand.messages import Call
from toolhand.models.request import Spec
from toolhand.protocols.code.hazards import eager_action
from toolhand.protocols.code.sandbox import SECONDS, Wanted
from toolhand.protocols.grammar.signatures import signature
from toolhand.tools.function import Function
from toolhand.tools.hints import Unusable
from toolhand.tools.results import Walk, as_text
from toolhand.tools.schema import Shape
from toolhand.tools.signature import result_type
from toolhand.tools.toolset import Toolset

MAX_ARGUMENTS = 16_000_000  # characters, roughly
_SPELT_BY_MONTY = (
    r"(?s)range\([-\d, ]+\)|dict_(keys|values|items)\(\[.*\]\)|<([\w.]+ object(; .*)?|function .* at 0x\w+)>"
)
_INSTRUCTIONS = f"""Use the functions below by giving {{runner}} a Python program. Do the whole job in one program \
where you can: loop, filter and add up there, and print only what you need to see.
- The functions are defined already, and are not async. They take and return JSON values, so a record is a dict, and \
keys, decimals and ISO dates are text. One that fails raises RuntimeError. Call them in loops and list comprehensions, \
not through map or key=. A generator expression is worked out whole, so to stop early use for and break.
- A string such as "handle://3" stands for an object. Pass it on to a function.
- Each program starts afresh, and may compute for {SECONDS} seconds. It has no files and no network.
- You may import json, re, math, datetime, collections, itertools, functools, statistics, decimal and csv. There is no \
yield, del or method decorator."""


class Library:
    def __init__(self, tools: Toolset) -> None:
        self._tools = tools
        self.names: dict[str, str] = {}  # from a program's name for a tool to the model's
        self._shown: dict[str, str] = {}
        self._signatures: dict[str, str] = {}
        for name in tools.functions:
            shown = name.replace("-", "_")
            while (
                hasattr(builtins, shown)  # a tool named `sum` would lose to Python's own, with no error
                or keyword.iskeyword(shown)
                or shown in self.names
                or (shown != name and shown in tools.functions)
            ):
                shown += "_"
            self.names[shown], self._shown[name] = name, shown

    def instructions(self, names: Iterable[str], runner: str) -> str:
        return "\n\n".join([_INSTRUCTIONS.format(runner=runner), *map(self._signature, names)])

    def hazard(self, code: str) -> str | None:
        """Why a program must not start, if there is a reason."""
        actions = {shown for shown, name in self.names.items() if not self._tools.functions[name].mark.reads}
        return eager_action(code, actions, self.names.keys())

    def read(self, wanted: Wanted, id: str, code: str) -> Call:
        name = self.names[wanted.name]
        places = [*self._tools.functions[name].parameters.get("properties", ())]
        given = dict(zip(places, wanted.positional, strict=False))
        if len(wanted.positional) > len(places):
            return Call(
                id, name, {}, f"It takes {len(places)} arguments by position, and got {len(wanted.positional)}."
            )
        if twice := given.keys() & wanted.keywords:
            return Call(id, name, {}, f"{min(twice)} was given twice.")
        walk = _Arguments(code)
        try:
            arguments = walk.visit(given | wanted.keywords, 0)
        except TypeError as error:
            return Call(id, name, {}, str(error))
        return Call(id, name, arguments) if walk.budget >= 0 else Call(id, name, {}, "The arguments are too large.")

    def _signature(self, name: str) -> str:
        if name not in self._signatures:
            function = self._tools.functions[name]
            about = f"{function.description} {_returns(function)}".strip()
            self._signatures[name] = signature(Spec(self._shown[name], about, function.parameters))
        return self._signatures[name]


class _Arguments(Walk):
    """Refuses what would otherwise reach the tool as a description of itself."""

    def __init__(self, code: str) -> None:
        super().__init__(MAX_ARGUMENTS)
        self._code = code

    def visit(self, value: Any, depth: int) -> Any:
        if type(value) is str and re.fullmatch(_SPELT_BY_MONTY, value) and value not in self._code:
            raise TypeError(f"{value[:60]} is not a JSON value. Give a list, a dict, text or a number.")
        return super().visit(value, depth)

    def simpler(self, value: Any) -> Any:
        if isinstance(value, bytes | bytearray):
            raise TypeError("Bytes are not a JSON value. Give text, which is base64 where the function takes bytes.")
        if isinstance(value, timedelta):
            return msgspec.to_builtins(value)
        if type(value).__module__.startswith("pydantic_monty"):  # an object of the program's own
            if not hasattr(value, "attributes"):
                raise TypeError("An argument is not a JSON value.")
            return value.attributes
        return super().simpler(value)


def _returns(function: Function) -> str:
    """A program is written before any result is seen, so the model needs their shapes."""
    try:
        schema = Shape(result_type(function.callable)).schema
    except (UsageError, Unusable):
        return ""
    return f"Returns {as_text(schema)}" if schema else ""
