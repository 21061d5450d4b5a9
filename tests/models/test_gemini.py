import json
from base64 import b64encode
from contextlib import suppress

import msgspec
import pytest
from formats.gemini import SIGNED, SKIP, USAGE, GeminiFormat, chunk, event
from google import genai
from google.genai import types
from hypothesis import given
from hypothesis import strategies as st
from scripted import Raw, Say, Server, call, calls

from toolhand import Agent, Image, Model, ModelError, Usage, observation
from toolhand.events import Thought
from toolhand.messages import Assistant, Call, Native, ToolResult, User
from toolhand.models.wire.gemini_reader import GeminiReader
from toolhand.models.wire.gemini_schema import cleaned
from toolhand.models.wire.sse import EventStream

ONE, TWO = (b64encode(SIGNED + word).decode() for word in (b"one", b"two"))


@pytest.fixture
def server():
    server = Server(GeminiFormat())
    yield server
    server.stop()
    assert not server.refused


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def adding(a, b=1, **more):
    return {"functionCall": {"name": "add", "args": {"a": a, "b": b}, **more}}


def signed(part, signature=ONE):
    return {**part, "thoughtSignature": signature}


def streamed(*parts, finish="STOP"):
    return Raw(iter([*(event(chunk(part)) for part in parts), event(chunk({"text": ""}, finish=finish))]))


def turns(server, role):
    return [turn["parts"] for turn in server.requests[-1]["contents"] if turn["role"] == role]


def model(server, name, **settings):
    return Model(name, base_url=server.url, format="gemini", **settings)


def sdk(server):
    options = types.HttpOptions(base_url=server.url.removesuffix("/v1"), api_version="v1")
    return genai.Client(api_key="secret", vertexai=False, http_options=options)


@pytest.mark.parametrize("ids", [False, True])
def test_identical_calls_all_run_and_only_geminis_own_ids_go_back(server, go, ids):
    server.format.ids = ids
    say = calls(call("add", a=1, b=2), call("add", a=1, b=2), call("add", a=3, b=4))
    server.script(say, "Three, three and seven.")
    result = go(server.agent([add]), "Add.")
    assert (result.text, result.usage) == ("Three, three and seven.", Usage(2, 20, 10, 4))
    assert server.requests[1]["contents"][1] == server.format.body(say, server.requests[0])["candidates"][0]["content"]
    assert server.format.results(server.requests[1]) == ["3", "3", "7"]


def test_a_bare_request_holds_only_the_prompt(server):
    server.script("Hello.")
    server.agent().run("Hi.")
    assert server.requests == [{"contents": [{"role": "user", "parts": [{"text": "Hi."}]}]}]


@pytest.mark.parametrize(
    ("name", "path"),
    [("models/g", "models/g"), ("tunedModels/g", "tunedModels/g"), ("../a?b#c d", "models/..%2Fa%3Fb%23c%20d")],
)
def test_a_models_name_stays_inside_the_path(server, name, path):
    server.script("Hello.")
    list(Agent(model(server, name)).stream("Hi."))
    assert server.paths == [f"/v1/{path}:streamGenerateContent?alt=sse"]


@pytest.mark.parametrize(
    ("reasoning", "config"),
    [("none", {"thinkingBudget": 0}), ("512", {"thinkingBudget": 512, "includeThoughts": True})],
)
def test_reasoning_can_be_a_budget(server, reasoning, config):
    server.script("Hello.")
    Agent(server.model(reasoning=reasoning)).run("Hi.")
    assert server.requests[0]["generationConfig"] == {"thinkingConfig": config}


def test_a_request_equals_the_one_that_the_sdk_sends(server):
    def look() -> Image:
        """Take a picture."""
        return Image(b"png", "image/png")

    server.script(call("look"), "A cat.", "A cat.")
    ours = server.model(api_key="secret", max_tokens=50, temperature=0, reasoning="low")
    result = Agent(ours, [look], system_prompt="Be brief.").run(["What is it?", Image(b"png", "image/png")])
    request = server.requests[1]
    png = {"inline_data": {"mime_type": "image/png", "data": b"png"}}
    response = {"name": "look", "response": {"output": result.sources[0].content}, "parts": [png]}
    schema = request["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"]
    declaration = {"name": "look", "description": "Take a picture.", "parameters_json_schema": schema}
    contents = [
        types.Content(role="user", parts=[{"text": "What is it?"}, png]),
        types.Content(
            role="model", parts=[{"function_call": {"name": "look", "args": {}}, "thought_signature": SIGNED + b"1"}]
        ),
        types.Content(role="user", parts=[{"function_response": response}]),
    ]
    config = types.GenerateContentConfig(
        system_instruction="Be brief.",
        tools=[{"function_declarations": [declaration]}],
        max_output_tokens=50,
        temperature=0,
        thinking_config={"thinking_level": "LOW", "include_thoughts": True},
    )
    server.format.check = lambda request: None  # the SDK writes signatures in base64's other alphabet
    with sdk(server) as client:
        client.models.generate_content(model="test-model", contents=contents, config=config)
    assert spelled_alike(server.requests[2]) == spelled_alike(request)
    assert server.paths[2] == server.paths[1]
    assert server.headers[2]["x-goog-api-key"] == server.headers[1]["x-goog-api-key"]
    assert "authorization" not in server.headers[1]


