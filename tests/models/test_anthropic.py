import json
from contextlib import suppress

import msgspec
import pytest
from formats.anthropic import UNBOUND, AnthropicFormat, event, thinking_in
from hypothesis import given
from hypothesis import strategies as st
from scripted import Raw, Say, Server, call, calls

from toolhand import Agent, Function, Image, Model, ModelError, Usage, events
from toolhand.messages import Assistant, Call, Native, ToolResult, User
from toolhand.models.wire.anthropic_reader import AnthropicReader
from toolhand.models.wire.sse import EventStream

FORMAT = AnthropicFormat(thinking=True)
REQUEST = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
BUSY = Say("Adding é 🙂.", [("add", {"a": 1, "b": [2, {"c": "é"}]}), ("now", "")])
PICTURE = Image(b"\x89PNG\r\n\x1a\n")


@pytest.fixture
def server():
    server = Server(AnthropicFormat(thinking=True))
    yield server
    server.stop()
    assert not server.refused


def add(a: int, b: int):
    """Add two numbers."""
    return a + b


def now():
    return "noon"


def kinds(message):
    return [block["type"] for block in message["content"]]


def thinkers(request):
    """Which of a request's replies have their thinking."""
    return ["thinking" in kinds(message) for message in request["messages"] if message["role"] == "assistant"]


def read(chunks):
    stream, reader, parts = EventStream(), AnthropicReader("origin", 1), []
    for chunk in [*filter(None, chunks), b""]:
        if not reader.done:
            parts += reader.events(stream.feed(chunk))
    return reader.reply(1), parts


def read_body(body):
    reader = AnthropicReader("origin", 1)
    reader.body(json.dumps(body).encode())
    return reader.reply(1)


def test_a_run_calls_tools_and_replays_its_thinking(server, go):
    server.script(Say("On it.", calls(call("add", a=1, b=2), call("now")).calls), "3 at noon")
    seen = []
    result = go(server.agent([add, now], system_prompt="Be brief.", on_event=seen.append), "Add")
    assert (result.text, result.usage) == ("3 at noon", Usage(2, 20, 10, 4))
    _, reply, results = server.requests[1]["messages"]
    assert kinds(reply) == ["thinking", "redacted_thinking", "text", "tool_use", "tool_use"]
    assert reply["content"][:2] == FORMAT.body(Say(), server.requests[0])["content"]
    assert reply["content"][3]["caller"] == {"type": "direct"}
    assert kinds(results) == ["tool_result", "tool_result"]
    assert FORMAT.results(server.requests[1]) == ["3", "noon"]
    assert "".join(e.text for e in seen if isinstance(e, events.Thought)) == "Let me think." * 2


@pytest.mark.parametrize("path", ["", "/v1", "/v1/messages"])
def test_a_gateway_is_reached_however_its_address_is_written(server, path):
    server.script("Hello")
    url = server.url.removesuffix("/v1") + path
    Agent(Model("m", base_url=url, format="anthropic", api_key="secret", temperature=0)).run("Hi")
    headers = server.headers[0]
    assert server.paths == ["/v1/messages"]
    assert (headers["x-api-key"], headers["authorization"]) == ("secret", "Bearer secret")
    assert (headers["anthropic-version"], server.requests[0]["temperature"]) == ("2023-06-01", 0)


@pytest.mark.parametrize(
    ("extra", "marker"),
    [
        ({}, {"type": "ephemeral"}),
        ({"cache_control": {"ttl": "1h"}}, {"type": "ephemeral", "ttl": "1h"}),
        ({"cache_control": None}, None),
    ],
)
def test_caching_is_on_until_extra_says_otherwise(server, extra, marker):
    server.script("Hello")
    Agent(server.model(extra=extra), [add], system_prompt="Be brief.").run("Hi")
    assert server.requests[0].get("cache_control") == server.requests[0]["system"][0].get("cache_control") == marker


@pytest.mark.parametrize(
    ("name", "settings", "thinking", "effort"),
    [
        ("claude-sonnet-5-6", {}, None, None),
        ("claude-sonnet-5-6", {"reasoning": "high"}, {"type": "adaptive", "display": "summarized"}, "high"),
        ("claude-opus-4-6", {"reasoning": "minimal"}, {"type": "adaptive", "display": "summarized"}, "low"),
        ("claude-haiku-5-5", {"reasoning": "none"}, {"type": "disabled"}, None),
        ("claude-haiku-4-5", {"reasoning": "max"}, {"type": "enabled", "budget_tokens": 32_000}, None),
        (
            "claude-opus-4-5",
            {"reasoning": "high", "max_tokens": 4000},
            {"type": "enabled", "budget_tokens": 3000},
            None,
        ),
    ],
)
def test_reasoning_is_asked_for_in_the_way_the_model_takes(server, name, settings, thinking, effort):
    server.script("Hello")
    Agent(Model(name, base_url=server.url, format="anthropic", **settings)).run("Hi")
    assert server.requests[0].get("thinking") == thinking
    assert server.requests[0].get("output_config", {}).get("effort") == effort


