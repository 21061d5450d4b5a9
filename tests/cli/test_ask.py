import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from importlib.metadata import version

import pytest
from scripted import Raw, Say, call, calls, sse

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and pseudo-terminals")


@pytest.fixture(autouse=True)
def _tools(write):
    write(
        "tools.py",
        """
        import os, sys, time
        def add(a: int, b: int) -> int:
            return a + b
        def noisy():
            print("from print")
            os.write(1, b"from the descriptor\\n")
            return {"set": {1}, "nan": float("nan"), "object": object()}
        def hang():
            print("hanging", flush=True)
            time.sleep(100)
        def leave():
            sys.exit(0)
        """,
    )


@pytest.fixture
def args(server):
    return ["ask", "tools.py", "What is 2 + 3?", "-m", "test-model", "--base-url", server.url]


def delta(text, finish=None):
    return sse({"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish}]})


def test_the_answer_goes_to_stdout_and_the_steps_to_stderr(toolhand, server, args):
    server.script(Say("Let me see.", [("add", {"a": 2, "b": 3})]), "It is five.")
    done = toolhand(*args, "--system", "Be brief.")
    assert (done.returncode, done.stdout) == (0, "It is five.\n")
    assert "call    add(a=2, b=3)" in done.stderr
    assert "five" not in done.stderr
    assert server.requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}
    assert server.results() == ["5"]


def test_quiet_shows_no_steps(toolhand, server, args):
    server.script(call("add", a=2, b=3), "5")
    done = toolhand(*args, "-q")
    assert (done.stdout, done.stderr) == ("5\n", "")


def test_an_answer_is_escaped_in_a_pipe_and_exact_in_json(toolhand, server, args, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    server.always = "\x1b[2Jcafé\rx"
    assert toolhand(*args).stdout == "\\x1b[2Jcaf\\xe9\\rx\n"
    assert json.loads(toolhand(*args, "--json").stdout)["text"] == server.always


def test_json_holds_any_output_whatever_a_tool_prints(toolhand, server, args):
    server.script(call("add", a=2, b=3), call("noisy"), "Done.")
    done = toolhand(*args, "--json")
    result = json.loads(done.stdout)
    assert (result["status"], result["text"]) == ("done", "Done.")
    assert result["output"] == {"set": [1], "nan": "NaN", "object": "<object object>"}
    assert result["sources"][0] == {
        "name": "add",
        "arguments": {"a": 2, "b": 3},
        "output": 5,
        "content": "5",
        "error": None,
    }
    assert result["usage"] == {"requests": 3, "input_tokens": 30, "output_tokens": 15, "cached_tokens": 6}
    assert "from print\nfrom the descriptor\n" in done.stderr


def test_the_server_gets_its_own_key_and_no_vendors(toolhand, server, args, monkeypatch):
    server.always = "Hi."
    monkeypatch.setenv("OPENAI_API_KEY", "vendor-key")
    toolhand(*args)
    monkeypatch.setenv("TOOLHAND_API_KEY", "own-key")
    toolhand(*args)
    assert [headers.get("Authorization") for headers in server.headers] == [None, "Bearer own-key"]


def test_the_environment_may_name_the_servers_model(toolhand, server, monkeypatch):
    server.script("Hi.")
    monkeypatch.setenv("TOOLHAND_MODEL", "from-environment")
    toolhand("ask", "tools.py", "Hi", "--base-url", server.url)
    assert server.requests[0]["model"] == "from-environment"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["tools.py", "Hi"], "No model is named"),
        (["tools.py", "Hi", "--base-url", "URL"], "Add -m NAME"),
        (["tools.py", "Hi", "-m", "groq:any"], "GROQ_API_KEY"),
        (["tools.py", " ", "-m", "any", "--base-url", "URL"], "empty"),
        (["absent.py", "Hi"], "absent.py does not exist"),
        (["tools.py"], "Missing argument 'TEXT'"),
    ],
)
def test_bad_input_is_one_message_in_text_or_json(toolhand, server, given, message):
    given = [server.url if each == "URL" else each for each in given]
    done = toolhand("ask", *given)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count(message) == 1
    assert "Traceback" not in done.stderr
    done = toolhand("ask", *given, "--json")
    assert done.returncode == 2
    assert message in json.loads(done.stdout)["error"]["message"]
    assert not server.requests


def test_a_refused_key_is_the_models_failure_and_says_where_the_key_goes(toolhand, server, args):
    server.script(call("add", a=2, b=3), Raw({"error": {"message": "Who are you?\x1b[2J"}}, 401))
    done = toolhand(*args, "--json")
    failure = json.loads(done.stdout)
    assert (done.returncode, failure["status"], failure["text"]) == (3, "failed", None)
    assert (failure["error"]["kind"], failure["error"]["http_status"]) == ("auth", 401)
    assert [source["output"] for source in failure["sources"]] == [5]
    assert done.stderr.count("Who are you?") == 1
    assert "\x1b" not in done.stderr
    assert "TOOLHAND_API_KEY" in done.stderr


def test_an_unreachable_server_is_named(toolhand):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # bound and not listening, so it refuses
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        done = toolhand("ask", "tools.py", "Hi", "-q", "-m", "any", "--base-url", f"http://{address}/v1")
    assert done.returncode == 3
    assert address in done.stderr
    assert "Traceback" not in done.stderr


def test_a_pipe_gets_nothing_of_a_cut_off_answer(toolhand, server, args):
    server.always = Say("It is fi", finish="length")
    done = toolhand(*args)
    assert (done.returncode, done.stdout) == (3, "")


def test_a_limit_has_its_own_exit_code(toolhand, server, args):
    server.always = call("add", a=2, b=3)
    assert toolhand(*args, "--max-calls", "2").returncode == 4
    assert server.results() == ["5", "5"]


def test_a_tool_that_exits_does_not_pass_for_success(toolhand, server, args):
    server.always = call("leave")
    done = toolhand(*args, "--json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["status"] == "failed"


@posix
def test_ctrl_c_exits_with_130_and_reports_the_calls_that_ran(program, server, args):
    server.script(calls(call("add", a=2, b=3), call("hang")))
    with subprocess.Popen(
        [program, *args, "-q", "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as process:
        assert process.stderr.readline() == b"hanging\n"
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate()
    assert (process.returncode, stderr) == (130, b"Error: Interrupted.\n")
    assert json.loads(stdout)["sources"][0]["output"] == 5


@posix
def test_a_terminal_gets_the_answer_as_it_comes_and_only_once(program, server, args, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    seen = threading.Event()

    def chunks():
        yield delta("Early\x1b[2J\r")
        yield delta("\nlate" if seen.wait(30) else "\nnot streamed", "stop") + sse("[DONE]")

    server.script(Raw(chunks()))
    ours, theirs = os.openpty()
    screen = b""
    with subprocess.Popen([program, *args], stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # Linux ends it with EIO
            while data := terminal.read(1024):
                screen += data
                if b"Early" in screen:
                    seen.set()
    lines = [line.rstrip("\r") for line in screen.decode().split("\n")]
    assert process.returncode == 0
    assert lines[2:4] == ["Early\\x1b[2J", "late"]
    assert screen.count(b"late") == 1


def test_python_m_is_the_same_program():
    done = subprocess.run([sys.executable, "-m", "toolhand", "--version"], capture_output=True, text=True)
    assert done.stdout == f"toolhand {version('toolhand')}\n"


def test_help_loads_no_heavy_library(toolhand, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = toolhand("ask", "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Exit codes" in done.stdout
    assert "click" in imported
    assert not imported & {"rich", "urllib3", "aiohttp", "numpy", "jsonschema"}
