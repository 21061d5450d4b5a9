"""`Function(..., parameters=SCHEMA)`."""

import copy
import re

import pytest

from toolhand import ArgumentError, Function, UsageError

SCHEMA = {
    "type": "object",
    "properties": {
        "count": {"type": "integer", "minimum": 1, "optional": True},
        "note": {"type": ["string", "null"]},
        "day": {"type": "string", "format": "date"},
        "ratio": {"type": "number"},
        "tags": {"type": "array", "items": {"enum": ["a", "b"]}, "uniqueItems": True},
        "tree": {"$ref": "#/$defs/tree"},
        "free-form": {"type": "object"},
        "either": {"oneOf": [{"type": "boolean"}, {"type": "array", "items": {"type": "integer"}}]},
    },
    "required": ["count"],
    "$defs": {"tree": {"type": "object", "properties": {"size": {"type": "integer"}, "up": {"$ref": "#/$defs/tree"}}}},
}


def echo(**arguments):
    return arguments


def test_the_schema_is_shown_as_given_and_valid_values_pass_unchanged():
    given = copy.deepcopy(SCHEMA)
    tool = Function(echo, parameters=given)
    given["properties"].clear()
    arguments = {"count": 1, "note": "null", "day": "2031-05-04", "ratio": 2, "free-form": {"a": ["1"]}}
    assert tool.parameters == SCHEMA
    assert repr(tool.call(arguments)) == repr(arguments)
    assert tool.call(arguments)["free-form"]["a"] is not arguments["free-form"]["a"]


def test_values_get_the_same_repairs():
    sent = {"count": 2.0, "tags": '["a"]', "tree": {"up": {"size": "3"}}, "either": "true"}
    meant = {"count": 2, "tags": ["a"], "tree": {"up": {"size": 3}}, "either": True}
    assert repr(Function(echo, parameters=SCHEMA).call(sent)) == repr(meant)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "count: missing"),
        ({"count": 0}, "count: expected at least 1"),
        ({"count": True}, "count: expected an integer"),
        ({"count": 1, "nota": ""}, 'did you mean "note"?'),
        ({"count": 1, "tree": {"up": {"sise": 1}}}, "tree.up.sise: unknown name"),
        ({"count": 1, "tags": ["a", "a"]}, "tags: ['a', 'a'] has non-unique"),
        ({"count": 1, "tags": ["a"] * 1000}, 'tags: an array of length 1000 does not meet "uniqueItems"'),
    ],
)
def test_values_that_break_the_schema_are_refused(arguments, words):
    with pytest.raises(ArgumentError, match=re.escape(words)):
        Function(echo, parameters=SCHEMA).bind(arguments)


@pytest.mark.parametrize(
    "more",
    [
        {"additionalProperties": True},
        {"patternProperties": {"^x": {}}},
        {"allOf": [{"properties": {"x": {"type": "integer"}}}]},
    ],
)
def test_other_names_pass_where_the_schema_provides_for_them(more):
    assert Function(echo, parameters={"properties": {"a": {}}, **more}).call({"a": 1, "x": 2}) == {"a": 1, "x": 2}


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"type": "array"}, '"object"'),
        ("{}", "as a dict"),
        ({"properties": {"a": {"type": "whole"}}}, "properties.a.type"),
        ({"properties": {"a": {"default": object()}}}, "only JSON values"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "gone"),
        ({"properties": {"a": {"$ref": "other.json"}}}, "Nothing is fetched"),
    ],
)
def test_an_invalid_schema_is_a_usage_error(schema, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        Function(echo, parameters=schema)


def test_a_schema_that_the_callable_cannot_take_is_a_usage_error():
    with pytest.raises(UsageError, match="'town'"):
        Function(lambda town: town, parameters={"properties": {"city": {}}})


def test_a_price_is_a_multiple_of_a_cent():
    tool = Function(echo, parameters={"properties": {"price": {"type": "number", "multipleOf": 0.01}}})
    assert tool.call({"price": 19.99}) == {"price": 19.99}
    with pytest.raises(ArgumentError, match="multiple"):
        tool.call({"price": 19.995})
