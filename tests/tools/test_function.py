"""Callables of every kind as tools. Annotations here are postponed, as in much real code."""

from __future__ import annotations

import asyncio
import datetime as dt
import enum
import functools
import math
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict, Unpack

import pydantic
import pytest

from toolhand import ArgumentError, Function, UsageError, observation

if TYPE_CHECKING:
    from decimal import Decimal as Money

    from not_installed import Widget

DAY = dt.date(2031, 5, 4)


def refusal(tool, arguments):
    with pytest.raises(ArgumentError) as caught:
        tool.call(arguments)
    return str(caught.value)


def book(town: str, nights: int = 1, start: dt.date = DAY, log: Path = Path("log"), pets: int = None):  # noqa: RUF013
    """Book a room.

    Args:
        town: Where.
    """
    return town, nights, start, pets


def test_the_schema_shows_types_descriptions_and_defaults():
    tool = Function(book)
    assert (tool.name, tool.description, tool.is_async) == ("book", "Book a room.", False)
    assert tool.parameters == {
        "type": "object",
        "properties": {
            "town": {"type": "string", "description": "Where."},
            "nights": {"type": "integer", "default": 1},
            "start": {"type": "string", "format": "date", "default": "2031-05-04"},
            "log": {"type": "string", "default": "log"},
            "pets": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None},
        },
        "required": ["town"],
        "additionalProperties": False,
    }
    assert tool.call('{"town": "Bodø", "pets": null}') == tool("Bodø") == ("Bodø", 1, DAY, None)


def test_every_faulty_parameter_is_named_at_once():
    assert refusal(Function(book), {"twon": "Oslo", "nights": "few", "start": "soon"}).splitlines() == [
        'twon: unknown name; did you mean "town"?',
        'nights: expected an integer, got "few"',
        'start: expected a date like "2030-12-31", got "soon"',
        "town: missing; expected a string",
    ]


def test_the_message_stays_short_for_huge_values():
    def total(numbers: list[int], unit: int): ...

    message = refusal(Function(total), {"numbers": ["x" * 10_000] * 2000, "unit": "y", "z" * 10_000: 1})
    assert len(message) < 1200
    assert "unit: expected" in message
    assert message.endswith("and 1994 more")


@pytest.mark.parametrize("text", ['{"town": "Os', "[1]", "3", "[" * 100_000])
def test_text_that_is_no_json_object_is_refused(text):
    assert "JSON object" in refusal(Function(book), text)


def test_empty_text_means_no_arguments():
    assert Function(lambda: 1).call(" ") == 1


def test_a_tool_cannot_change_the_arguments_that_it_was_given():
    def spoil(a, b: dict, c: list[list[int]], **more):
        for inner in (a[0], b["k"], c[0], more["d"]):
            inner.clear()

    arguments = {"a": [[1]], "b": {"k": [1]}, "c": [[1]], "d": [1]}
    Function(spoil).call(arguments)
    assert arguments == {"a": [[1]], "b": {"k": [1]}, "c": [[1]], "d": [1]}


class Adder:
    """An adder."""

    async def __call__(self, n: int):
        """Add one."""
        return n + 1


async def count(n: int):
    for i in range(n):
        yield i


@functools.wraps(count)
def plain_wrapper(*args, **kwargs):
    return count(*args, **kwargs)


@pytest.mark.parametrize(
    ("target", "name", "is_async", "result"),
    [
        (Adder(), "Adder", True, 3),
        (Adder().__call__, "Adder", True, 3),
        (functools.partial(Adder()), "Adder", True, 3),
        (observation(Adder()), "Adder", True, 3),
        (functools.partial(Function(count)), "count", True, [0, 1]),
        (plain_wrapper, "count", False, [0, 1]),
        (lambda n: Adder()(n), "function", False, 3),
        (lambda n: (i for i in range(n)), "function", False, [0, 1]),
        (math.factorial, "factorial", False, 2),
    ],
)
def test_results_are_awaited_and_drained_by_both_calls(target, name, is_async, result):
    tool = Function(target)
    assert (tool.name, tool.is_async) == (name, is_async)
    assert tool.call({"n": 2}) == asyncio.run(tool.acall({"n": 2})) == result


def test_binding_runs_nothing():
    seen = []
    run = Function(lambda n: seen.append(n)).bind({"n": 1})
    assert seen == []
    run()
    assert seen == [1]


def test_an_omitted_default_does_not_shift_later_positions():
    def join(a: int, b: int = 2, /, c: int = 3, *rest: float, d: int = 4):
        return a, b, c, rest, d

    assert Function(join).call({"a": 1, "rest": [9], "d": 5}) == (1, 2, 3, (9.0,), 5)
    assert Function(join).call({"a": 1, "c": 7}) == (1, 2, 7, (), 4)


def test_what_a_partial_fixes_is_neither_shown_nor_overridden():
    class Client:
        def send(self, host, text, token=None, **headers):
            return host, text, token, headers

    tool = Function(functools.partial(Client().send, "home", token="hush", tenant="a"))
    assert list(tool.parameters["properties"]) == ["text"]
    assert "hush" not in str(tool.parameters)
    assert tool.call({"text": "hi", "x": 1}) == ("home", "hi", "hush", {"tenant": "a", "x": 1})
    for name in ("self", "host", "token", "tenant"):
        assert refusal(tool, {"text": "hi", name: "b"}).startswith(f"{name}: unknown name")


def test_unpacked_keywords_become_parameters():
    class Options(TypedDict):
        day: dt.date
        size: NotRequired[int]

    def find(*pair: *tuple[int, str], **options: Unpack[Options]):
        return pair, options

    tool = Function(find)
    assert tool.parameters["required"] == ["pair", "day"]
    assert tool.call({"pair": [1, "a"], "day": "2031-05-04"}) == ((1, "a"), {"day": DAY})
    assert "size" in refusal(tool, {"pair": [1, "a"], "day": "2031-05-04", "sise": 1})


