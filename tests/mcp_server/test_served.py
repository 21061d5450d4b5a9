"""`toolhand serve`, driven by the official client over real pipes and sockets, on both revisions."""

import asyncio
import functools
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from programs import served, until
from websites import Site, need_browser

import toolhand.mcp

TOOLS = str(Path(__file__).with_name("served_tools.py"))
SERVE = [sys.executable, "-m", "toolhand", "serve"]
NEW = "2026-07-28"
both_revisions = pytest.mark.parametrize("mode", ["legacy", "auto"])


def run_async(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@contextmanager
def serving(*arguments, **options):
    with served(*arguments, "--http", "0", **options) as (url, _):
        yield url


@pytest.fixture(scope="module")
def notes_file(tmp_path_factory):
    return tmp_path_factory.mktemp("served") / "notes"


@pytest.fixture
def notes(notes_file):
    notes_file.write_text("")
    return notes_file


@pytest.fixture(scope="module")
def url(notes_file):
    with serving(TOOLS, NOTES=str(notes_file)) as url:
        yield url


@pytest.fixture(params=["stdio-legacy", "stdio-auto", "http-legacy", "http-auto"])
def connect(request, notes):
    transport, mode = request.param.split("-")
    stdio = StdioServerParameters(command=SERVE[0], args=[*SERVE[1:], TOOLS], env={"NOTES": str(notes)})
    return functools.partial(Client, stdio if transport == "stdio" else request.getfixturevalue("url"), mode=mode)


async def noted(notes, line):
    async with asyncio.timeout(60):
        while line not in notes.read_text().splitlines():
            await asyncio.sleep(0.01)


async def said(client, name, /, **arguments):
    return "\n".join(part.text for part in (await client.call_tool(name, arguments)).content)


@run_async
async def test_tools_are_listed_validated_and_their_results_kept_whole(connect):
    async with connect() as client:
        assert client.protocol_version == ("2025-11-25" if connect.keywords["mode"] == "legacy" else NEW)
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert (tools["add"].description, tools["add"].input_schema["required"]) == ("Add two numbers.", ["a"])
        hints = [tools[name].annotations for name in ("add", "fail", "pay")]
        assert [(h.read_only_hint, h.idempotent_hint) for h in hints] == [(True, True), (False, True), (False, False)]
        assert (await client.call_tool("add", {"a": 1, "b": 2})).structured_content == {"result": 3}
        for name, arguments, words in [("add", {"a": "x"}, "Not run"), ("fail", {}, "ValueError: no good")]:
            result = await client.call_tool(name, arguments)
            assert result.is_error
            assert words in result.content[0].text
        assert "SystemExit" in await said(client, "fail", exit=True)
        with pytest.raises(MCPError, match="no tool named 'Add'"):
            await client.call_tool("Add", {"a": 1})
        record = await client.call_tool("give", {"kind": "record"})
        assert record.structured_content == {"path": "a", "picture": "[image 1]"}
        assert (await client.call_tool("give", {"kind": "picture"})).content == record.content[1:]
        assert (record.content[1].mime_type, record.content[1].data) == ("image/gif", "R0lGODlh")
        assert await said(client, "give", kind="long") == "x" * 200_000
        assert await said(client, "give", kind="lazy") == '["0","1"]'
        assert await said(client, "give", kind="broken") == "\ufffd"
        assert "more than 1,000,000 items" in await said(client, "give", kind="endless")


@run_async
async def test_progress_timeouts_and_cancelling_hold(connect, notes, tmp_path):
    heard = asyncio.Queue()
    async with connect() as client:
        await client.call_tool("count", progress_callback=lambda *news: heard.put(news))
        assert [await heard.get(), await heard.get()] == [(1, None, "one"), (2, None, "two")]
        assert "timed out after 0.05 s" in await said(client, "stuck", until=str(tmp_path / "go"))
        (tmp_path / "go").touch()
        waiting = asyncio.create_task(client.call_tool("wait"))
        await noted(notes, "waiting")
        waiting.cancel()
        await noted(notes, "cancelled")
        assert await said(client, "add", a=1) == "1"


@run_async
async def test_an_action_runs_alone_among_its_clients_calls(connect, notes):
    async with connect() as client:
        first = asyncio.create_task(said(client, "step", name="a", seconds=0.3))
        await noted(notes, "start a")
        await asyncio.gather(first, said(client, "look"), said(client, "step", name="b", seconds=0.05))
    assert notes.read_text().replace("look\n", "") == "start a\nend a\nstart b\nend b\n"
    assert notes.read_text().splitlines().index("look") in (2, 4)


@run_async
async def test_an_action_that_hangs_is_not_repeated_and_does_not_stop_other_tools(url, tmp_path):
    async with Client(url) as client:
        assert "timed out" in await said(client, "stuck", until=str(tmp_path / "go"))
        assert "still running" in await said(client, "stuck", until=str(tmp_path / "go"))
        assert await said(client, "add", a=1) == "1"
        (tmp_path / "go").touch()


@run_async
async def test_only_a_yes_runs_an_action_that_needs_approval(connect, notes):
    answers = [("decline", None), ("cancel", None), ("accept", {"approve": False}), ("accept", {"approve": True})]
    questions = []

    async def answer(context, params):
        questions.append(params.message)
        action, content = answers[len(questions) - 1]
        return types.ElicitResult(action=action, content=content)

    async with connect(elicitation_callback=answer) as client:
        errors = [(await client.call_tool("pay", {"amount": amount})).is_error for amount in ("x", 1, 2, 3, 4)]
    assert errors == [True, True, True, True, False]
    assert (questions[-1], notes.read_text()) == ('Run pay with {"amount": 4}?', "paid 4\n")


@run_async
async def test_a_client_that_cannot_ask_is_refused(url, notes):
    async with Client(url, mode="legacy") as old, Client(url) as new:
        assert "needs a person's approval" in await said(old, "pay", amount=1)
        with pytest.raises(MCPError, match="needs a person's approval"):
            await new.call_tool("pay", {"amount": 1})
    assert notes.read_text() == ""


@run_async
async def test_an_approval_serves_once_for_its_own_arguments_and_client(url, notes):
    yes = {"approval": types.ElicitResult(action="accept", content={"approve": True})}
    asking = functools.partial(Client, url, elicitation_callback=lambda *_: None)

    def pay(client, amount, state=None):
        options = {"input_responses": yes, "request_state": state, "allow_input_required": True}
        return client.session.call_tool("pay", {"amount": amount}, **options)

    async with asking() as client, asking() as other:
        first, second, third = [(await pay(client, 1)).request_state for _ in range(3)]
        assert not (await pay(client, 1, first)).is_error
        for attempt in [(client, 1, first), (client, 2, second), (other, 1, third), (client, 1, "made up")]:
            with pytest.raises(MCPError, match="has been used, has expired or is for another call"):
                await pay(*attempt)
    assert notes.read_text() == "paid 1\n"


@both_revisions
@run_async
async def test_each_client_has_its_own_objects(url, mode):
    async with Client(url, mode=mode) as one, Client(url, mode=mode) as two:
        await asyncio.gather(said(one, "put", item="tea"), said(two, "put", item="jam"))
        assert [await said(one, "items"), await said(two, "items")] == ['["tea"]', '["jam"]']


@run_async
async def test_clients_that_share_a_cookie_jar_are_not_taken_for_one(url):
    async with httpx2.AsyncClient() as http, Client(streamable_http_client(url, http_client=http)) as one:
        await said(one, "put", item="tea")
        async with Client(streamable_http_client(url, http_client=http)) as two:
            assert (await said(two, "items")).startswith("[]\nThis call had no toolhand_handle")


@run_async
async def test_a_client_with_no_cookie_goes_on_by_a_handle(url):
    async with Client(url, mode=NEW) as client:
        taking = [t.name for t in (await client.list_tools()).tools if "toolhand_handle" in str(t.input_schema)]
        assert taking == ["put", "items"]
        first = await client.call_tool("put", {"item": "tea"})
        handle = first.meta["toolhand_handle"]
        assert handle in first.content[-1].text
        assert await said(client, "items", toolhand_handle=handle) == '["tea"]'
        assert "handle is unknown" in await said(client, "items", toolhand_handle="other")


@run_async
async def test_objects_are_bounded_and_closed_with_their_session_and_the_server(notes):
    with serving(TOOLS, "--max-clients", 1, NOTES=str(notes)) as url:
        async with Client(url) as two:
            async with Client(url, mode="legacy") as one:
                await said(one, "put", item="tea")
                assert "its limit" in await said(two, "put", item="jam")
            await noted(notes, "closed tea")
            await said(two, "put", item="jam")
    assert notes.read_text() == "closed tea\nclosed jam\n"


@run_async
async def test_idle_objects_are_closed_and_their_client_is_told(notes):
    with serving(TOOLS, "--idle", 0.2, NOTES=str(notes)) as url:
        async with Client(url) as client:
            await said(client, "put", item="tea")
            await noted(notes, "closed tea")
            assert "their state is gone" in await said(client, "items")
            assert await said(client, "items") == "[]"


@pytest.mark.parametrize("kind", [["--http", "0"], ["--openai", "0", "-m", "x", "--base-url", "http://127.0.0.1:1"]])
def test_a_ready_made_object_is_not_shared_unasked(tmp_path, kind):
    (source := tmp_path / "made.py").write_text(f"{Path(TOOLS).read_text()}\ncart = Cart()\n")
    done = subprocess.run([*SERVE, source, *kind], capture_output=True, text=True)
    assert (done.returncode, "pass --shared" in done.stderr) == (2, True)


@run_async
async def test_shared_objects_are_seen_by_all_who_have_the_token(notes):
    with serving(TOOLS, "--shared", NOTES=str(notes), TOOLHAND_TOKEN="secret") as url:
        async with httpx2.AsyncClient(headers={"Authorization": "Bearer secret"}) as http:
            assert (await http.post(url, headers={"Authorization": "Bearer wrong"})).status_code == 401
            async with Client(streamable_http_client(url, http_client=http), mode="legacy") as one:
                await said(one, "put", item="tea")
            async with Client(streamable_http_client(url, http_client=http)) as two:
                assert await said(two, "items") == '["tea"]'
    assert notes.read_text() == "closed tea\n"


@pytest.mark.parametrize("ending", ["terminate", "close"])
def test_stdio_survives_noise_and_junk_keeps_order_and_closes_its_tools(notes, ending):
    def request(id, name, /, **arguments):
        meta = {types.PROTOCOL_VERSION_META_KEY: NEW, types.CLIENT_CAPABILITIES_META_KEY: {}}
        params = {"name": name, "arguments": arguments, "_meta": meta}
        return json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})

    lines = [request(0, "put", item="x" * 2**25), "junk", request(1, "noisy"), request(2, "put", item="tea")]
    lines += [*(request(3 + n, "step", name=str(n)) for n in range(20)), request(23, "items"), request(24, "wait")]
    env = {**os.environ, "NOTES": str(notes)}
    with subprocess.Popen([*SERVE, TOOLS], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env) as server:
        print(*lines, sep="\n", file=server.stdin, flush=True)
        replies = {}
        while not replies.keys() >= set(range(24)):
            reply = json.loads(server.stdout.readline())
            replies[reply["id"]] = reply
        until(lambda: "waiting" in notes.read_text())
        server.terminate() if ending == "terminate" else server.stdin.close()
        assert server.wait() == 0
    assert "32 MiB" in replies[0]["error"]["message"]
    assert [replies[id]["result"]["content"][0]["text"] for id in (1, 23)] == ["read ''", '["tea"]']
    steps = [f"{edge} {n}" for n in range(20) for edge in ("start", "end")]
    assert notes.read_text().splitlines() == [*steps, "waiting", "cancelled", "closed tea"]


