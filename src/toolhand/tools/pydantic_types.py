"""Types that come from pydantic, which validates them itself. It is imported only once the user has done so."""

from __future__ import annotations

import functools
import sys
from typing import Any

from toolhand.messages import Json
from toolhand.tools.definitions import Definitions
from toolhand.tools.faults import Fault, Misfit, clip, misfit, show
from toolhand.tools.hints import NoJsonForm
from toolhand.tools.limits import package_of
from toolhand.tools.ready import SchemaReader, subschemas
from toolhand.tools.scalars import Rule, copy_json


def is_field(value: object) -> bool:
    """Whether this is what `pydantic.Field()` returns."""
    fields = sys.modules.get("pydantic.fields")
    return fields is not None and isinstance(value, getattr(fields, "FieldInfo", ()))


def is_pydantic_class(cls: object) -> bool:
    return "pydantic" in sys.modules and (
        hasattr(cls, "__get_pydantic_core_schema__") or hasattr(cls, "__pydantic_validator__")
    )


def needs_pydantic(item: Any) -> bool:
    """Whether a piece of `Annotated` metadata does more than our own limits can."""
    if is_field(item):
        return item.discriminator is not None or any(map(needs_pydantic, item.metadata))
    return package_of(item) == "pydantic" or is_pydantic_class(item)


class Pydantic(Rule):
    """Our rules go first, read from pydantic's schema: pydantic alone drops unknown names and takes true for 1."""

    def __init__(self, annotation: Any) -> None:
        from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            self._schema = self._adapter.json_schema()
        except (PydanticUserError, PydanticUndefinedAnnotation) as error:
            raise NoJsonForm(annotation, f"pydantic says: {error.message.splitlines()[0]}") from None
        _tidy(self._schema)
        self._rule = SchemaReader(self._schema, limits=False).rule(self._schema)
        self._name = getattr(annotation, "__name__", "Value")
        self.exact = annotation if isinstance(annotation, type) else None
        self.is_text = self._rule.is_text
        self.takes_null = self._rule.takes_null

    def expected(self) -> str:
        return self._rule.expected()

    def distance(self, value: Any) -> int | None:
        return self._rule.distance(value)

    def schema(self, definitions: Definitions) -> Json:
        def relink(schema: Json) -> Json:
            for part in subschemas(schema):
                relink(part)
            if "$ref" in schema:
                name = schema.pop("$ref").rpartition("/")[2]
                parts = self._schema["$defs"]
                definitions.reference((self, name), name, lambda: relink(copy_json(parts[name])), schema)
            return schema

        def root() -> Json:
            return relink({key: copy_json(value) for key, value in self._schema.items() if key != "$defs"})

        return definitions.reference(self, self._name, root, {}) if "properties" in self._schema else root()

    def convert(self, value: Any, repair: bool) -> Any:
        if self.exact and isinstance(value, self.exact):
            return value
        try:
            plain = self._rule.convert(value, repair)
        except Misfit as wrong:
            if any(fault.unknown for fault in wrong.faults):
                raise
            try:  # the type's own validators may take more than its schema shows
                return self._validate(value, strict=True)
            except Misfit:
                raise wrong from None
        return self._validate(plain, strict=None)

    def _validate(self, value: Any, strict: bool | None) -> Any:
        from pydantic import ValidationError
        from pydantic_core import to_json

        try:
            # Through JSON, because a strict model takes a date's text only from there.
            return self._adapter.validate_json(to_json(value, by_alias=True), strict=strict)
        except ValidationError as error:
            faults = [Fault(found["loc"], _wording(found)) for found in error.errors(include_url=False)]
            raise Misfit(faults) from None
        except Exception as error:  # pydantic lets a validator's TypeError through
            raise misfit(clip(str(error) or type(error).__name__, 300)) from None


@functools.lru_cache(maxsize=256)
def pydantic_class_rule(cls: type) -> Pydantic:
    return Pydantic(cls)


def _wording(error: Any) -> str:
    got = "" if isinstance(error["input"], dict) else f", got {show(error['input'])}"
    return clip(error["msg"], 300) + got


def _tidy(schema: Json) -> None:
    schema.pop("title", None)
    if schema.pop("discriminator", None):  # its mapping names definitions that may be inlined
        schema["anyOf"] = schema.pop("oneOf")
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    for part in subschemas(schema):
        _tidy(part)
