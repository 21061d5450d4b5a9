"""Bounds and descriptions on a type, as `Annotated` metadata or JSON Schema keywords give them."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import msgspec

from toolhand.messages import Json
from toolhand.tools.convert import describe
from toolhand.tools.definitions import Definitions
from toolhand.tools.faults import clip, mismatch
from toolhand.tools.scalars import Rule


def is_multiple(value: Any, step: Any) -> bool:
    top, bottom = Decimal(str(value)).as_integer_ratio()  # in floats, 0.3 is no multiple of 0.1
    step_top, step_bottom = Decimal(str(step)).as_integer_ratio()
    return top * step_bottom % (bottom * step_top) == 0


def _numeric(keyword: str) -> dict[str, str]:
    return {"integer": keyword, "number": keyword}


# By the name that annotated-types, msgspec and pydantic share: the test, its wording, and the keyword per JSON type.
LIMITS: dict[str, tuple[Callable[[Any, Any], Any], str, dict[str, str]]] = {
    "ge": (operator.ge, "at least {}", _numeric("minimum")),
    "gt": (operator.gt, "more than {}", _numeric("exclusiveMinimum")),
    "le": (operator.le, "at most {}", _numeric("maximum")),
    "lt": (operator.lt, "less than {}", _numeric("exclusiveMaximum")),
    "multiple_of": (is_multiple, "a multiple of {}", _numeric("multipleOf")),
    "min_length": (
        lambda value, length: len(value) >= length,
        "a length of at least {}",
        {"string": "minLength", "array": "minItems", "object": "minProperties"},
    ),
    "max_length": (
        lambda value, length: len(value) <= length,
        "a length of at most {}",
        {"string": "maxLength", "array": "maxItems", "object": "maxProperties"},
    ),
    "pattern": (lambda value, pattern: re.search(pattern, value), "text that matches {}", {"string": "pattern"}),
    "aware": (lambda value, _: value.tzinfo is not None, "a time with a UTC offset", {}),
    "naive": (lambda value, _: value.tzinfo is None, "a time without a UTC offset", {}),
    "predicate": (lambda value, test: test(value), "a value that passes {}", {}),
}


class Limited(Rule):
    """Another rule, with bounds on the converted value and notes for the schema."""

    def __init__(self, rule: Rule, limits: list[tuple[str, Any]], notes: Json) -> None:
        self._rule = rule
        self._limits = limits
        self.notes = notes
        self.is_text = rule.is_text
        self.takes_null = rule.takes_null
        self.exact = None if limits else rule.exact

    def expected(self) -> str:
        return self._rule.expected() + "".join(f", {_wording(name, bound)}" for name, bound in self._limits)

    def distance(self, value: Any) -> int | None:
        return self._rule.distance(value)

    def schema(self, definitions: Definitions) -> Json:
        schema = self._rule.schema(definitions)
        for name, bound in self._limits:
            shown = float(bound) if isinstance(bound, Decimal) else bound
            for branch in schema.get("anyOf", [schema]):
                keyword = LIMITS[name][2].get(branch.get("type"))
                if keyword and isinstance(shown, int | float | str) and "contentEncoding" not in branch:
                    branch[keyword] = shown
        for keyword, note in self.notes.items():
            if keyword == "description":
                describe(schema, note)
            else:
                schema[keyword] = note
        return schema

    def convert(self, value: Any, repair: bool) -> Any:
        converted = self._rule.convert(value, repair)
        for name, bound in self._limits if converted is not None else ():
            try:
                fits = LIMITS[name][0](converted, bound)
            except (TypeError, ValueError, ArithmeticError, AttributeError):
                # A length does not bind the number in `str | int`, but a naive time does miss an aware bound.
                fits = name != "predicate" and not isinstance(converted, type(bound))
            if not fits:
                raise mismatch(_wording(name, bound), value)
        return converted


def _wording(name: str, bound: Any) -> str:
    return LIMITS[name][1].format(clip(str(getattr(bound, "__qualname__", bound)), 200))


def limited(rule: Rule, metadata: Iterable[Any]) -> Rule:
    """The rule with what it can use of `Annotated` metadata."""
    limits: list[tuple[str, Any]] = []
    notes: Json = {}
    for item in metadata:
        if isinstance(item, str):
            notes["description"] = item
        elif isinstance(item, msgspec.Meta) or package_of(item) in ("annotated_types", "pydantic", "typing_extensions"):
            bounds = [(name, getattr(item, name, None)) for name in LIMITS]
            limits += [(name, getattr(bound, "pattern", bound)) for name, bound in bounds if bound is not None]
            if type(item).__name__ == "Predicate":
                limits.append(("predicate", item.func))
            elif type(item).__name__ == "Timezone":
                limits.append(("naive" if item.tz is None else "aware", None))
            elif isinstance(item, msgspec.Meta) and item.tz is not None:
                limits.append(("aware" if item.tz else "naive", None))
            if text := getattr(item, "description", None) or getattr(item, "documentation", None):
                notes["description"] = text
            if examples := getattr(item, "examples", None):
                notes["examples"] = msgspec.to_builtins(examples, enc_hook=str)
            extra = getattr(item, "extra_json_schema", None) or getattr(item, "json_schema_extra", None)
            if isinstance(extra, dict):
                notes.update(extra)
    return Limited(rule, limits, notes) if limits or notes else rule


def package_of(item: object) -> str:
    """The package of the item's class, or of the library class that it extends."""
    classes = type(item).__mro__
    packages = [cls.__module__.partition(".")[0] for cls in classes]
    return next((name for name in packages if name in ("pydantic", "annotated_types")), packages[0])
