"""Each kind of mistake that models and servers make, in every format."""

import asyncio
import base64
import datetime
import itertools
import json
from dataclasses import dataclass

import pytest
from scripted import Raw, Say, call, calls

from toolhand import Agent, Image, LimitError, ModelError, Usage, action, observation
from toolhand.events import TextDelta, TextDiscarded, Waiting

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(40))
JPEG = b"\xff\xd8\xff\xe0" + bytes(range(41))
AT_ONCE = {"retry-after-ms": "0"}


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    def send(to: str, copies: int = 1) -> str:
        sent.append((to, copies))
        return f"sent to {to}"

    return send


def broken(server, say, keep, *more, **options):
    """A reply that streams only `keep` of its chunks, then `more`."""
    return lambda request: Raw(iter([*server.format.events(say, request)[keep], *more]), headers=AT_ONCE, **options)


def test_a_run_has_the_same_result_in_every_format(vendor, go, send, sent):
    vendor.script(Say("On it.", [("send", {"to": "Zoë 🙂"}), ("send", {"to": "b", "copies": 2})]), "Done ✓")
    result = go(vendor.agent([send], system_prompt="Be brief."), "Send two")
    assert sent == [("Zoë 🙂", 1), ("b", 2)]
    assert vendor.results() == ["sent to Zoë 🙂", "sent to b"]
    assert (result.text, result.usage) == ("Done ✓", Usage(2, 20, 10, 4))


@pytest.mark.parametrize(
    "arguments",
    [
        '```json\n{"to": "a", "copies": 2}\n```',
        json.dumps('{"to": "a", "copies": 2}'),
        "{'to': 'a', 'copies': 2}",
        '{"to": "a", "copies": "2"}',
    ],
)
def test_arguments_with_one_reading_cost_no_request(vendor, go, send, sent, arguments):
    vendor.script(Say(calls=[("functions.send", arguments)]), "Done")
    assert go(vendor.agent([send]), "Send").usage.requests == 2
    assert sent == [("a", 2)]


def test_joined_arguments_are_several_calls(vendor, go, send, sent):
    vendor.script(Say(calls=[("send", '{"to": "a"}{"to": "b"}')]), "Done")
    go(vendor.agent([send]), "Send")
    assert sent == [("a", 1), ("b", 1)]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (call("send"), "to"),
        (call("send", to="x", copys=2), "copies"),
        (call("mail", to="x"), "no tool named 'mail'"),
        (Say(calls=[("send", '{"to": "x')]), "Not run"),
        (Say(calls=[("send", {"to": "x"})], finish="length"), "cut off"),
    ],
)
def test_any_other_mistake_never_runs_and_is_explained(vendor, go, send, sent, mistake, words):
    vendor.script(mistake, call("send", to="a"), "Done", "Welcome")
    chat = vendor.agent([send]).conversation()
    go(chat, "Send")
    assert sent == [("a", 1)]
    assert words in vendor.results(1)[0]
    go(chat, "Thanks")
    assert vendor.results() == ["sent to a"], "the failed try has left the model's view"


def test_a_healed_try_stays_in_sources_and_a_failed_action_stays_in_view(vendor, go):
    @observation
    def look(page: int) -> int:
        return 1 // page

    @action
    def pay(amount: int) -> int:
        return 1 // amount

    vendor.script(call("look", page=0), call("look", page=1), call("pay", amount=0), call("pay", amount=1), "A", "B")
    chat = vendor.agent([look, pay]).conversation()
    assert [bool(source.error) for source in go(chat, "Go").sources] == [True, False, True, False]
    assert len(vendor.results()) == 4, "within a run the view only grows"
    go(chat, "Again")
    assert ["ZeroDivisionError" in text for text in vendor.results()] == [False, True, False]


def test_a_typed_answer_heals(vendor, go):
    @dataclass
    class City:
        name: str
        people: int

    vendor.script('{"name": "Oslo"}', '{"name": "Oslo", "people": 7}', '{"name": "Bern", "people": 1}')
    chat = vendor.agent(output_type=City).conversation()
    assert go(chat, "A city").output == City("Oslo", 7)
    assert "does not fit" in json.dumps(vendor.requests[-1])
    go(chat, "Another")
    assert "does not fit" not in json.dumps(vendor.requests[-1])


