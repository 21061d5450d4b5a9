import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Say, call

from toolhand import ArgumentError, Function, ModelError
from toolhand.messages import Assistant
from toolhand.protocols.calls import admit, read_calls
from toolhand.tools.toolset import Toolset

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)
OBJECTS = st.dictionaries(st.text(max_size=4), VALUES, max_size=3)
FORMS = st.sampled_from(
    [
        json.dumps,
        repr,
        lambda value: json.dumps(value, indent=1, ensure_ascii=False),
        lambda value: json.dumps(json.dumps(value)),
        lambda value: f"```json\n{json.dumps(value)}\n```",
        lambda value: f"{json.dumps(value)}<|call|>",
        lambda value: json.dumps([value]),
    ]
)
PIECES = [*"{}[](),:\"'\\`#\n a1", "\ud800", "\\ud800", "\\u", "null", "1e999", '{"a":', "/*", "<|end|>"]


def add(a: int, b: int = 10) -> int:
    return a + b


def read(arguments, name="add"):
    return [one.problem or one.arguments for one in read_calls("id", name, arguments)]


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"a": 1}\n```',
        '```{"a": 1}```',
        '`{"a": 1}`',
        json.dumps(json.dumps('{"a": 1}')),
        "'{\"a\": 1}'",
        "{'a': 1}",
        "{a: 1}",
        '{"a": 1,}',
        '{"a": 1 // one\n}',
        '\ufeff{"a": 1}',
        '{"a": 1}}',
        '{"a": 1}\n</tool_call><|im_end|>',
        '[{"a": 1}]',
        '{}{"a": 1}',
        '{"a": 1}{"a":1}',
        '{"a": 1, "a": 1}',
        b'{"a": 1}',
        [{"a": 1}],
    ],
)
def test_arguments_with_one_reading_are_repaired(text):
    assert read(text) == [{"a": 1}]
    assert Function(add).call(text) == 11


@pytest.mark.parametrize("nothing", ["", " \n", "null", "None", None, '""', "[]", '"{}"', "{}{}", "undefined"])
def test_there_are_many_ways_to_give_no_arguments(nothing):
    assert read(nothing) == [{}]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('"milk\n\teggs"', "milk\n\teggs"),
        ('(True, None, "It\'s True",)', [True, None, "It's True"]),
        (r'"it\'s"', "it's"),
        (r'"C:\Users\Ada"', r"C:\Users\Ada"),
        (r'"\d+\.csv"', r"\d+\.csv"),
        ('"""say "hi" twice"""', 'say "hi" twice'),
        (r"'\ud83d\ude00'", "\U0001f600"),
        (f"[{10**30 + 1}, 0.1,]", [10**30 + 1, 0.1]),
    ],
)
def test_values_arrive_exactly(text, value):
    assert read(f'{{"a": {text}}}') == [{"a": value}]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"a": "Os', 'ends too early, in `{"a": "Os`'),
        ('{"a": 1}{"a": 2', "ends too early"),
        ('{"a": 1, "a": true}', "'a' is given twice"),
        (r'{"b": [{"a": 1, "a": 2}], "c": "\u003a"}', "'a' is given twice"),
        ('{"a": NaN}', "no NaN"),
        ('{"a": 1e999}', "too large"),
        (r'{"a": "C:\Users\new"}', "backslash"),
        (r'{"a": "C:\temp", "b": "C:\Users"}', "backslash"),
        (r'{"a": "snake\_case"}', "backslash"),
        (r'{"a": "\ud83d"}', "surrogate"),
        ('{"a": "say "hi""}', "lacks its backslash"),
        ('{"a": [1, 2, // ... and so on\n]}', "left out"),
        ('{"a": 1}, "b": 2}', "more text"),
        ('{"a": 1} or maybe not', "more text"),
        ('{"a": 1 + 2}', "is expected"),
        ('{"a": {1, 2}}', "is expected"),
        ('{"a": 1}{"b": 2}', "unclear"),
        ('{"a": 1}{"a": 1, "b": 2}', "unclear"),
        ('{"a": 1}{"a": 2}{"a": 1}', "unclear"),
        ("[1, 2]", "You sent: [1, 2]"),
        ({"a": float("nan")}, "no form for nan"),
        ({"a": {1}}, "no form for a Python set"),
        ({"a": "\ud800"}, "surrogate"),
    ],
)
def test_the_rest_is_refused_with_the_reason(text, words):
    [problem] = read(text)
    assert words in problem


def test_joined_objects_run_as_calls_of_their_own(server, go):
    server.script(Say(calls=[("functions.add", '{"a": 1}\n{"a": 2, "b": 2}')]), "Done.")
    go(server.agent([add]), "Add")
    assert server.results() == ["11", "4"]


