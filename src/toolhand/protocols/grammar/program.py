"""The notation for planned calls, with its grammar and parser: `name(key=JSON, other=r1["field"])`.

`r1` is the result of the conversation's first call. Nothing here is ever evaluated as code.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from toolhand.messages import Json
from toolhand.models.request import Spec
from toolhand.protocols.grammar.gbnf import Grammar, either, kind_of, literal, options, resolve, spell
from toolhand.protocols.grammar.signatures import keyword
from toolhand.tools.results import MAX_CHARACTERS

_decode = json.JSONDecoder().raw_decode
_WORD = re.compile(r"\w+")
_PYTHON = re.compile("True|False|None")
_RESULT = re.compile(r"r(\d+)")
_TYPES: dict[Any, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    None: (int, float, bool, str),  # what an untyped parameter wants of a record is for the model to say
}


class Line(Struct):
    """One planned call. `needs` gives, for a parameter, the number of a call and then the keys into its result."""

    name: str
    arguments: Json = {}
    needs: dict[str, list[Any]] = {}


def certain(tools: Sequence[Spec]) -> str:
    """How every call to one of `tools` begins. It stops short of a sign, which may share a token with what follows."""
    if len(tools) > 1:
        return ""
    first = _first_key(tools[0])
    return f" {tools[0].name}" + (f"({first}" if first else "")


def _first_key(tool: Spec) -> str | None:
    schema = resolve(tool.parameters, tool.parameters)
    first = next(iter(schema.get("properties") or ()), "")
    return first if first in schema.get("required", ()) and _WORD.fullmatch(first) else None


def call_grammar(tools: Sequence[Spec], results: Sequence[int]) -> str:
    """What follows `certain(tools)` in a call to one of them, which may use the numbered `results`."""
    grammar = Grammar()
    result = ""
    if results:
        result = " | " + grammar.rule(either(literal(f"r{n}") for n in results) + ' ("[" (string | integer) "]"){0,3}')

    def call(tool: Spec) -> str:
        root = tool.parameters
        whole = resolve(root, root)
        first = _first_key(tool) if len(tools) == 1 else None

        def member(name: str | None, schema: Any) -> str:
            key = "word" if name is None else literal("" if name == first else keyword(name))
            # Held to JSON's spellings, a model that means Python's would choose among tokens that it never meant.
            python = "" if name in whole.get("required", ()) else ' | "None"'
            if (about := resolve(schema, root)).get("type") == "boolean" and not about.keys() & {"const", "enum"}:
                python += ' | "True" | "False"'
            return f'{key} "=" ({grammar.value(schema, root)}{python}{result})'

        head = f" {tool.name}(" if len(tools) > 1 else "" if first else "("
        return f'{literal(head)} {grammar.members(whole, member)} ")"'

    return grammar.text(either(map(call, tools)))


def value_grammar(tool: Spec, schema: Json) -> str:
    """What follows the key of a call's last argument, which may be `None`."""
    grammar = Grammar()
    python = ' | "True" | "False"' * (schema.get("type") == "boolean")
    return grammar.text(f'"=" ({grammar.value(schema, tool.parameters)}{python} | "None")')


def parse(text: str) -> Line:
    """Read a call that fits `call_grammar`. An argument of `None` is left out."""
    name, _, rest = text.strip().partition("(")
    line, at = Line(name), 0
    while rest[at] != ")":
        key, at = (word[0], word.end()) if (word := _WORD.match(rest, at)) else _decode(rest, at)
        at += len("=")
        if result := _RESULT.match(rest, at):
            line.needs[key], at = [int(result[1])], result.end()
            while rest[at] == "[":
                step, at = _decode(rest, at + 1)
                line.needs[key].append(step)
                at += len("]")
        elif word := _PYTHON.match(rest, at):
            line.arguments |= {} if word[0] == "None" else {key: word[0] == "True"}
            at = word.end()
        else:
            line.arguments[key], at = _decode(rest, at)
        at += len(", ") if rest[at] == "," else 0
    return line


def write(name: str, arguments: Json, results: Mapping[str, int] | None = None) -> str:
    """A call as text. An argument that equals one of `results`, which maps text to numbers, is written as `rN`."""

    def value(given: Any) -> str:
        number = (results or {}).get(given if isinstance(given, str) else spell(given))
        return f"r{number}" if number else spell(given)

    return f"{name}({', '.join(f'{keyword(key)}={value(given)}' for key, given in arguments.items())})"


def fill(line: Line, tool: Spec, results: Sequence[str]) -> Json:
    """The line's arguments, with each result that it needs and that plainly fits its parameter."""
    root = tool.parameters
    arguments = dict(line.arguments)
    for key, (number, *path) in line.needs.items():
        schema = resolve((resolve(root, root).get("properties") or {}).get(key), root)
        kinds = [kind_of(resolve(option, root)) for option in options(schema) or [schema]]
        try:
            for value in _readings(results[number - 1], path):
                if any(type(value) in _TYPES.get(str(kind) if kind else None, ()) for kind in kinds):
                    arguments[key] = value
                    break
        except (LookupError, TypeError):
            continue  # the model guessed at the result's shape
    return arguments


def _readings(content: str, path: list[Any]) -> list[Any]:
    """What a result could stand for. Tools' results arrive as text, in which 7 and "7" look the same."""
    if len(content) >= MAX_CHARACTERS:
        return []  # it was shortened, and must not be passed on as if whole
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        value = content
    if not path and (content != content.strip() or (value and isinstance(value, str))):
        return [content, value]
    for key in path:
        if isinstance(value, str):
            raise TypeError
        value = value[key]
    if not isinstance(value, int | float):
        return [value]
    whole = [int(value)] if isinstance(value, float) and value.is_integer() else []
    return [value, *whole, spell(value) if path else content]
