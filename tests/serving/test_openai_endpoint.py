import asyncio
import base64
import json
import sys
import threading
from contextlib import ExitStack, suppress

import httpx
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from programs import until
from scripted import Raw, Say, call, sse
from serving.served_endpoint import serving

from toolhand import Agent, Tool, action, observation
from toolhand.serving.asgi import Refusal
from toolhand.serving.completions import read_chat
from toolhand.serving.openai import app

HELLO = [{"role": "user", "content": "Hello"}]
DOWN = Raw({"error": {"message": "down"}}, 500, {"x-should-retry": "false", "retry-after": "0"})


@pytest.fixture
def connect(monkeypatch):
    monkeypatch.delenv("TOOLHAND_TOKEN", raising=False)
    with ExitStack() as stack:

        def connect(agent, **options):
            url = stack.enter_context(serving(app(agent, **options)))
            return stack.enter_context(openai.OpenAI(base_url=f"{url}/v1", api_key="secret"))

        yield connect


def plain(client, messages=HELLO, **options):
    answer = client.chat.completions.create(model="any", messages=messages, **options)
    return answer.choices[0].message.content, answer.choices[0].finish_reason, answer.usage.total_tokens


def streamed(client, messages=HELLO, **options):
    *chunks, last = client.chat.completions.create(
        model="any", messages=messages, stream=True, stream_options={"include_usage": True}, **options
    )
    assert chunks[0].choices[0].delta.role == "assistant"
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    return text, chunks[-1].choices[0].finish_reason, last.usage.total_tokens


@pytest.fixture(params=[plain, streamed])
def chat(request):
    return request.param


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay() -> str:
        paid.append(1)
        return "Paid"

    return pay


def test_tools_run_on_the_server(server, connect, chat, pay):
    server.script(call("pay"), "It is paid.")
    assert chat(connect(server.agent([pay]), token="secret")) == ("It is paid.", "stop", 30)
    assert server.results() == ["Paid"]


def test_the_agent_is_listed_as_a_model(server, connect):
    client = connect(server.agent(), name="shop")
    assert [model.id for model in client.models.list()] == [client.models.retrieve("shop").id] == ["shop"]
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("other")


def test_the_messages_are_the_whole_history(server, connect):
    server.always = "Yes."
    client = connect(server.agent(system_prompt="Be brief."))
    url = "data:image/png;base64," + base64.b64encode(b"\x89PNG...").decode()
    look = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
    plain(client, [{"role": "system", "content": "Be kind."}, *HELLO, {"role": "assistant", "content": "Hi"}, look])
    plain(client)
    first, second = (request["messages"] for request in server.requests)
    assert [message["content"] for message in first[:3]] == ["Be brief.\n\nBe kind.", "Hello", "Hi"]
    assert url in json.dumps(first[3])
    assert [message["content"] for message in second] == ["Be brief.", "Hello"]


@pytest.mark.parametrize(("finish", "reason"), [("length", "length"), ("refusal", "content_filter")])
def test_an_unfinished_answer_says_why(server, connect, chat, finish, reason):
    server.script(Say("Once upon", finish=finish))
    assert chat(connect(server.agent())) == ("Once upon", reason, 15)


def test_bad_requests_are_told_what_is_wrong(server, connect):
    client = connect(server.agent())
    remote = [{"type": "image_url", "image_url": {"url": f"{server.url}/cat.png"}}]
    for options, words in [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "Leave `tools` out"),
        ({"n": 2}, "must be 1"),
        ({"response_format": {"type": "json_object"}}, "output_type"),
        ({"messages": []}, "messages"),
        ({"messages": [*HELLO, {"role": "user", "content": ""}]}, "last message"),
        ({"messages": [*HELLO, {"role": "assistant", "content": "Hi"}]}, "last message"),
        ({"messages": [{"role": "user", "content": remote}]}, "fetches nothing"),
    ]:
        with pytest.raises(openai.BadRequestError, match=words):
            plain(client, **options)
    for junk in (b"{", b"\xff", b'{"messages":[{"a":' + b"[" * 100_000):
        assert httpx.post(f"{client.base_url}chat/completions", content=junk).status_code == 400
    assert httpx.get(f"{client.base_url}chat/completions").status_code == 405
    assert not server.requests


WORDS = st.sampled_from(["user", "assistant", "tool", "system", "", "data:;base64,a"])
KEYS = st.sampled_from(["text", "image_url", "url", "id", "function", "name", "arguments"])
VALUES = st.recursive(
    st.none() | st.integers(0, 1) | WORDS, lambda s: st.lists(s) | st.dictionaries(KEYS, s), max_leaves=6
)
MESSAGE = st.fixed_dictionaries(
    {"role": WORDS}, optional=dict.fromkeys(["content", "tool_calls", "tool_call_id"], VALUES)
)