def spelled_alike(value):
    """The API takes snake_case for camelCase and either alphabet of base64, and the SDK mixes them."""
    if isinstance(value, dict):
        return {key.replace("_", "").lower(): spelled_alike(one) for key, one in value.items()}
    if isinstance(value, list):
        return [spelled_alike(one) for one in value]
    return value.replace("-", "+").replace("_", "/") if isinstance(value, str) else value


def test_the_sdk_reads_the_scripted_replies(server):
    say = Say("Let me add.", [("add", {"a": 1}), ("add", '{"a": 2}')], "length")
    server.script(say, say, Raw(iter([server.format.error_event("Overloaded.")])))
    with sdk(server) as client:
        plain = [client.models.generate_content(model="m", contents="Hi.")]
        for chunks in (plain, list(client.models.generate_content_stream(model="m", contents="Hi."))):
            parts = [part for one in chunks for part in one.parts]
            assert "".join(part.text or "" for part in parts) == say.text
            found = [(part.function_call.args, part.thought_signature) for part in parts if part.function_call]
            assert found == [({"a": 1}, SIGNED + b"1"), ({"a": 2}, None)]
            assert chunks[-1].candidates[0].finish_reason == types.FinishReason.MAX_TOKENS
            assert chunks[-1].usage_metadata.model_dump(by_alias=True, exclude_none=True) == USAGE
        with pytest.raises(genai.errors.ServerError, match="Overloaded"):
            list(client.models.generate_content_stream(model="m", contents="Hi."))


ANSWER = {"functionResponse": {"name": "add", "response": {"output": "2"}}}


@pytest.mark.parametrize(
    ("asked", "answers", "more", "why"),
    [
        ([adding(1)], [[ANSWER]], {}, "missing its thought signature"),
        ([signed(adding(1), "AAAA")], [[ANSWER]], {}, "corrupted"),
        ([signed(adding(1)), adding(2)], [[ANSWER], [ANSWER]], {}, "do not match"),
        ([signed(adding(1, id="call00001"))], [[ANSWER]], {}, "not one that was given"),
        ([signed(adding(1, typo=1))], [[ANSWER]], {}, "Extra inputs"),
        ([signed(adding(1))], [[ANSWER]], {"generationConfig": {"maxTokens": 1}}, "Extra inputs"),
        ([signed(adding(1))], [[ANSWER]], {"model": "m"}, "unknown field"),
    ],
)
def test_the_scripted_server_refuses_what_gemini_would(asked, answers, more, why):
    contents = [("user", [{"text": "Add."}]), ("model", asked), *(("user", parts) for parts in answers)]
    with pytest.raises((AssertionError, ValueError), match=why):
        GeminiFormat().check({"contents": [{"role": role, "parts": parts} for role, parts in contents], **more})


def test_refused_keywords_leave_schemas_but_not_names_or_data():
    def schema(day, count, kind, **more):
        properties = {"title": {"anyOf": [day, True]}, "format": {"items": count}, "const": {"$ref": "#/$defs/title"}}
        return {"properties": properties, "$defs": {"title": kind}, "default": {"title": "x", "const": 1}, **more}

    day = {"type": "string", "format": "date", "title": "Day", "description": "When.", "examples": ["2020-01-02"]}
    count = {"type": "integer", "format": "int32", "exclusiveMinimum": 0}
    original = schema(day, count, {"const": False}, title="T", discriminator={}, **{"$schema": "x"})
    before = json.dumps(original)
    assert cleaned(original) == schema(
        {"type": "string", "description": 'When. (format: "date"; examples: ["2020-01-02"])'},
        {"type": "integer", "format": "int32", "description": "(exclusiveMinimum: 0)"},
        {"enum": [False], "type": "boolean"},
    )
    assert json.dumps(original) == before


