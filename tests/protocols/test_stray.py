import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolhand import ModelError
from toolhand.messages import Assistant
from toolhand.models.request import Brief, Spec
from toolhand.protocols.stray import may_be_call, recover
from toolhand.tools.toolset import bare_name

TOOLS = (Spec("book", "", {"properties": {"town": {"type": "string"}, "nights": {"type": "integer"}}}),)
ARGUMENTS = {"town": "42", "nights": 2}
A = json.dumps(ARGUMENTS)
CALL = f'{{"name": "book", "arguments": {A}}}'
TAGGED = [
    f"<tool_call>\n{CALL}\n</tool_call>",
    f"<tool_call>{CALL}",
    f"<tool_call>{json.dumps({'name': 'book', 'arguments': A})}</tool_call>",
    "<tool_call>\n<function=book>\n<parameter=town>\n42\n</parameter>\n<parameter=nights>\n2\n</parameter>\n"
    "</function>\n</tool_call>",
    "<tool_call>book\n<arg_key>town</arg_key>\n<arg_value>42</arg_value>\n<arg_key>nights</arg_key>"
    "<arg_value>2</arg_value>\n</tool_call>",
    '<minimax:tool_call><invoke name="book"><parameter name="town">42</parameter>'
    '<parameter name="nights">2</parameter></invoke></minimax:tool_call>',
    '<|DSML|tool_calls><|DSML|invoke name="book"><|DSML|parameter name="town" string="true">42</|DSML|parameter>'
    '<|DSML|parameter name="nights" string="false">2</|DSML|parameter></|DSML|invoke></|DSML|tool_calls>',
    f"<function=book>{A}</function>",
    f"[TOOL_CALLS] [{CALL}]",
    f"[TOOL_CALLS]book[ARGS]{A}",
    f"[TOOL_CALLS]book{A}",
    f'<|python_tag|>{{"type": "function", "name": "book", "parameters": {A}}}<|eom_id|>',
    '<|tool_call_start|>[book(town="42", nights=2)]<|tool_call_end|>',
    f"<|tool_calls_section_begin|><|tool_call_begin|>functions.book:0<|tool_call_argument_begin|>{A}<|tool_call_end|>",
    f"<|channel|>commentary to=functions.book <|constrain|>json<|message|>{A}<|call|>",
    f"<|start|>assistant to=functions.book<|channel|>commentary json<|message|>{A}",
    *(
        f"<|tool_calls_begin|><|tool_call_begin|>{body}<|tool_call_end|>".replace("|", "\uff5c").replace("_", "\u2581")
        for body in (f"function<|tool_sep|>book\n```json\n{A}\n```", f"book<|tool_sep|>{A}")
    ),
]
BARE = [
    CALL,
    f"```json\n{CALL}\n```",
    f"[{CALL}]",
    f'{{"tool_calls": [{{"id": "1", "type": "function", "function": {CALL}}}]}}',
]


def read(text, **brief):
    return recover(Assistant(text), Brief(**{"tools": TOOLS, **brief}))


def written(text, **brief):
    return [(bare_name(one.name), one.arguments) for one in read(text, **brief).calls]


@pytest.mark.parametrize("text", TAGGED + BARE)
def test_a_call_that_is_the_whole_reply_is_read(text):
    assert written(text) == written(f"<think>I might send <tool_call>.</think>\n{text}\n") == [("book", ARGUMENTS)]
    assert written(f"{text}\n{text}") == [("book", ARGUMENTS)] * 2
    assert read(text).content == ""
    assert all(may_be_call(text[:end]) for end in range(len(text)))


@pytest.mark.parametrize("text", TAGGED + BARE)
def test_a_call_in_prose_is_a_quotation(text):
    for prose in (f"I would send {text}", f"{text} is what I would send.", f"<think>{text}</think>No."):
        assert read(prose) == Assistant(prose)


@pytest.mark.parametrize("text", TAGGED)
def test_a_call_that_is_cut_off_never_runs_and_is_no_answer(text):
    for end in range(len(text)):
        reply = read(text[:end])
        assert written(text[:end]) in ([], [("book", ARGUMENTS)])
        assert end < 45 or reply.calls or (reply.finish == "invalid" and reply.problem)


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "book", "town": "Oslo"}</tool_call>',
        "<tool_call></tool_call>",
        f"<tool_call>{CALL}</tool_call><tool_call>",
        "<function=book><parameter=town>Oslo<parameter=nights>2</parameter></function>",
    ],
)
def test_a_malformed_call_is_sent_back(text):
    assert (read(text).finish, read(text).calls) == ("invalid", ())


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ada", "arguments": {}}',
        '{"name": "book"}',
        '{"name": "book", "arguments": {}, "note": 1}',
        '{"name": "book", "parameters": {"type": "object", "properties": {}}}',
        "<tool_call> is the tag that Qwen uses.",
        "[]",
    ],
)
def test_what_only_resembles_a_call_is_an_answer(text):
    reply = Assistant(text)
    assert recover(reply, Brief(tools=TOOLS)) is reply


def test_bare_json_is_the_answer_if_the_output_type_has_room_for_it():
    assert not written(CALL, output_schema={"type": "object"})
    assert not written(CALL, output_schema={"properties": {"name": {}, "arguments": {}}, "additionalProperties": False})
    assert written(CALL, output_schema={"type": "integer"})
    assert not written(TAGGED[0], tools=())


def test_nesting_past_the_limit_is_an_error():
    with pytest.raises(ModelError, match="100 levels"):
        read("<tool_call>" + "[" * 100_000)


@pytest.mark.parametrize(
    "start", ["H", "th", "<th", "<d", "```p", "```\nl", "[1", '{"ag', '{"name": "Ada", "ag', '{"id": 1']
)
def test_ordinary_text_is_let_through_early(start):
    assert not may_be_call(start)


@given(st.dictionaries(st.text(), st.text() | st.just("</tool_call>") | st.integers()))
def test_arguments_in_tags_are_never_changed(arguments):
    text = f"<tool_call>{json.dumps({'name': 'book', 'arguments': arguments})}</tool_call>"
    assert written(text) == [("book", arguments)]


@given(st.lists(st.tuples(st.sampled_from(TAGGED + BARE), st.slices(200)), max_size=4))
def test_no_jumble_of_markup_crashes(parts):
    text = "".join(whole[: part.stop] for whole, part in parts)
    assert read(text) == Assistant(text) or may_be_call(text)
