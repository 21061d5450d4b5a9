"""`connect`, against servers on the official SDK and third parties' own."""

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from programs import free_port, listening, need
from scripted import call

from toolhand import ArgumentError, Image, UsageError
from toolhand.events import CallProgress
from toolhand.mcp import connect
from toolhand.mcp.client import ServerError, ToolError

PEER = [sys.executable, str(Path(__file__).with_name("sdk_peer.py"))]
TOKEN = "sesame-51c7"


@contextmanager
def peer_at(port, *words, token=TOKEN):
    with listening([*PEER, str(port), *words], port, env={**os.environ, "PEER_TOKEN": token}):
        yield f"http://127.0.0.1:{port}/mcp"


@pytest.fixture(scope="module")
def url():
    with peer_at(free_port()) as url:
        yield url


@pytest.fixture(scope="module", params=["stdio", "http"])
def remote(request, url):
    with connect(PEER) if request.param == "stdio" else connect(url, token=TOKEN) as remote:
        yield remote


def test_a_remote_tool_is_used_as_a_local_one_is(remote):
    first = remote.json_schema()[0]["function"]
    assert (first["name"], first["description"]) == ("math_add", "Add two integers.")
    assert remote.use("math.add", a=1, b=2) == remote.use(remote.find_action("math_add"), a="1", b=2) == 3
    assert remote.prefixed("far")[0].call({"a": 2, "b": 2}) == 4
    with pytest.raises(ArgumentError, match="b"):
        remote.use("math_add", a=1)


def test_it_works_from_any_thread_or_loop(remote):
    async def both(n):
        return remote.use("math_add", a=n, b=1) + await remote.ause("math_add", a=n, b=1)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: asyncio.run(both(n)), range(8))) == list(range(2, 18, 2))


def test_results_come_back_as_values_images_and_exceptions(remote):
    assert remote.use("judge") == {"result": "fair"}
    picture = remote.use("picture")
    assert (type(picture), picture.media_type, len(picture.data)) == (Image, "image/png", 2_000_008)
    with pytest.raises(ToolError, match="out of stock"):
        remote.use("refuse")


def test_an_agent_hears_progress_and_the_result(remote, server, go):
    events = []
    server.script(call("work", seconds=0.05), "Finished.")
    assert go(server.agent([remote], on_event=events.append), "Work").sources[0].output == "done"
    assert [event.text for event in events if isinstance(event, CallProgress)] == ["1 of 2", "nearly"]


def test_a_servers_question_is_declined_unless_the_program_answers(remote, url):
    assert remote.use("consult") == "decline"

    async def answer(message, schema):
        return {"result": f"{message} {list(schema['properties'])}"}

    async def main():
        async with connect(url, token=TOKEN, on_elicit=answer) as asked:
            return await asked.ause("consult")

    assert asyncio.run(main()) == "Your verdict? ['result']"


def test_hints_count_only_when_trusted_and_never_skip_an_approval(url, server):
    with connect(url, token=TOKEN) as wary, connect(url, token=TOKEN, trust_hints=True) as trusting:
        assert (wary.find_action("math_add").mark.reads, trusting.find_action("math_add").mark.reads) == (False, True)
    for confirm in True, ["math.add"]:
        server.script(call("math_add", a=1, b=2))
        with server.agent([connect(url, token=TOKEN, trust_hints=True, confirm=confirm)]) as agent:
            assert len(agent.run("Add").pending) == 1
    with pytest.raises(UsageError, match="no tool named 'ad'"):
        connect(url, token=TOKEN, confirm=["ad"])


def test_a_call_that_times_out_leaves_the_connection_usable(url):
    with connect(url, token=TOKEN, timeout=2) as remote:
        with pytest.raises(TimeoutError, match="may have taken effect"):
            remote.use("work", seconds=60)
        assert remote.use("math_add", a=1, b=1) == 2


