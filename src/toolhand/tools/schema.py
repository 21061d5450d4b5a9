"""From a Python annotation to its rule, and `Shape`, which offers one type's JSON Schema and conversion."""

from __future__ import annotations

import collections
import collections.abc as abc
import dataclasses
import enum
import functools
import inspect
import os
import types
import typing
from typing import Annotated, Any, get_args, get_origin

import msgspec

from toolhand.errors import UsageError
from toolhand.messages import Json
from toolhand.tools.convert import NO_DEFAULT, Array, Field, Named, Table, convert
from toolhand.tools.definitions import Definitions
from toolhand.tools.hints import NoJsonForm, Scope, Unusable
from toolhand.tools.limits import Limited, limited
from toolhand.tools.opaque import opaque_rule
from toolhand.tools.pydantic_types import Pydantic, is_field, is_pydantic_class, needs_pydantic, pydantic_class_rule
from toolhand.tools.records import is_record, record_rule
from toolhand.tools.scalars import (
    ANYTHING,
    BOOLEAN,
    FLOAT,
    INTEGER,
    NULL,
    NUMBER,
    TEXT,
    Rule,
    class_rule,
    enum_rule,
    literal_rule,
)
from toolhand.tools.unions import Union

_SIMPLE: dict[Any, Rule] = {str: TEXT, int: INTEGER, float: FLOAT, bool: BOOLEAN, types.NoneType: NULL}
_SIMPLE |= dict.fromkeys((Any, object, inspect.Parameter.empty, abc.Hashable), ANYTHING)
_NUMBERS = {"Number": NUMBER, "Complex": NUMBER, "Real": NUMBER, "Integral": INTEGER}
_ARRAYS: dict[Any, Any] = {set: set, frozenset: frozenset, abc.Set: set, abc.MutableSet: set, abc.Iterator: iter}
_ARRAYS |= {collections.deque: collections.deque}
_ARRAYS |= dict.fromkeys((list, abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection), list)
_TABLES: dict[Any, Any] = dict.fromkeys((dict, abc.Mapping, abc.MutableMapping), dict)
_TABLES |= {collections.OrderedDict: collections.OrderedDict, collections.Counter: collections.Counter}
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")


class Shape:
    """A type as a model sees it: `schema` is its JSON Schema, and `convert` makes the type from a JSON value."""

    def __init__(self, annotation: Any) -> None:
        try:
            self._rule = Compiler().rule(annotation, Scope(None))
        except Unusable as problem:
            where = f"its field {'.'.join(problem.path)} has" if problem.path else "it involves"
            raise UsageError(
                f"A model cannot write a {getattr(annotation, '__name__', annotation)}: {where} {problem.reason}. "
                "Use a dataclass, a TypedDict or a pydantic model made of JSON types."
            ) from None
        self.schema = schema_of(self._rule)

    def convert(self, value: object) -> Any:
        """Validate and convert, with the repairs that have one reading. Raises `ArgumentError`."""
        return convert(self._rule, value)


def schema_of(rule: Rule) -> Json:
    definitions = Definitions()
    return definitions.close(rule.schema(definitions))


