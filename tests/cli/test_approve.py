import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from scripted import call


@pytest.fixture(autouse=True)
def _tools(write):
    write(
        "tools.py",
        """
        import os
        from toolhand import action

        @action(confirm=True)
        def refund(order: int, note: str = "") -> str:
            with open("refunds", "a") as file:
                file.write(f"{order};")
            return "Refunded" if order else os._exit(9)
        """,
    )
    Path("refunds").touch()


@pytest.fixture
def model(server):
    return ["-m", "test-model", "--base-url", server.url]


@pytest.fixture
def ask(toolhand, model):
    return lambda *more: toolhand("ask", "tools.py", "Refund it", *model, *more)


def test_in_a_pipe_it_pauses_and_prints_the_command_that_answers(toolhand, server, ask):
    server.script(call("refund", order=7, note="\x1b[2J"), "Done")
    paused = ask("--store", "agent.db", "--system", "It's a shop")
    assert (paused.returncode, paused.stdout, "\x1b" in paused.stderr) == (5, "", False)
    [command] = [shlex.split(line)[1:] for line in paused.stderr.splitlines() if "toolhand approve" in line]
    first, second = toolhand(*command), toolhand(*command)
    assert (first.returncode, first.stdout, second.returncode) == (0, "Done\n", 6)
    assert Path("refunds").read_text() == "7;"
    assert server.requests[1]["messages"][0]["content"] == "It's a shop"


def test_with_no_store_a_pause_says_that_one_is_needed(server, ask):
    server.script(call("refund", order=7))
    paused = ask("--json")
    report = json.loads(paused.stdout)
    assert (paused.returncode, report["status"], report["text"], report["pending"][0]["name"]) == (
        5,
        "paused",
        None,
        "refund",
    )
    assert "--store" in paused.stderr


def test_a_conversation_goes_on_and_is_shown_and_deleted(toolhand, server, ask, model, monkeypatch):
    monkeypatch.setenv("TOOLHAND_STORE", "agent.db")
    server.script("Which order?", call("refund", order=7), "Not refunded")
    ask("--conversation", "ada")
    [pending] = json.loads(ask("--conversation", "ada", "--json").stdout)["pending"]
    assert toolhand("show").stdout.split()[:2] == ["ada", "paused"]
    assert json.loads(toolhand("show", "ada", "--json").stdout)["pending"] == [pending]
    assert toolhand("approve", "tools.py", "ada", "--deny", pending["id"], *model).stdout == "Not refunded\n"
    labels = [line.split()[0] for line in toolhand("show", "ada").stdout.splitlines()]
    assert labels == ["prompt", "answer", "prompt", "call", "decided", "error", "answer"]
    assert toolhand("show", "ada", "--delete").returncode == 0
    assert (toolhand("show", "--json").stdout, Path("refunds").read_text()) == ("[]\n", "")


def test_an_action_that_died_is_answered_with_what_it_did(toolhand, server, ask, model):
    server.script(call("refund", order=0), "Done")
    approve = ["approve", "tools.py", "ada", *model, "--store", "agent.db", "--json"]
    [pending] = json.loads(ask("--store", "agent.db", "--conversation", "ada", "--json").stdout)["pending"]
    assert toolhand(*approve, pending["id"]).returncode == 9
    assert toolhand(*approve, pending["id"]).returncode == 6
    [unknown] = json.loads(toolhand(*approve).stdout)["pending"]
    assert json.loads(toolhand(*approve, "--result", unknown["id"], '{"ok": 1}').stdout)["output"] == {"ok": 1}
    assert (unknown["reason"], Path("refunds").read_text()) == ("unknown_outcome", "0;")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["show"], "--store"),
        (["show", "--store", "absent.db"], "absent.db"),
        (["show", "--store", "tools.py"], "tools.py"),
        (["approve", "tools.py", "ada", "--store", "absent.db"], "absent.db"),
        (["ask", "tools.py", "Hi", "--conversation", "ada"], "--store"),
    ],
)
def test_a_store_that_is_missing_or_wrong_is_named_and_not_made(toolhand, command, words):
    done = toolhand(*command)
    assert (done.returncode, words in done.stderr, sorted(os.listdir())) == (2, True, ["refunds", "tools.py"])


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs pseudo-terminals")
@pytest.mark.parametrize(("typed", "refunds"), [(b"y\n", "7;"), (b"\n", "")])
def test_on_a_terminal_it_asks(program, server, model, typed, refunds):
    server.script(call("refund", order=7), "Done")
    ours, theirs = os.openpty()
    command = [program, "ask", "tools.py", "Refund", *model]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        screen = b""
        while b"Run it?" not in screen:
            screen += os.read(ours, 1024)
        os.write(ours, typed)
        assert process.stdout.read() == b"Done\n"
    for end in (ours, theirs):
        os.close(end)
    assert (b'refund {"order": 7}' in screen, Path("refunds").read_text()) == (True, refunds)
