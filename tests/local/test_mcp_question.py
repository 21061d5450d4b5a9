"""The recommended model answers with a third party's MCP server."""

import sys

import pytest

from toolhand import Agent
from toolhand.mcp import connect

pytestmark = [pytest.mark.local, pytest.mark.timeout(1800)]  # the first may download the model


def test_the_model_converts_a_time_with_the_time_server():
    with Agent("local", [connect([sys.executable, "-m", "mcp_server_time"])]) as agent:
        result = agent.run("When it is 09:00 in Asia/Tokyo, what time is it in Asia/Kathmandu?")
    assert "convert_time" in [source.name for source in result.sources]
    assert "5:45" in result.text