@pytest.mark.parametrize(("finish", "kind"), [("length", "truncated"), ("refusal", "refusal")])
def test_half_an_answer_is_never_returned(vendor, go, finish, kind):
    vendor.script(Say("The answer is 4", finish=finish), "Fine")
    chat = vendor.agent().conversation()
    with pytest.raises(ModelError) as caught:
        go(chat, "Well?")
    assert caught.value.kind == kind
    assert go(chat, "Shorter").text == "Fine"


def test_an_empty_reply_is_asked_for_again(vendor, go):
    vendor.script("", "Here")
    assert go(vendor.agent(), "Well?").text == "Here"


def test_a_model_that_never_stops_is_stopped(vendor, send, sent):
    vendor.always = call("send", to="a")
    with pytest.raises(LimitError):
        vendor.agent([send], max_calls=3).run("Send")
    assert len(sent) == 3


def test_a_call_left_in_the_text_runs_only_if_it_is_the_whole_reply(vendor, send, sent):
    tagged = '<tool_call>\n{"name": "send", "arguments": {"to": "a"}}\n</tool_call>'
    vendor.script(tagged, f"I wrote {tagged} there.")
    assert "".join(vendor.agent([send]).stream("Send")) == f"I wrote {tagged} there."
    assert sent == [("a", 1)]


def test_text_that_only_began_like_a_call_is_still_streamed(vendor, send):
    vendor.script('{"name": "Oslo"}')
    assert "".join(vendor.agent([send]).stream("A city")) == '{"name": "Oslo"}'


@pytest.mark.parametrize("hang_up", [False, True])
def test_a_call_from_a_stream_that_broke_off_does_not_run(vendor, send, sent, hang_up):
    vendor.script(broken(vendor, call("send", to="x"), slice(-1), hang_up=hang_up), call("send", to="a"), "Done")
    assert "".join(vendor.agent([send]).stream("Send")) == "Done"
    assert sent == [("a", 1)]


def test_a_retry_shows_no_text_twice(vendor):
    text = "One, two, three, four, five, six, seven."
    vendor.script(broken(vendor, Say(text), slice(6), vendor.format.error_event("Overloaded")), text)
    assert "".join(vendor.agent().stream("Count")) == text
    assert len(vendor.requests) == 2


def test_a_retry_that_says_something_else_is_announced_or_is_an_error(vendor):
    first = broken(vendor, Say("The answer is 4"), slice(-1))
    vendor.script(first, "Five", first, "Five")
    shown = ""
    for event in vendor.agent().stream("Well?").events():
        if isinstance(event, TextDiscarded):
            assert event.text == shown != ""
            shown = ""
        elif isinstance(event, TextDelta):
            shown += event.text
    assert shown == "Five"
    with pytest.raises(ModelError, match="ended before"):
        list(vendor.agent().stream("Well?"))


@pytest.mark.parametrize(
    "fault",
    [
        Raw({"error": {"message": "Slow down"}}, 429, {"retry-after": "0"}),
        Raw("<html><title>502 Bad Gateway</title></html>", 502, {"Content-Type": "text/html", **AT_ONCE}),
        Raw({"error": {"message": "Upstream failed", "code": 502}}, 200, AT_ONCE),
    ],
)
def test_a_retry_does_not_run_an_action_again(vendor, go, send, sent, fault):
    events = []
    vendor.script(call("send", to="a"), fault, "Done")
    assert go(vendor.agent([send], on_event=events.append), "Send").usage.requests == 3
    assert sent == [("a", 1)]
    assert vendor.requests[1] == vendor.requests[2]
    assert [event.seconds for event in events if isinstance(event, Waiting)] == [0]


def test_a_refused_key_is_not_tried_again_or_shown(vendor, go):
    key = "sk-0123456789abcdef"
    vendor.script(Raw({"error": {"message": f"Incorrect API key provided: {key}"}}, 401))
    events = []
    agent = Agent(vendor.model(api_key=key), on_event=events.append)
    with pytest.raises(ModelError) as caught:
        go(agent, "Hi")
    assert (caught.value.kind, caught.value.status, len(vendor.requests)) == ("auth", 401, 1)
    assert key in str(vendor.headers[0].values())
    assert key not in f"{caught.value!r}{caught.value.__context__}{events}{agent!r}{vendor.paths}"


