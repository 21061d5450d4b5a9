"""`Scenario`: a sentence, what is expected of a run on it, and the judging of one run."""

from __future__ import annotations

import inspect
import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, Literal, get_args

from msgspec import UNSET, Struct
from msgspec.structs import force_setattr

from toolhand.errors import UsageError
from toolhand.messages import Call, Json
from toolhand.result import Result, Source
from toolhand.testing.notation import read_call, spell_call
from toolhand.tools.convert import convert
from toolhand.tools.function import Function
from toolhand.tools.results import describe, to_plain

Match = Literal["exact", "any_order", "includes"]


class Mistake(UsageError):
    """In one field of a scenario."""

    def __init__(self, field: str, words: str) -> None:
        super().__init__(f"{field}: {words}")
        self.field = field


class Scenario(Struct, frozen=True):
    """A run passes if it ends with an answer, and meets each expectation that is given.

    Args:
        prompt: What the user says.
        calls: The calls expected, each a `call(...)` or text such as "add(a=1)". Arguments left out may be anything.
        match: "exact" for just those calls in that order, "any_order", or "includes" to allow others too.
        never: Tools that must not be called.
        answer: Text, or several texts, that the answer must contain, in any case, and not as part of a longer number.
        output: What `result.output` must equal.
        raises: The name of an exception that a tool must raise. Any other fails the run.
        check: A function of the `Result`, which fails the run by returning False or by an assertion.
        before: What the user has said earlier in the conversation.
        results: For each tool that it names, what that gives without running.
        name: For reports, in place of the prompt.
        written_by: The model that proposed it.
    """

    prompt: str
    calls: Sequence[Call | str] | None = None
    match: Match = "exact"
    never: Sequence[str] = ()
    answer: str | Sequence[str] = ()
    output: Any = UNSET
    raises: str | type[BaseException] | None = None
    check: Callable[[Result], object] | None = None
    before: Sequence[str] = ()
    results: Mapping[str, Any] = {}
    name: str | None = None
    written_by: str | None = None
    places: Mapping[str, str] = {}  # of each field, if it was read from a file

    def __post_init__(self) -> None:
        if isinstance(self.raises, type):
            force_setattr(self, "raises", self.raises.__name__)
        for field in ("prompt", "raises", "name", "written_by"):
            if not _is_text(value := getattr(self, field)) and (value is not None or field == "prompt"):
                raise Mistake(field, f"it takes text that is not empty, not {value!r:.100}.")
        for field in ("never", "answer", "before"):
            if not all(map(_is_text, values := _listed(getattr(self, field)))):
                raise Mistake(field, f"it takes text in quotes, or a list of that, not {getattr(self, field)!r:.100}.")
            force_setattr(self, field, values)
        if self.calls is not None:
            try:
                force_setattr(self, "calls", tuple(map(read_call, _listed(self.calls))))
            except ValueError as error:
                raise Mistake("calls", str(error)) from None
        if self.match not in get_args(Match):
            raise Mistake("match", f"it is one of {', '.join(get_args(Match))}, not {self.match!r:.100}.")
        if not isinstance(self.results, Mapping):
            raise Mistake("results", 'it takes a value for each tool, as in {refund = "Refunded."}.')
        if not (self.check is None or callable(self.check)):
            raise Mistake("check", "it takes a function of the result.")

    @property
    def title(self) -> str:
        return self.name or self.prompt

    @property
    def expected_calls(self) -> list[Call]:
        return [*map(read_call, self.calls or ())]

    def mistake(self, field: str, words: str) -> UsageError:
        return UsageError(f"{self.places.get(field) or f'Scenario {self.title!r:.80}'}: {field}: {words}")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _listed(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def verify(scenario: Scenario, tools: Mapping[str, Function]) -> None:
    """Raise if it names a tool or a parameter that is not there, since then it could never pass, or never fail."""
    calls = scenario.expected_calls
    for field, names in {
        "calls": [c.name for c in calls],
        "never": scenario.never,
        "results": scenario.results,
    }.items():
        for name in names:
            if name not in tools:
                raise scenario.mistake(field, f"there is no tool named {name!r}. {nearest(name, [*tools])}")
    for call in calls:
        schema = tools[call.name].parameters
        known = [*schema.get("properties", ())]
        for name in call.arguments:
            if name not in known and schema.get("additionalProperties") is False:
                raise scenario.mistake("calls", f"{call.name} has no parameter {name!r}. {nearest(name, known)}")


def nearest(name: str, known: list[str]) -> str:
    close = get_close_matches(name, known, n=1)
    return (
        f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known[:30])}." if known else "It has none."
    )


def fault(scenario: Scenario, made: list[Source]) -> str | None:
    """The first call that raised or timed out, unless the scenario expects that."""
    for call in made:
        if call.error and not _is_meant(scenario, call):
            return f"{spell_call(call)} {'raised' if isinstance(call.exception, Exception) else 'failed:'} {call.error}"
    return None