@pytest.mark.parametrize("options", [[], ["--http", "0", "--shared"]])
def test_repeated_signals_end_a_server_whose_tool_hangs_as_it_closes(tmp_path, options):
    (source := tmp_path / "hanging.py").write_text(
        "import time, toolhand\nclass Hanging(toolhand.Tool):\n    @toolhand.action\n    def use_it(self): ...\n"
        "    def close(self):\n        print('closing', flush=True)\n        time.sleep(1000)"
    )
    with subprocess.Popen([*SERVE, source, *options], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        try:
            if options:
                assert b"Serving" in server.stderr.readline()
                server.terminate()
            assert server.stderr.readline() == b"closing\n"
            while server.poll() is None:
                server.terminate()
                time.sleep(0.1)
        finally:
            server.kill()
    assert server.returncode == -signal.SIGTERM


def test_connect_gives_what_the_tool_returned(url, notes):
    with toolhand.mcp.connect(url, on_elicit=lambda message, schema: {"approve": True}) as remote:
        for value in [3, "3", None, "", [], [1, None], {}, {"result": 1}, {"result": {"result": None}}, False]:
            assert repr(remote.use("echo", value=value)) == repr(value)
        assert remote.use("give", kind="picture") == toolhand.Image(b"GIF89a")
        remote.use("put", item="tea")
        assert (remote.use("items"), remote.use("pay", amount=2)) == (["tea"], None)
    assert notes.read_text() == "paid 2\n"


@run_async
async def test_a_request_that_is_too_large_or_junk_gets_an_error_and_the_server_goes_on(url):
    headers = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
    async with httpx2.AsyncClient(headers=headers) as http, Client(url) as client:
        large = await http.post(url, content=b" " * (2**25 + 1))
        assert (large.status_code, "Send less" in large.text) == (413, True)
        for version in ("2025-11-25", NEW):
            junk = await http.post(url, content=b"{junk", headers={"mcp-protocol-version": version})
            assert (junk.status_code, junk.json()["error"]["code"]) == (400, types.PARSE_ERROR)
        assert (await http.post(url, headers={"origin": "http://other.example"})).status_code == 403
        assert await said(client, "add", a=1) == "1"


@run_async
async def test_the_app_can_be_mounted_in_another():
    from starlette.applications import Starlette
    from starlette.routing import Mount

    from toolhand.mcp import app

    def double(number: int):
        return number * 2

    tools = app([double])
    outer = Starlette(routes=[Mount("/tools", tools)])
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(outer)) as http:
        transport = streamable_http_client("http://localhost/tools/mcp", http_client=http)
        async with Client(transport) as client:
            assert await said(client, "double", number=2) == "4"
    await tools.aclose()


@run_async
async def test_files_are_served_by_name(tmp_path):
    (tmp_path / "a.txt").write_text("hello")
    with serving("files", cwd=tmp_path) as url:
        async with Client(url) as client:
            assert "hello" in await said(client, "read_file", path="a.txt")


@run_async
async def test_two_clients_of_a_browser_do_not_see_each_others_page(tmp_path):
    need_browser()
    with Site() as site:
        (source := tmp_path / "browsing.py").write_text(
            "from toolhand.toolbox import Browser\n"
            f"class Local(Browser):\n    def __init__(self):\n        super().__init__(allow_private=[{site.host!r}])"
        )
        with serving(source) as url:
            async with Client(url) as one, Client(url, mode="legacy") as two, Client(url) as three:
                await said(one, "open_url", url=site.page("<p>apples</p>"))
                await said(two, "open_url", url=site.page("<p>pears</p>"))
                assert "apples" in await said(one, "get_html")
                assert "pears" in await said(two, "get_html")
                assert "No web page is open" in await said(three, "get_html")
                assert (await one.call_tool("take_screenshot")).content[0].mime_type == "image/png"