class Compiler:
    """Builds the rules for one signature or type, each named type once."""

    def __init__(self, *, handles: bool = False) -> None:
        self._handles = handles  # a value may come by handle
        self._needed = False
        self._named: dict[Any, Named] = {}

    def field(self, name: str, annotation: Any, default: Any, scope: Scope, description: str | None) -> Field | None:
        """A parameter or a record's field. None if a model cannot write it and it has a default to go by."""
        field = Field(name, name, ANYTHING, default is NO_DEFAULT, default, None, description)
        try:
            annotation = scope.resolve(annotation)
            if default is not NO_DEFAULT and is_field(default):
                annotation = Annotated[Any if annotation is inspect.Parameter.empty else annotation, default]
                field.required, field.default = True, NO_DEFAULT
            for item in getattr(annotation, "__metadata__", ()):
                if is_field(item):
                    _take_settings(field, item)
            field.rule = self._rule_or_handle(annotation, scope, field.required)
        except Unusable as problem:
            # The one place that decides about a type with no JSON form.
            if isinstance(problem, NoJsonForm) and not field.required and not field.supply:
                return None
            problem.path.insert(0, name)
            raise
        if isinstance(field.rule, Limited) and "description" in field.rule.notes:
            field.description = None
        if field.default is None and not field.rule.takes_null:  # `limit: int = None`
            field.rule = Union([field.rule, NULL])
        return field

    def _rule_or_handle(self, annotation: Any, scope: Scope, required: bool) -> Rule:
        before, self._needed = self._needed, False
        try:
            return self.rule(annotation, scope)
        except NoJsonForm:
            if not (required and self._handles):
                raise
            self._needed = True
            return self.rule(annotation, scope)
        finally:
            self._needed = before

    def rule(self, annotation: Any, scope: Scope) -> Rule:
        if type(annotation) is type and annotation in _SIMPLE:
            return _SIMPLE[annotation]
        if annotation is None or annotation is Any:
            return NULL if annotation is None else ANYTHING
        if isinstance(annotation, str | typing.ForwardRef):
            return self._forward(annotation, scope)
        if isinstance(annotation, typing.TypeVar):
            return self._variable(annotation, scope)
        if isinstance(annotation, dataclasses.InitVar):
            return self.rule(annotation.type, scope)
        if isinstance(annotation, typing.NewType):
            return self.rule(annotation.__supertype__, scope)
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if origin is Annotated:
            return self._annotated(annotation, scope)
        if origin is typing.Union or origin is types.UnionType:
            return self._union(arguments, scope)
        if isinstance(origin, type):
            return self._class(origin, annotation, scope)
        if type(origin).__name__ == "TypeAliasType":
            inner = Scope(origin, self._bind(origin.__type_params__, arguments, scope), scope)
            return self._name(origin, inner, lambda: self.rule(origin.__value__, inner))
        form = getattr(origin, "_name", None)  # by name, as typing_extensions has its own of each
        if form == "Literal":
            return literal_rule(arguments)
        if form in _QUALIFIERS:
            return self.rule(arguments[0], scope) if arguments else ANYTHING
        if form == "Self" and isinstance(scope.owner, type):
            return self.rule(scope.owner, scope)
        if form == "LiteralString":
            return TEXT
        raise NoJsonForm(annotation)

    def _class(self, cls: Any, annotation: Any, scope: Scope) -> Rule:
        arguments = get_args(annotation)
        if cls in _SIMPLE:
            return _SIMPLE[cls]
        if cls is tuple:
            return self._tuple(annotation, scope)
        if cls in _ARRAYS:
            return Array(self.rule(arguments[0] if arguments else Any, scope), _ARRAYS[cls])
        if cls in _TABLES or cls is collections.defaultdict:
            keys = arguments[0] if arguments else Any
            values = arguments[1] if len(arguments) > 1 else int if cls is collections.Counter else Any
            empty = get_origin(values) or values
            make = _TABLES.get(cls) or functools.partial(cls, empty if empty in (list, dict, set, int, float) else None)
            return Table(self.rule(keys, scope), self.rule(values, scope), make)
        if issubclass(cls, enum.Enum) and cls.__members__:
            return enum_rule(cls)
        if is_pydantic_class(cls):
            return Pydantic(annotation) if arguments else pydantic_class_rule(cls)
        if is_record(cls):
            inner = Scope(cls, self.variables(cls, arguments, scope), scope)
            return self._name(cls, inner, lambda: record_rule(cls, inner, self))
        if cls is os.PathLike:
            import pathlib

            cls = pathlib.Path
        if cls.__module__ == "numbers" and cls.__name__ in _NUMBERS:
            return _NUMBERS[cls.__name__]
        if rule := class_rule(cls) or (opaque_rule(cls, needed=self._needed) if self._handles else None):
            return rule
        raise NoJsonForm(annotation)

    def _tuple(self, annotation: Any, scope: Scope) -> Rule:
        parts = list(get_args(annotation))
        if annotation in (tuple, typing.Tuple):  # noqa: UP006
            parts = [Any, ...]
        if parts and getattr(parts[-1], "__unpacked__", False):  # tuple[str, *tuple[int, ...]]
            parts[-1:] = get_args(parts[-1])
        rest = self.rule(parts[-2], scope) if ... in parts else None
        first = [self.rule(part, scope) for part in (parts[:-2] if rest else parts)]
        return Array(rest, tuple, first, len(first))

    def _union(self, members: abc.Sequence[Any], scope: Scope) -> Rule:
        """Members with no JSON form are left out, so `str | IO[str]` takes a string."""
        rules, problem = [], None
        for member in members:
            try:
                if member is not msgspec.UnsetType:
                    rules.append(self.rule(member, scope))
            except NoJsonForm as error:
                problem = problem or error
        if problem and all(rule is NULL for rule in rules):
            raise problem
        return rules[0] if len(rules) == 1 else Union(rules)

    def _annotated(self, annotation: Any, scope: Scope) -> Rule:
        inner, *metadata = get_args(annotation)
        if any(map(needs_pydantic, metadata)):
            inner = scope.resolve(inner)
            # Defaults and aliases are applied by `field`; pydantic warns about them outside a model.
            checks = [_without_settings(item) if is_field(item) else item for item in metadata]
            texts = [item.description if is_field(item) else item for item in metadata]
            return limited(Pydantic(Annotated[(inner, *checks)]), [text for text in texts if isinstance(text, str)])
        flat = [part for item in metadata for part in ([*item.metadata, item] if is_field(item) else [item])]
        return limited(self.rule(inner, scope), flat)

    def _variable(self, variable: typing.TypeVar, scope: Scope) -> Rule:
        if variable in scope.variables:
            rule: Rule = scope.variables[variable]
            return rule
        if variable.__constraints__:
            return self._union(variable.__constraints__, scope)
        return self.rule(variable.__bound__ or Any, scope)

    def _bind(self, variables: abc.Sequence[Any], arguments: abc.Sequence[Any], scope: Scope) -> dict[Any, Rule]:
        return {variable: self.rule(given, scope) for variable, given in zip(variables, arguments, strict=False)}

    def variables(self, cls: type, arguments: abc.Sequence[Any], scope: Scope) -> dict[Any, Rule]:
        """What the type variables of a generic class and of its parents stand for."""
        bound = self._bind(getattr(cls, "__parameters__", ()), arguments, scope)
        for parent in getattr(cls, "__orig_bases__", ()):
            if is_record(origin := get_origin(parent) or parent):
                bound = self.variables(origin, get_args(parent), Scope(cls, bound, scope)) | bound
        return bound

    def _forward(self, reference: str | typing.ForwardRef, scope: Scope) -> Rule:
        text = reference if isinstance(reference, str) else reference.__forward_arg__
        annotation = scope.resolve(reference)
        if isinstance(annotation, type):
            return self.rule(annotation, scope)
        return self._name(text, scope, lambda: self.rule(annotation, scope))  # it may be an alias that holds itself

    def _name(self, subject: Any, scope: Scope, build: abc.Callable[[], Rule]) -> Rule:
        key = (subject, scope.owner, *scope.variables.values())
        if key not in self._named:
            before = dict(self._named)
            cls = subject if isinstance(subject, type) and not issubclass(subject, dict) else None
            named = self._named[key] = Named(key, getattr(subject, "__name__", subject), cls)
            try:
                named.rule = build()
            except Unusable:
                self._named = before  # what was built on the way may refer to this one
                raise
        named = self._named[key]
        if not hasattr(named, "rule"):
            named.recursive = True
        return named if named.recursive or isinstance(subject, type) else named.rule


def _take_settings(field: Field, info: Any) -> None:
    """Apply the alias and default of a `pydantic.Field()`."""
    if isinstance(info.validation_alias, str):
        field.key = info.validation_alias
    if not info.is_required():
        field.required = False
        field.default = NO_DEFAULT if info.default_factory else info.default
        field.supply = functools.partial(info.get_default, call_default_factory=True, validated_data={})


def _without_settings(info: Any) -> Any:
    from pydantic import Field

    bare = Field(discriminator=info.discriminator)
    bare.metadata = info.metadata
    return bare