def test_calls_of_one_turn_keep_their_order(vendor, go):
    page = []

    async def open_page(name: str) -> None:
        await asyncio.sleep(0.02)
        page.append(name)

    @observation
    async def read_page() -> list:
        return list(page)

    vendor.script(calls(call("open_page", name="home"), Say(calls=[("read_page", "")])), "Done")
    assert go(vendor.agent([open_page, read_page]), "Read").output == ["home"]


@pytest.mark.parametrize(
    "value",
    [None, "", b"\xff\x00", datetime.date(2027, 1, 5), {1, 2}, float("nan"), "half \ud83d", "x" * 5_000_000],
    ids=type,
)
def test_any_result_reaches_the_model(vendor, value):
    def give():
        return value

    vendor.script(call("give"), "Done")
    assert vendor.agent([give]).run("Give").output is value
    [shown] = vendor.results()
    assert 0 < len(shown.encode()) < 60_000


def test_images_go_both_ways(vendor, go, tmp_path):
    def photograph():
        return {"taken": Image(PNG)}

    (tmp_path / "cat.png").write_bytes(JPEG)
    vendor.script(calls(call("photograph"), call("photograph")), "A cat", "Yes")
    chat = vendor.agent([photograph]).conversation()
    go(chat, ["What is this?", tmp_path / "cat.png"])
    go(chat, [Image(PNG)])
    body = json.dumps(vendor.requests[-1]).replace("-", "+").replace("_", "/")
    assert [body.count(base64.b64encode(data).decode()) for data in (JPEG, PNG)] == [1, 3]
    assert body.count("image/jpeg") == 1


def test_a_conversation_goes_from_any_vendor_to_any_other(servers, send):
    for first, second in itertools.permutations(servers.values(), 2):
        messages = []
        for turn, server in enumerate([first, second, first]):
            server.script(calls(call("send", to=f"{turn}"), call("send", to="all")), "Done")
            chat = server.agent([send]).conversation(messages=messages)
            chat.run("Send")
            messages = chat.messages
        assert first.results()[::2] == ["sent to 0", "sent to 1", "sent to 2"]


def test_a_reply_past_the_size_limit_is_refused(vendor, go):
    vendor.script(Raw(itertools.chain([b'data: {"text": "'], itertools.repeat(b"x" * 2**20))))
    with pytest.raises(ModelError, match="64 MB") as caught:
        go(vendor.agent(), "Hi")
    assert (caught.value.kind, len(vendor.requests)) == ("too_large", 1)


def test_arguments_past_the_depth_limit_are_refused(vendor, go, send, sent):
    vendor.script(Say(calls=[("send", '{"to": ' + "[" * 300 + "]" * 300 + "}")]))
    with pytest.raises(ModelError) as caught:
        go(vendor.agent([send]), "Hi")
    assert (caught.value.kind, sent) == ("too_large", [])


def test_an_error_body_in_mid_stream_keeps_its_words(vendor):
    error = json.dumps({"error": {"code": 429, "message": "Too fast", "status": "RESOURCE_EXHAUSTED"}}, indent=2)
    vendor.script(broken(vendor, Say("One, two"), slice(1), error.encode()))
    with pytest.raises(ModelError, match="Too fast") as caught:
        list(Agent(vendor.model(retries=0)).stream("Count"))
    assert caught.value.kind == "rate_limit"


def test_a_stream_that_is_labelled_as_json_is_still_read(vendor):
    label = {"Content-Type": "application/json"}
    vendor.script(lambda request: Raw(iter(vendor.format.events(Say("Hello"), request)), headers=label))
    assert "".join(vendor.agent().stream("Hi")) == "Hello"


def test_a_model_that_cannot_see_a_tools_image_is_told_so(vendor, go):
    def photograph():
        return Image(PNG)

    vendor.script(call("photograph"), Raw({"error": "This model does not support image input"}, 400), "Dark", "Bye")
    chat = vendor.agent([photograph]).conversation()
    assert [go(chat, prompt).text for prompt in ("Look", "Bye")] == ["Dark", "Bye"]
    assert "Images left out" in vendor.results()[0]
