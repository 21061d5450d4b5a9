"""What each kind of annotation shows the model, accepts, repairs and refuses."""

import collections
import copy
import datetime as dt
import enum
import io
import ipaddress
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field, make_dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, NotRequired, Self, TypedDict, TypeVar, Union

import annotated_types as at
import attrs
import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from typing_extensions import TypeAliasType

from toolhand import ArgumentError, Function, UsageError
from toolhand.tools.schema import Shape

T = TypeVar("T")
DAY = dt.date(2031, 5, 4)
Level = enum.IntEnum("Level", "LOW HIGH")
Access = enum.IntFlag("Access", "READ WRITE")
Corner = enum.Enum("Corner", {"TOP": (0, 1), "BOTTOM": (0, 0)})
Nested = Union[int, list["Nested"]]  # noqa: UP007
Pairs = TypeAliasType("Pairs", list[tuple[T, T]], type_params=(T,))


class Stop(NamedTuple):
    town: str
    nights: int = 1


class Query(TypedDict):
    since: "dt.date"
    limit: "NotRequired[int]"


@dataclass
class Box(Generic[T]):
    item: T


@dataclass
class DayBox(Box[dt.date]):
    tags: list[str] = field(default_factory=list)
    scale: InitVar[int] = 1
    size: int = field(init=False, default=0)

    def __post_init__(self, scale):
        if scale < 0:
            raise ValueError("scale cannot be negative")
        self.size = scale


@dataclass
class Sum:
    op: Literal["+"]
    parts: "list[Sum | Product | int]"


@dataclass
class Product:
    op: Literal["*"]
    parts: "list[Sum | Product | int]"


@dataclass
class Link:
    next: Self | None = None


@attrs.define
class Account:
    _number: int
    notes: list[str] = attrs.Factory(list)


class Ping(msgspec.Struct, tag=True, rename="camel"):
    host_name: str
    tries: Annotated[int, msgspec.Meta(gt=0)] = 1


class Guest(pydantic.BaseModel):
    title: str = pydantic.Field("Dr", alias="honorific")
    age: int = pydantic.Field(0, ge=0)
    box: Box[int] | None = None
    tags: list[str] = []

    @pydantic.field_validator("tags", mode="before")
    @classmethod
    def split(cls, tags):
        return tags.split(",") if isinstance(tags, str) else tags


class Open(pydantic.BaseModel, extra="allow", strict=True):
    day: dt.date


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    friends: list["Cat"] = []


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    age: int


@dataclass
class Booking:
    guest: Guest
    spare: Guest | None = None


Pet = Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]

VALID = [
    (float, 3, 3.0),
    (float, 2**53 + 1, 2**53 + 1),
    (float | int, 3, 3),
    (int | str, "3", "3"),
    (str, "null", "null"),
    (str | None, "None", "None"),
    (str | list[int], "[1]", "[1]"),
    (Any, "[1]", "[1]"),
    (Level | str, 2, Level.HIGH),
    (Access, 3, Access.READ | Access.WRITE),
    (Corner, "TOP", Corner.TOP),
    (Literal[1, True, "1", None], True, True),
    (Literal[Level.LOW], 1, Level.LOW),
    (Decimal, 19.9, Decimal("19.9")),
    (Decimal | None, "0.10", Decimal("0.10")),
    (Fraction, "2/3", Fraction(2, 3)),
    (bytes, "aGk=", b"hi"),
    (dt.time, "09:30", dt.time(9, 30)),
    (dt.datetime | dt.date, "2031-05-04", DAY),
    (re.Pattern[str], "a+", re.compile("a+")),
    (ipaddress.IPv4Address, "192.0.2.1", ipaddress.IPv4Address("192.0.2.1")),
    (NewType("Day", dt.date), "2031-05-04", DAY),
    (TypeVar("Bounded", bound=dt.date), "2031-05-04", DAY),
    (str | io.TextIOBase, "a", "a"),
    (Sequence[float], [1], [1.0]),
    (Iterable[Level], [1], [Level.LOW]),
    (frozenset[int], [1], frozenset({1})),
    (collections.deque[int], [1], collections.deque([1])),
    (tuple, [1, "a"], (1, "a")),
    (tuple[()], [], ()),
    (tuple[float, ...], [1, 2], (1.0, 2.0)),
    (tuple[str, *tuple[float, ...]], ["a", 1], ("a", 1.0)),
    (Mapping[Level, dt.date], {"1": "2031-05-04"}, {Level.LOW: DAY}),
    (dict[str, Box[float]], {"a": {"item": 1}}, {"a": Box(1.0)}),
    (dict[str], {"a": 2}, {"a": 2}),
    (collections.Counter[str], {"a": 2}, collections.Counter(a=2)),
    (Pairs[float], [[1, 2]], [(1.0, 2.0)]),
    (Box["Nested"], {"item": [1, [2]]}, Box([1, [2]])),
    (Link, {"next": {"next": None}}, Link(Link())),
    (Stop, ["Bergen"], Stop("Bergen", 1)),
    (Query, {"since": "2031-05-04"}, {"since": DAY}),
    (DayBox, {"item": "2031-05-04", "scale": 4}, DayBox(DAY, scale=4)),
    (Sum | Product, {"op": "*", "parts": [2, {"op": "+", "parts": []}]}, Product("*", [2, Sum("+", [])])),
    (Account, {"number": 7}, Account(7)),
    (Ping, {"type": "Ping", "hostName": "a"}, Ping("a")),
    (Booking, {"guest": {"honorific": "Ms", "box": {"item": 1}}}, Booking(Guest(honorific="Ms", box=Box(1)))),
    (Open, {"day": "2031-05-04", "more": 1}, Open(day=DAY, more=1)),
    (Pet, {"kind": "cat", "friends": [{"kind": "cat"}]}, Cat(kind="cat", friends=[Cat(kind="cat")])),
    (pydantic.HttpUrl, "https://example.com/", pydantic.HttpUrl("https://example.com/")),
    (Annotated[str, pydantic.AfterValidator(str.upper)], "a", "A"),
    (Annotated[float, at.MultipleOf(0.25)], 0.75, 0.75),
    (Annotated[int | None, at.Ge(1)], None, None),
]

