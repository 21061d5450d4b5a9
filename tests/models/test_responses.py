import json
from contextlib import suppress
from itertools import pairwise

import msgspec
import pytest
from formats.responses import ResponsesFormat, frames
from hypothesis import given
from hypothesis import strategies as st
from scripted import Raw, Say, Server, call, calls, sse

from toolhand import Agent, Image, ModelError, Usage
from toolhand.events import Thought
from toolhand.messages import Assistant, Call, Native, ToolResult, User
from toolhand.models.wire.responses_reader import ResponsesReader
from toolhand.models.wire.sse import EventStream

FORMAT = ResponsesFormat()
ASKED = {"model": "m", "store": False, "input": [{"role": "user", "content": "Hi"}]}
PICTURE = {"type": "input_image", "image_url": "data:image/png;base64,cG5n", "detail": "auto"}


@pytest.fixture
def server():
    server = Server(FORMAT)
    yield server
    server.stop()
    assert not server.refused


def add(a: int, b: int = 1):
    """Add two numbers."""
    return a + b


def rich():
    """A reply with two paragraphs of thought, commentary and two calls."""
    body = FORMAT.body(Say("Let me see…", [("add", {"a": 1}), ("add", {"a": 2})]), ASKED)
    body["output"][0]["summary"] = [{"type": "summary_text", "text": text} for text in ("First.", "Second.")]
    return body


def served(body):
    return lambda request: Raw(iter(frames(FORMAT.story(body))) if request.get("stream") else body)


def read(*chunks):
    """What was heard, as text, thoughts and calls, and the reply."""
    reader, stream = ResponsesReader("here", 0), EventStream()
    parts = [part for chunk in [*chunks, b""] for part in reader.events(stream.feed(chunk))]
    text = "".join(part for part in parts if isinstance(part, str))
    thoughts = "".join(part.text for part in parts if isinstance(part, Thought))
    return text, thoughts, tuple(part for part in parts if isinstance(part, Call)), reader.reply(1)


def kinds(request):
    return [item.get("type") or item["role"] for item in request["input"]]


def test_only_what_was_set_is_sent(server):
    server.script("a", "b")
    server.agent().run("Hi")
    model = server.model(max_tokens=50, temperature=0, reasoning="low", extra={"reasoning": {"summary": "auto"}})
    Agent(model, [add], system_prompt="Be brief.").run("Hi")
    bare, full = server.requests
    assert server.paths[0] == "/v1/responses"
    assert bare == {**ASKED, "model": "test-model"}
    assert (full["max_output_tokens"], full["temperature"]) == (50, 0)
    assert full["reasoning"] == {"effort": "low", "summary": "auto"}
    assert "Be brief." in full["instructions"]
    assert [(tool["name"], tool["strict"]) for tool in full["tools"]] == [("add", False)]


def test_every_item_goes_back_as_it_was_written(server, go):
    body = rich()
    body["output"].insert(3, {"type": "compaction", "id": "cmp_1", "encrypted_content": "x"})
    server.script(lambda r: Raw(iter([sse({"type": "response.completed", "response": body})])), "2 and 3")
    result = go(server.agent([add]), "Hi")
    assert (result.text, result.usage) == ("2 and 3", Usage(2, 20, 10, 4))
    assert server.requests[1]["input"][1:-2] == body["output"]
    assert FORMAT.results(server.requests[1]) == ["2", "3"]


def test_reasoning_is_taken_from_the_finished_item(server, go):
    server.script(served(rich()), "Done")
    go(server.agent([add]), "Hi")
    assert server.requests[1]["input"][1:-2] == rich()["output"]


def test_calls_go_back_as_they_were_mended_split_or_renamed(server, go):
    written = [("functions.add", "{'a': 1,}"), ("add", '{"a": 2}{"a": 3}'), ("add", '{"a": '), ("add", '{"a": 5}')]
    body = FORMAT.body(Say(calls=written), ASKED)
    body["output"][4]["call_id"] = body["output"][1]["call_id"]
    server.script(served(body), "Done")
    go(server.agent([add]), "Hi")
    sent = [item for item in server.requests[1]["input"] if item.get("type") == "function_call"]
    assert [json.loads(item["arguments"]) for item in sent] == [{"a": 1}, {"a": 2}, {"a": 3}, {}, {"a": 5}]
    assert [item.get("id") for item in sent] == ["fc_1_1", "fc_1_2", None, "fc_1_3", "fc_1_4"]
    assert {item["name"] for item in sent} == {"add"}


