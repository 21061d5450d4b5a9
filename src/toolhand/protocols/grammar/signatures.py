"""Shows a tool as a Python signature, which small models read better than JSON Schema, in half the tokens."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from toolhand.messages import Json
from toolhand.models.request import Spec
from toolhand.protocols.grammar.gbnf import kind_of, options, resolve, spell

_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_MAX_DEPTH = 4  # also ends a recursive type


def keyword(name: str) -> str:
    """A parameter's name as a call writes it: in quotes, if it is no plain word."""
    return name if re.fullmatch(r"\w+", name) else spell(name)


def python_names(names: Sequence[str]) -> dict[str, str]:
    """What to call each tool in a program, where a model all but never puts a hyphen in a name."""
    taken, shown = set(names), {}
    for name in names:
        plain = name.replace("-", "_")
        shown[name] = name if plain in taken else plain
        taken.add(plain)
    return shown


def signature(tool: Spec) -> str:
    root = tool.parameters
    schema = resolve(root, root)
    parameters, notes = [], [tool.description]
    for name, part in (schema.get("properties") or {}).items():
        about = resolve(part, root)
        kind = _annotation(about, root, 0)
        default = "" if name in schema.get("required", ()) else f" = {spell(about.get('default'))}"
        parameters.append(keyword(name) + ("" if kind == "Any" else f": {kind}") + default)
        if about.get("description"):
            notes.append(f"{name}: {about['description']}")
    if schema.get("additionalProperties", "properties" not in schema) is not False:
        parameters.append("**kwargs")
    about_it = "\n    ".join(" ".join(note.split()) for note in notes if note)
    return f"def {tool.name}({', '.join(parameters)}):" + (f'\n    """{about_it}"""' if about_it else "")


def _annotation(schema: Json, root: Json, depth: int) -> str:
    def inner(part: Any) -> str:
        return _annotation(resolve(part, root), root, depth + 1)

    if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
        return " | ".join(map(spell, choices))
    kind = kind_of(schema)
    if depth <= _MAX_DEPTH:
        if union := options(schema):
            return " | ".join(dict.fromkeys(map(inner, union)))
        if kind == "array" and schema.get("prefixItems"):
            return f"[{', '.join(map(inner, schema['prefixItems']))}]"
        if kind == "array" and schema.get("items"):
            return f"list[{inner(schema['items'])}]"
        if kind == "object" and schema.get("properties"):
            return "{" + ", ".join(f"{spell(name)}: {inner(part)}" for name, part in schema["properties"].items()) + "}"
    if kind == "string" and "format" in schema:
        return str(schema["format"])
    return {**_NAMES, "array": "list", "object": "dict"}.get(str(kind), "Any")
