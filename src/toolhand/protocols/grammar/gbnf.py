"""Turns JSON Schema into GBNF, llama.cpp's grammar notation.

A grammar fixes the shape of a value: types, keys, choices and small lengths. Ranges, patterns and formats are left
to validation, which can tell the model what was wrong. Properties come in the schema's order.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any

from toolhand.messages import Json

_MAX_COUNT = 64  # llama.cpp unrolls counted repeats, and refuses large ones
_MAX_DEPTH = 24  # below this, any JSON value will do
_BASICS = r"""
value ::= string | number | boolean | null | array | object
string ::= "\"" char* "\""
char ::= [^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" unicode)
unicode ::= [0-9a-cefA-CEF] hex{3} | [dD] [0-7] hex{2} | [dD] [89abAB] hex{2} "\\u" [dD] [c-fC-F] hex{2}
hex ::= [0-9a-fA-F]
integer ::= "-"? ("0" | [1-9] [0-9]{0,99})
number ::= integer ("." [0-9]{1,30})? ([eE] [-+]? [0-9]{1,2})?
boolean ::= "true" | "false"
null ::= "null"
array ::= "[" (value (", " value)*)? "]"
object ::= "{" (string ": " value (", " string ": " value)*)? "}"
word ::= [a-zA-Z_] [a-zA-Z0-9_]*
"""


def spell(value: Any) -> str:
    """A value as the grammars write it."""
    return json.dumps(value, ensure_ascii=False, default=str)


def literal(text: str) -> str:
    """The expression that matches exactly `text`."""
    return '"' + "".join(f"\\x{ord(c):02x}" if c in '"\\' or c < " " else c for c in text) + '"'


def either(expressions: Iterable[str]) -> str:
    return "(" + " | ".join(dict.fromkeys(expressions)) + ")"


def resolve(schema: Any, root: Json) -> Json:
    """`schema` with its `$ref` and `allOf` folded in. A reference that leads nowhere allows anything."""
    for _ in range(_MAX_DEPTH):
        if not isinstance(schema, dict):
            break
        own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
        if isinstance(pointer := schema.get("$ref"), str):
            parts = [_lookup(pointer, root), *schema.get("allOf", ())]
        elif not (parts := schema.get("allOf", [])):
            return own
        schema = {}
        for part in [*parts, own]:
            if isinstance(part, dict):
                schema = merge(schema, _merged_target(part, root) if len(parts) > 1 else part)
    return {}


def merge(first: Json, second: Json) -> Json:
    """One schema with the properties and requirements of both."""
    merged = first | second
    if "properties" in first and "properties" in second:
        merged["properties"] = first["properties"] | second["properties"]
    if "required" in first and "required" in second:
        merged["required"] = [*first["required"], *second["required"]]
    return merged


def _merged_target(part: Json, root: Json) -> Json:
    own = {key: value for key, value in part.items() if key != "$ref"}
    return merge(_lookup(part["$ref"], root), own) if "$ref" in part else own


def _lookup(pointer: str, root: Json) -> Json:
    target: Any = root if pointer.startswith("#") else None
    for key in pointer.split("/")[1:]:
        target = target.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}


def options(schema: Json) -> list[Json]:
    """The alternatives of a union, each with the keywords that stood beside it; none if it is no union."""
    shared = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
    if listed := schema.get("anyOf") or schema.get("oneOf"):
        return [merge(shared, option if isinstance(option, dict) else {}) for option in listed]
    return [shared | {"type": kind} for kind in schema["type"]] if isinstance(schema.get("type"), list) else []


def kind_of(schema: Json) -> Any:
    return schema.get("type") or ("object" if "properties" in schema else "array" if "items" in schema else None)


class Grammar:
    """A growing set of rules. Its methods return expressions, to be used in other rules or given to `text`."""

    def __init__(self) -> None:
        self._rules: dict[str, str] = {}
        self._references: dict[tuple[int, str], str] = {}

    def rule(self, body: str, name: str = "") -> str:
        name = name or f"r{len(self._rules)}"
        self._rules[name] = body
        return name

    def text(self, root: str) -> str:
        return "\n".join([f"root ::= {root}", *(f"{name} ::= {body}" for name, body in self._rules.items())]) + _BASICS

    def value(self, schema: Any, root: Json, depth: int = 0, entered: tuple[str, ...] = ()) -> str:
        """JSON that fits `schema`. `entered` holds the references followed since the last bracket."""
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return "value"
        if not isinstance(pointer := schema.get("$ref"), str):
            return self._shape(resolve(schema, root), root, depth, entered)
        if pointer in entered:
            return "value"  # llama.cpp refuses left recursion
        key = (id(root), spell(schema))
        if key not in self._references:
            name = self._references[key] = self.rule("")
            self.rule(self._shape(resolve(schema, root), root, depth, (*entered, pointer)), name)
        return self._references[key]

    def members(self, schema: Json, member: Callable[[str | None, Any], str]) -> str:
        """An object's members with commas between. `member` writes one; its name is None for any further key."""
        required = dict.fromkeys(schema.get("required", ()))
        declared = schema.get("properties") or {}
        properties: Json = declared | {name: {} for name in required if name not in declared}
        further = schema.get("additionalProperties", "properties" not in schema)
        # Built from the end: `first` is what may come when nothing has been written, `rest` when a comma is due.
        first = rest = '""'
        if further is not False:
            other = self.rule(member(None, further))
            rest = self.rule(f'(", " {other})*')
            first = f"({other} {rest})?"
        for name, inner in reversed(properties.items()):
            item = self.rule(member(name, inner))
            if name in required:
                first, rest = f"{item} {rest}", self.rule(f'", " {item} {rest}')
            else:
                first, rest = self.rule(f"{item} {rest} | {first}"), self.rule(f'(", " {item})? {rest}')
        return first

    def _shape(self, schema: Json, root: Json, depth: int, entered: tuple[str, ...]) -> str:
        def inner(part: Any) -> str:
            return self.value(part, root, depth + 1)

        def member(name: str | None, part: Any) -> str:
            return f'{"string" if name is None else literal(spell(name))} ": " {inner(part)}'

        if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
            return either(literal(spell(choice)) for choice in choices)
        if union := options(schema):
            return either(self.value(option, root, depth + 1, entered) for option in union)
        match kind_of(schema):
            case "object":
                return self.rule(f'"{{" {self.members(schema, member)} "}}"')
            case "array" if schema.get("prefixItems"):
                return self.rule('"[" ' + ' ", " '.join(map(inner, schema["prefixItems"])) + ' "]"')
            case "array":
                item = self.rule(inner(schema.get("items")))
                least, most = min(schema.get("minItems", 0), _MAX_COUNT), schema.get("maxItems", _MAX_COUNT + 1)
                if most < max(least, 1):
                    return '"[]"'
                items = f'{item} (", " {item}){{{max(least - 1, 0)},{most - 1 if most <= _MAX_COUNT else ""}}}'
                return self.rule(f'"[" ({items}){"" if least else "?"} "]"')
            case "string" | "integer" | "number" | "boolean" | "null" as basic:
                return str(basic)
        return "value"


def json_grammar(schema: Json) -> str:
    """A whole grammar for one JSON value."""
    grammar = Grammar()
    return grammar.text(grammar.value(schema, schema))