@pytest.mark.parametrize(("order", "kept"), [(1, []), (-1, ["reasoning"])])
def test_reasoning_leaves_with_a_healed_call_that_followed_it(server, order, kept):
    def ring():
        """Ring the bell."""

    server.script(calls(*[call("add", a="x"), call("ring")][::order]), call("add", a=2), "Done", "Again")
    chat = server.agent([add, ring]).conversation()
    chat.run("Hi")
    chat.run("More")
    assert kinds(server.requests[-1])[: 3 + len(kept)] == ["user", *kept, "function_call", "function_call_output"]
    assert [item["name"] for item in server.requests[-1]["input"] if "name" in item] == ["ring", "add"]


def test_reasoning_that_nothing_followed_is_not_sent(server):
    body = FORMAT.body(Say("Hello"), ASKED)
    body["output"].append({**body["output"][0], "id": "rs_last"})
    server.script(served(body), "Again")
    chat = server.agent().conversation()
    chat.run("Hi")
    chat.run("More")
    assert server.requests[1]["input"][1:-1] == body["output"][:2]


def test_another_vendors_reply_goes_without_its_reasoning(server):
    id, theirs = "x" * 100, Native("openai-responses https://example.com", rich()["output"])
    reply = Assistant("Adding.", (Call(id, "add", {"a": 1}, native={"signature": "s"}),), native=theirs)
    server.script("Done")
    server.agent([add]).conversation(messages=[User("Hi"), reply, ToolResult(id, "add", "2"), Assistant("2")]).run(
        "So?"
    )
    assert kinds(server.requests[0]) == [
        "user",
        "assistant",
        "function_call",
        "function_call_output",
        "assistant",
        "user",
    ]
    assert "signature" not in json.dumps(server.requests[0])


def test_reasoning_that_the_server_refuses_is_left_out_and_no_call_runs_again(server, go):
    refusal = Raw({"error": {"message": "The encrypted content for item rs_1_0 could not be verified."}}, 400)
    server.script(served(rich()), refusal, call("add", a=5), "Done")
    assert go(server.agent([add]), "Hi").text == "Done"
    last = server.requests[-1]
    assert last["input"][1] == {"role": "assistant", "content": "Let me see…", "phase": "commentary"}
    assert (kinds(last).count("reasoning"), FORMAT.results(last)) == (1, ["2", "3", "6"])


def test_images_go_in_prompts_and_in_results(server):
    def photo():
        """Take a photo."""
        return Image(b"png", "image/png")

    server.script(call("photo"), "A cat")
    server.agent([photo]).run(["Look", Image(b"png", "image/png")])
    sent = server.requests[1]["input"]
    assert sent[0]["content"] == [{"type": "input_text", "text": "Look"}, PICTURE]
    assert sent[-1]["output"][-1] == PICTURE


def test_commentary_is_no_part_of_the_answer(server, go):
    body = FORMAT.body(Say("42"), ASKED)
    body["output"].insert(1, {**rich()["output"][1], "id": "msg_aside"})
    server.script(served(body))
    assert go(server.agent(), "Hi").text == "42"
    assert read(*frames(FORMAT.story(body)))[0] == "Let me see…\n\n42"


def test_a_refusal_is_an_error_that_gives_its_words(server, go):
    body = FORMAT.body(Say("x"), ASKED)
    body["output"][1]["content"] = [{"type": "refusal", "refusal": "I cannot help."}]
    server.script(served(body))
    with pytest.raises(ModelError, match="I cannot help") as raised:
        go(server.agent(), "Hi")
    assert raised.value.kind == "refusal"


@pytest.mark.parametrize(
    ("status", "reason", "item", "finish"),
    [
        *(("incomplete", r, "completed", "length") for r in ("max_output_tokens", "steered", "new", None)),
        ("incomplete", "content_filter", "incomplete", "refusal"),
        ("incomplete", "max_messages", "in_progress", "length"),
        ("completed", None, "incomplete", "length"),
    ],
)
def test_a_reply_that_was_cut_off_is_never_whole(status, reason, item, finish):
    body = {**FORMAT.body(call("add", a=1), ASKED), "status": status, "incomplete_details": {"reason": reason}}
    body["output"][1]["status"] = item
    _, _, heard, reply = read(*frames(FORMAT.story(body)))
    plain = ResponsesReader("here", 0)
    assert plain.body(json.dumps(body).encode()) == []
    assert reply.finish == plain.reply(1).finish == finish
    assert bool(heard) == (item == "completed")