@given(st.lists(MESSAGE, max_size=3))
def test_any_messages_are_read_or_refused(messages):
    with suppress(Refusal):
        assert read_chat(json.dumps({"messages": [*messages, *HELLO]}).encode()).prompt.content == "Hello"


def test_the_vendors_words_and_key_stay_on_the_server(server, connect, chat, caplog):
    server.script(Raw({"error": {"message": "Bad key sk-upstream-123456 for acme"}}, 401))
    with pytest.raises(openai.APIStatusError) as caught:
        chat(connect(Agent(server.model(api_key="sk-upstream-123456"))))
    assert (caught.value.status_code, caught.value.code) == (424, "model_credentials")
    assert "acme" not in caught.value.response.text
    assert "acme" in caplog.text
    assert "sk-upstream-123456" not in caught.value.response.text + caplog.text


def test_a_failure_in_mid_stream_is_an_error_event(server, connect, pay):
    server.script(Say("Paying.", [("pay", {})]), Raw(iter([sse("junk")])))
    server.always = DOWN
    stream = connect(server.agent([pay])).chat.completions.create(model="any", messages=HELLO, stream=True)
    with pytest.raises(openai.APIError, match="action had already started"):
        list(stream)


def test_a_failure_after_an_action_is_not_retried(server, connect, chat, pay, paid):
    server.always = lambda request: DOWN if server.format.results(request) else call("pay")
    with pytest.raises(openai.APIStatusError) as caught:
        chat(connect(server.agent([pay])))
    assert (caught.value.status_code, caught.value.response.headers["x-should-retry"], paid) == (424, "false", [1])


def test_a_failure_before_any_action_is_retried(server, connect, pay, paid):
    server.script(DOWN, call("pay"), "Done.")
    client = connect(Agent(server.model(retries=0), [pay]))
    answer = client.chat.completions.with_raw_response.create(model="any", messages=HELLO)
    assert (answer.retries_taken, paid) == (1, [1])


def test_hanging_up_cancels_the_run_and_its_retry_repeats_no_action(server, connect, paid):
    cancelled = threading.Event()

    async def pay() -> None:
        paid.append(1)
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    server.always = call("pay")
    client = connect(server.agent([pay]), keep_alive=0.01)
    with client.chat.completions.with_streaming_response.create(model="any", messages=HELLO, stream=True) as response:
        lines = response.iter_lines()
        assert ": keep-alive" in lines
        until(lambda: paid)
    assert cancelled.wait(60)
    with pytest.raises(openai.APIStatusError, match="automatic retry"):
        plain(client, extra_headers={"x-stainless-retry-count": "1"})
    assert paid == [1]


def test_a_retry_may_still_observe(server, connect, pay):
    server.script(call("pay"), "Seen.")
    assert (
        plain(connect(server.agent([observation(pay)])), extra_headers={"x-stainless-retry-count": "1"})[0] == "Seen."
    )


def test_with_no_approver_an_action_is_denied(server, connect, chat, pay, paid):
    server.script(call("pay"), "I may not.")
    agent = server.agent([action(confirm=True)(pay)])
    assert chat(connect(agent)) == ("I may not.", "stop", 30)
    assert "denied" in server.results()[0].lower()
    assert not paid
    assert not agent.conversations()


def test_a_model_that_insists_reaches_the_limit(server, connect, pay, paid):
    server.always = call("pay")
    with pytest.raises(openai.APIStatusError, match=r"424.*limit"):
        plain(connect(server.agent([pay], actions="confirm")))
    assert not paid


def test_an_approver_is_asked(server, connect, pay, paid):
    server.script(call("pay"), "Done.")
    plain(connect(server.agent([pay], actions="confirm", approve=lambda _: True)))
    assert paid == [1]


def test_a_factory_gives_each_request_its_own_objects_and_closes_them(server, connect, chat):
    closed = []

    class Counter(Tool):
        count = 0

        @action
        def bump(self) -> int:
            self.count += 1
            return self.count

        def close(self):
            closed.append(self.count)

    server.script(call("bump"), "One.", call("bump"), "One.", call("bump"), Raw({}, 400))
    client = connect(lambda: server.agent([Counter()]), max_agents=1)
    chat(client), chat(client)
    with pytest.raises(openai.BadRequestError):
        chat(client)
    until(lambda: len(closed) == 3)
    assert closed == [1, 1, 1]


def test_code_that_exits_does_not_end_the_server(server, connect):
    def leave() -> None:
        sys.exit(3)

    server.always = call("leave")
    for client in (connect(server.agent([leave])), connect(leave, max_agents=1)):
        for _ in range(2):
            with pytest.raises(openai.APIStatusError):
                plain(client)
        assert client.models.list().data