def test_thoughts_are_events_and_signatures_return_on_their_own_parts(server):
    thoughts = [{"text": "Hm", "thought": True}, {"text": "m.", "thought": True}]
    code = {"executableCode": {"language": "PYTHON", "code": "1"}}
    rest = [code, signed(adding(1)), {"text": "And"}, adding(2), signed({"text": ""}, TWO)]
    server.script(streamed(*thoughts, {"text": "Let "}, {"text": "me.", "new": 1}, *rest), "Done.")
    events = list(server.agent([add]).stream("Add.").events())
    assert [e.text for e in events if isinstance(e, Thought)] == ["Hm", "m."]
    assert turns(server, "model") == [[{"text": "Hmm.", "thought": True}, {"text": "Let me."}, *rest]]


def test_a_stored_history_keeps_its_signatures(server):
    server.script(Raw(chunk(signed(adding(1, id="fc_1")), finish="STOP")), "Two.", "Yes.")
    chat = server.agent([add]).conversation()
    chat.run("Add.")
    stored = msgspec.json.decode(msgspec.json.encode(chat.messages), type=list[User | Assistant | ToolResult])
    server.agent([add]).conversation(messages=stored).run("Sure?")
    assert turns(server, "model")[0] == [signed(adding(1, id="fc_1"))]
    assert turns(server, "model")[1][0].keys() == {"text", "thoughtSignature"}


def test_a_call_whose_signed_sibling_was_healed_away_gets_the_skip_signature(server):
    @observation
    def add(a: int, b: int) -> int:
        return a + b

    server.script(streamed(signed(adding("x")), adding(2)), call("add", a=1, b=1), "Done.", "Yes.")
    chat = server.agent([add]).conversation()
    chat.run("Add.")
    chat.run("Sure?")
    assert turns(server, "model")[0] == [signed(adding(2), SKIP)]


def test_a_call_that_became_two_has_its_id_and_signature_once(server):
    twice = {"functionCall": {"name": "add", "id": "fc_1", "args": '{"a": 1, "b": 1}{"a": 2, "b": 1}'}}
    server.script(streamed(signed(twice)), "Done.")
    server.agent([add]).run("Add.")
    assert turns(server, "model") == [[signed(adding(1, id="fc_1")), adding(2)]]


def test_another_vendors_turns_go_in_neutral_form_with_results_in_order(server):
    asked = tuple(Call(f"c{a}", "add", {"a": a, "b": 1}, native={"id": "x", "thoughtSignature": "x"}) for a in (1, 2))
    reply = Assistant("Adding.", asked, native=Native("anthropic https://other", [{"thinking": "Secret."}]))
    history = [reply, ToolResult("c2", "add", "No.", "failed"), ToolResult("c1", "add", "2")]
    server.script("Done.")
    server.agent([add]).conversation(messages=history).run("Well?")
    assert turns(server, "model") == [[{"text": "Adding."}, signed(adding(1), SKIP), adding(2)]]
    assert [part["functionResponse"]["response"] for part in turns(server, "user")[1]] == [
        {"output": "2"},
        {"error": "No."},
    ]


@pytest.mark.parametrize(("name", "media_type"), [("gemini-2.5-pro", "image/png"), ("gemini-4-neon", "image/heic")])
def test_an_image_that_a_response_cannot_hold_follows_it(server, name, media_type):
    def look() -> Image:
        """Take a picture."""
        return Image(b"png", media_type)

    server.script(call("look"), "A cat.")
    Agent(model(server, name), [look]).run("Look.")
    _, [answer], [_, image] = turns(server, "user")
    assert "parts" not in answer["functionResponse"]
    assert image == {"inlineData": {"mimeType": media_type, "data": "cG5n"}}


@pytest.mark.parametrize("reason", [r.value for r in types.FinishReason if r != "STOP"] + ["NEW_REASON", None])
def test_only_stop_gives_an_answer_or_runs_a_call(server, reason):
    for parts in ([{"text": "Half"}], [signed(adding(1))]):
        for reply in (Raw(chunk(*parts, finish=reason)), streamed(*parts, finish=reason)):
            server.replies.clear()
            server.script(reply, "Whole.")
            try:
                result = Agent(server.model(retries=0), [add]).run("Go.")
            except ModelError as error:
                result = error.result
            assert result.status == "failed" or result.text == "Whole."
            assert all(source.error for source in result.sources)


def test_a_malformed_call_is_told_to_the_model(server):
    candidate = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "Malformed function call: add(1,"}
    server.script(Raw({"candidates": [candidate]}), "Sorry.")
    assert server.agent([add]).run("Add.").text == "Sorry."
    assert "add(1," in turns(server, "user")[-1][0]["text"]