def failed(code):
    return sse({"type": "response.failed", "response": {"output": [], "error": {"code": code, "message": "Oh no"}}})


@pytest.mark.parametrize(
    ("last", "kind"),
    [
        (b"", "connection"),
        (sse("[DONE]"), "connection"),
        (FORMAT.error_event("Oh no"), "server"),
        (sse({"error": {"message": "Oh no"}}), "server"),
        (sse({"type": "error", "error": {"code": "insufficient_quota", "message": "Oh no"}}), "quota"),
        (failed("server_error"), "server"),
        (failed("rate_limit_exceeded"), "rate_limit"),
        (failed("invalid_prompt"), "request"),
        (sse({"type": "response.output_text.delta", "delta": 7}), "protocol"),
    ],
)
def test_a_stream_that_does_not_end_well_is_an_error_of_its_kind(last, kind):
    with pytest.raises(ModelError) as raised:
        read(*frames(FORMAT.story(rich()))[:-1], last)
    assert raised.value.kind == kind
    assert ("Oh no" in str(raised.value)) == (b"Oh no" in last)


def test_a_call_is_heard_as_soon_as_it_is_whole():
    reader, story = ResponsesReader("here", 0), FORMAT.story(rich())
    heard = [e["type"] for e in story for part in reader.events([json.dumps(e).encode()]) if isinstance(part, Call)]
    assert heard == ["response.output_item.done"] * 2


def without(*words):
    return lambda story: [event for event in story if not any(word in event["type"] for word in words)]


def lacking(*keys):
    return lambda story: [{key: value for key, value in event.items() if key not in keys} for event in story]


def ending_with(change):
    return lambda story: [*story[:-1], {**story[-1], "response": {"output": change(story[-1]["response"]["output"])}}]


HABITS = {
    "faithful": list,
    "no deltas": without("delta"),
    "no item.done": without("item.done"),
    "no item.added": without("item.added"),
    "deltas and the end": without("added", "done"),
    "only the end": lambda story: story[-1:],
    "no indexes": lacking("output_index"),
    "no item ids": lacking("item_id"),
    "neither": lacking("item_id", "output_index"),
    "one index": lambda story: [{**event, "output_index": 0} for event in story],
    "changing ids": lambda story: [{**event, "item_id": f"id{n}"} for n, event in enumerate(story)],
    "empty end": ending_with(lambda output: []),
    "no whole items": lambda story: ending_with(lambda output: [])(without("item.done")(story)),
    "new ids at the end": ending_with(
        lambda out: [{**o, "id": f"a{n}", "call_id": f"b{n}"} for n, o in enumerate(out)]
    ),
    "done twice": lambda story: [e for event in story for e in [event] * (1 + event["type"].endswith("done"))],
    "unknown events": lambda story: [e for event in story for e in ({"type": "new", "delta": {}, "item": 1}, event)],
}


@pytest.mark.parametrize("habit", HABITS)
def test_compatible_servers_give_each_thing_once(habit):
    text, thoughts, heard, reply = read(sse(*HABITS[habit](FORMAT.story(rich()))))
    assert (text, reply.content, thoughts) == ("Let me see…", "Let me see…", "First.\n\nSecond.")
    assert heard == reply.calls
    assert [(c.id, c.name, c.arguments) for c in heard] == [(f"call_1_{n}", "add", {"a": n + 1}) for n in (0, 1)]
    assert reply.native is None if habit == "no whole items" else reply.native.payload == rich()["output"]


def test_a_pair_of_surrogates_split_between_deltas_is_one_character():
    story = FORMAT.story(FORMAT.body(Say("😀"), ASKED))
    at = next(n for n, event in enumerate(story) if "delta" in event)
    story[at : at + 1] = [{**story[at], "delta": half} for half in ("\ud83d", "\ude00")]
    assert read(sse(*story))[3].content == "😀"


says = st.builds(Say, st.text(), st.lists(st.tuples(st.just("f"), st.dictionaries(st.text(), st.text())), max_size=3))
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "\ud83d", "message", "incomplete"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "id"]), inner),
    max_leaves=3,
)


