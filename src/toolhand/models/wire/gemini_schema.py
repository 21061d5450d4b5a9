"""A tool's JSON Schema without the keywords that Gemini refuses. Arguments are still checked against the original."""

from __future__ import annotations

import json
from typing import Any

from toolhand.messages import Json

DROPPED = ("$schema", "title", "discriminator")
TOLD = ("format", "exclusiveMinimum", "exclusiveMaximum", "examples")  # these move into the description
TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
# Only these hold schemas. Anywhere else, as in a default or a property's name, "title" is data.
BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
NESTED = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)


def cleaned(schema: Any) -> Any:
    """A copy of a schema, or of a list of them."""
    if isinstance(schema, list | tuple):
        return [cleaned(one) for one in schema]
    if not isinstance(schema, dict):
        return schema
    kept: Json = {}
    notes = []
    for key, value in schema.items():
        if key in BY_NAME and isinstance(value, dict):
            kept[key] = {name: cleaned(one) for name, one in value.items()}
        elif key in NESTED:
            kept[key] = cleaned(value)
        elif key in TOLD and not (key == "format" and schema.get("type") in ("integer", "number")):
            notes.append(f"{key}: {json.dumps(value, ensure_ascii=False, default=str)}")
        elif key not in DROPPED:
            kept[key] = value
    if "const" in kept:
        kept["enum"] = [only := kept.pop("const")]
        if kind := "null" if only is None else TYPES.get(type(only)):
            kept.setdefault("type", kind)
    if notes:
        kept["description"] = f"{kept.get('description') or ''} ({'; '.join(notes)})".lstrip()
    return kept