@pytest.mark.parametrize(
    ("events", "kind"),
    [
        ([{"promptFeedback": {"blockReason": "NEW_REASON"}}], "refusal"),
        ([chunk({"text": "Half"}, finish="MAX_TOKENS"), chunk(finish="STOP")], "truncated"),
        ([chunk({"text": "Half"}), {"error": {"code": 503, "message": "Busy."}}], "server"),
        ([chunk({"text": "Half"})], "connection"),
        ([chunk(adding(1, willContinue=True), finish="STOP")], "protocol"),
        ([{"candidates": "junk"}], "protocol"),
    ],
)
def test_a_stream_that_goes_wrong_says_how(server, events, kind):
    server.script(Raw(map(event, events)))
    with pytest.raises(ModelError) as raised:
        list(Agent(server.model(retries=0)).stream("Go."))
    assert raised.value.kind == kind


def test_usage_may_follow_the_finish_reason(server):
    server.script(Raw(map(event, [chunk({"text": "Hi."}, finish="STOP"), {"usageMetadata": USAGE}])))
    assert server.agent().run("Hi.").usage == Usage(1, 10, 5, 2)


def read(*chunks):
    reader, stream = GeminiReader("origin", 0), EventStream()
    parts = [part for one in [*filter(None, chunks), b""] for part in reader.events(stream.feed(one))]
    return parts, reader.reply(1)


TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from("\ud83d\ude00"), max_size=4)
PARTS = st.fixed_dictionaries(
    {"text": TEXTS}, optional={"thought": st.booleans(), "thoughtSignature": st.just(ONE)}
) | st.builds(adding, st.integers(0, 9))
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)


@given(st.lists(PARTS, max_size=6), st.lists(st.integers(0, 900), max_size=8))
def test_any_split_of_a_stream_reads_as_the_plain_reply_does(parts, cuts):
    data = b"".join(streamed(*parts).body)
    cuts = [0, *sorted(cuts), len(data)]
    plain = GeminiReader("origin", 0)
    heard = plain.body(json.dumps(chunk(*parts, finish="STOP")).encode())
    assert read(*map(data.__getitem__, map(slice, cuts, cuts[1:]))) == (heard, reply := plain.reply(1))
    assert [part for part in heard if isinstance(part, Call)] == list(reply.calls)
    assert [c.arguments for c in reply.calls] == [p["functionCall"]["args"] for p in parts if "functionCall" in p]
    assert msgspec.json.decode(msgspec.json.encode(reply.native.payload)) == reply.native.payload


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@given(JUNK)
def test_junk_in_any_field_gives_a_reply_or_a_model_error(junk):
    parts = signed({"text": "Hm.", "thought": True}), {"text": "Hi."}, signed(adding(1, id="fc_1"))
    whole = chunk(*parts, finish="STOP", usageMetadata={**USAGE}, promptFeedback={"blockReason": None}, error=None)
    for holder, key in list(places(whole)):
        kept, holder[key] = holder[key], junk
        with suppress(ModelError):
            reply = read(event(whole))[1]
            assert isinstance(reply.content, str)
            assert isinstance(reply.usage.input_tokens, int)
            assert all(isinstance(one.arguments, dict) for one in reply.calls)
        holder[key] = kept


@pytest.mark.parametrize("name", ["gemini-3.8-flash", "gemini-4-neon", "gemini-flash-latest"])
def test_a_model_that_cannot_stop_thinking_thinks_little(server, name):
    server.script("Hello.")
    Agent(model(server, name, reasoning="none")).run("Hi.")
    assert server.requests[0]["generationConfig"]["thinkingConfig"]["thinkingLevel"] == "LOW"


def test_an_empty_message_in_a_history_is_not_sent_empty(server):
    server.script("Hello.")
    assert server.agent().conversation(messages=[User(""), Assistant("Yes?")]).run("Hi.").text == "Hello."


@pytest.mark.parametrize(
    ("chunks", "kind"),
    [
        ([chunk({"functionCall": {"name": "add", "partialArgs": [{"jsonPath": "$.a"}]}}, finish="STOP")], "protocol"),
        ([chunk({"text": "One."}, finish="STOP"), chunk({"text": "And ha"})], "connection"),
        ([chunk({"toolCall": {"args": json.loads("[" * 200 + "]" * 200)}}, finish="STOP")], "too_large"),
    ],
)
def test_a_reply_that_only_seems_whole_is_an_error(chunks, kind):
    with pytest.raises(ModelError) as raised:
        read(*map(event, chunks))
    assert raised.value.kind == kind


def test_an_image_of_a_type_that_gemini_refuses_is_told_in_words(server):
    def draw():
        return Image(b"<svg/>", "image/svg+xml")

    server.script(call("draw"), "Done.")
    server.agent([draw]).run("Draw.")
    assert "image/svg+xml" in turns(server, "user")[-1][-1]["text"]
