import asyncio
import contextlib
import io
import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import call

from toolhand import events
from toolhand.errors import LimitError
from toolhand.messages import Assistant, Call, Usage
from toolhand.result import Result, Source
from toolhand.verbose import Printer


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "40")
    return Terminal()


def shown(*steps, stream=None):
    stream = stream or io.StringIO()
    printer = Printer()
    with contextlib.redirect_stderr(stream):
        for step in steps:
            printer(step)
    return stream.getvalue()


def finished(content, error=None):
    return events.CallFinished("1", Source("read", {}, None, content, error), 0.002)


def unstyled(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def test_each_step_of_a_run_is_a_line():
    source = Source("add", {"a": 1, "b": 2}, 3, "3")
    assert shown(
        events.RunStarted("1 + 2?"),
        events.RequestStarted("tiny", 1),
        events.Waiting(2, "rate limit"),
        events.Thought("I should"),
        events.Thought(" add."),
        events.ReplyReceived(Assistant("Adding.", (Call("1", "add", source.arguments),)), 1.5),
        events.CallStarted("1", "add", source.arguments),
        events.CallProgress("1", "add", "carrying"),
        events.CallFinished("1", source, 0.0004),
        finished("", "OSError: no disk"),
        events.TextDelta("It is 3."),
        events.RunFinished(Result("It is 3.", 3, [source], Usage(2, 1000, 20)), 3),
        events.RunFailed(LimitError("too many calls"), 4),
    ).splitlines() == [
        "prompt  1 + 2?",
        "request #1 to tiny",
        "wait    2.00 s: rate limit",
        "thought I should add.",
        "reply   1 call in 1.50 s",
        "says    Adding.",
        "call    add(a=1, b=2)",
        "working add: carrying",
        "result  add in 0.4 ms: 3",
        "error   read in 2.0 ms: OSError: no disk",
        "answer  It is 3.",
        "done    in 3.00 s: 2 requests, 1 call, 1,020 tokens",
        "failed  after 4.00 s: LimitError: too many calls",
    ]


def test_a_nested_agents_steps_are_indented():
    assert shown(events.RunStarted("a\nb", depth=2)) == "    prompt  a\n          | b\n"


def test_long_values_are_shortened_but_the_answer_is_whole():
    call = shown(events.CallStarted("1", "write", {"text": "x" * 10_000, "path": "a.txt"}))
    assert len(call) < 250
    assert "more characters), path='a.txt')" in call
    assert shown(finished("line\n" * 1000)).count("\n") < 15
    assert "y" * 10_000 in shown(events.RunFinished(Result("y" * 10_000, None, [], Usage()), 1))


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(categories=["Cc", "Cs", "Zl", "Zp"]) | st.sampled_from("answer \r\n\u202e\u2066")))
def test_no_text_controls_the_terminal_or_passes_for_a_step(text):
    for step in (
        events.RunStarted(text),
        events.RequestStarted(text, 1),
        events.CallStarted("1", text, {text: text}),
        finished(text),
        finished("", text),
        events.RunFailed(ValueError(text), 1),
    ):
        output = shown(step)
        assert all(line.startswith("      |") for line in output.splitlines()[1:])
        assert {each for each in output if unicodedata.category(each) in ("Cc", "Cs", "Cf")} <= {"\n", "\t"}


def test_a_terminal_gets_colour_but_no_escape_or_markup_from_a_tool(terminal):
    output = shown(events.RunStarted("[red]a[/red] :smile: \x1b[2J"), stream=terminal)
    assert output != unstyled(output)
    assert unstyled(output) == "prompt  [red]a[/red] :smile: \\x1b[2J\n"


def test_a_long_line_cannot_wrap_into_a_step_on_a_terminal(terminal):
    lines = unstyled(shown(events.RunStarted("x" * 32 + "answer  42"), stream=terminal)).splitlines()
    assert lines == ["prompt  " + "x" * 32, "      | answer  42"]


def test_wide_characters_are_wrapped_by_the_cells_that_they_take(terminal):
    output = unstyled(shown(events.RunStarted("a" + "東" * 40), stream=terminal))
    assert output.count("東") == 40
    assert max(len(line) + line.count("東") for line in output.splitlines()) <= 40


def test_no_color_makes_a_terminal_plain(terminal, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    assert shown(events.RunStarted("Hi"), stream=terminal) == "prompt  Hi\n"


def test_a_step_starts_a_new_line_after_text_streamed_to_the_same_terminal(terminal):
    with contextlib.redirect_stdout(terminal):
        assert unstyled(shown(events.TextDelta("Hi"), events.RunStarted("a"), stream=terminal)) == "\nprompt  a\n"


def test_verbose_shows_a_real_runs_steps_on_stderr(server, go, capsys):
    def add(a: int, b: int):
        return a + b

    server.script(call("add", a=1, b=2), "It is 3.")
    go(server.agent([add], verbose=True), "1 + 2?")
    printed = capsys.readouterr()
    labels = " ".join(line.split()[0] for line in printed.err.splitlines())
    assert (printed.out, labels) == ("", "prompt request reply call result request reply answer done")


def test_what_the_encoding_lacks_is_escaped():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="latin-1")
    with contextlib.redirect_stderr(stream):
        Printer()(events.RunStarted("café 東"))
    assert stream.buffer.getvalue().strip() == b"prompt  caf\xe9 \\u6771"


def test_a_closed_stderr_does_not_stop_the_printer():
    printer, closed, later = Printer(), io.StringIO(), io.StringIO()
    closed.close()
    for stream in (closed, None, later):
        with contextlib.redirect_stderr(stream):
            printer(events.RunStarted("Hi"))
    assert later.getvalue() == "prompt  Hi\n"


def test_threads_do_not_split_each_others_steps(capsys):
    printer = Printer()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(printer, [events.RunStarted(f"{n}\n{n}") for n in range(200)]))
    steps = re.findall(r"prompt  (\d+)\n      \| \1\n", capsys.readouterr().err)
    assert sorted(map(int, steps)) == list(range(200))


def test_tasks_keep_their_thoughts_apart(capsys):
    printer = Printer()

    async def think(word):
        for letter in word:
            printer(events.Thought(letter))
            await asyncio.sleep(0)
        printer(events.TextDelta("."))

    async def both():
        await asyncio.gather(think("left"), think("right"))

    asyncio.run(both())
    assert capsys.readouterr().err == "thought left\nthought right\n"
