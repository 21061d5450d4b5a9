"""`Wikipedia`: search and read articles through the MediaWiki Action API."""

from __future__ import annotations

import re
import threading
from typing import Any
from urllib.parse import quote, unquote

from msgspec import Struct

from toolhand.errors import UsageError
from toolhand.toolbox.service import Service, ServiceError, checked, plain
from toolhand.tools.marks import observation
from toolhand.tools.tool import Tool

PAGE_CHARACTERS = 8_000
_AT_ONCE = threading.BoundedSemaphore(3)  # Wikimedia's limit is for a client, so all objects share it
_CONTACT = "Wikipedia allows more to clients that it can reach: pass contact= with your URL or email address."


class _Page(Struct):
    title: str = ""
    snippet: str = ""
    extract: str = ""
    missing: bool = False
    invalid: bool = False
    pageprops: dict[str, Any] = {}
    links: list[_Page] = []


class _Query(Struct):
    search: list[_Page] = []
    pages: list[_Page] = []
    redirects: list[dict[str, Any]] = []


class _Reply(Struct):
    query: _Query | None = None
    error: dict[str, Any] = {}


class Wikipedia(Tool):
    """Searches and reads Wikipedia.

    Args:
        language: The code in the edition's address, such as "de" or "simple".
        contact: Your URL or email address, for the User-Agent. Wikimedia gives a higher rate to those who send one.
        base_url: Another MediaWiki site, with its API at /w/api.php and its articles under /wiki/.
        timeout: Seconds for one request.
    """

    def __init__(
        self, language: str = "en", *, contact: str | None = None, base_url: str | None = None, timeout: float = 30
    ) -> None:
        from importlib.metadata import version

        if not (isinstance(language, str) and re.fullmatch(r"(?ai)([a-z]{2,3}|simple)(-[a-z]{1,12}){0,2}", language)):
            raise UsageError(f'language must be the code of an edition, such as "en" or "de", not {language!r}.')
        headers = {"user-agent": f"toolhand/{version('toolhand')}" + (f" ({contact})" if contact else "")}
        advice = dict.fromkeys((403, 429), "Wait, and ask less often." if contact else f"Wait. {_CONTACT}")
        url = f"https://{language}.wikipedia.org" if base_url is None else base_url
        self._service = Service("Wikipedia", url, headers, timeout, advice)
        self._articles = f"{self._service.url.removesuffix('/w/api.php')}/wiki/"

    @observation(parallel=True)
    def search_wikipedia(self, query: str, max_results: int = 5) -> list[dict[str, str]] | str:
        """Find Wikipedia articles. Each result has a title, a URL and a snippet.

        Args:
            query: What to look for, in a few words.
            max_results: From 1 to 20.
        """
        query = checked(query, max_results, longest=300)
        return [
            {"title": hit.title, "url": self._url(hit.title), "snippet": plain(hit.snippet)}
            for hit in self._search(query, max_results)
        ] or f"No articles match {query!r}. Try other words, or fewer."

    @observation(parallel=True)
    def read_wikipedia(self, title: str, page: int = 1) -> str:
        """Read the text of a Wikipedia article.

        Args:
            title: The article's title.
            page: Which page of a long article, from 1.
        """
        if title.startswith(self._articles):
            title = unquote(title.removeprefix(self._articles))
        title = checked(title, longest=300).replace("|", " ")  # the API would read a bar as two titles
        found = self._ask(
            titles=title,
            prop="extracts|pageprops",
            ppprop="disambiguation",
            explaintext=1,
            redirects=1,
            converttitles=1,
        )
        if not found.pages or (article := found.pages[0]).missing or article.invalid:
            near = "; ".join(hit.title for hit in self._search(title, 5))
            return f"No article is titled {title!r}. " + (
                f"The nearest: {near}" if near else "Search with other words."
            )
        head = article.title + (f" (redirected from {title})" if found.redirects else "")
        text = article.extract.strip() or "This article has no plain text."
        if "disambiguation" in article.pageprops:
            listed = self._ask(titles=article.title, prop="links", plnamespace=0, pllimit="max").pages
            titles = "\n".join(link.title for each in listed for link in each.links)
            text = f"This title has several meanings. Read one of these:\n{titles}\n\n{text}"
        pages = _paged(text)
        if not 1 <= page <= len(pages):
            raise ValueError(f"page must be from 1 to {len(pages)} for this article, not {page}.")
        more = f" For more, ask for page {page + 1}." if page < len(pages) else ""
        foot = f"\n\n[Page {page} of {len(pages)}.{more}]" if len(pages) > 1 else ""
        return f"{head}\n{self._url(article.title)}\n\n{pages[page - 1]}{foot}"

    def _search(self, query: str, count: int) -> list[_Page]:
        return self._ask(list="search", srsearch=query, srlimit=count, srprop="snippet").search

    def _url(self, title: str) -> str:
        return self._articles + quote(title.replace(" ", "_"), safe="/:(),")

    def _ask(self, **fields: object) -> _Query:
        with _AT_ONCE:
            fields = {"action": "query", "format": "json", "formatversion": 2, **fields}
            reply = self._service.ask("/w/api.php", fields, _Reply)
        if reply.error:  # these come with status 200
            raise ServiceError(f"Wikipedia refused: {plain(str(reply.error.get('info', reply.error)), 300)}")
        return reply.query or _Query()


def _paged(text: str) -> list[str]:
    """Cut at the end of a paragraph where there is one, else at a space."""
    pages, start = [], 0
    while len(text) > (end := start + PAGE_CHARACTERS):
        cuts = (text.rfind(gap, end - PAGE_CHARACTERS // 2, end) for gap in "\n ")
        end = next((cut for cut in cuts if cut > 0), end)
        pages.append(text[start:end].strip())
        start = end
    return [*pages, text[start:].strip()]
