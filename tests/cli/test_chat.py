import os
import re
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from scripted import ChatFormat, Raw, Say, call, calls

termios = pytest.importorskip("termios")

ROWS, COLUMNS = 12, 100
NO_EXTRA = "sys.modules.update(rich=None, prompt_toolkit=None);"
REFUSAL = Raw({"error": {"message": "No such \x1b[2J model"}}, 400)


@pytest.fixture(autouse=True)
def _tools(write, tmp_path, monkeypatch):
    write(
        "tools.py",
        '''
        import os, sys, time
        from toolhand import action, current_call, observation

        @action(confirm=True)
        def refund(order: int) -> str:
            """Refund an order."""
            with open("refunds", "a") as file:
                file.write(f"{order};")
            return "Refunded" if order else os._exit(9)

        @observation
        def slow() -> str:
            current_call().report("half way")
            time.sleep(60)

        @observation
        def echo(text: str) -> str:
            print("printed", text)
            return text

        @observation
        def listen() -> str:
            return repr(sys.stdin.readline())
        ''',
    )
    Path("refunds").touch()
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "XDG_STATE_HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)


class Terminal:
    """The command, with a pseudo-terminal as its own."""

    def __init__(self, arguments, prelude):
        self.end, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
        code = f"import os, sys; os.login_tty(os.dup(0)); {prelude} from toolhand.cli import main; main()"
        self.process = subprocess.Popen([sys.executable, "-Pc", code, *arguments], stdin=theirs)
        os.close(theirs)
        self.ready = "\n> " if prelude else "\x1b[?2004h"
        self.output, self.seen = b"", 0

    def expect(self, text=None):
        wanted = (text or self.ready).encode()
        while (at := self.output.find(wanted, self.seen)) < 0:
            assert select.select([self.end], [], [], 60)[0], self.output[self.seen :]
            self.output += os.read(self.end, 65536)
        self.seen = at + len(wanted)

    def type(self, keys, until=None):
        os.write(self.end, keys.encode())
        self.expect(until)

    def leave(self):
        os.write(self.end, b"\x04")
        return self.process.wait(60)

    def lines(self):
        """What a terminal has on its screen and above it. Its cursor cannot go up past the screen."""
        rows, y, x = [""], 0, 0
        for number, verb, char in re.findall(r"\x1b\[([?\d;]*)(\w)|(.)", self.output.decode(), re.DOTALL):
            if verb == "A":
                y = max(y - int(number or 1), len(rows) - ROWS, 0)
            elif verb in ("C", "D") or char == "\b":
                x = max(x + int(number or 1) * (1 if verb == "C" else -1), 0)
            elif verb in ("J", "K"):
                rows[y:] = [rows[y][:x], *(row if verb == "K" else "" for row in rows[y + 1 :])]
            elif char == "\r":
                x = 0
            elif char == "\n":
                y += 1
                rows += [""] * (y == len(rows))
            elif char:
                rows[y], x = rows[y][:x].ljust(x) + char + rows[y][x + 1 :], x + 1
        return [row.rstrip() for row in rows if row.strip()]


@pytest.fixture
def command(server):
    return ["chat", "tools.py", "-m", "test-model", "--base-url", server.url]


@pytest.fixture
def start(command):
    started = []

    def start(*more, prelude="", until=None):
        started.append(terminal := Terminal([*command, *more], prelude))
        terminal.expect(until)
        return terminal

    yield start
    for terminal in started:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.end)


@pytest.fixture
def pipe(program, command):
    return lambda data, *more: subprocess.run([program, *command, *more], input=data, capture_output=True)


def prompts(server):
    return [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "user"]


def refunds():
    return Path("refunds").read_text()


def held(text, gates):
    """A reply that stops after each of these numbers of events, until that one's gate is set."""

    def events(request):
        for number, event in enumerate(ChatFormat().events(Say(text), request)):
            yield event
            if number in gates:
                gates[number].wait(60)

    return lambda request: Raw(events(request))