def test_another_vendors_history_is_sent_in_neutral_form(server):
    asked = (Call("add.0:1", "add", {}, native={"extra_content": 1}), Call("add:0.1", "add", {}))
    history = [
        Assistant(" ", asked, native=Native("openai-chat https://elsewhere", {"reasoning_content": "private"})),
        ToolResult("add.0:1", "add", "", "failed"),
        ToolResult("add:0.1", "add", "", images=(PICTURE, Image(b"BM", "image/bmp"))),
        Assistant("\n"),
        User(" "),
        User("See", (PICTURE,)),
    ]
    server.script("Fine")
    server.agent([add]).conversation(messages=history).run("Go on")
    _, reply, results, _, shown, _ = server.requests[0]["messages"]
    assert kinds(reply) == ["tool_use", "tool_use"]
    assert "private" not in json.dumps(server.requests[0])
    assert [result.get("is_error") for result in results["content"]] == [True, None]
    assert kinds(results["content"][1]) == ["image", "text"]
    assert shown["content"][1]["source"] == {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="}


def test_an_agent_with_no_tools_is_told_of_earlier_calls_in_words(server):
    server.script(call("add", a=20, b=22), "Done", "Yes", "Still")
    first = server.agent([add]).conversation()
    first.run("Add")
    second = server.agent().conversation(messages=first.messages)
    second.run("Sure?")
    second.run("Really?")
    assert "42" in server.requests[-1]["messages"][2]["content"][0]["text"]
    assert thinkers(server.requests[-1]) == [False, False, True]


def test_a_union_at_the_top_of_a_schema_is_lifted(server):
    branches = [{"properties": {name: {"type": "string"}}, "required": [name]} for name in ("id", "email")]
    find = Function(lambda **by: by, name="find", parameters={"type": "object", "oneOf": branches})
    server.script(call("find", id="7"), "Found")
    assert server.agent([find]).run("Find").output == {"id": "7"}
    [tool] = server.requests[0]["tools"]
    assert list(tool["input_schema"]["properties"]) == ["id", "email"]
    assert "oneOf" in tool["description"]


def test_a_new_tool_voids_only_the_thinking_before_it(server):
    server.always = "Yes"
    agent = server.agent([add])
    chat = agent.conversation()
    chat.run("One")
    agent.register(now)
    chat.run("Two")
    chat.run("Three")
    assert thinkers(server.requests[-1]) == [False, True]


def test_a_conversation_can_pass_back_and_forth_between_agents(server):
    server.always, messages = "Yes", []
    for agent in [server.agent([add]), server.agent([add], system_prompt="Rhyme.")] * 3:
        chat = agent.conversation(messages=messages)
        chat.run("Next")
        messages = chat.messages
    assert len(server.requests) == 6
    assert thinkers(server.requests[-1]) == [False, True, False, True, False]


def test_healing_voids_the_thinking_from_the_edit_onward(server):
    server.script("Hi", calls(call("add", a=1), call("now")), call("add", a=1, b=2), "3", "Yes", "Still")
    chat = server.agent([add, now]).conversation()
    for prompt in ("Hello", "Add", "Sure?", "Really?"):
        chat.run(prompt)
    assert thinkers(server.requests[3]) == [True, True, True]
    assert thinkers(server.requests[-1])[0]
    assert thinkers(server.requests[-1])[-3:] == [False, False, True]


def test_calls_are_replayed_as_the_engine_changed_them(server, go):
    server.script(Say(calls=[("Add", '{"a": 1, "b": 2}{"a": 3, "b": 4}'), ("add", '{"a": ')]), "Done")
    go(server.agent([add]), "Add")
    sent = [(block["name"], block["input"]) for block in server.requests[1]["messages"][1]["content"][2:]]
    assert sent == [("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4}), ("add", {})]
    assert thinkers(server.requests[1]) == [True]


def test_a_trimmed_history_costs_one_request_and_then_keeps_new_thinking(server, go):
    server.always = "Yes"
    agent = Agent(server.model(retries=0), [add])
    whole = agent.conversation()
    whole.run("One")
    whole.run("Two")
    trimmed = agent.conversation(messages=whole.messages[2:])
    assert go(trimmed, "Three").text == go(trimmed, "Four").text == "Yes"
    assert UNBOUND in server.refused.pop()
    assert thinkers(server.requests[-1]) == [False, True]


@pytest.mark.parametrize(
    ("reason", "kind"),
    [("max_tokens", "truncated"), ("model_context_window_exceeded", "truncated"), ("refusal", "refusal")],
)
def test_an_answer_that_was_stopped_is_an_error(server, go, reason, kind):
    server.script(Say("Half", finish=reason))
    with pytest.raises(ModelError) as caught:
        go(server.agent(), "Hi")
    assert caught.value.kind == kind


@pytest.mark.parametrize("reason", ["pause_turn", "schema_enforcement_failed", "newly_invented"])
def test_a_paused_or_void_reply_is_neither_run_nor_taken_as_the_answer(server, go, reason):
    server.script(Say(calls=[("now", {})], finish=reason), Say("Half", finish=reason), "Whole")
    result = go(server.agent([now]), "Hi")
    assert (result.text, result.output) == ("Whole", None)


def test_an_error_event_is_retried_and_its_calls_do_not_run(server):
    broken = [*FORMAT.events(call("now"), REQUEST)[:-2], FORMAT.error_event("Overloaded")]
    server.script(Raw(iter(broken), headers={"retry-after-ms": "1"}), "Fine")
    stream = server.agent([now]).stream("Hi")
    assert ("".join(stream), stream.result.output) == ("Fine", None)


def test_a_stream_that_is_cut_anywhere_or_begins_again_ended_early():
    chunks = FORMAT.events(BUSY, REQUEST)
    for broken in [*(chunks[:end] for end in range(len(chunks))), chunks[:-2] + chunks, chunks[:-2] + chunks[-1:]]:
        with pytest.raises(ModelError, match="before it was whole"):
            read(broken)


def test_a_call_is_a_part_as_soon_as_its_block_ends():
    reader = AnthropicReader("origin", 1)
    parts = reader.events(EventStream().feed(b"".join(FORMAT.events(BUSY, REQUEST)[:-2])))
    assert [(part.name, part.arguments) for part in parts if isinstance(part, Call)] == [BUSY.calls[0], ("now", {})]


def test_unknown_events_are_ignored_and_unknown_blocks_are_replayed_in_place():
    *opening, delta, stop = FORMAT.events(call("now"), REQUEST)
    block = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}, "new": 1}
    more = [
        event("novelty", delta="x", index=[]),
        event("content_block_start", index=9, content_block=block),
        event("content_block_delta", index=9, delta={"type": "input_json_delta", "partial_json": '{"q": 1}'}),
        event("content_block_delta", index=9, delta={"type": "novel_delta", "text": "hidden"}),
        event("content_block_stop", index=9),
    ]
    reply, _ = read([*opening, *more, delta, stop])
    assert reply.content == ""
    assert reply.native.payload[2:] == [{"type": "tool_use"}, {**block, "input": {"q": 1}}]


def test_thinking_that_was_cut_off_before_its_signature_is_not_replayed():
    content = [{"type": "text", "text": "So"}, {"type": "thinking", "thinking": "Hm", "signature": ""}]
    assert read_body({"content": content, "stop_reason": "max_tokens"}).native.payload == content[:1]


def test_a_block_that_is_nested_too_deeply_is_refused():
    with pytest.raises(ModelError, match="nested"):
        read_body({"content": [{"type": "new", "data": json.loads("[" * 200 + "]" * 200)}], "stop_reason": "end_turn"})


@given(st.text(), st.lists(st.integers(0, 5000)))
def test_any_split_of_a_stream_gives_the_plain_reply(text, cuts):
    say = Say(text, [("add", {"a": text}), *BUSY.calls])
    data, cuts = b"".join(FORMAT.events(say, REQUEST)), sorted(cuts)
    reply, parts = read([data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)])
    assert reply == read_body(FORMAT.body(say, REQUEST))
    assert reply.content == text == "".join(part for part in parts if isinstance(part, str))
    assert reply.calls == tuple(part for part in parts if isinstance(part, Call))
    assert reply.calls[0].arguments == {"a": text}


