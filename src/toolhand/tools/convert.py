"""The rules for values with parts: arrays, mappings and records. Each reports all its faults at once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from inspect import Parameter
from typing import Any

import msgspec
from msgspec import Struct

from toolhand.messages import Json
from toolhand.tools.definitions import Definitions
from toolhand.tools.faults import Fault, Misfit, clip, listing, misfit, mismatch, show, suggestion
from toolhand.tools.scalars import ANYTHING, Choice, Rule, reread

NO_DEFAULT: Any = Parameter.empty
_ARRAYS = (list, tuple, set, frozenset)
_SUGGESTIONS = 40  # no more faults than this are ever shown


def convert(rule: Rule, value: object) -> Any:
    """Apply a rule to a whole value. Raises `ArgumentError`."""
    try:
        return rule.convert(value, True)
    except Misfit as wrong:
        raise wrong.error() from None
    except RecursionError:
        raise misfit("the value is nested too deeply; send a flatter one").error() from None


def construct(make: Callable[[Any], Any], parts: Any) -> Any:
    """Run a class's own constructor, whose refusal is a fault of the value."""
    try:
        return make(parts)
    except (Misfit, RecursionError):
        raise
    except Exception as error:
        raise misfit(clip(str(error) or type(error).__name__, 300)) from None


class Array(Rule):
    """Items of the types in `first`, of which `least` must be there, then any number of `rest`."""

    def __init__(
        self,
        rest: Rule | None,
        make: Callable[[list[Any]], Any] = list,
        first: Sequence[Rule] = (),
        least: int = 0,
    ) -> None:
        self._rest = rest
        self._make = make
        self._first = first
        self._least = least
        self._most = None if rest else len(first)

    def expected(self) -> str:
        if self._least == self._most:
            return f"an array of length {self._least}"
        if self._most is not None:
            return f"an array of length {self._least} to {self._most}"
        return f"an array of length {self._least} or more" if self._least else "an array"

    def schema(self, definitions: Definitions) -> Json:
        schema: Json = {"type": "array"}
        if self._rest is None and len(set(self._first)) == 1:
            schema["items"] = self._first[0].schema(definitions)
        elif self._first:
            schema["prefixItems"] = [rule.schema(definitions) for rule in self._first]
        if self._rest:
            schema["items"] = self._rest.schema(definitions)
        if self._least:
            schema["minItems"] = self._least
        if self._most is not None:
            schema["maxItems"] = self._most
        if self._make in (set, frozenset):
            schema["uniqueItems"] = True
        return schema

    def distance(self, value: Any) -> int | None:
        if not isinstance(value, _ARRAYS):
            return None
        return int(len(value) < self._least or (self._most is not None and len(value) > self._most))

    def convert(self, value: Any, repair: bool) -> Any:
        read = reread(value) if repair else value
        if self.distance(read) != 0:
            raise mismatch(self.expected(), read if isinstance(read, list) else value)
        items, faults = [], []
        for index, item in enumerate(read):
            rule = self._first[index] if index < len(self._first) else self._rest or ANYTHING
            try:
                items.append(item if type(item) is rule.exact else rule.convert(item, repair))
            except Misfit as wrong:
                faults += wrong.under(index)
        if faults:
            raise Misfit(faults)
        return items if self._make is list else construct(self._make, items)


def _others(rule: Rule | None, definitions: Definitions) -> Json | bool:
    """The value of `additionalProperties`."""
    return False if rule is None else True if rule is ANYTHING else rule.schema(definitions)


class Table(Rule):
    """An object with free keys."""

    def __init__(self, keys: Rule, values: Rule, make: Callable[[Json], Any] = dict) -> None:
        self._keys = keys
        self._values = values
        self._make = make

    def expected(self) -> str:
        return "an object"

    def schema(self, definitions: Definitions) -> Json:
        schema: Json = {"type": "object", "additionalProperties": _others(self._values, definitions)}
        keys = self._keys.schema(Definitions())
        if "enum" in keys:
            schema["propertyNames"] = {"enum": [key if isinstance(key, str) else show(key) for key in keys["enum"]]}
        elif keys.get("type") == "integer":
            schema["propertyNames"] = {"pattern": "^-?[0-9]+$"}
        elif keys.get("type") == "string" and len(keys) > 1:
            schema["propertyNames"] = keys
        return schema

    def distance(self, value: Any) -> int | None:
        return 0 if isinstance(value, Mapping) else None

    def convert(self, value: Any, repair: bool) -> Any:
        read = reread(value) if repair else value
        if not isinstance(read, Mapping):
            raise mismatch("an object", value)
        table: Json = {}
        faults: list[Fault] = []
        for sent, item in read.items():
            try:
                key = self._key(sent, table)
                table[key] = self._values.convert(item, repair)
            except Misfit as wrong:
                faults += wrong.under(sent)
        if faults:
            raise Misfit(faults)
        return table if self._make is dict else construct(self._make, table)

    def _key(self, sent: object, table: Json) -> Any:
        try:
            key = self._keys.convert(sent, True)  # JSON has only strings for keys, so reading one is no repair
        except Misfit as wrong:
            raise misfit(f"wrong key: {wrong.faults[0].text}") from None
        if construct(table.__contains__, key):
            raise misfit("the same key is given twice")
        return key