@pytest.mark.parametrize("prelude", ["", NO_EXTRA], ids=["full", "plain"])
def test_a_chat_outlasts_an_approval_a_ctrl_c_and_an_error(start, server, prelude):
    gate = threading.Event()
    server.script(call("refund", order=7), "It is done.", call("slow"), held("Once upon a time", {2: gate}))
    server.script(REFUSAL, "Still here.")
    chat = start(prelude=prelude)
    chat.type("Refund 7\r", "Run refund? [y/N] ")
    assert refunds() == ""
    chat.type("y\r")
    chat.type("Wait\r", "half way")
    chat.type("\x03")
    chat.type("Tell a story\r", "Once upo")
    chat.type("\x03")
    gate.set()
    chat.type("Fail\r")
    chat.type("/resume\r")
    screen = "\n".join(chat.lines())
    assert (chat.leave(), refunds(), prompts(server)) == (0, "7;", ["Refund 7", "Wait", "Tell a story", "Fail"])
    in_order = [
        'refund {"order": 7}',
        "It is done.",
        "Stopped.",
        "Once upo",
        "Stopped.",
        r"such \x1b[2J",
        "Still here.",
    ]
    assert re.search(".*".join(map(re.escape, in_order)), screen, re.DOTALL), screen
    assert screen.count('pip install ".[chat]"') == bool(prelude)
    assert termios.tcgetattr(chat.end)[3] & termios.ECHO


@pytest.mark.parametrize("prelude", ["", NO_EXTRA], ids=["full", "plain"])
def test_keys_typed_before_the_question_do_not_answer_it(start, server, prelude):
    server.script(call("refund", order=7), "Not refunded.")
    chat = start(prelude=prelude)
    chat.type("Refund 7\ry\r", "[y/N] ")
    chat.type("yesterday\r", "[y/N] ")
    chat.type("\r", "Not refunded.")
    assert refunds() == ""


def test_each_call_is_asked_about_and_ctrl_c_leaves_the_question_open(start, server):
    server.script(calls(call("refund", order=1), call("refund", order=2)), "One of two.")
    chat = start()
    chat.type("Refund both\r", "[y/N] ")
    chat.type("y\r", "[y/N] ")
    chat.type("\x03")
    chat.type("/resume\r", "[y/N] ")
    chat.type("n\r", "One of two.")
    assert refunds() == "1;"


def test_a_call_has_a_spinner_and_then_its_time(start, server):
    server.script(call("echo", text="hi"), call("slow"))
    chat = start()
    chat.type("Go\r", "half way")
    chat.expect("\x1b[?25h")
    assert re.fullmatch(
        r"  printed hi\n✓ echo\(text='hi'\)  .+s\n    hi\n[⠀-⣿] slow\(\)  \d+\.\d s\n  half way",
        "\n".join(chat.lines()[2:]),
    )