def test_the_parallel_wrapper_gives_the_calls_inside(server):
    uses = [{"recipient_name": "functions.add", "parameters": {"a": a}} for a in (1, 2)]
    server.script(call("multi_tool_use.parallel", tool_uses=uses), "Done.")
    server.agent([add]).run("Add")
    assert server.results() == ["11", "12"]
    assert read({"tool_uses": [1]}, "multi_tool_use.parallel") == ["Call each tool by its own name."]


@pytest.mark.parametrize("deep", [nested(101), nested(100_000), "{'a':" * 101, json.loads(nested(101))], ids=len)
def test_nesting_has_a_limit(deep):
    assert read(nested(100)) == [json.loads(nested(100))]
    with pytest.raises(ModelError, match="100 levels") as caught:
        read(deep)
    assert caught.value.kind == "too_large"
    with pytest.raises(ArgumentError, match="100 levels"):
        Function(add).call(deep)


@pytest.mark.parametrize(
    "name",
    [
        *("functions.get_time", "default_api.get_time", "tools/get_time", "get_time<|channel|>commentary"),
        *("functions.get_time:0", " get_time\n", "get_time()", "Get-Time", "getTime", "`get_time`"),
    ],
)
def test_a_decorated_name_finds_its_tool(name):
    assert Toolset([Function(add, name="get_time"), add]).resolve(name) == "get_time"


@pytest.mark.parametrize("name", ["ad", "adds", "calendar.add", "add(1, 2)", "add,add", "", "GET_TIME"])
def test_a_similar_or_ambiguous_name_finds_none(name):
    tools = Toolset([add, Function(add, name="get_time"), Function(add, name="getTime")])
    assert tools.resolve(name) is None


@pytest.mark.parametrize(
    "wrapped", [{"arguments": {"a": 1}}, {"properties": '{"a": 1}'}, {"name": "add", "parameters": {"a": 1}}]
)
def test_a_wrapper_is_gone_before_anyone_sees_the_call(wrapped):
    reply = admit(Assistant(calls=tuple(read_calls("id", "add", wrapped))), Toolset([add]), set())
    assert reply.calls[0].arguments == {"a": 1}
    assert Function(add).call(wrapped) == 11


def test_a_wrapper_that_may_be_meant_stays():
    wrapped = {"arguments": {"a": 1}}
    assert Function(lambda arguments: arguments).call(wrapped) == {"a": 1}
    assert Function(lambda **given: given).call(wrapped) == wrapped
    with pytest.raises(ArgumentError, match="unknown name"):
        Function(add).call({"name": "subtract", **wrapped})


def test_null_for_a_parameter_with_a_default_means_the_default():
    def note(text: str = "empty", to: list[str] = (), count: int = 1):
        return text, to, count

    assert Function(note).call({"text": None, "to": "['ada']", "count": "null"}) == ("empty", ["ada"], 1)
    assert Function(note).call({"text": "null"}) == ("null", (), 1)
    with pytest.raises(ArgumentError, match="got null"):
        Function(add).call({"a": None})


def test_a_value_that_may_mean_something_else_is_refused():
    def pay(amount: Decimal, notify: Literal["all", "owner"] = "all"):
        return amount

    assert Function(pay).call('{"amount": 19.99}') == Decimal("19.99")
    with pytest.raises(ArgumentError, match="amount: expected"):
        Function(pay).call('{"amount": 12345678901234567.89}')
    with pytest.raises(ArgumentError, match="notify: expected"):
        Function(pay).call({"amount": 1, "notify": "none"})


@dataclass
class Counted:
    inner: "Counted | Labelled | None"
    mark: int


@dataclass
class Labelled:
    inner: "Counted | Labelled | None"
    mark: list[int]


def test_a_deep_value_of_an_untagged_recursive_union_is_converted_or_refused():
    def keep(tree: Counted | Labelled):
        return tree

    def tree(leaf):
        return json.loads('{"inner":' * 90 + json.dumps({"inner": None, "mark": leaf}) + ',"mark":[1]}' * 90)

    assert Function(keep).call({"tree": tree("3")}).inner.mark == [1]
    with pytest.raises(ArgumentError, match="mark: expected"):
        Function(keep).call({"tree": tree("x")})


@pytest.mark.parametrize("text", ["{'a': [1,],}", '<think>Hm.</think>\n{"a": [1]}', json.dumps('{"a": [1]}')])
def test_a_typed_answer_is_repaired_at_no_cost(server, text):
    server.script(text)
    assert server.agent([], output_type=dict[str, list[int]]).run("List").output == {"a": [1]}


@given(OBJECTS, FORMS)
def test_an_object_survives_every_form(value, write):
    assert json.dumps(read(write(value))) == json.dumps([value])


@given(OBJECTS, FORMS)
def test_a_prefix_is_never_read_as_other_arguments(value, write):
    text = write(value)
    for end in range(1, len(text)):
        [found] = read(text[:end])
        assert isinstance(found, str) or found == value


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_text_gives_plain_json_or_a_problem(text):
    found = read(text)
    assert json.loads(json.dumps(found, ensure_ascii=False, allow_nan=False).encode()) == found
