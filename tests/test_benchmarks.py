"""The benchmarks run and check their answers. Nothing here depends on how long they take."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the benchmarks need Linux or macOS")

ROOT = Path(__file__).parent.parent
ADDED = """
from benchmarks.row import Row, Say, Skip, cue

def absent(trial):
    raise Skip("needs a program")

def wrong(trial):
    with trial.timed():
        trial.check(trial.agent([]).run(cue("hi")).text, "Hello.")

ROWS = [Row("new-absent", absent, (1,), "run"), Row("new-wrong", wrong, (1,), "run", lambda _: {"hi": Say(["Bye."])})]
"""


def bench(folder, report, *names):
    command = [sys.executable, "-m", "benchmarks", "--quick", "--json", str(report), *names]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done, {name: outcomes[0] for name, outcomes in json.loads(report.read_text()).items()}


def test_a_row_of_each_kind_and_dialect_gets_its_answers(tmp_path):
    names = ["loop-stream/anthropic", "long-healed/gemini", "argument/openai-responses", "tools-build/react"]
    names += ["concurrent", "cli-ask"]
    done, rows = bench(ROOT, tmp_path / "out.json", *names)
    assert done.returncode == 0, done.stderr
    assert rows.keys() >= set(names)
    assert all(rows[name]["sent"] and rows[name]["peak"] for name in names)


def test_a_new_module_is_found_and_its_rows_may_skip_or_fail(tmp_path):
    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "benchmarks" / "rows" / "added.py").write_text(ADDED)
    done, rows = bench(tmp_path, tmp_path / "out.json", "new")
    assert done.returncode == 1
    assert rows["new-absent"]["skipped"] == "needs a program"
    assert "expected 'Hello.', got 'Bye.'" in rows["new-wrong"]["failed"]
