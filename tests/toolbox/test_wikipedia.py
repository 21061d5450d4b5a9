import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted import Raw
from services import Site

from toolhand import ToolhandError, UsageError
from toolhand.toolbox import Wikipedia


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def wiki(site):
    return Wikipedia(base_url=site.url)


def article(title, **more):
    return {"query": {"pages": [{"title": title, **more}]}}


def test_results_have_urls_and_plain_snippets_and_the_client_names_itself(site):
    site.script({"query": {"search": [{"title": "Où? A", "snippet": '<span class="searchmatch">A</span> &amp; B'}]}})
    found = Wikipedia("fr", base_url=site.url, contact="https://example.org").search_wikipedia("où")
    assert found == [{"title": "Où? A", "url": f"{site.url}/wiki/O%C3%B9%3F_A", "snippet": "A & B"}]
    assert (site.paths[0], site.requests[0]["srsearch"]) == ("/w/api.php", "où")
    assert re.fullmatch(r"toolhand/\S+ \(https://example.org\)", site.headers[0]["user-agent"])


def test_the_pages_of_a_long_article_hold_all_of_it(site, wiki):
    lines = [f"Paragraph {number} of the text." for number in range(700)]
    site.always = article("Long", extract="\n".join(lines))
    pages = [wiki.read_wikipedia("Long", page) for page in (1, 2, 3)]
    assert [line for page in pages for line in page.split("\n\n")[1].splitlines()] == lines
    assert pages[0].endswith("[Page 1 of 3. For more, ask for page 2.]")
    with pytest.raises(ValueError, match="from 1 to 3"):
        wiki.read_wikipedia("Long", 4)


def test_a_redirect_is_followed_and_named(site, wiki):
    site.script({"query": {"redirects": [{"from": "UK"}], "pages": [{"title": "United Kingdom", "extract": "Text."}]}})
    expected = f"United Kingdom (redirected from UK)\n{site.url}/wiki/United_Kingdom\n\nText."
    assert wiki.read_wikipedia(f"{site.url}/wiki/UK") == expected


def test_a_missing_or_ambiguous_title_offers_others(site, wiki):
    site.script(article("Pariss", missing=True), {"query": {"search": [{"title": "Paris"}]}})
    assert wiki.read_wikipedia("Pariss").endswith("The nearest: Paris")
    site.script(article("Io", pageprops={"disambiguation": ""}), article("Io", links=[{"title": "Io (moon)"}]))
    assert "several meanings. Read one of these:\nIo (moon)" in wiki.read_wikipedia("Io")


def test_refusals_name_the_cause(site, wiki):
    site.script({"error": {"code": "busy", "info": "Search is busy."}}, Raw("", 429, {"Retry-After": "60"}))
    for words in ("Search is busy", "60 s.*contact="):
        with pytest.raises(ToolhandError, match=words):
            wiki.search_wikipedia("a")
    with pytest.raises(ValueError, match="from 1 to 300"):
        wiki.search_wikipedia(" ")
    with pytest.raises(UsageError, match="language"):
        Wikipedia("example.org/")


def test_at_most_three_requests_are_open_at_once(site):
    inside, counts = [], []

    def slowly(_):
        inside.append(1)
        counts.append(len(inside))
        time.sleep(0.05)
        inside.pop()
        return {"query": {"search": []}}

    site.always = slowly
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: Wikipedia(base_url=site.url).search_wikipedia("a"), range(8)))
    assert len(counts) == 8
    assert max(counts) <= 3