def test_callables_that_need_positions_get_them():
    @functools.singledispatch
    def kind(value: int, mark: str = ""):
        return "number" + mark

    kind.register(str, lambda value, mark="": "text" + mark)

    class Sorter:
        @functools.singledispatchmethod
        def kind(self, value):
            return "other"

        kind.register(str, lambda self, value: "text")

    assert Function(kind).call({"value": "a", "mark": "!"}) == "text!"
    assert Function(Sorter().kind).call({"value": "a"}) == "text"
    assert Function(functools.wraps(book)(lambda *args: book(*args))).call({"town": "Oslo"})[0] == "Oslo"
    assert Function(sorted).call({"iterable": [1, 2], "reverse": True}) == [2, 1]


def test_names_are_found_in_classes_running_functions_and_type_checking_imports():
    @dataclass
    class Local:
        price: Money

    class Till:
        class Mode(enum.Enum):
            CASH = "cash"

        def pay(self, item: Local, mode: Mode, tips: list[Money]) -> Widget:
            return str(item.price + tips[0]), mode.name

        def list(self): ...

    assert Function(Till().pay).call({"item": {"price": 0.1}, "mode": "cash", "tips": [0.2]}) == ("0.3", "CASH")


def test_pydantic_fields_give_defaults_aliases_and_limits():
    def search(
        text: Annotated[str, pydantic.Field(alias="q", description="Words.")],
        tags: list[str] = pydantic.Field(default_factory=list, max_length=1),  # noqa: B008
        page: int = pydantic.Field(ge=1),
    ):
        return text, tags, page

    tool = Function(search)
    assert tool.parameters["required"] == ["q", "page"]
    assert tool.parameters["properties"]["q"] == {"type": "string", "description": "Words."}
    assert tool.call({"q": "a", "page": 1}) == ("a", [], 1)
    assert len(refusal(tool, {"q": "a", "page": 0, "tags": ["a", "b"]}).splitlines()) == 2


def test_a_class_is_a_tool_that_makes_an_instance():
    @dataclass
    class Trip:
        start: dt.date
        stops: list[str] = field(default_factory=list)

    class Ticket(pydantic.BaseModel):
        """A ticket."""

        start: dt.date = pydantic.Field(alias="from")

    class Diary:
        """A diary."""

        def __init__(self, start: dt.date):
            """:param start: First day."""
            self.start = start

    assert Function(Trip).call({"start": "2031-05-04"}) == Trip(DAY)
    assert Function(Ticket).call({"from": "2031-05-04"}).start == DAY
    assert Function(Diary).call({"start": "2031-05-04"}).start == DAY
    assert [Function(cls).description for cls in (Trip, Ticket, Diary)] == ["", "A ticket.", "A diary."]
    assert Function(Diary).parameters["properties"]["start"]["description"] == "First day."


def test_a_function_can_be_wrapped_again_under_another_name():
    first = Function(observation(book), description="Reserve.")
    second = Function(first, name="hotel.book")
    assert (first.name, second.name, second.description, second.mark.reads) == ("book", "hotel.book", "Reserve.", True)
    assert second.call({"town": "Oslo"})[0] == "Oslo"


def test_an_optional_parameter_with_no_json_form_keeps_its_default():
    def rank(words: list[str], key: Callable[[str], int] = len, **more):
        return sorted(words, key=key)

    tool = Function(rank)
    assert list(tool.parameters["properties"]) == ["words"]
    assert tool.call({"words": ["aa", "b"]}) == ["b", "aa"]
    assert "key: unknown name" in refusal(tool, {"words": [], "key": "len"})


def needs_database(db: sqlite3.Connection | None): ...
def needs_callbacks(*hooks: Callable[[], None]): ...
def needs_widget(widget: Widget = None): ...


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Function(needs_database), "'db' has the type Connection.*functools.partial"),
        (lambda: Function(needs_callbacks), "'hooks'"),
        (lambda: Function(needs_widget), "'widget'.*not_installed"),
        (lambda: Function(Adder.__call__), "'self' needs an object"),
        (lambda: Function(max), "signature is unknown.*Wrap it"),
        (lambda: Function("book"), "must be callable"),
        (lambda: Function(book, name=""), "name"),
    ],
)
def test_what_cannot_be_a_tool_is_a_usage_error_with_the_way_out(make, words):
    with pytest.raises(UsageError, match=words):
        make()


def test_a_plain_call_imports_nothing_heavy():
    program = """
import sys, toolhand
def add(a: int, b: list[int]): return a
toolhand.Function(add).call({"a": "1", "b": []})
print({"pydantic", "asyncio", "jsonschema", "docstring_parser"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs lazy annotations")
def test_lazy_annotations_and_type_statements_are_read(tmp_path, monkeypatch):
    (tmp_path / "lazy_annotations.py").write_text("""
import dataclasses, typing, toolhand
if typing.TYPE_CHECKING:
    from decimal import Decimal
type Tree[T] = T | list[Tree[T]]
@dataclasses.dataclass
class Bill[T]:
    total: Decimal
    parts: Tree[T]
@toolhand.observation
def pay(bill: Bill[float], tips: list[Decimal | None]) -> Unknown:
    return str(bill.total + tips[0]), bill.parts
""")
    monkeypatch.syspath_prepend(tmp_path)
    from lazy_annotations import pay

    result = Function(pay).call({"bill": {"total": 0.1, "parts": [1, ["2"]]}, "tips": [0.2]})
    assert repr(result) == "('0.3', [1.0, [2.0]])"