@given(says, st.lists(st.integers(0)))
def test_a_stream_split_anywhere_gives_the_plain_reply(say, cuts):
    data, plain = b"".join(FORMAT.events(say, ASKED)), ResponsesReader("here", 0)
    edges = sorted({0, len(data), *(cut % len(data) for cut in cuts)})
    text, _, heard, reply = read(*(data[start:end] for start, end in pairwise(edges)))
    plain.body(json.dumps(FORMAT.body(say, ASKED)).encode())
    assert reply == plain.reply(1)
    assert text == reply.content == say.text
    assert [(one.name, one.arguments) for one in heard] == say.calls


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@given(st.sampled_from(list(HABITS)), st.lists(st.tuples(st.integers(0, 10_000), junk), min_size=1, max_size=4))
def test_damaged_events_give_a_reply_that_can_be_stored_or_a_model_error(habit, changes):
    story = json.loads(json.dumps(HABITS[habit](FORMAT.story(rich()))))
    for where, value in changes:
        holder, key = (spots := list(places(story)))[where % len(spots)]
        holder[key] = json.loads(json.dumps(value))
    with suppress(ModelError):
        reply = read(*(sse(json.dumps(event)) for event in story))[3]
        assert msgspec.json.decode(msgspec.json.encode(reply), type=Assistant) == reply


@pytest.mark.parametrize(
    "change",
    [
        {"max_tokens": 5},
        {"store": True},
        {"tools": [{"type": "function", "name": "f", "parameters": {}, "strict": False, "unknown": 1}]},
        {"tools": [{"type": "function", "name": "f", "parameters": {}}]},
        {"input": [{"role": "user", "content": [{**PICTURE, "unknown": 1}]}]},
        {"input": [{**rich()["output"][1], "id": "m", "content": [{"type": "output_text", "text": 1}]}]},
        {"input": [*rich()["output"][:1], *ASKED["input"]]},
        {"input": rich()["output"][1:2]},
        {"input": rich()["output"]},
    ],
)
def test_the_scripted_server_refuses_what_the_vendor_would(change):
    FORMAT.check(ASKED)
    with pytest.raises((ValueError, AssertionError)):
        FORMAT.check({**ASKED, **change})


def test_the_vendors_sdk_reads_the_scripted_server(server):
    from openai import OpenAI

    say = Say("Let me see…", [("add", {"a": 1})])
    server.script(say, say, served(rich()), Say("Cut", finish="length"), Raw(iter([FORMAT.error_event("Oh no")])))
    with OpenAI(api_key="key", base_url=server.url, max_retries=0, _strict_response_validation=True) as client:
        plain = client.responses.create(**ASKED)
        with client.responses.stream(**ASKED) as stream:
            streamed = stream.get_final_response()
        for reply in (plain, streamed):
            assert (reply.output_text, reply.output[2].arguments) == ("Let me see…", '{"a": 1}')
            assert reply.usage.input_tokens_details.cached_tokens == 2
        assert len(list(client.responses.create(**ASKED, stream=True))) == len(FORMAT.story(rich()))
        *_, last = client.responses.create(**ASKED, stream=True)
        assert (last.type, last.response.incomplete_details.reason) == ("response.incomplete", "max_output_tokens")
        assert [event.message for event in client.responses.create(**ASKED, stream=True)] == ["Oh no"]


def test_a_call_that_is_announced_or_listed_twice_is_one_call():
    body = FORMAT.body(call("add", a=1), ASKED)
    events = [e for event in FORMAT.story(body) for e in [event] * (1 + event["type"].endswith("item.added"))]
    assert [one.arguments for one in read(sse(*events))[-1].calls] == [{"a": 1}]
    body["output"].append({**body["output"][-1], "id": "fc_again"})
    assert [one.arguments for one in read(*frames(FORMAT.story(body)))[-1].calls] == [{"a": 1}]


def test_a_server_that_seals_no_reasoning_refuses_it_only_once(server):
    def answer(request):
        if "reasoning" in kinds(request):
            return Raw({"error": {"message": "Item with id 'rs_1' not found."}}, 404)
        body = FORMAT.body(call("add", a=1) if len(FORMAT.results(request)) < 3 else Say("Done"), request)
        del body["output"][0]["encrypted_content"]
        return Raw(body)

    server.always, server.format = answer, ResponsesFormat()
    server.format.check = lambda request: None
    assert server.agent([add]).run("Hi").usage.requests == 5
