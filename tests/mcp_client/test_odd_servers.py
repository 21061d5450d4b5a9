"""Servers that misbehave, the life of their processes, and files of servers."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from programs import until

from toolhand import ArgumentError, UsageError
from toolhand.mcp import connect
from toolhand.mcp.client import ServerError

ODD = [sys.executable, str(Path(__file__).with_name("odd_peer.py"))]


def running():
    alive = []
    for pid in map(int, Path("pids").read_text().split() if Path("pids").exists() else ()):
        try:
            os.kill(pid, 0)
            alive.append(pid)
        except ProcessLookupError:
            pass
    return alive


@pytest.fixture(autouse=True)
def no_process_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not running()


def entry(mode, **more):
    return {"command": ODD[0], "args": [ODD[1], mode], **more}


def servers_file(key="mcpServers", **servers):
    Path("my servers.json").write_text(json.dumps({key: servers}), encoding="utf-8-sig")
    return "my servers.json"


def names(tool):
    return [each["function"]["name"] for each in tool.json_schema()]


def test_pages_are_followed_and_awkward_names_reach_their_own_tools():
    with connect([*ODD, "pages"]) as remote:
        assert [json.loads(remote.use(name))[0] for name in names(remote)] == ["a.b", "a_b", "9" * 100, "close"]
        assert all(len(name) <= 64 and name.isidentifier() for name in names(remote))
    with pytest.raises(UsageError, match="closed"):
        remote.use("a.b")


def test_an_unusable_schema_warns_and_its_tool_still_works():
    with pytest.warns(UserWarning, match="unusable schema") as heard:
        remote = connect([*ODD, "schemas"])
    with remote:
        assert [json.loads(remote.use(name, n=1))[1] for name in names(remote)] == [{"n": 1}] * 3
        with pytest.raises(ArgumentError):
            remote.use("untyped", n="many")
    assert len(heard) == 2


def test_no_shell_reads_a_command():
    with connect(f"{shlex.join(ODD)} plain 'two words' $HOME ; *.json") as remote:
        assert json.loads(remote.use("echo"))[3] == ["two words", "$HOME", ";", "*.json"]


@pytest.mark.parametrize(
    ("mode", "seconds", "words"),
    [("dies", 60, "exited"), ("hangs", 2, "within 2 s"), ("junk", 60, "not an MCP"), ("endless", 60, "1,000 pages")],
)
def test_a_server_that_fails_to_start_is_explained_with_its_stderr(mode, seconds, words):
    with pytest.raises(ServerError, match=f"(?s){words}.*starting in mode {mode}"):
        connect([*ODD, mode], connect_timeout=seconds)


def test_a_missing_program_or_folder_is_named():
    with pytest.raises(ServerError, match="no-such-server cannot be started"):
        connect("no-such-server --token hush")
    with pytest.raises(ServerError, match="nowhere, is not a folder"):
        connect([*ODD, "plain"], cwd="nowhere")


def test_a_garbled_result_is_an_error_and_the_server_goes_on():
    with connect([*ODD, "garbled"]) as remote:
        with pytest.raises(ServerError, match=r"not valid MCP.*may have taken effect"):
            remote.use("garbled")
        assert "echo" in remote.use("echo")


def test_a_server_that_died_between_calls_is_started_again():
    with connect([*ODD, "plain"]) as remote:
        os.kill(running()[0], signal.SIGKILL)
        until(lambda: not running(), 30)
        time.sleep(0.5)
        assert "echo" in remote.use("echo")


def test_a_server_ends_when_its_tool_is_dropped():
    remote = connect([*ODD, "plain"])
    assert running()
    del remote
    until(lambda: not running(), 30)


def test_a_server_that_lingers_ends_with_the_program():
    program = f"from toolhand.mcp import connect; kept = connect({[*ODD, 'lingers']}); print(kept.use('echo'))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr, running()) == (0, "", [])


@pytest.mark.parametrize(
    ("where", "options"),
    [
        ("", {}),
        ("server 'open", {}),
        (7, {}),
        ("KEY=hush server", {}),
        ("ftp://127.0.0.1/hush", {}),
        ("server", {"token": "hush"}),
        ("server", {"env": {"N": 1}}),
        ("server", {"timeout": 0}),
        ("server", {"confirm": "all"}),
        ("http://127.0.0.1:port/mcp", {}),
        ("absent.json", {}),
    ],
)
def test_bad_arguments_are_refused_without_showing_keys(where, options):
    with pytest.raises(UsageError) as caught:
        connect(where, **options)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize("key", ["mcpServers", "servers"])
def test_a_file_joins_its_servers_and_prefixes_only_the_names_that_clash(key, monkeypatch):
    monkeypatch.setenv("GREETING", "hello")
    left = entry("one", env={"WORD": "${GREETING} ${ABSENT_NAME:-there}"})
    with connect(servers_file(key, left=left, right=entry("two"), off=entry("dies", disabled=True))) as remote:
        assert names(remote) == ["left_echo", "one", "right_echo", "two"]
        assert json.loads(remote.use("left_echo"))[:3] == ["echo", {}, "hello there"]


def test_one_failing_server_is_named_and_closes_the_others():
    with pytest.raises(ServerError, match="server broken: it exited"):
        connect(servers_file(good=entry("one"), broken=entry("dies")))


@pytest.mark.parametrize(
    ("server", "words"),
    [(entry("${ABSENT_NAME}"), "ABSENT_NAME"), ({}, "either"), ({"command": "x", "args": "y"}, "args"), (3, "object")],
)
def test_a_faulty_entry_is_named(server, words):
    with pytest.raises(UsageError, match=f"'mine'.*{words}"):
        connect(servers_file(mine=server))


def test_a_file_of_servers_is_a_source():
    command = [sys.executable, "-m", "toolhand", "schema", servers_file(only=entry("one"))]
    assert [each["function"]["name"] for each in json.loads(subprocess.check_output(command))] == ["echo", "one"]
    servers_file(only=entry("dies"))
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode
    assert "starting in mode dies" in done.stderr
    assert "Traceback" not in done.stderr