class Field(Struct):
    """A parameter of a callable, or a field of a record."""

    key: str  # in JSON
    name: str  # in Python
    rule: Rule
    required: bool
    default: Any = NO_DEFAULT  # only shown
    supply: Callable[[], Any] | None = None  # makes a default that Python would not fill in itself
    description: str | None = None

    def schema(self, definitions: Definitions) -> Json:
        schema = self.rule.schema(definitions)
        if self.description:
            describe(schema, self.description)
        if self.default is not NO_DEFAULT and (shown := self._shown_default()) is not NO_DEFAULT:
            schema["default"] = shown
        return schema

    def _shown_default(self) -> Any:
        """The default's JSON form, if sending that would mean the same as sending nothing."""
        if self.default is None or (type(self.default) is self.rule.exact and type(self.default) is not float):
            return self.default
        try:
            shown = msgspec.json.decode(msgspec.json.encode(self.default, enc_hook=_path_text, order="deterministic"))
            back = self.rule.convert(shown, False)
            same = back == self.default or (isinstance(self.default, tuple) and back == list(self.default))
            return shown if same else NO_DEFAULT
        except Exception:  # a default can be any object, with any `__eq__`
            return NO_DEFAULT


def _path_text(value: Any) -> Any:
    return value.__fspath__()


def describe(schema: Json, text: str) -> None:
    schema["description"] = f"{text} ({schema['description']})" if "description" in schema else text


class Record(Rule):
    """An object with named fields. Other keys fit `extra` or are refused; `reserved` ones are always refused."""

    def __init__(
        self,
        fields: Sequence[Field],
        extra: Rule | None = None,
        *,
        make: Callable[[Json], Any] | None = None,
        reserved: frozenset[str] = frozenset(),
        description: str = "",
    ) -> None:
        self.fields = {field.key: field for field in fields}
        self._required = {field.key for field in fields if field.required}
        self._supplied = [(field.name, field.supply) for field in fields if field.supply]
        self._extra = extra
        self._make = make
        self._reserved = reserved
        self._description = description

    def expected(self) -> str:
        return f"an object with {listing(self.fields)}" if self.fields else "an object"

    def schema(self, definitions: Definitions) -> Json:
        schema: Json = {"type": "object"}
        if self._description:
            schema["description"] = self._description
        schema["properties"] = {key: field.schema(definitions) for key, field in self.fields.items()}
        if self._required:
            schema["required"] = [key for key in self.fields if key in self._required]
        schema["additionalProperties"] = _others(self._extra, definitions)
        return schema

    def distance(self, value: Any) -> int | None:
        if not isinstance(value, dict):
            return None
        distance = len(self._required - value.keys()) + (0 if self._extra else len(value.keys() - self.fields.keys()))
        for key, field in self.fields.items():
            if key in value and isinstance(field.rule, Choice):
                try:
                    field.rule.convert(value[key], True)
                except Misfit:
                    distance += 100  # such a field usually tells the members of a union apart
        return distance

    def convert(self, value: Any, repair: bool) -> Any:
        if not isinstance(value, dict):
            if not (repair and isinstance(read := reread(value), dict)):
                raise mismatch(self.expected(), value)
            value = read
        values: Json = {}
        faults: list[Fault] = []
        for key, item in value.items():
            field = self.fields.get(key)
            try:
                if field is not None:
                    rule = field.rule
                    values[field.name] = item if type(item) is rule.exact else rule.convert(item, repair)
                elif self._extra and isinstance(key, str) and key not in self._reserved:
                    values[key] = self._extra.convert(item, repair)
                else:
                    faults.append(self._unknown(key, value, faults))
            except Misfit as wrong:
                # Models that are trained on strict schemas write null for what they mean to leave out.
                null = item is None or (isinstance(item, str) and item == "null")
                if not (repair and null and field and not field.required and not (item and field.rule.is_text)):
                    faults += wrong.under(key)
        if not self._required <= value.keys():
            faults += [
                Fault((key,), f"missing; expected {field.rule.expected()}")
                for key, field in self.fields.items()
                if field.required and key not in value
            ]
        if faults:
            raise Misfit(faults)
        for name, supply in self._supplied:
            if name not in values:
                values[name] = supply()
        return construct(self._make, values) if self._make else values

    def _unknown(self, key: Any, value: Json, faults: list[Fault]) -> Fault:
        hint = ""
        if len(faults) < _SUGGESTIONS:
            hint = suggestion(key, [known for known in self.fields if known not in value])
            if not hint and not any(fault.unknown for fault in faults):
                hint = f"; the names are {listing(self.fields)}" if self.fields else "; there are none"
        return Fault((key,), f"unknown name{hint}", unknown=True)


class Named(Rule):
    """A class or an alias, which may contain itself. `rule` is set once the inside is known."""

    rule: Rule
    recursive = False

    def __init__(self, key: Hashable, name: str, cls: type | None = None) -> None:
        self._key = key
        self._name = name
        self.exact = cls  # a program may pass the finished object

    def expected(self) -> str:
        return self.rule.expected()

    def schema(self, definitions: Definitions) -> Json:
        return definitions.reference(self._key, self._name, lambda: self.rule.schema(definitions), {})

    def distance(self, value: Any) -> int | None:
        return self.rule.distance(value)

    def convert(self, value: Any, repair: bool) -> Any:
        if self.exact and isinstance(value, self.exact):
            return value
        return self.rule.convert(value, repair)
