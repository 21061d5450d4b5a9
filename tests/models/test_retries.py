"""Waiting, asking again, and giving up."""

import asyncio
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from scripted import Raw, Server, call, sse

from toolhand import Agent, Model, ModelError
from toolhand.events import Waiting


class Stop(Exception):
    pass


def first_wait(server, fault):
    """The wait that a fault brings, without sitting through it."""

    def stop(event):
        if isinstance(event, Waiting):
            raise Stop(event.seconds)

    server.script(fault)
    with pytest.raises(Stop) as caught:
        server.agent(on_event=stop).run("Hi")
    return caught.value.args[0]


def error(status, headers=None, **fields):
    return Raw({"error": {"message": "No", **fields}}, status, headers or {})


def test_the_wait_follows_the_vendors_hint(server):
    assert first_wait(server, error(429, {"retry-after": "7"})) == 7
    assert first_wait(server, error(529, {"retry-after": "7", "retry-after-ms": "250"})) == 0.25
    assert first_wait(server, error(429, details=[{"retryDelay": "48s"}])) == 48
    assert 20 < first_wait(server, error(503, {"retry-after": formatdate(time.time() + 60, usegmt=True)})) <= 60
    assert 0.375 <= first_wait(server, error(400, {"x-should-retry": "true"})) <= 0.5


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (error(429, code="insufficient_quota"), "quota"),
        (error(429, details=[{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]), "quota"),
        (error(400, code="context_length_exceeded"), "context"),
        (error(404), "request"),
        (error(500, {"x-should-retry": "false"}), "server"),
        (error(429, {"retry-after": "3600"}), "rate_limit"),
    ],
)
def test_what_waiting_cannot_cure_is_not_tried_again(server, go, fault, kind):
    server.script(fault)
    with pytest.raises(ModelError) as caught:
        go(server.agent(), "Hi")
    assert (caught.value.kind, caught.value.status, len(server.requests)) == (kind, fault.status, 1)


def test_retries_are_bounded_and_an_html_page_is_told_in_short(server, go):
    page = f"<html><head><title>502 Bad Gateway</title></head><body>{'<p>filler</p>' * 9000}</body></html>"
    server.always = Raw(page, 502, {"Content-Type": "text/html", "retry-after": "0"})
    with pytest.raises(ModelError, match=r"^The server answered 502: 502 Bad Gateway$"):
        go(Agent(server.model(retries=4)), "Hi")
    assert len(server.requests) == 5


