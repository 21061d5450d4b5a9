"""The command line, from a cold start to its exit."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.row import MAXRSS_UNIT, Row, Say, Trial, cue
from benchmarks.rows.tools import script, source


def run(trial: Trial, *arguments: str) -> str:
    began = perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        reap(trial, child, began, steps=1)
    return output


def reap(trial: Trial, child: subprocess.Popen, began: float, steps: int) -> None:
    _, status, usage = os.wait4(child.pid, 0)
    trial.record(usage.ru_utime + usage.ru_stime, perf_counter() - began, usage.ru_maxrss * MAXRSS_UNIT, steps)
    trial.note("wall ms", trial.figures["wall"] * 1e3)
    trial.check(status, 0)


def show_help(trial: Trial) -> None:
    trial.check(run(trial, "-m", "toolhand", "--help").split()[:2], ["Usage:", "toolhand"])


def ask(trial: Trial) -> None:
    with TemporaryDirectory() as folder:
        (file := Path(folder, "catalogues.py")).write_text(source(trial.size))
        said = run(trial, "-m", "toolhand", "ask", str(file), cue(0), "-m", "bench", "--base-url", trial.url)
    trial.check(said, "Found.\n")


def markdown(count: int) -> dict:
    """Half is prose, and half is one block of code."""
    prose = ["Some ", "**bold** ", "words ", "and ", "`code` ", "make ", "up ", "a ", "paragraph", ".\n\n"]
    code = ["total ", "= ", "add", "(1, 2)", "\n"]
    return {0: Say([*prose * (count // 20), "```python\n", *code * (count // 10), "```\nFinished."])}


def chat(trial: Trial) -> None:
    """One answer, drawn on a pseudo-terminal."""
    ours, theirs = os.openpty()
    options = ["-m", "bench", "--base-url", trial.url, "--no-history"]
    command = [sys.executable, "-m", "toolhand", "chat", "calculator", *options]
    env = {**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    os.write(ours, f"{cue(0)}\n/exit\n".encode())
    began, screen = perf_counter(), bytearray()
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as child:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # how Linux says that the child has gone
            while data := terminal.read(65536):
                screen += data
        reap(trial, child, began, trial.size)
    trial.check((b"Finished." in screen, b"**bold** words" in screen), (True, False))


ROWS = [
    Row("cli-python", lambda trial: trial.check(run(trial, "-c", "print(1)"), "1\n"), (1,), "start"),
    Row("cli-help", show_help, (1,), "start"),
    Row("cli-ask", ask, (10, 100), "start", lambda count: script(count, 1)),
    Row("cli-chat", chat, (5_000, 50_000), "piece", markdown, streamed=True),
]