def _is_meant(scenario: Scenario, call: Source) -> bool:
    return call.exception is not None and any(scenario.raises == each.__name__ for each in type(call.exception).__mro__)


def judge(
    scenario: Scenario, result: Result, made: list[Source], tried: list[Source], tools: Mapping[str, Function]
) -> str | None:
    """Why a run that made these calls fails the scenario, if it does. `tried` also has those that were stopped."""
    if forbidden := next((each for each in tried if each.name in scenario.never), None):
        return f"called {spell_call(forbidden)}, which it must never call"
    if scenario.calls is not None and not _calls_fit(scenario, made, tools):
        return f"called {_spelt(made)}, expected {_spelt(scenario.expected_calls)}"
    if scenario.raises and not any(_is_meant(scenario, call) for call in made):
        return f"no tool raised {scenario.raises}"
    if scenario.output is not UNSET and not any(_same(form(scenario.output), form(result.output)) for form in _FORMS):
        return f"the output was {result.output!r:.300}, expected {scenario.output!r:.300}"
    if missing := [text for text in scenario.answer if not _says(result.text, text)]:
        return f"the answer lacks {missing[0]!r}: {result.text!r:.300}"
    return _checked(scenario, scenario.check, result) if scenario.check else None


def _says(answer: str, text: str) -> bool:
    """42 is in "42." and "42.00", but not in "142", "42.5" or "42,000"."""
    answer, text = (unicodedata.normalize("NFC", each.casefold()) for each in (answer, text))
    before = r"(?<!\d)(?<!\d\.)" if text[0].isdecimal() else ""
    rest = r"0*[1-9]" if re.search(r"\.\d+$", text) else r"\d|\.0*[1-9]|,\d{3}(?!\d)"
    return bool(re.search(before + re.escape(text) + (f"(?!{rest})" if text[-1].isdecimal() else ""), answer))


def _checked(scenario: Scenario, check: Callable[[Result], object], result: Result) -> str | None:
    try:
        verdict = check(result)
    except Exception as error:
        return f"the check raised {describe(error)}"
    if inspect.iscoroutine(verdict):
        verdict.close()
        raise scenario.mistake("check", "it takes a plain function, not an async one.")
    # A lambda cannot assert, so its None is a verdict, such as that of a search which found nothing.
    asserts = verdict is None and getattr(check, "__name__", "") != "<lambda>"
    return None if asserts or verdict else f"the check gave {verdict!r}"


def _spelt(calls: Sequence[Call | Source]) -> str:
    return ", ".join(map(spell_call, calls)) or "nothing"


def _calls_fit(scenario: Scenario, made: list[Source], tools: Mapping[str, Function]) -> bool:
    expected = scenario.expected_calls
    if scenario.match != "includes" and len(expected) != len(made):
        return False
    readings = [_readings(each.arguments, tools[each.name]) for each in made]

    def fits(want: int, have: int) -> bool:
        return expected[want].name == made[have].name and all(
            any(name in reading and _same(value, reading[name]) for reading in readings[have])
            for name, value in expected[want].arguments.items()
        )

    if scenario.match == "exact":
        return all(fits(index, index) for index in range(len(made)))
    taken: dict[int, int] = {}

    def place(want: int, tried: set[int]) -> bool:
        """A loose expectation gives way to a stricter one that needs its call."""
        for have in range(len(made)):
            if have not in tried and fits(want, have):
                tried.add(have)
                if have not in taken or place(taken[have], tried):
                    taken[have] = want
                    return True
        return False

    return all(place(want, set()) for want in range(len(expected)))


def _readings(arguments: Json, tool: Function) -> list[Json]:
    """The arguments as the model wrote them, and as the function got them, with its defaults."""
    properties = tool.parameters.get("properties", {})
    defaults = {
        name: each["default"] for name, each in properties.items() if isinstance(each, dict) and "default" in each
    }
    with suppress(Exception):  # a handle does not fit its parameter, and a model class has no rule
        converted = convert(tool._rule, arguments)
        return [arguments, *(defaults | form(converted) for form in _FORMS)]
    return [defaults | arguments]


def _decimals_as_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _decimals_as_numbers(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return [*map(_decimals_as_numbers, value)]
    if isinstance(value, Decimal) and value.is_finite():
        return int(value) if value == value.to_integral_value() else float(value)
    return value


# In JSON a decimal is text, but people expect 19.9 of Decimal("19.90").
_FORMS: tuple[Callable[[Any], Any], ...] = (to_plain, lambda value: to_plain(_decimals_as_numbers(value)))


def _same(one: Any, other: Any) -> bool:
    """Of JSON values. True is not 1, and floats may differ by rounding."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    if {type(one), type(other)} in ({float}, {float, int}) and max(abs(one), abs(other)) < 1e300:
        return math.isclose(one, other, rel_tol=1e-14)
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