def test_a_rate_is_shared_by_threads_and_tasks(server):
    waits = []

    def leave_at_a_wait(event):
        if isinstance(event, Waiting):
            waits.append(event.seconds)
            raise Stop

    server.always = "Hi"
    model = server.model(requests_per_minute=0.5)
    agents = [Agent(model, on_event=leave_at_a_wait) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        for _ in range(2):
            pool.submit(agents[0].run, "Hi")
            pool.submit(asyncio.run, agents[1].arun("Hi"))
    assert len(server.requests) == 1
    assert sorted(round(wait / 120) for wait in waits) == [1, 2, 3]


def test_a_silent_server_times_out(server, go):
    over = threading.Event()

    def silence():
        yield b": hello\n\n"
        over.wait(30)

    server.script(Raw(silence()))
    with pytest.raises(ModelError) as caught:
        go(Agent(server.model(timeout=0.1, retries=0)), "Hi")
    over.set()
    assert caught.value.kind == "timeout"


def test_a_server_that_stops_reading_times_out(go):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        model = Model("m", base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", timeout=0.2, retries=0)
        with pytest.raises(ModelError, match=r"sent nothing|timed out"):
            go(Agent(model), "word " * 4_000_000)


def test_each_request_on_a_kept_connection_has_its_own_timeout(server):
    over = threading.Event()

    async def main():
        patient, hasty = Agent(server.model(timeout=300)), Agent(server.model(timeout=0.3, retries=0))
        await hasty.arun("Hi")
        await asyncio.sleep(0.4)  # nothing is awaited, so this is no silence
        await hasty.arun("Hi")
        await patient.arun("Hi")
        with pytest.raises(ModelError, match="sent nothing"):
            await hasty.arun("Hi")

    server.script("a", "b", lambda _: time.sleep(0.5) or "c", lambda _: over.wait(30) and "d")
    asyncio.run(main())
    over.set()
    assert server.connections == 1


def test_the_timeout_is_for_each_silence_and_not_for_the_whole_stream(server, styles):
    over = threading.Event()

    def dripping(end):
        for _ in range(8):
            yield sse({"choices": [{"delta": {"content": "a"}}]})
            time.sleep(0.1)
        yield sse({"choices": [{"delta": {}, "finish_reason": "stop"}]}) if end or over.wait(30) else b""

    for go in styles[2:]:
        server.script(Raw(dripping(end=True)), Raw(dripping(end=False)))
        agent = Agent(server.model(timeout=0.6, retries=0))
        assert go(agent, "Hi").text == "a" * 8
        with pytest.raises(ModelError, match="sent nothing"):
            go(agent, "Hi")
    over.set()


@pytest.mark.parametrize("chunk", [b": still here\n\n", sse({"choices": [{"delta": {"content": "and "}}]})])
def test_a_stream_that_never_ends_is_ended(server, chunk):
    def forever():
        while True:
            yield chunk
            time.sleep(0.002)

    server.script(Raw(forever()))
    with pytest.raises(ModelError) as caught:
        list(Agent(server.model(timeout=0.25)).stream("Hi"))
    assert (caught.value.kind, len(server.requests)) == ("endless", 1)


def test_a_redirect_is_followed_only_within_the_host(vendor, go):
    other = Server()
    vendor.script(Raw("", 307, {"location": "/v2/moved"}), Raw("", 307, {"location": other.url}))
    with pytest.raises(ModelError, match="redirects to"):
        go(Agent(vendor.model(api_key="secret-key")), "Hi")
    other.stop()
    assert (vendor.paths[1], other.connections) == ("/v2/moved", 0)


def test_a_call_that_the_server_rejected_goes_back_to_the_model(server, go):
    server.script(error(400, code="tool_use_failed", failed_generation="len(5"), call("len", obj="abc"), "Three")
    assert go(server.agent([len]), "Count").output == 3
    assert "len(5" in server.requests[1]["messages"][-1]["content"]
    assert [message["role"] for message in server.requests[1]["messages"]] == ["user", "assistant", "user"]


def test_auto_falls_back_to_react_and_remembers(server, go):
    def double(number: int) -> int:
        return number * 2

    refusal = Raw({"error": {"message": "gemma does not support tools"}}, 400)
    server.script(refusal, "Action: double\nAction Input: 4", "Final Answer: 8", "Final Answer: Bye", refusal)
    model = server.model()
    result = go(Agent(model, [double]), "Double 4")
    assert (result.text, result.output, result.usage.requests) == ("8", 8, 3)
    assert go(Agent(model, [double]), "Bye").text == "Bye"
    assert ["tools" in request for request in server.requests] == [True, False, False, False]
    with pytest.raises(ModelError) as caught:
        go(Agent(model, [double], protocol="native"), "Hi")
    assert caught.value.kind == "no_tools"


@pytest.mark.parametrize("status", [413, 429])
def test_a_request_larger_than_a_whole_minutes_allowance_is_not_tried_again(server, status):
    words = "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9000"
    server.always = error(status, {"retry-after": "0"}, message=words, code="rate_limit_exceeded")
    with pytest.raises(ModelError) as caught:
        server.agent().run("Hi")
    assert (caught.value.kind, len(server.requests)) == ("context", 1)


@pytest.mark.parametrize("location", ["http://[", "/v1/a b", "/v1/é", ""])
def test_a_redirect_to_no_address_is_a_model_error(server, go, location):
    server.always = Raw("", 307, {"location": location})
    with pytest.raises(ModelError):
        go(server.agent(), "Hi")


def test_an_error_can_be_printed_and_shows_no_secret_of_the_address(server):
    server.script(error(404, message="No /v1?key=abc%2Bdef%2Fghi for hunter2-hunter2 \ud83d"))
    url = server.url.replace("//", "//me:hunter2-hunter2@") + "?key=abc%2Bdef%2Fghi"
    with pytest.raises(ModelError) as caught:
        Agent(Model("m", base_url=url)).run("Hi")
    assert b"key=*** for ***" in str(caught.value).encode()


def test_a_kept_connection_that_the_server_closed_costs_no_retry(server, go):
    server.script(call("len", obj="abc"), Raw(None), "Three", Raw(None))
    assert go(Agent(server.model(retries=0), [len]), "Count").usage.requests == 2
    with pytest.raises(ModelError, match="broke"):
        go(Agent(server.model(retries=0)), "Hi")