REPAIRED = [
    (int, "3", 3),
    (int, 3.0, 3),
    (int, "9007199254740993", 2**53 + 1),
    (int, "9007199254740993.0", 2**53 + 1),
    (int, str(10**30), 10**30),
    (float, " 2.5 ", 2.5),
    (bool, "False", False),
    (int | None, "null", None),
    (Literal[1, 2], "2", 2),
    (Level, 2.0, Level.HIGH),
    (list[int] | None, '["1", 2.0]', [1, 2]),
    (Box[bool], '{"item": "true"}', Box(True)),
    (Stop, {"town": "Bergen", "nights": "2"}, Stop("Bergen", 2)),
    (Guest, '{"age": "3", "box": "{\\"item\\": 2}"}', Guest(age=3, box=Box(2))),
    (Guest, {"tags": "a,b"}, Guest(tags=["a", "b"])),
    (Pet, {"kind": "dog", "age": "3"}, Dog(kind="dog", age=3)),
]

REFUSED = [
    (int, True, "v: expected an integer, got true"),
    (int, 3.7, "got 3.7"),
    (int, "1_000", "an integer"),
    (int, "1e99999999", "an integer"),
    (int, 2.0**60, "all its digits"),
    (float, "NaN", "a number"),
    (float, False, "a number"),
    (bool, 1, "true or false"),
    (str, 7, "a string"),
    (str, None, "got null"),
    (Literal[0, 1], True, "one of 0, 1"),
    (Literal["metric", "imperial"], "Metric", 'did you mean "metric"?'),
    (Access, 8, "1 (READ), 2 (WRITE)"),
    (Decimal, "NaN", "decimal"),
    (Path, "", "a path"),
    (dt.date, "2031-02-30", "a date like"),
    (dt.datetime, "2031-02-03", "date and time"),
    (list[str], "abc", "an array"),
    (tuple[int, int], [1, 2, 3], "length 2, got an array of length 3"),
    (set[Any], [[1]], "unhashable"),
    (dict[int, int], {"1": 1, "1.0": 2}, "given twice"),
    (dict[int, int], {"a b": 1}, 'v["a b"]: wrong key'),
    (list[Query] | None, [{"since": "2031-05-04", "limt": 1}], 'v[0].limt: unknown name; did you mean "limit"?'),
    (DayBox, {"item": "2031-05-04", "size": 1}, "v.size: unknown name"),
    (DayBox, {"item": "2031-05-04", "scale": -1}, "scale cannot be negative"),
    (Sum | Product, {"op": "*", "parts": ["x"]}, "v.parts[0]: expected"),
    (Ping, {"type": "Ping", "hostName": "a", "tries": 0}, "v.tries: expected more than 0"),
    (Booking, {"guest": {"box": {"item": 1, "iten": 2}}}, "v.guest.box.iten: unknown name"),
    (Guest, {"age": True}, "v.age: expected an integer"),
    (Guest, {"age": -1}, "v.age: Input should be greater than or equal to 0, got -1"),
    (Pet, {"kind": "dog", "age": 1, "ago": 2}, "v.ago: unknown name"),
    (Annotated[list[int], at.Len(1, 2)], [], "length of at least 1"),
    (Annotated[int, at.Interval(gt=0, lt=5)], "5", "less than 5"),
    (Annotated[str, at.Predicate(str.islower)], "A", "str.islower"),
    (Annotated[str, pydantic.Field(pattern="^a")], "b", "match"),
    (Annotated[str, at.MinLen(5)] | None, "null", "length of at least 5"),
    (Annotated[dt.datetime, msgspec.Meta(tz=True)], "2031-05-04T10:00", "UTC offset"),
    (Annotated[dt.datetime, at.Gt(dt.datetime(2030, 1, 1, tzinfo=dt.UTC))], "2031-05-04T10:00", "more than"),
]


