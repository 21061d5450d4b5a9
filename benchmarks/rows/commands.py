"""The command line, from a cold start to its exit."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.row import MAXRSS_UNIT, Row, Trial, cue
from benchmarks.rows.tools import script, source


def run(trial: Trial, *arguments: str) -> str:
    began = perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    trial.record(usage.ru_utime + usage.ru_stime, perf_counter() - began, usage.ru_maxrss * MAXRSS_UNIT, steps=1)
    trial.note("wall ms", trial.figures["wall"] * 1e3)
    trial.check(status, 0)
    return output


def show_help(trial: Trial) -> None:
    trial.check(run(trial, "-m", "toolhand", "--help").split()[:2], ["Usage:", "toolhand"])


def ask(trial: Trial) -> None:
    with TemporaryDirectory() as folder:
        (file := Path(folder, "catalogues.py")).write_text(source(trial.size))
        said = run(trial, "-m", "toolhand", "ask", str(file), cue(0), "-m", "bench", "--base-url", trial.url)
    trial.check(said, "Found.\n")


ROWS = [
    Row("cli-python", lambda trial: trial.check(run(trial, "-c", "print(1)"), "1\n"), (1,), "start"),
    Row("cli-help", show_help, (1,), "start"),
    Row("cli-ask", ask, (10, 100), "start", lambda count: script(count, 1)),
]
