"""`Rule`, which pairs a JSON Schema with a conversion, and the rules for values that have no parts.

A repair is made only when the value is not valid as it stands and has one reading.
"""

from __future__ import annotations

import enum
import functools
import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import msgspec

from toolhand.messages import Json
from toolhand.tools.definitions import Definitions
from toolhand.tools.faults import clip, listing, misfit, mismatch, show, suggestion
from toolhand.tools.literals import read_value

JSON_SCALARS = (str, int, float, bool, type(None))
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_MAX_DIGITS = 4300  # Python's own limit on reading an integer


class Rule:
    """How one type looks in JSON, and how to get the Python value from that."""

    exact: type | None = None  # values of just this class need no conversion
    is_text = False
    takes_null = False

    def expected(self) -> str:
        """What fits, to follow the word "expected"."""
        raise NotImplementedError

    def schema(self, definitions: Definitions) -> Json:
        """A new dict, which the caller may add to."""
        raise NotImplementedError

    def convert(self, value: Any, repair: bool) -> Any:
        """The Python value, sharing no list or dict with the given one. Raises `Misfit`."""
        raise NotImplementedError

    def distance(self, value: Any) -> int | None:
        """For a union to choose by: the faults of an array or object seen at a glance, or None if it cannot fit."""
        return None


def reread(value: Any) -> Any:
    """The number, boolean, null, array or object that a string spells, else the value unchanged."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if len(text) <= 5 and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        read = read_value(text) if text.startswith(("[", "{")) else msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError):
        return value
    return value if isinstance(read, str) else read


def copy_json(value: Any) -> Any:
    if type(value) is dict:
        return {key: copy_json(item) for key, item in value.items()}
    if type(value) is list:
        return [copy_json(item) for item in value]
    return value


class Anything(Rule):
    takes_null = True

    def expected(self) -> str:
        return "any value"

    def schema(self, definitions: Definitions) -> Json:
        return {}

    def convert(self, value: Any, repair: bool) -> Any:
        return copy_json(value)

    def distance(self, value: Any) -> int:
        return 0


class Plain(Rule):
    """A string, a boolean or null."""

    exact: type

    def __init__(self, exact: type, name: str, expected: str) -> None:
        self.exact = exact
        self.is_text = exact is str
        self.takes_null = exact is type(None)
        self._name = name
        self._expected = expected

    def expected(self) -> str:
        return self._expected

    def schema(self, definitions: Definitions) -> Json:
        return {"type": self._name}

    def convert(self, value: Any, repair: bool) -> Any:
        if isinstance(value, self.exact):
            return value
        if repair and isinstance(read := reread(value), self.exact):
            return read
        raise mismatch(self._expected, value)


class Integer(Plain):
    def convert(self, value: Any, repair: bool) -> Any:
        if isinstance(value, int) and not isinstance(value, bool):
            return value
        if repair and isinstance(value, float) and value.is_integer():
            if abs(value) < 2**53:
                return int(value)
            raise mismatch("an integer with all its digits and no point or exponent", value)
        if repair and isinstance(value, str) and type(reread(value)) in (int, float):
            digits = Decimal(value)  # a float would round
            if digits.adjusted() < _MAX_DIGITS and digits == digits.to_integral_value():
                return int(digits)
        raise mismatch(self._expected, value)


class Number(Plain):
    def __init__(self, *, widen: bool) -> None:
        super().__init__(float, "number", "a number")
        self._widen = widen

    def convert(self, value: Any, repair: bool) -> Any:
        read = reread(value) if repair else value
        if isinstance(read, bool) or not isinstance(read, int | float):
            raise mismatch(self._expected, value)
        # An integer that a float cannot hold stays as it is, which is valid for `float` too.
        return float(read) if self._widen and abs(read) < 1e308 and float(read) == read else read


ANYTHING = Anything()
TEXT = Plain(str, "string", "a string")
BOOLEAN = Plain(bool, "boolean", "true or false")
NULL = Plain(type(None), "null", "null")
INTEGER = Integer(int, "integer", "an integer")
FLOAT = Number(widen=True)
NUMBER = Number(widen=False)
_BY_CLASS: dict[type, Plain] = {str: TEXT, bool: BOOLEAN, type(None): NULL, int: INTEGER, float: NUMBER}


class Choice(Rule):
    """One of a few values. Each option is a JSON scalar and the Python value that it stands for."""

    def __init__(self, options: Iterable[tuple[Any, Any]], legend: str = "") -> None:
        self._options = {(type(sent), sent): meant for sent, meant in options}  # by type too, as True == 1
        self._sent = [sent for _, sent in self._options]
        self._rules = [rule for kind, rule in _BY_CLASS.items() if any(type(sent) is kind for sent in self._sent)]
        self._legend = legend
        self.takes_null = None in self._sent

    def expected(self) -> str:
        return ("one of " if len(self._sent) > 1 else "") + listing(self._sent)

    def schema(self, definitions: Definitions) -> Json:
        schema = self._rules[0].schema(definitions) if len(self._rules) == 1 else {}
        return schema | {"enum": list(self._sent)} | ({"description": self._legend} if self._legend else {})

    def convert(self, value: Any, repair: bool) -> Any:
        for read in (value, reread(value)) if repair else (value,):
            if type(read) in JSON_SCALARS and (type(read), read) in self._options:
                return self._options[type(read), read]
            if type(read) is int or (type(read) is float and abs(read) < 2**53):  # 2 and 2.0 are one JSON number
                for kind in (int, float):
                    if (kind, read) in self._options:
                        return self._options[kind, read]
        if any(value is meant for meant in self._options.values()):
            return value
        raise misfit(f"expected {self.expected()}, got {show(value)}{suggestion(value, self._sent)}")


class Parsed(Rule):
    """A class that is built from one JSON scalar, such as a date from a string."""

    def __init__(self, cls: type, source: Rule, parse: Callable[[Any], Any], expected: str, **keywords: Any) -> None:
        self._cls = cls
        self._source = source
        self._parse = parse
        self._expected = expected
        self._keywords = keywords

    def expected(self) -> str:
        return self._expected

    def schema(self, definitions: Definitions) -> Json:
        return self._source.schema(definitions) | self._keywords

    def convert(self, value: Any, repair: bool) -> Any:
        if isinstance(value, self._cls):
            return value
        try:
            return self._parse(self._source.convert(value, repair))
        except Exception:  # each class has its own errors, and none says more than `expected`
            raise mismatch(self._expected, value) from None


class Digits(Rule):
    """A number's text, from a number or a string. A float gives its shortest form, which is what the model wrote."""

    def expected(self) -> str:
        return "a number"

    def schema(self, definitions: Definitions) -> Json:
        return {"anyOf": [{"type": "number"}, {"type": "string"}]}

    def convert(self, value: Any, repair: bool) -> str:
        if isinstance(value, float) and (abs(value) >= 2**53 or float(f"{value:.15g}") != value):
            raise mismatch("a string, as a number this long loses digits", value)
        return value if isinstance(value, str) else repr(NUMBER.convert(value, False))


