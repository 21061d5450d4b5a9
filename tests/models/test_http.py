import asyncio
import socket
import subprocess
import sys
import threading

import pytest
from scripted import Raw, call, sse

from toolhand import Agent, Model, ModelError, UsageError


def tick() -> str:
    return "tock"


def text(piece, finish=None):
    return sse({"choices": [{"delta": {"content": piece}, "finish_reason": finish}]})


def test_a_run_keeps_its_connection(server, go):
    server.script(call("tick"), call("tick"), "Done.")
    go(server.agent([tick]), "Go")
    assert server.connections == 1


def test_text_is_passed_on_before_the_reply_ends(server):
    heard = threading.Event()

    def slowly():
        yield text("One ")
        yield text("two." if heard.wait(20) else "late.", "stop")

    server.script(Raw(slowly()))
    pieces = []
    for piece in server.agent().stream("Go"):
        pieces.append(piece)
        heard.set()
    assert pieces == ["One ", "two."]


def endless():
    while True:
        yield text("More ")


def test_leaving_a_stream_closes_its_connection(server):
    server.script(Raw(endless()))
    for _ in server.agent().stream("Go"):
        break
    assert server.hung_up.wait(20)


def test_leaving_an_async_stream_closes_its_connection(server):
    async def main():
        async for _ in server.agent().astream("Go"):
            break
        return await asyncio.to_thread(server.hung_up.wait, 20)

    server.script(Raw(endless()))
    assert asyncio.run(main())


def test_a_server_that_stays_open_after_its_last_event_is_not_waited_for(server, go):
    over = threading.Event()

    def lingering():
        yield text("Done.", "stop") + sse("[DONE]")
        over.wait()

    server.script(Raw(lingering()))
    assert go(server.agent(), "Go").text == "Done."
    over.set()


def test_an_unreachable_server_is_named(go):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        site = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ModelError, match=f"Cannot reach {site}.*base_url") as raised:
            go(Agent(Model("m", base_url=f"{site}/v1", retries=0)), "Go")
    assert (raised.value.kind, raised.value.status) == ("connection", None)


def test_the_proxy_in_the_environment_is_used(server, go, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1").replace("//", "//me:secret@"))
    server.script("Hello.")
    assert go(Agent(Model("m", base_url="http://127.0.0.2:9/v1")), "Go").text == "Hello."
    assert server.paths == ["http://127.0.0.2:9/v1/chat/completions"]
    assert server.headers[0]["Proxy-Authorization"] == "Basic bWU6c2VjcmV0"


@pytest.mark.parametrize(
    ("ending", "path"),
    [
        ("/", "/v1/chat/completions"),
        ("/chat/completions", "/v1/chat/completions"),
        ("?api-version=1", "/v1/chat/completions?api-version=1"),
    ],
)
def test_base_url_is_taken_as_people_write_it(server, ending, path):
    server.script("Hello.")
    Agent(Model("m", base_url=server.url + ending)).run("Go")
    assert server.paths == [path]


def test_only_the_settings_that_were_given_are_sent(server):
    server.script("Hello.")
    model = server.model(api_key="sk-1\n", temperature=0, max_tokens=9, headers={"X-Team": "a"}, extra={"seed": 1})
    Agent(model).run("Go")
    del server.requests[0]["messages"]
    assert server.requests == [{"model": "test-model", "max_tokens": 9, "temperature": 0, "seed": 1}]
    assert (server.headers[0]["Authorization"], server.headers[0]["X-Team"]) == ("Bearer sk-1", "a")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (Agent, r'(?s)No model is named.*"local".*OPENAI_API_KEY.*base_url'),
        (lambda: Agent("groq:x"), "set GROQ_API_KEY"),
        (lambda: Agent("gpt-6-luna"), "names no vendor"),
        (lambda: Agent("opnai:gpt"), 'Did you mean "openai:gpt"'),
        (lambda: Agent("groq:"), "names no model"),
        (lambda: Model("m", base_url="localhost:8000"), "http or https"),
        (lambda: Model("ollama:m", format="soap"), "format is one of"),
        (lambda: Model("ollama:m", top_p=1), "no setting 'top_p'.*extra"),
        (lambda: Model("ollama:m", timeout=0), "timeout must be above 0"),
        (lambda: Model("ollama:m", max_tokens="9"), "max_tokens"),
        (lambda: Model("ollama:m", api_key="a\nb: c"), "HTTP cannot carry"),
    ],
)
def test_a_model_that_cannot_work_says_why(make, words):
    with pytest.raises(UsageError, match=words):
        make()


def python(code, server):
    header = "import os, sys, toolhand\nagent = toolhand.Agent(toolhand.Model('m', base_url=sys.argv[1]))\n"
    done = subprocess.run([sys.executable, "-c", header + code, server.url], capture_output=True, text=True, timeout=60)
    return done.stdout, done.stderr


def test_a_sync_run_loads_nothing_that_it_does_not_need(server):
    server.script("Hello.")
    code = "agent.run('Go')\nprint({'asyncio', 'aiohttp', 'pydantic', 'rich', 'click'} & set(sys.modules))"
    assert python(code, server) == ("set()\n", "")


def test_loops_that_end_in_any_way_leave_no_warning(server):
    server.always = "Hello."
    code = (
        "import asyncio; asyncio.run(agent.arun('Go'))\n"
        "loop = asyncio.new_event_loop(); loop.run_until_complete(agent.arun('Go')); loop.close()\n"
        "print(asyncio.new_event_loop().run_until_complete(agent.arun('Go')))"
    )
    assert python(code, server) == ("Hello.\n", "")


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_forked_child_opens_its_own_connection(server):
    server.always = "Hello."
    code = "agent.run('Go')\nif not os.fork():\n  agent.run('Go'); os._exit(0)\nos.wait(); print(agent.run('Go'))"
    assert python(code, server) == ("Hello.\n", "")
    assert (len(server.requests), server.connections) == (3, 2)