def test_an_answer_longer_than_the_screen_is_there_once(start, server):
    lines = [f"line {number:03} of the answer ...." for number in range(400)]
    text = "\n\n".join(lines[:20]) + "\n```\n" + "\n".join(lines[20:]) + "\n```"
    stops = (10, 50, 150, 300, 399)
    gates = {(text.index(lines[stop]) + len(lines[stop])) // 4 + 1: threading.Event() for stop in stops}
    server.script(held(text, gates))
    chat = start()
    os.write(chat.end, b"Go\r")
    for stop, gate in zip(stops, gates.values(), strict=True):
        chat.expect(lines[stop])
        gate.set()
    chat.expect()
    assert [line.strip() for line in chat.lines() if "line" in line] == lines
    assert b"\x1b[2J" not in chat.output


def test_text_from_a_model_or_a_tool_stays_text(start, server):
    text = "\x1b]0;title\x07 [red]a[/red] :smile: \x9b2J"
    server.script(call("echo", text=text), f"{text} &#x202e; [here](http://localhost/a) <b>b</b>\n\n✓ refund()")
    chat = start()
    chat.type("Go\r")
    shown = r"\x1b]0;title\x07 [red]a[/red] :smile: \x9b2J"
    assert not re.search("\x1b]|[\x07\x9b\u202e]", chat.output.decode())
    assert {f"  printed {shown}", f"    {shown}", "  ✓ refund()"} <= set(chat.lines())
    assert rf"  {shown} \u202e here (http://localhost/a) <b>b</b>" in chat.lines()


def test_lines_are_edited_and_kept_for_their_owner_alone(start, server):
    server.always = "Fine."
    chat = start()
    for keys in ("ac\x1b[Db\x05\x1b\rd\r", " secret\r", "dropped\x03"):
        chat.type(keys)
    assert (chat.leave(), prompts(server)) == (0, ["abc\nd", " secret"])
    chat = start()
    chat.type("\x1b[A", "abc")
    chat.type("\r")
    start("--no-history").type("unkept\r")
    history = Path("toolhand/history")
    assert (server.requests[2]["messages"][0]["content"], history.stat().st_mode & 0o777) == ("abc\nd", 0o600)
    assert not re.search("secret|unkept", history.read_text())


@pytest.mark.parametrize(
    ("keys", "runs", "told"),
    [("s\r", "0;", "may"), ("d\rRefunded once\r", "0;", "Refunded once"), ("r\r", "0;0;", None)],
)
def test_a_crashed_conversation_shows_its_last_turns_and_asks_what_happened(start, pipe, server, keys, runs, told):
    stored = ["--store", "agent.db", "--conversation", "ada"]
    server.script("First.", "Second.", "Third.", call("refund", order=0), "Settled.")
    assert pipe(b"One\nTwo\nThree\nRefund\n", *stored).returncode == 5
    chat = start(*stored, until="[y/N] ")
    assert chat.lines()[1:7] == ["> Two", "  Second.", "> Three", "  Third.", "> Refund", "- refund(order=0)"]
    os.write(chat.end, b"y\r")
    assert chat.process.wait(60) == 9
    chat = start(*stored, until="[d]one? ")
    chat.type("\r", "[d]one? ")
    chat.type("y\r", "[d]one? ")
    for line in keys.splitlines()[:-1]:
        chat.type(f"{line}\r", "return?")
    os.write(chat.end, keys.splitlines(keepends=True)[-1].encode())
    if told:
        chat.expect("Settled.")
        assert told in server.results()[-1]
    else:
        assert chat.process.wait(60) == 9
    assert refunds() == runs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_from_a_pipe_each_line_is_a_message_and_stdout_has_only_answers(pipe, server, encoding):
    server.script(call("listen"), "**One**", "Two", "Three")
    done = pipe("café\r\n\r\n/etc/hosts?\r\n//reset".encode(encoding))
    assert (done.returncode, done.stdout, server.results()) == (0, b"**One**\nTwo\nThree\n", ["''"])
    assert prompts(server) == ["café", "/etc/hosts?", "/reset"]


def test_from_a_pipe_only_a_command_with_the_calls_id_approves(pipe, server):
    server.script(call("refund", order=7), "Not done.", call("refund", order=8), "Done.")
    unapproved = pipe(b"Refund 7\n/approve\n/resume\ny\n")
    assert (unapproved.stdout, refunds(), b"refund is not run" in unapproved.stderr) == (b"Not done.\n", "", True)
    approved = pipe(b"Refund 8\n/approve call_1_0\n")
    assert (approved.returncode, approved.stdout, refunds()) == (0, b"Done.\n", "8;")


def test_from_a_pipe_a_failed_line_sets_the_exit_code_and_the_rest_go_on(pipe, server):
    server.script(REFUSAL, "Fine.")
    done = pipe(b"One\ncaf\xe9\n/nonsense\nTwo\n")
    assert (done.returncode, done.stdout, prompts(server)) == (3, b"Fine.\n", ["Two"])
    assert (b"not UTF-8" in done.stderr, b"no command /nonsense" in done.stderr) == (True, True)


def test_an_answer_that_a_full_disk_loses_ends_the_chat_with_one_line(program, command, server):
    server.script("Lost.")
    with open("/dev/full", "w") as full:
        done = subprocess.run([program, *command, "-q"], input=b"One\nTwo\n", stdout=full, stderr=subprocess.PIPE)
    assert done.stderr == b"Error: Could not write the output: No space left on device.\n"
    assert (done.returncode, prompts(server)) == (1, ["One"])


def test_a_recalled_turn_says_that_its_call_was_denied(pipe, server):
    stored = ["--store", "agent.db", "--conversation", "ada"]
    server.script(call("refund", order=7), "Very well.")
    pipe(b"Refund 7\n/deny call_1_0\n", *stored)
    assert b"refund: denied" in pipe(b"", *stored).stderr


def test_from_a_pipe_ctrl_c_ends_the_command(program, command, server):
    server.script(call("slow"))
    Path("lines").write_text("Wait\nNever sent\n")
    with open("lines") as lines, subprocess.Popen([program, *command], stdin=lines, stderr=subprocess.PIPE) as process:
        assert any(b"half way" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        process.stderr.read()
    assert (process.returncode, len(server.requests)) == (130, 1)


def test_commands_list_count_and_begin_again_without_deleting(pipe, server, toolhand):
    server.script(call("echo", text="a"), "One", "Two", "Three")
    done = pipe(b"A\nB\n/usage\n/tools\n/help\n/reset\nC\n/exit\nD\n", "-q", "--store", "a.db", "--conversation", "ada")
    assert {
        "Last turn:    1 request, 10 tokens in (2 cached), 5 out",
        "Conversation: 3 requests, 30 tokens in (6 cached), 15 out",
        "refund(order)  [action, asks first]",
        "echo(text)  [observation]",
        "/tools           List the tools",
    } <= set(done.stderr.decode().splitlines())
    assert (done.returncode, prompts(server)) == (0, ["C"])
    assert "Two" in toolhand("show", "ada", "--store", "a.db").stdout
