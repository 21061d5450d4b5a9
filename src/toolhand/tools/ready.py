"""Rules from a ready JSON Schema. They repair, refuse unknown names and word the common faults.

They read only the common keywords; `Validated` leaves the last word to the jsonschema library.
"""

from __future__ import annotations

from typing import Any

import msgspec

from toolhand.errors import UsageError
from toolhand.messages import Json
from toolhand.tools.convert import Array, Field, Named, Record
from toolhand.tools.definitions import Definitions
from toolhand.tools.faults import Fault, Misfit, clip, show
from toolhand.tools.limits import LIMITS, Limited, is_multiple
from toolhand.tools.scalars import (
    ANYTHING,
    BOOLEAN,
    INTEGER,
    JSON_SCALARS,
    NULL,
    NUMBER,
    TEXT,
    Choice,
    Rule,
    copy_json,
)
from toolhand.tools.unions import Union

_SCALARS = {"string": TEXT, "integer": INTEGER, "number": NUMBER, "boolean": BOOLEAN, "null": NULL}
_ONE_SCHEMA = {"items", "additionalItems", "additionalProperties", "contains", "propertyNames", "not", "if", "then"}
_ONE_SCHEMA |= {"else", "unevaluatedItems", "unevaluatedProperties", "contentSchema"}
_SCHEMA_LISTS = {"anyOf", "oneOf", "allOf", "prefixItems", "items"}
_SCHEMA_MAPS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
# With one of these an object may have more names than its `properties`.
_MORE_NAMES = {"patternProperties", "unevaluatedProperties", "dependentSchemas", "dependencies", "if", "$ref"}


def subschemas(schema: Json) -> list[Json]:
    """The schemas directly inside this one. A property named "title" or a default that looks like one is not."""
    found: list[Any] = []
    for keyword, value in schema.items():
        if keyword in _SCHEMA_LISTS and isinstance(value, list):
            found += value
        elif keyword in _SCHEMA_MAPS and isinstance(value, dict):
            found += value.values()
        elif keyword in _ONE_SCHEMA:
            found.append(value)
    return [part for part in found if isinstance(part, dict)]


class SchemaReader:
    """Builds the rule for one schema document."""

    def __init__(self, root: Json, *, limits: bool) -> None:
        self._root = root
        self._limits = limits
        self._references: dict[str, Named] = {}

    def rule(self, schema: Any) -> Rule:
        if not isinstance(schema, dict):
            return ANYTHING
        options = [schema["const"]] if "const" in schema else schema.get("enum")
        if options and all(type(option) in JSON_SCALARS for option in options):
            return Choice((option, option) for option in options)
        branches = schema.get("anyOf") or schema.get("oneOf")
        if "properties" not in schema and "items" not in schema:
            if "$ref" in schema:
                return self._reference(schema["$ref"])
            if len(schema.get("allOf", ())) == 1:
                return self.rule(schema["allOf"][0])
            if branches and schema.get("type", "object") == "object":
                return Union([self.rule(branch) for branch in branches])
        kinds = schema.get("type", "object" if "properties" in schema else [])
        rules = [self._typed(kind, schema) for kind in ([kinds] if isinstance(kinds, str) else kinds)]
        return Union(rules) if len(rules) > 1 else rules[0] if rules else ANYTHING

    def _typed(self, kind: str, schema: Json) -> Rule:
        rule = self._object(schema) if kind == "object" else self._array(schema) if kind == "array" else _SCALARS[kind]
        bounds = [(name, schema.get(keywords.get(kind, ""))) for name, (_, _, keywords) in LIMITS.items()]
        limits = [(name, bound) for name, bound in bounds if bound is not None]
        # Draft 4 gives exclusive bounds as flags.
        limits = [(name, bound) for name, bound in limits if not isinstance(bound, bool)]
        return Limited(rule, limits, {}) if limits and self._limits else rule

    def _array(self, schema: Json) -> Rule:
        first, rest = schema.get("prefixItems", ()), schema.get("items")
        if isinstance(rest, list):  # a tuple, before draft 2020-12
            first, rest = rest, None
        return Array(self.rule(rest), first=[self.rule(part) for part in first])

    def _object(self, schema: Json) -> Rule:
        required = schema.get("required", ())
        properties = dict.fromkeys(required) | schema.get("properties", {})
        fields = [
            Field(key, key, self.rule(properties[key]), key in required)
            for key in dict.fromkeys([*schema.get("properties", ()), *required])
        ]
        branches = [part for word in ("anyOf", "oneOf", "allOf") for part in schema.get(word, ())]
        if _MORE_NAMES & schema.keys() or any(part is True or part.keys() - {"required"} for part in branches if part):
            return Record(fields, ANYTHING)
        # JSON Schema is open by default, but a name beside listed ones is a slip of the model's.
        listed = "properties" in schema and (bool(schema["properties"]) or schema is self._root)
        extra = schema.get("additionalProperties", not listed)
        return Record(fields, None if extra is False else self.rule(extra))

    def _reference(self, pointer: str) -> Rule:
        if pointer not in self._references:
            named = self._references[pointer] = Named(pointer, pointer)
            target: Any = self._root if pointer == "#" or pointer.startswith("#/") else None
            for step in pointer.split("/")[1:]:
                target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
            named.rule = self.rule(target)
        return self._references[pointer]


