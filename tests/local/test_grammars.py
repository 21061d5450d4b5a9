"""Whatever a grammar allows is read back, and fits the schema that the grammar was made from."""

import json
import re

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolhand.models.request import Spec
from toolhand.protocols.grammar.gbnf import Grammar, json_grammar
from toolhand.protocols.grammar.own_format import OwnFormat
from toolhand.protocols.grammar.program import Line, call_grammar, certain, fill, parse, write
from toolhand.protocols.grammar.signatures import signature

TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|\[(?:[^\]\\]|\\.)*\]|\{[\d,]+\}|[\w-]+|[()|*?]')
CHARACTERS = [chr(code) for code in range(128)] + ["é", "😀"]
REPEATS = {"*": (0, 2), "?": (0, 1)}


def sample(grammar, random):
    """A random text that a GBNF grammar allows."""
    rules = {name: TOKEN.findall(body) for name, body in re.findall(r"^(\S+) ::= (.*)", grammar, re.MULTILINE)}

    def alternatives(tokens):
        found = [[]]
        while tokens and (token := tokens.pop(0)) != ")":
            if token == "|":
                found.append([])
            elif token[0] in "*?{":
                least, _, most = token.strip("{}").partition(",")
                bounds = REPEATS.get(token) or (int(least), int(most or least) + 2 * token.endswith(",}"))
                found[-1][-1] = (found[-1][-1], *bounds)
            else:
                found[-1].append(alternatives(tokens) if token == "(" else token)
        return found

    def say(node, depth):
        if isinstance(node, list):
            return "".join(say(part, depth) for part in random.choice(node))
        if isinstance(node, tuple):
            part, least, most = node
            return "".join(say(part, depth) for _ in range(random.randint(least, most if depth < 12 else least)))
        if node[0] == '"':
            return re.sub(r"\\x(..)|\\(.)", lambda m: m[2] or chr(int(m[1], 16)), node[1:-1])
        if node[0] == "[":
            return random.choice([c for c in CHARACTERS if re.fullmatch(node, c)])
        return say(alternatives(list(rules[node])), depth + 1)

    return say("root", 0)


words = st.text(st.sampled_from('ab_-= ,()"\\\né😀'), max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)
TREE = {
    "type": "object",
    "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/Tree"}}},
    "required": ["children"],
}


@st.composite
def objects(draw, inner):
    properties = draw(st.dictionaries(words, inner, max_size=4))
    required = [name for name in properties if draw(st.booleans())]
    further = False if properties else draw(st.booleans() | inner)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": further}


schemas = st.recursive(
    st.sampled_from([{}, {"$ref": "#/$defs/Tree"}, {"allOf": [{"$ref": "#/$defs/Tree"}]}, {"type": ["string", "null"]}])
    | st.sampled_from(["string", "integer", "number", "boolean", "null", "array"]).map(lambda kind: {"type": kind})
    | st.lists(values, min_size=1, max_size=3).map(lambda choices: {"enum": choices}),
    lambda inner: (
        objects(inner)
        | st.builds(
            lambda items, least, more: {"type": "array", "items": items, "minItems": least, "maxItems": least + more},
            inner,
            st.integers(0, 2),
            st.integers(0, 2),
        )
        | st.lists(inner, min_size=1, max_size=3).map(lambda options: {"anyOf": options})
        | st.lists(inner, min_size=1, max_size=3).map(lambda parts: {"type": "array", "prefixItems": parts})
    ),
    max_leaves=6,
)
parameters = objects(schemas).map(lambda schema: schema | {"$defs": {"Tree": TREE}})
randoms = st.randoms(use_true_random=True)


@given(schemas, randoms)
def test_any_json_that_a_grammar_allows_fits_its_schema(schema, random):
    schema = schema | {"$defs": {"Tree": TREE}}
    value = json.loads(sample(json_grammar(schema), random))
    jsonschema.Draft202012Validator(schema).validate(value)
    assert json.dumps(value, ensure_ascii=False).encode(), "a lone surrogate cannot be encoded"


@given(parameters, randoms)
def test_any_call_that_the_grammar_allows_has_valid_arguments(schema, random):
    tool = Spec("look-up", "", schema)
    tools = [tool, Spec("find", "", schema)][: random.randint(1, 2)]
    line = parse(certain(tools) + sample(call_grammar(tools, ()), random))
    assert line.name in [tool.name for tool in tools]
    jsonschema.Draft202012Validator(schema).validate(line.arguments)
    assert signature(tool).startswith("def look-up(")


@given(parameters, randoms)
def test_a_call_names_only_the_results_that_it_was_offered(schema, random):
    tools = [Spec("f", "", schema)]
    line = parse(certain(tools) + sample(call_grammar(tools, (2, 11)), random))
    assert {number for number, *_ in line.needs.values()} <= {2, 11}
    assert set(schema["required"]) <= {*line.arguments, *line.needs}


@given(st.dictionaries(words, values, max_size=4))
def test_a_written_call_reads_back_the_same(arguments):
    assert parse(write("f", arguments)) == Line("f", arguments)


@given(parameters, randoms)
def test_any_calls_in_a_models_own_format_have_valid_arguments(schema, random):
    own = OwnFormat('<call>{"name": "', '", "arguments": ', '}</call>\n<call>{"name": "', "}</call>")
    grammar = Grammar()
    text = sample(grammar.text(own.expression(grammar, [Spec("f", "", schema)])), random)
    calls = own.parse(text)
    assert len(calls) == text.count("</call>")
    for call in calls:
        jsonschema.Draft202012Validator(schema).validate(call.arguments)


@pytest.mark.parametrize(
    ("kind", "result", "path", "expected"),
    [
        ("integer", "363", [], {"x": 363}),
        ("integer", "4.0", [], {"x": 4}),
        ("string", "1.50", [], {"x": "1.50"}),
        ("string", '"quoted"', [], {"x": '"quoted"'}),
        (None, "42\n", [], {"x": "42\n"}),
        ("integer", '{"ids": [7]}', ["ids", 0], {"x": 7}),
        ("integer", '{"id": 7}', [], {}),
        ("integer", '{"id": 7}', ["guess"], {}),
        ("integer", "true", [], {}),
        ("string", "words", [0], {}),
        pytest.param("string", "x" * 60_000, [], {}, id="shortened"),
    ],
)
def test_a_result_becomes_an_argument_only_where_it_plainly_fits(kind, result, path, expected):
    tool = Spec("f", "", {"properties": {"x": {"type": kind} if kind else {}}})
    assert repr(fill(Line("f", needs={"x": [1, *path]}), tool, [result])) == repr(expected)