WORDS = st.sampled_from(["text", "thinking", "tool_use", "type", "error", "refusal", "message_stop", "\ud83d", ""])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@given(st.data(), st.booleans())
def test_junk_in_a_reply_gives_a_storable_reply_or_a_model_error(data, streamed):
    payloads = EventStream().feed(b"".join(FORMAT.events(BUSY, REQUEST)))
    values = [json.loads(payload) for payload in payloads] if streamed else [FORMAT.body(BUSY, REQUEST)]
    for _ in range(data.draw(st.integers(1, 3))):
        found = list(places(values))
        holder, key = found[data.draw(st.integers(0, len(found) - 1))]
        holder[key] = data.draw(JUNK)
    with suppress(ModelError):
        reply = read([f"data: {json.dumps(v)}\n\n".encode() for v in values])[0] if streamed else read_body(values[0])
        assert msgspec.json.decode(msgspec.json.encode(reply), type=Assistant) == reply


def test_the_vendors_sdk_reads_the_stand_in(server):
    import anthropic

    server.always = BUSY
    with anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key="key", max_retries=0) as client:
        plain = client.messages.create(**REQUEST)
        with client.messages.stream(**REQUEST) as stream:
            streamed = stream.get_final_message()
        server.script(Raw(iter([FORMAT.error_event("Overloaded")])))
        with pytest.raises(anthropic.APIStatusError, match="Overloaded"):
            list(client.messages.create(**REQUEST, stream=True))
    body = FORMAT.body(BUSY, REQUEST)
    anthropic.types.Message.model_validate(body, strict=True)
    for message in (plain, streamed):
        assert [block.model_dump(exclude_none=True) for block in message.content] == body["content"]
        assert (message.stop_reason, message.usage.model_dump(exclude_none=True)) == ("tool_use", body["usage"])