class Validated(Rule):
    """The rule for `Function(..., parameters=SCHEMA)`."""

    def __init__(self, schema: Json) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        try:
            self._schema = msgspec.json.decode(msgspec.json.encode(schema))
        except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
            raise UsageError(f"`parameters` must hold only JSON values: {error}.") from None
        if not isinstance(self._schema, dict) or self._schema.setdefault("type", "object") != "object":
            raise UsageError('`parameters` must be a JSON Schema, as a dict, with "type": "object".')
        validator: Any = Draft202012Validator
        if isinstance(self._schema.get("$schema"), str):
            validator = validators.validator_for(self._schema, default=validator)
        try:
            validator.check_schema(self._schema)
        except SchemaError as error:
            raise UsageError(
                f"`parameters` is not a valid JSON Schema at {error.json_path}: {clip(error.message, 300)}."
            ) from None
        self._check_references()
        self._validator = validator(self._schema, registry=Registry())  # an empty registry fetches nothing
        self._rule = SchemaReader(self._schema, limits=True).rule(self._schema)

    def _check_references(self) -> None:
        from referencing import Registry
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        pending = [(self._schema, Registry().resolver_with_root(DRAFT202012.create_resource(self._schema)))]
        while pending:
            schema, resolver = pending.pop()
            try:
                if "$ref" in schema:
                    resolver.lookup(schema["$ref"])
            except (Unresolvable, ValueError):
                raise UsageError(
                    f"`parameters` refers to {schema['$ref']!r}, which is not in it. Nothing is fetched: "
                    'put that schema under "$defs".'
                ) from None
            pending += [
                (part, resolver.in_subresource(DRAFT202012.create_resource(part))) for part in subschemas(schema)
            ]

    def expected(self) -> str:
        return self._rule.expected()

    def schema(self, definitions: Definitions) -> Json:
        schema: Json = copy_json(self._schema)
        return schema

    def convert(self, value: Any, repair: bool) -> Any:
        converted = self._rule.convert(value, repair)
        faults = [
            Fault(tuple(error.absolute_path), _wording(error))
            for error in self._validator.iter_errors(converted)
            # jsonschema divides floats, and finds 19.99 no multiple of 0.01.
            if not (error.validator == "multipleOf" and is_multiple(error.instance, error.validator_value))
        ]
        if faults:
            raise Misfit(faults)
        return converted


def _wording(error: Any) -> str:
    if len(error.message) <= 200:
        return str(error.message)
    demand = clip(msgspec.json.encode(error.validator_value).decode(), 200)
    return f'{show(error.instance)} does not meet "{error.validator}": {demand}'
