"""The fields of classes that only hold data: dataclasses, attrs classes, named tuples, TypedDicts and Structs."""

from __future__ import annotations

import dataclasses
import typing
from typing import TYPE_CHECKING, Any

import msgspec

from toolhand.messages import Json
from toolhand.tools.convert import NO_DEFAULT, Array, Field, Record
from toolhand.tools.definitions import Definitions
from toolhand.tools.docstrings import Doc, read_docstring
from toolhand.tools.faults import mismatch
from toolhand.tools.hints import Scope, Unusable, annotations_of, signature_of
from toolhand.tools.limits import Limited
from toolhand.tools.scalars import Choice, Rule, reread

if TYPE_CHECKING:
    from toolhand.tools.schema import Compiler

_UNSEEN: Any = object()  # a default that exists and has no value to show


def is_typed_dict(cls: object) -> bool:
    return isinstance(cls, type) and issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def is_record(cls: object) -> bool:
    return isinstance(cls, type) and (
        dataclasses.is_dataclass(cls)
        or is_typed_dict(cls)
        or issubclass(cls, msgspec.Struct)
        or hasattr(cls, "__attrs_attrs__")
        or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    )


def class_doc(cls: type) -> Doc:
    """A class's own docstring, but not the signature that dataclasses and named tuples put there."""
    text = cls.__doc__ or ""
    return read_docstring("" if text.startswith(f"{cls.__name__}(") and text.endswith(")") else text)


def field_scope(cls: type, name: str, scope: Scope) -> Scope:
    """An inherited field's annotation is read in the module of the class that declares it."""
    for parent in cls.__mro__:
        if name in annotations_of(parent):
            return scope if parent is scope.owner else Scope(parent, scope.variables, scope)
    return scope


def record_rule(cls: Any, scope: Scope, compiler: Compiler) -> Rule:
    doc = class_doc(cls)
    if is_typed_dict(cls):
        return Record(*typed_dict_fields(cls, scope, compiler), description=doc.description)
    notes = {spec.name: spec.metadata.get("description") for spec in getattr(cls, "__dataclass_fields__", {}).values()}
    fields = []
    for name, key, annotation, default in _declared(cls):
        description = notes.get(name) or doc.parameters.get(name)
        if field := compiler.field(name, annotation, default, field_scope(cls, name, scope), description):
            field.key = field.key if key == name else key
            fields.append(field)
    config = getattr(cls, "__struct_config__", None)
    tag = config.tag_field if config else None
    if config and tag:
        fields.insert(0, Field(tag, "", Choice([(config.tag, config.tag)]), True))
    record = Record(
        fields,
        make=lambda values: cls(**{name: value for name, value in values.items() if name}),
        description=doc.description,
    )
    return Row(record) if issubclass(cls, tuple) or (config and config.array_like) else record


def _declared(cls: Any) -> list[tuple[str, str, Any, Any]]:
    """The name, JSON key, annotation and default of what the constructor takes."""
    keys = dict(zip(getattr(cls, "__struct_fields__", ()), getattr(cls, "__struct_encode_fields__", ()), strict=True))
    if keys:  # its signature would evaluate the annotations, and not know local names
        names = list(keys)
        pairs = zip(reversed(names), reversed(cls.__struct_defaults__), strict=False)
        defaults = {name: default for name, default in pairs if default is not msgspec.NODEFAULT}
        hints = {name: hint for parent in cls.__mro__[::-1] for name, hint in annotations_of(parent).items()}
        return [(name, keys[name], hints[name], defaults.get(name, NO_DEFAULT)) for name in names]
    return [
        (name, name, found.annotation, found.default)
        for name, found in signature_of(cls).parameters.items()
        if found.kind not in (found.VAR_POSITIONAL, found.VAR_KEYWORD)
    ]


def typed_dict_fields(cls: Any, scope: Scope, compiler: Compiler) -> tuple[list[Field], Rule | None]:
    """The fields, and the rule for other keys if the class allows them."""
    fields = []
    descriptions = class_doc(cls).parameters
    for name, annotation in annotations_of(cls).items():
        required, home = name in cls.__required_keys__, scope
        if isinstance(annotation, typing.ForwardRef):
            if annotation.__forward_module__ not in (None, cls.__module__):
                home = Scope(type("", (), {"__module__": annotation.__forward_module__}), scope.variables, scope)
            try:
                annotation = home.resolve(annotation)
            except Unusable as problem:
                problem.path.insert(0, name)
                raise
        # `__required_keys__` cannot see into a postponed annotation.
        inner = annotation
        while form := getattr(typing.get_origin(inner), "__name__", None):
            if form in ("Required", "NotRequired"):
                required = form == "Required"
            if form not in ("Annotated", "ReadOnly"):
                break
            inner = typing.get_args(inner)[0]
        if field := compiler.field(name, annotation, NO_DEFAULT if required else _UNSEEN, home, descriptions.get(name)):
            fields.append(field)
    extra = getattr(cls, "__extra_items__", None)
    closed = extra is None or repr(extra).endswith(("NoExtraItems", "Never"))
    return fields, None if closed else compiler.rule(extra, scope)


class Row(Rule):
    """A record that is written as an array. An object with its names has one reading, and fits too."""

    def __init__(self, record: Record) -> None:
        self._record = record
        fields = record.fields.values()
        items = [Limited(field.rule, [], {"description": field.description or field.key}) for field in fields]
        self._array = Array(None, first=items, least=sum(field.required for field in fields))

    def expected(self) -> str:
        return f"an array [{', '.join(self._record.fields)}]"

    def schema(self, definitions: Definitions) -> Json:
        return self._array.schema(definitions)

    def distance(self, value: Any) -> int | None:
        return (self._record if isinstance(value, dict) else self._array).distance(value)

    def convert(self, value: Any, repair: bool) -> Any:
        read = reread(value) if repair else value
        if self._array.distance(read) == 0:
            read = dict(zip(self._record.fields, read, strict=False))
        elif not (repair and isinstance(read, dict)):
            raise mismatch(self.expected(), value)
        return self._record.convert(read, repair)
