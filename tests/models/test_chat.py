"""The ways in which servers bend Chat Completions."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from formats.chat import TypedChatFormat
from hypothesis import given
from hypothesis import strategies as st
from scripted import Raw, call, sse

from toolhand import Agent, Image, Model, ModelError, UsageError
from toolhand.events import Thought
from toolhand.messages import Call
from toolhand.models.vendors import VENDORS
from toolhand.models.wire.chat_reader import ChatReader
from toolhand.models.wire.sse import EventStream


def add(a: int, b: int = 0) -> int:
    return a + b


def chunks(*deltas, finish="stop"):
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    return sse(*events, {"choices": [{"delta": {}, "finish_reason": finish}]}, "[DONE]")


def streamed(*deltas, **options):
    return Raw(iter([chunks(*deltas, **options)]))


def fragment(arguments, name=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


def named(server, name, **settings):
    return Agent(Model(name, base_url=server.url, **settings), [add])


ONE, TWO = '{"a": 1}', '{"a": 2}'
STREAMS = {
    "no index": ([fragment('{"a"', "add", id="x"), fragment(": 1}"), fragment(TWO, "add", id="y")], [1, 2]),
    "one index": ([fragment(ONE, "add", id="x", index=0), fragment(TWO, "add", id="y", index=0)], [1, 2]),
    "one id": ([fragment(ONE, "add", id="x", index=0), fragment(TWO, "add", id="x", index=1)], [1, 2]),
    "no id or index": ([fragment(ONE, "add"), fragment(ONE, "add"), fragment(TWO, "add")], [1, 1, 2]),
    "name repeated": ([fragment(p, "add", id="x", index=0) for p in ('{"a"', ": 1}", "")], [1]),
    "name in pieces": ([fragment("", "a", id="x", index=0), fragment("", "dd", index=0), fragment(ONE, index=0)], [1]),
    "name last": ([fragment(ONE, id="x", index=0), fragment("", "add", index=0)], [1]),
    "id on each piece": ([fragment('{"a"', "add", id="x", index=0), fragment(": 1}", id="y", index=0)], [1]),
    "index on each piece": ([fragment('{"a"', "add", id="x", index=0), fragment(": 1}", index=1)], [1]),
    "sent twice": ([fragment(ONE, "add", id="x", index=0)] * 2, [1]),
    "growing": ([fragment(ONE[:n], "add", id="x", index=0) for n in (2, 5, 8)], [1]),
    "growing once": ([fragment(ONE[:n], "add", id="x", index=0) for n in (5, 8)], [1]),
    "sent again as the next": ([fragment(ONE, "add", id="x", index=n) for n in (0, 1)], [1]),
    "id and name each time": ([fragment('{"a"', "add", id="x", index=0), fragment(": 1}", "add", id="y")], [1]),
    "placeholder": ([fragment("{}", "add", id="x", index=0), fragment(ONE, index=0)], [1]),
    "object": ([fragment({"a": 1}, "add", id=7, index=0)], [1]),
    "old style": ([{"function_call": {"name": "add", "arguments": ONE}}], [1]),
    "interleaved": (
        [fragment('{"a"', "add", id=id, index=n) for n, id in enumerate("xy")]
        + [fragment(": 2}", index=1), fragment(": 1}", index=0)],
        [1, 2],
    ),
}


@pytest.mark.parametrize(("deltas", "sums"), STREAMS.values(), ids=STREAMS)
def test_calls_are_put_together_however_they_are_streamed(server, deltas, sums):
    server.script(streamed(*deltas), "Done")
    assert [source.output for source in server.agent([add]).run("Add").sources] == sums


def test_content_may_come_in_parts_with_thinking(server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    content = [thinking, {"type": "text", "text": "Hi"}]
    server.script(Raw({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}), "Bye")
    events = []
    chat = server.agent(on_event=events.append).conversation()
    assert chat.run("Hi").text == "Hi"
    assert Thought("Hm") in events
    chat.run("Bye")
    assert server.requests[1]["messages"][1]["content"] == content


def test_a_character_split_between_events_is_streamed_whole(server):
    server.script(streamed({"content": "a\ud83d"}, {"content": "\ude42b\ud83d"}))
    stream = server.agent().stream("Smile")
    assert list(stream) == ["a", "🙂b", "\ufffd"]
    assert stream.result.text == "a🙂b\ufffd"


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (lambda: streamed({"refusal": "I cannot"}), "refusal"),
        (lambda: streamed({"content": "Half"}, finish="MAX_TOKENS"), "truncated"),
        (lambda: streamed({"content": "Half"}, finish="abort"), "server"),
        (lambda: Raw(iter([sse({"object": "error", "message": "Out of memory"}, "[DONE]")])), "server"),
    ],
)
def test_a_reply_that_is_no_answer_is_an_error(server, reply, kind):
    server.script(reply())
    with pytest.raises(ModelError) as caught:
        Agent(server.model(retries=0)).run("Hi")
    assert caught.value.kind == kind


def test_reasoning_and_signatures_go_back_as_they_came(server):
    block = {"type": "reasoning.text", "index": 0, "format": "f"}
    sealed = {"type": "reasoning.encrypted", "data": "z", "index": 1}
    signature = {"google": {"thought_signature": "s"}}
    server.script(
        streamed(
            {"reasoning_content": "Let ", "reasoning_details": [{**block, "text": "Let ", "signature": ""}]},
            {"reasoning_content": "me", "reasoning_details": [{**block, "text": "me"}]},
            {"reasoning_details": [{**block, "signature": "sig"}, sealed]},
            fragment(ONE, "add", id="x", index=0, extra_content=signature),
        ),
        "Done",
    )
    server.agent([add]).run("Add")
    echoed = server.requests[1]["messages"][1]
    assert echoed["reasoning_content"] == "Let me"
    assert echoed["reasoning_details"] == [{**block, "text": "Let me", "signature": "sig"}, sealed]
    assert echoed["tool_calls"][0]["extra_content"] == signature


def test_each_vendor_gets_what_it_insists_on(server):
    def turn(name, messages=()):
        server.script(call("add", a=1), "Done")
        list(named(server, name, max_tokens=9).conversation(messages=messages).stream("Add"))
        return server.requests[-1]

    assert turn("deepseek:m")["messages"][1]["reasoning_content"] == ""
    assert "skip_thought" in json.dumps(turn("gemini-openai:m")["messages"][1]["tool_calls"][0]["extra_content"])
    assert turn("groq:m")["max_completion_tokens"] == turn("xai:m")["max_tokens"] == 9
    assert turn("openrouter:anthropic/claude")["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in turn("openrouter:openai/gpt")
    foreign = {"id": "toolu_01-long", "function": {"name": "add", "arguments": ONE}}
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [foreign]}]
    request = turn("mistral:m", history)
    assert "stream_options" not in request
    assert [m["role"] for m in request["messages"]][:5] == ["user", "assistant", "tool", "assistant", "user"]
    assert re.fullmatch("[a-z0-9]{9}", request["messages"][2]["tool_call_id"])


def test_a_field_that_toolhand_chose_is_changed_once_the_server_refuses_it(server):
    cap = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    server.script(Raw({"detail": "Extra inputs: stream_options"}, 422), Raw({"error": {"message": cap}}, 400), "A", "B")
    agent = Agent(server.model(max_tokens=9, retries=0))
    assert ["".join(agent.stream("Hi")) for _ in "AB"] == ["A", "B"]
    assert server.requests[3].keys() == {"model", "messages", "stream", "max_completion_tokens"}


@pytest.mark.parametrize("name", [name for name, vendor in VENDORS.items() if vendor.keys])
def test_a_vendors_key_is_needed_at_home_and_never_goes_elsewhere(server, monkeypatch, name):
    variable = VENDORS[name].keys[0]
    with pytest.raises(UsageError, match=variable):
        Model(f"{name}:m")
    monkeypatch.setenv(variable, "key-from-the-environment")
    assert "key-from" not in repr(Model(f"{name}:m"))
    server.script("Hi")
    named(server, f"{name}:m").run("Hi")
    assert "key-from" not in str(server.headers[0].values())


def test_the_default_model_is_the_named_one_then_the_first_with_a_key(monkeypatch):
    with pytest.raises(UsageError, match=r"(?s)no key.*OPENAI_API_KEY"):
        Agent()
    monkeypatch.setenv("GROQ_API_KEY", "k")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    assert Agent().model.name.startswith("anthropic:")
    monkeypatch.setenv("TOOLHAND_MODEL", "ollama:qwen3")
    assert Agent().model.name == "ollama:qwen3"


def test_azure_works_through_base_url_and_headers(server):
    server.script("Hi")
    url = server.url.replace("/v1", "/openai/deployments/mine?api-version=2024-10-21")
    Agent(Model("mine", base_url=url, headers={"api-key": "azure-key"})).run("Hi")
    assert server.paths == ["/openai/deployments/mine/chat/completions?api-version=2024-10-21"]
    assert (server.headers[0]["api-key"], server.headers[0]["authorization"]) == ("azure-key", None)


def test_what_is_no_image_is_refused_with_the_way_out(server, tmp_path):
    (tmp_path / "notes.txt").write_text("words")
    for path, words in [("notes.txt", "as text"), ("absent.png", "No such file")]:
        with pytest.raises(UsageError, match=words):
            server.agent().run(["Look", tmp_path / path])
    with pytest.raises(UsageError, match=r"Image\.open"):
        Image("cat.png")


def test_the_check_against_the_sdks_types_can_fail():
    with pytest.raises(ValueError, match="colour"):
        TypedChatFormat().check({"model": "m", "messages": [{"role": "user", "content": "Hi", "colour": "red"}]})


def read(*pieces):
    reader, events, parts = ChatReader("here", 0), EventStream(), []
    for piece in [*filter(None, pieces), b""]:
        parts += reader.events(events.feed(piece))
    return parts, reader.reply(1)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text('{}a"é🙂', max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "type", "text"]), inner),
    max_leaves=6,
)


@given(st.text(), st.lists(st.dictionaries(st.text("ab}"), VALUES), max_size=3), st.integers(1, 9), st.integers(1, 99))
def test_a_well_formed_stream_is_read_unchanged_at_any_split(text, arguments, size, split):
    deltas = [{"content": text[at : at + size]} for at in range(0, len(text), size)]
    for index, written in enumerate(map(json.dumps, arguments)):
        deltas.append(fragment("", "f", id=f"c{index}", index=index))
        deltas += [fragment(written[at : at + size], index=index) for at in range(0, len(written), size)]
    data = chunks(*deltas)
    parts, reply = read(*[data[at : at + split] for at in range(0, len(data), split)])
    assert "".join(part for part in parts if isinstance(part, str)) == reply.content == text
    assert [one.arguments for one in reply.calls] == arguments
    told = [part.arguments for part in parts if isinstance(part, Call)]
    assert told + [{}] * (len(arguments) - len(told)) == arguments


FIELDS = ["content", "refusal", "reasoning", "reasoning_details", "extra_content", "function_call", "tool_calls"]
FRAGMENTS = st.builds(
    fragment, VALUES, st.sampled_from([None, "", "f"]), id=VALUES, index=st.none() | st.integers(0, 1)
)


@given(st.lists(st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=2) | FRAGMENTS, max_size=4))
def test_a_stream_of_junk_is_a_reply_or_a_model_error(deltas):
    try:
        _, reply = read(chunks(*deltas))
    except ModelError:
        return
    assert all(isinstance(one.arguments, dict) for one in reply.calls)


def unfinished(*deltas):
    return Raw(iter([chunks(*deltas, finish=None)]), headers={"retry-after-ms": "0"})


def test_a_proxys_done_does_not_make_a_broken_reply_whole(server, go):
    half = {"content": "It is"}
    server.script(unfinished(fragment("", "add", id="x")), call("add", a=1), unfinished(half), "It is 1")
    result = go(server.agent([add]), "Add")
    assert (result.text, [source.output for source in result.sources]) == ("It is 1", [1])


def test_a_server_that_never_names_a_finish_is_doubted_once_at_most(server):
    server.script(*[unfinished({"content": "Hi"}) for _ in range(3)])
    agent = server.agent()
    assert [agent.run("Hi").usage.requests for _ in range(2)] == [2, 1]
    server.script(unfinished(fragment(ONE, "add", id="x")), unfinished({"content": "1"}))
    assert server.agent([add]).run("Add").usage.requests == 2


@pytest.mark.parametrize(
    ("endings", "kind"),
    [
        ([{"finish_reason": "length"}, {"finish_reason": "stop"}], "truncated"),
        ([{"finish_reason": "stop", "native_finish_reason": "max_output_tokens"}], "truncated"),
        ([{"finish_reason": "content_filter: OTHER"}], "refusal"),
        ([{"finish_reason": "cancelled"}], "server"),
    ],
)
def test_any_word_that_an_answer_was_cut_off_counts(server, endings, kind):
    choices = [{"delta": {"content": "It is"}}, *endings]
    server.script(Raw(iter([sse(*({"choices": [choice]} for choice in choices), "[DONE]")])))
    with pytest.raises(ModelError) as caught:
        Agent(server.model(retries=0)).run("Well?")
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    "event", [b'event: error\ndata: {"message": "Busy"}', b'data: {"detail": "Busy"}', b'error: {"message": "Busy"}']
)
def test_an_error_in_a_stream_is_one_in_any_shape(server, event):
    server.script(Raw(iter([sse({"choices": [{"delta": {"content": "It is"}}]}), event + b"\n\n", chunks()])))
    with pytest.raises(ModelError, match="Busy"):
        Agent(server.model(retries=0)).run("Well?")


def test_an_empty_delta_does_not_hide_a_plain_replys_message(server):
    server.script(Raw({"choices": [{"message": {"content": "Hi"}, "delta": {"content": ""}, "finish_reason": "stop"}]}))
    assert server.agent().run("Hi").text == "Hi"


def test_a_reset_after_the_finish_costs_no_request(server, go):
    server.script(Raw(iter([chunks({"content": "Hi"}).removesuffix(sse("[DONE]"))]), hang_up=True))
    assert go(server.agent(), "Hi").text == "Hi"


def test_a_refused_field_is_mended_for_all_who_sent_it(server):
    both = threading.Barrier(2, timeout=5)

    def refuse(request):
        if "stream_options" not in request:
            return "Hi"
        both.wait()
        return Raw({"error": "Unknown field stream_options"}, 400)

    server.always, agent = refuse, server.agent()
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: "".join(agent.stream("Hi")), "ab")) == ["Hi", "Hi"]


def test_a_refused_field_that_the_program_chose_is_not_sent_again(server):
    server.always = Raw({"error": "max_tokens is not supported. Use max_completion_tokens."}, 400)
    with pytest.raises(ModelError):
        Agent(server.model(extra={"max_tokens": 5})).run("Hi")
    assert len(server.requests) == 1


def test_several_choices_are_refused_since_each_ones_calls_would_run(server):
    with pytest.raises(UsageError, match='"n"'):
        Agent(server.model(extra={"n": 2}), [add]).run("Add")
    assert not server.requests


@pytest.mark.parametrize("before", [1, 10])
@pytest.mark.parametrize(
    ("delta", "choice", "chunk"),
    [
        ({"reasoning_content": "Hm"}, {}, {}),
        ({"refusal": "No"}, {}, {}),
        ({"tool_calls": [{"index": 0, "id": "1", "function": {"name": "f", "arguments": "{}"}}]}, {}, {}),
        ({}, {"finish_reason": "length"}, {}),
        ({}, {}, {"usage": {"prompt_tokens": 7}}),
    ],
)
def test_what_comes_in_one_event_with_text_is_not_lost(before, delta, choice, chunk):
    def read(kind, extras):
        events = [({"content": "a"}, {}, {})] * before + [extras, ({}, {"finish_reason": "stop"}, {})]
        reader = ChatReader("here", 0)
        shaped = [{"object": kind, "choices": [{"delta": d, **c}], **more} for d, c, more in events]
        return reader.events([json.dumps(event).encode() for event in shaped]), reader.reply(1)

    both = ({"content": "b", **delta}, choice, chunk)
    assert read("chat.completion.chunk", both) == read(None, both) != read(None, ({"content": "b"}, {}, {}))
