"""The official MCP conformance suite, in server mode, against `toolhand serve`."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from programs import need, served

TOOLS = Path(__file__).with_name("conformance_tools.py")
# Only tools are served. Matched against a check's scenario and its id, so that `caching` still counts for tools/list.
NOT_OFFERED = re.compile(r"prompts|resource(s|-not-found)|completion|non-tool-request")
# Advice for streams that can be resumed, which the current revision has dropped.
NOT_TAKEN = {"server-sse-priming-event", "server-sse-retry-field"}


@pytest.mark.parametrize(("revision", "scenarios"), [("2025-11-25", 21), ("2026-07-28", 28)])
def test_every_check_that_applies_passes(revision, scenarios, tmp_path):
    suite = need("conformance")
    with served(TOOLS, "--http", "0") as (url, _):
        options = ["--url", url, "--suite", "all", "--spec-version", revision, "--output-dir", tmp_path]
        done = subprocess.run([suite, "server", *options], capture_output=True, text=True)
    reports = [path for path in tmp_path.glob("*/checks.json") if not NOT_OFFERED.search(path.parent.name)]
    assert len(reports) == scenarios, f"The suite needs Node 22 or newer. {done.stderr[-2000:]}"
    checks = [check for path in reports for check in json.loads(path.read_text())]
    faults = {check["id"]: check.get("errorMessage") for check in checks if check["status"] in ("FAILURE", "WARNING")}
    assert {id: why for id, why in faults.items() if not (NOT_OFFERED.search(id) or id in NOT_TAKEN)} == {}