def literal_rule(values: Iterable[Any]) -> Choice:
    return Choice((_sent_as(value), value) for value in values)


@functools.lru_cache(maxsize=256)
def enum_rule(cls: type[enum.Enum]) -> Rule:
    if issubclass(cls, enum.Flag):
        legend = ", ".join(f"{member.value} ({member.name})" for member in cls)
        known = 0
        for flag in cls.__members__.values():
            known |= flag.value

        def parse(bits: int) -> enum.Flag:
            if bits & ~known:  # IntFlag would keep them
                raise ValueError
            return cls(bits)

        return Parsed(cls, INTEGER, parse, f"a sum of {clip(legend, 400)}", description=f"A sum of {legend}.")
    options = [(_sent_as(member), member) for member in cls]
    # A bare number tells the model nothing.
    legend = ", ".join(f"{show(sent)} = {member.name}" for sent, member in options if not isinstance(sent, str))
    return Choice(options, legend)


def _sent_as(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        plain = type(value.value) in JSON_SCALARS and (type(value.value) is not float or math.isfinite(value.value))
        return value.value if plain else value.name
    return value.decode("latin-1") if isinstance(value, bytes) else value


@functools.lru_cache(maxsize=256)
def class_rule(cls: Any) -> Rule | None:
    """The rule for a standard class that is written as one scalar. Matching by name spares the imports."""
    for parent in cls.__mro__:
        match parent.__module__.partition(".")[0], parent.__name__:
            case "datetime", "datetime":
                like = 'a date and time like "2030-12-31T14:30:00Z"'
                return Parsed(cls, TEXT, lambda s: cls.fromisoformat(_with_time(s)), like, format="date-time")
            case "datetime", "date":
                return Parsed(cls, TEXT, cls.fromisoformat, 'a date like "2030-12-31"', format="date")
            case "datetime", "time":
                return Parsed(cls, TEXT, cls.fromisoformat, 'a time like "14:30:00"', format="time")
            case "datetime", "timedelta" if cls is parent:
                return Parsed(cls, TEXT, _decoder(cls), 'a duration like "P1DT2H30M"', format="duration")
            case "builtins", "bytes" | "bytearray" if cls is parent:
                return Parsed(cls, TEXT, _decoder(cls), "a base64 string", contentEncoding="base64")
            case "uuid", "UUID":
                return Parsed(cls, TEXT, cls, "a UUID", format="uuid")
            case "decimal", "Decimal":
                return Parsed(cls, Digits(), _decimal, 'a decimal number like "19.90"')
            case "fractions", "Fraction":
                return Parsed(cls, Digits(), lambda s: cls(s if "/" in s else _decimal(s)), 'a fraction like "2/3"')
            case "builtins", "complex":
                return Parsed(cls, Digits(), cls, 'a complex number like "1+2j"')
            case "pathlib", "PurePath":
                return Parsed(cls, TEXT, lambda s: cls(s or None), "a path")  # "" would mean the current folder
            case "re", "Pattern":
                return Parsed(cls, TEXT, re.compile, "a regular expression", format="regex")
            case "zoneinfo", "ZoneInfo":
                return Parsed(cls, TEXT, cls, 'a time zone like "Europe/Oslo"')
            case "ipaddress", name if name.startswith("IPv"):
                return Parsed(cls, TEXT, cls, f"an {name[:4]} {name[4:].lower()}")
            case "builtins", "str" | "int" | "float":
                return Parsed(cls, _BY_CLASS[parent], cls, f"{_BY_CLASS[parent].expected()} that is a {cls.__name__}")
    return None


def _decoder(cls: type) -> Callable[[str], Any]:
    return lambda text: msgspec.convert(text, cls)


def _with_time(text: str) -> str:
    if len(text) <= len("2030-12-31"):  # midnight would be a guess
        raise ValueError
    return text


def _decimal(text: str) -> Decimal:
    number = Decimal(text)
    if not number.is_finite() or abs(number.adjusted()) > _MAX_DIGITS:
        raise ValueError
    return number
