import itertools
import runpy
import time
import traceback
from pathlib import Path

import pytest
from scripted import Raw, call
from services import Site

from toolhand import ToolhandError, UsageError
from toolhand.toolbox import WebSearch, Wikipedia

KEY = "tvly-not-a-real-key"
URL = "https://example.org/?a=1&copy=2"
HIT = {"title": "A &amp; B", "url": URL, "content": "<b>vector</b><int> is<br>&lt;b&gt;\x1b it&#x27;s"}
FOUND = [{"title": "A & B", "url": URL, "snippet": "vector<int> is <b> it's"}]


@pytest.fixture
def site():
    with Site() as site:
        yield site


def test_tavily_is_asked_with_a_key_or_without(site):
    site.always = {"results": [HIT]}
    for key in (None, KEY):
        assert WebSearch(api_key=key, base_url=site.url).search_web("a b") == FOUND
    assert (site.paths[0], site.requests[0]) == ("/search", {"query": "a b", "max_results": 5})
    sent = [(headers["x-tavily-access-mode"], headers["authorization"]) for headers in site.headers]
    assert sent == [("keyless", None), (None, f"Bearer {KEY}")]


def test_brave_is_asked_in_its_own_way(site):
    site.script({"web": {"results": [{"title": HIT["title"], "url": URL, "description": HIT["content"]}]}}, {})
    search = WebSearch("brave", api_key=KEY, base_url=site.url)
    assert search.search_web("é&count=9", 2) == FOUND
    assert (site.paths[0], site.requests[0]) == ("/res/v1/web/search", {"q": "é&count=9", "count": "2"})
    assert site.headers[0]["x-subscription-token"] == KEY
    assert search.search_web("nothing").startswith("No results")


def test_searxng_is_cut_to_size_and_tells_of_failed_engines(site):
    site.script({"results": [{"url": None}, HIT, HIT]}, {"results": [], "unresponsive_engines": [["bing", "timeout"]]})
    search = WebSearch("searxng", base_url=site.url.replace("//", "//me:secret@"))
    assert search.search_web("a", 1) == FOUND
    assert "bing" in search.search_web("a")
    assert site.headers[0]["authorization"] == "Basic bWU6c2VjcmV0"
    assert "secret" not in repr(search)


def test_the_environment_picks_the_provider_and_its_keys_stay_at_home(site, monkeypatch):
    assert WebSearch().provider == "tavily"
    site.always = {"results": []}
    for provider in ("brave", "tavily"):
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
        assert WebSearch().provider == provider
        WebSearch(provider, base_url=site.url).search_web("a")
        assert KEY not in f"{site.headers[-1]}{WebSearch()!r}"


@pytest.mark.parametrize(
    ("provider", "reply", "words"),
    [
        ("tavily", Raw({"detail": {"error": f"Bad {KEY}"}}, 401), r"Bad \*\*\*.*TAVILY_API_KEY"),
        ("tavily", Raw({}, 432), "plan's limit"),
        ("tavily", Raw({"error": {"message": "Cap", "retry_after_seconds": 900}}, 429), "Cap.*900 s.*TAVILY_API_KEY"),
        ("brave", Raw({}, 429, {"Retry-After": "0"}), "rate limit"),
        ("brave", Raw("", 307, {"Location": f"/{KEY}"}), "redirects"),
        ("searxng", Raw("<html>", 403), "search.formats"),
        ("searxng", Raw("<html>"), "not SearXNG's JSON"),
        ("tavily", Raw(itertools.repeat(b" " * 2**16)), "8 MB"),
        ("tavily", Raw(None), "broke"),
    ],
)
def test_a_refusal_names_the_cause_and_never_the_key(site, provider, reply, words):
    site.always = reply
    with pytest.raises(ToolhandError, match=words) as caught:
        WebSearch(provider, api_key=KEY, base_url=site.url).search_web("a")
    assert KEY not in "".join([*traceback.format_exception(caught.value), *site.paths])


def test_a_reply_that_drips_is_given_up(site):
    site.always = Raw(time.sleep(0.02) or b" " for _ in itertools.count())
    with pytest.raises(ToolhandError, match="raise timeout"):
        WebSearch(base_url=site.url, timeout=0.1).search_web("a")


def test_a_short_pause_is_waited_out_and_a_long_one_is_kept(site):
    site.script(Raw({}, 429, {"Retry-After": "0"}), {"results": [HIT]}, Raw({}, 429, {"Retry-After": "600"}))
    search = WebSearch(base_url=site.url)
    assert search.search_web("a") == FOUND
    for _ in range(2):
        with pytest.raises(ToolhandError, match="pause"):
            search.search_web("a")
    assert len(site.requests) == 3


@pytest.mark.parametrize(
    "options",
    [{"provider": name} for name in ("google", "brave", "searxng")]
    + [{"api_key": "whose"}, {"api_key": "tvly-a\nb"}, {"base_url": "file:///a"}, {"timeout": 0}],
)
def test_settings_that_cannot_work_are_refused(options):
    with pytest.raises(UsageError):
        WebSearch(**options)


def test_one_agent_takes_both_search_tools(server, site, go):
    site.script({"results": [HIT]}, {"query": {"search": []}})
    server.script(call("search_web", query="a"), call("search_wikipedia", query="a"), "Done.")
    go(server.agent([WebSearch(base_url=site.url), Wikipedia(base_url=site.url)]), "Go.")
    assert URL in server.results()[0]
    assert server.results()[1].startswith("No articles")


def test_the_react_example_searches_and_then_calculates(server, site, monkeypatch, capsys):
    site.script({"results": [{**HIT, "content": "It is 330 m tall."}]})
    server.script(
        "Action: search_web\nAction Input: Eiffel Tower height",
        "Action: calculator\nAction Input: 15% of 330",
        "Final Answer: 49.5 m.",
    )
    for name, value in {"TOOLHAND_MODEL": "test-model", "MODEL_URL": server.url, "SEARXNG_URL": site.url}.items():
        monkeypatch.setenv(name, value)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "react_search.py"))
    assert "330 m tall" in str(server.requests[1])
    assert example["result"].output == 49.5
    assert capsys.readouterr().out.startswith("49.5 m.")
