import json
import os
import subprocess
import sys

import pytest


@pytest.fixture
def schema(tmp_path):
    site = tmp_path / "site"
    (site / "tide_table-1.0.dist-info").mkdir(parents=True)
    (site / "tide_table-1.0.dist-info/METADATA").write_text("Name: tide-table\nVersion: 1.0\n")
    points = "tide-table = tides\nebb = tides:low\ncalculator = tides\ntwice = tides:low\nTwice = tides:high\n"
    (site / "tide_table-1.0.dist-info/entry_points.txt").write_text(f"[toolhand.tools]\n{points}")
    (site / "tides.py").write_text("def high(): ...\ndef low(): ...\n")

    def schema(source):
        command, env = [sys.executable, "-m", "toolhand", "schema", source], {**os.environ, "PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        return done.stderr if done.returncode else [tool["function"]["name"] for tool in json.loads(done.stdout)]

    return schema


def test_an_installed_tools_name_is_a_source_however_it_is_spelled(schema):
    assert schema("Tide_Table") == ["high", "low"]
    assert schema("ebb") == ["low"]
    assert "tides:high, tides:low" in schema("twice")


def test_the_users_files_and_the_toolbox_come_before_an_installed_tool(schema, tmp_path):
    (tmp_path / "ebb.py").write_text("def mine(): ...\n")
    assert schema("ebb") == ["mine"]
    assert schema("calculator") == ["calculator"]