def said(*content):
    return {"messages": [{"role": "user", "content": list(content)}]}


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"max_output_tokens": 1}, "max_output_tokens is unknown"),
        ({"thinking": {"type": "enabled"}}, "budget_tokens is missing"),
        ({"tools": [{"name": "a", "input_schema": {}, "parameters": {}}]}, "parameters is unknown"),
        ({"tools": [{"name": "a", "input_schema": {"type": "object", "anyOf": []}}]}, "union"),
        (said({"type": "text", "text": 1}), "text has the wrong type"),
        (said({"type": "text", "text": " "}), "empty"),
        (said({"type": "tool_result", "tool_use_id": "a"}), "differ"),
        (
            said({"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "txt": "a"}]}),
            "txt is unknown",
        ),
    ],
)
def test_the_stand_in_refuses_what_the_vendor_refuses(change, fault):
    FORMAT.check(REQUEST)
    with pytest.raises(AssertionError, match=fault):
        FORMAT.check({**REQUEST, **change})


def test_the_stand_in_binds_thinking_as_the_vendor_does(server):
    server.always = "Yes"
    chat = server.agent([add]).conversation()
    for prompt in ("One", "Two", "Three", "Four"):
        chat.run(prompt)
    request = server.requests[-1]

    def without_thinking(turn):
        messages = [{**m, "content": m["content"][2:]} if i == turn else m for i, m in enumerate(request["messages"])]
        return {"messages": messages}

    assert len(thinking_in(request)) == 6
    FORMAT.check({**request, **without_thinking(1)})
    for change in ({"system": "New"}, {"tools": []}, {"messages": request["messages"][2:]}, without_thinking(3)):
        with pytest.raises(AssertionError, match="different conversation"):
            FORMAT.check({**request, **change})


@pytest.mark.parametrize(
    ("name", "kind", "effort"),
    [("sonnet-5-6", "adaptive", "low"), ("fable-5-2", "adaptive", "low"), ("sonnet-5-5", "between_tools", None)],
)
def test_a_model_that_cannot_stop_thinking_thinks_as_little_as_it_can(server, name, kind, effort):
    server.script("Hello")
    Agent(Model(f"claude-{name}", base_url=server.url, format="anthropic", reasoning="none")).run("Hi")
    [request] = server.requests
    assert (request["thinking"]["type"], request.get("output_config", {}).get("effort")) == (kind, effort)


def refusal(message):
    return Raw({"type": "error", "error": {"type": "invalid_request_error", "message": message}}, 400)


def test_a_refusal_that_dropping_the_thinking_did_not_cure_is_not_asked_for_again(server):
    server.script("Hello", *[refusal(UNBOUND)] * 4)
    chat = server.agent().conversation()
    chat.run("Hi")
    with pytest.raises(ModelError, match="different conversation"):
        chat.run("Again")
    assert len(server.requests) == 3


def test_a_tools_image_that_the_server_refuses_does_not_end_the_conversation(server):
    def look():
        return PICTURE

    too_large = refusal("messages.2.content.0.tool_result.content.1.image.source.base64: image exceeds 10 MB maximum")
    server.script(call("look"), too_large, call("look"), "A cat")
    assert server.agent([look]).run("Look").text == "A cat"
    refused, shown = (server.requests[-1]["messages"][turn]["content"][0] for turn in (2, 4))
    assert (kinds(refused), kinds(shown)) == (["text"], ["text", "image"])
    assert "left out" in refused["content"][0]["text"]


def test_a_plain_reply_with_no_stop_reason_is_not_taken_as_whole():
    with pytest.raises(ModelError, match="before it was whole"):
        read_body({"content": [{"type": "text", "text": "Half"}], "stop_reason": None})