def taking(annotation):
    def echo(v):
        return v

    echo.__annotations__ = {"v": annotation}
    return Function(echo)


@pytest.mark.parametrize(("annotation", "sent", "meant"), VALID)
def test_a_value_that_fits_the_schema_arrives_as_the_annotated_type(annotation, sent, meant):
    tool = taking(annotation)
    Draft202012Validator.check_schema(tool.parameters)
    Draft202012Validator(json.loads(json.dumps(tool.parameters))).validate({"v": sent})
    assert repr(tool.call({"v": sent})) == repr(meant)


@pytest.mark.parametrize(("annotation", "sent", "meant"), REPAIRED)
def test_a_value_with_one_reading_is_repaired(annotation, sent, meant):
    assert repr(taking(annotation).call({"v": sent})) == repr(meant)


@pytest.mark.parametrize(("annotation", "sent", "words"), REFUSED)
def test_any_other_value_is_refused_with_its_place_and_cause(annotation, sent, words):
    with pytest.raises(ArgumentError, match=re.escape(words)):
        taking(annotation).bind({"v": sent})


@pytest.mark.parametrize("value", [DAY, Level.LOW, Box(1), Guest(), Stop("a"), Path("a"), Decimal(1)])
def test_a_program_may_pass_the_finished_object(value):
    assert taking(type(value)).call({"v": value}) is value


WORDS = st.sampled_from(["1", "1.0", "true", "null", "[1]", "{}", "2031-05-04", "op", "parts", "item", "kind", "age"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


def test_any_json_is_converted_or_refused_and_never_changed():
    tools = [taking(annotation) for annotation, _, _ in VALID + REFUSED]

    @settings(derandomize=True, max_examples=60, deadline=None, database=None)
    @given(JSON)
    def check(value):
        arguments = {"v": copy.deepcopy(value)}
        for tool in tools:
            try:
                tool.bind(arguments)
            except ArgumentError as error:
                assert 0 < len(str(error)) < 3000  # noqa: PT017
            assert repr(arguments["v"]) == repr(value)

    check()


def test_a_schema_is_compact_and_shows_limits_and_meanings():
    assert Shape(dict[str, Annotated[Level | None, "Urgency."]]).schema == {
        "type": "object",
        "additionalProperties": {
            "anyOf": [{"type": "integer", "enum": [1, 2], "description": "1 = LOW, 2 = HIGH"}, {"type": "null"}],
            "description": "Urgency.",
        },
    }
    assert Shape(Annotated[list[int], at.MaxLen(3)]).schema == {
        "type": "array",
        "items": {"type": "integer"},
        "maxItems": 3,
    }
    assert Shape(dict[str, Box[int]]).schema["additionalProperties"]["properties"] == {"item": {"type": "integer"}}
    assert "title" not in json.dumps(Shape(Booking).schema)


def test_a_property_named_title_survives_in_a_pydantic_model():
    assert Shape(pydantic.create_model("Book", title=str)).schema["properties"] == {"title": {"type": "string"}}


@pytest.mark.parametrize("recursive", [Cat, Sum])
def test_a_recursive_type_still_has_an_object_at_its_root(recursive):
    schema = Shape(recursive).schema
    assert schema["type"] == "object"
    assert recursive.__name__ in schema["$defs"]


def test_two_types_of_one_name_do_not_collide():
    first, second = make_dataclass("Item", [("a", int)]), make_dataclass("Item", [("b", str)])
    validator = Draft202012Validator(Shape(tuple[first, second, first, second]).schema)
    assert validator.is_valid([{"a": 1}, {"b": "x"}] * 2)
    assert not validator.is_valid([{"a": 1}] * 4)
    assert not validator.is_valid([{"b": "x"}] * 4)


def test_a_deep_union_is_repaired_without_trying_every_branch():
    tree = "1"
    for _ in range(60):
        tree = {"op": "*", "parts": [tree]}
    node = Shape(Sum | Product).convert(tree)
    for _ in range(60):
        node = node.parts[0]
    assert node == 1


def test_endless_nesting_is_refused():
    value = []
    for _ in range(5000):
        value = [value]
    with pytest.raises(ArgumentError, match="nested too deeply"):
        taking(Nested).bind({"v": value})


def test_a_shape_with_no_json_form_is_a_usage_error_that_names_the_field():
    with pytest.raises(UsageError, match=r"field stream .*StringIO"):
        Shape(make_dataclass("Report", [("stream", io.StringIO)]))
