"""The real local model drives the real browser."""

import pytest
from websites import Site, need_browser

from toolhand import Agent
from toolhand.toolbox import Browser

pytestmark = [pytest.mark.local, pytest.mark.timeout(1800)]  # the first may download the model


def test_the_local_model_opens_a_page_and_reports_a_fact():
    need_browser()
    with Site() as site, Browser(allow_private=True) as browser:
        url = site.page("<title>Lighthouse</title><h1>The lighthouse</h1><p>The tower has 217 steps.</p>")
        result = Agent("local", [browser]).run(f"Open {url} and tell me how many steps the tower has.")
    assert "217" in result.text, result.sources
