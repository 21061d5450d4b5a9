"""Each example runs on the real local model, in this process, so that the model loads once."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

pytestmark = [pytest.mark.local, pytest.mark.timeout(1800)]  # the first may download the model
EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TOOLHAND_MODEL", raising=False)
    monkeypatch.setattr("sys.argv", ["example"])
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda name: runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_the_calculator_remembers_across_the_four_call_styles(run, capsys):
    chat = run("calculator_chat.py")["chat"]
    results = [(message.name, message.content) for message in chat.messages if message.role == "tool"]
    assert results == [("multiply", "456706129"), ("add", "456706130"), ("multiply", "363"), ("add", "405")]
    printed = capsys.readouterr().out.replace(",", "")
    assert all(number in printed for _, number in results)


def test_the_persona_gives_its_name_and_still_calculates(run, capsys):
    run("persona.py")
    printed = capsys.readouterr().out.replace(",", "")
    assert "Marlow" in printed
    assert "3000" in printed


def test_ask_creates_the_file(run, tmp_path):
    result = run("create_file.py")["result"]
    assert result.output == Path("shopping.txt")
    assert (tmp_path / "shopping.txt").read_text().strip() == "eggs, flour, milk"


def test_the_output_is_the_dataframe_itself(run):
    output = run("dataframe.py")["result"].output
    assert isinstance(output, pd.DataFrame)
    assert list(output["name"]) == ["Go", "Rust"]


def test_the_copilot_reads_its_answer_from_the_database(run):
    result = run("sqlite_copilot.py")["result"]
    assert [row["price"] for row in result.output] == [49]
    assert "49" in result.text