def test_a_wrong_token_is_named_and_not_shown(url):
    with pytest.raises(ServerError, match=r"HTTP 401.*token") as caught:
        connect(f"{url}?key=hush-hush", token="wrong-9d2e")
    assert "wrong-9d2e" not in str(caught.value)
    assert "hush" not in str(caught.value)


def test_a_call_that_kills_its_server_runs_once_and_the_next_reconnects(server, tmp_path):
    with connect(PEER, env={"PEER_TOKEN": TOKEN}) as remote:
        before = remote.use("pid")
        server.script(call("crash", log=str(tmp_path / "log")), "Sorry.")
        server.agent([remote]).run("Go")
        [told] = server.results()
        assert "may have taken effect" in told
        assert "fatal: key ***" in told
        assert remote.use("pid") != before
    assert (tmp_path / "log").read_text() == "ran\n"


def test_a_call_that_is_trusted_to_be_safe_is_sent_once_more(tmp_path):
    with connect(PEER, trust_hints=True) as remote, pytest.raises(ServerError, match="exited"):
        remote.use("crash", log=str(tmp_path / "log"))
    assert (tmp_path / "log").read_text() == "ran\nran\n"


def test_over_http_a_broken_call_runs_once_and_later_calls_say_why_or_reconnect(tmp_path):
    port = free_port()
    with peer_at(port) as url, connect(url, token=TOKEN) as remote:
        assert TOKEN not in repr(remote)
        with pytest.raises(ServerError, match="may have taken effect"):
            remote.use("crash", log=str(tmp_path / "log"))
        with pytest.raises(ServerError, match="Could not connect"):
            remote.use("pid")
        with peer_at(port):
            assert remote.use("math_add", a=1, b=1) == 2
    assert (tmp_path / "log").read_text() == "ran\n"


def test_a_session_of_the_previous_revision_that_the_server_forgot_is_begun_again():
    port = free_port()
    with peer_at(port, "old") as url:
        remote = connect(url, token=TOKEN)
        before = remote.use("pid")
        assert remote.use("consult") == "decline"
    with peer_at(port, "old"), remote:
        assert remote.use("pid") != before


def test_a_url_is_a_source():
    with peer_at(free_port(), token="") as url:
        assert b"math_add" in subprocess.check_output([sys.executable, "-m", "toolhand", "schema", url])


def test_the_time_server_converts_a_time():
    with connect([sys.executable, "-m", "mcp_server_time"]) as clock:
        zones = {"source_timezone": "Asia/Tokyo", "target_timezone": "Asia/Kathmandu"}
        assert "05:45" in str(clock.use("convert_time", time="09:00", **zones))


def test_the_filesystem_server_writes_reads_and_refuses(tmp_path):
    (tmp_path / "dot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(8))
    with connect([need("mcp-server-filesystem"), tmp_path]) as files:
        files.use("write_file", path=str(tmp_path / "note.txt"), content="café")
        assert files.use("read_text_file", path=str(tmp_path / "note.txt")) == {"content": "café"}
        assert files.use("read_media_file", path=str(tmp_path / "dot.png")) == Image.open(tmp_path / "dot.png")
        with pytest.raises(ToolError, match="ENOENT"):
            files.use("read_text_file", path=str(tmp_path / "absent.txt"))


def test_the_everything_server_gives_each_kind_of_result(monkeypatch):
    monkeypatch.setenv("PRIVATE_WORD", "hush")
    with connect([need("mcp-server-everything"), "stdio"]) as everything:
        assert everything.use("echo", message="hi") == "Echo: hi"
        assert Image in map(type, everything.use("get-tiny-image"))
        assert everything.use("get-structured-content", location="Chicago")["humidity"] > 0
        assert "demo://" in everything.use("get-resource-links", count=2)
        assert "PRIVATE_WORD" not in everything.use("get-env")
        assert "declined" in everything.use("trigger-elicitation-request")
