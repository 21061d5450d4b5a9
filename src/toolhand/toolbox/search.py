"""`WebSearch`: one search tool over Tavily, Brave or SearXNG."""

from __future__ import annotations

import os
from typing import Any, Literal

from msgspec import Struct

from toolhand.errors import UsageError
from toolhand.models.target import site_of, split_url
from toolhand.toolbox.service import Service, checked, plain
from toolhand.tools.marks import observation
from toolhand.tools.tool import Tool

_NAMES = {"tavily": "Tavily", "brave": "Brave", "searxng": "SearXNG"}
_HOMES = {"tavily": "https://api.tavily.com", "brave": "https://api.search.brave.com"}
_KEYS = {"tavily": "TAVILY_API_KEY", "brave": "BRAVE_API_KEY"}
_ADVICE = {
    "tavily": {
        401: "The key is missing or wrong: set TAVILY_API_KEY, or pass api_key=.",
        403: "The request is not allowed: check TAVILY_API_KEY and its plan.",
        429: "The usage limit is reached: wait, or set TAVILY_API_KEY to a key with a higher one.",
        432: "The plan's limit is reached: raise it in the Tavily account, or use another provider.",
        433: "The spending limit is reached: raise it in the Tavily account, or use another provider.",
    },
    "brave": {
        **dict.fromkeys((401, 403), "The key is refused: check BRAVE_API_KEY or api_key=."),
        402: "The credit is spent: add to it in the Brave account, or use another provider.",
        422: "The key or the query is refused: check BRAVE_API_KEY, and use at most 50 words.",
        429: "The rate limit or the month's quota is reached: wait, or raise the plan.",
    },
    "searxng": {
        401: "The instance wants a login: put user:password@ in base_url.",
        403: "The instance has JSON turned off: add json to search.formats in its settings.yml, or use another.",
        429: "The instance's limiter refused: wait, or use an instance of your own.",
    },
}


class _Hit(Struct):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    description: str | None = None  # Brave's name for the content


class _Hits(Struct):
    results: list[_Hit]
    unresponsive_engines: list[Any] = []


class _Brave(Struct):
    web: _Hits | None = None


class WebSearch(Tool):
    """Searches the web.

    Args:
        provider: By default, the first of Tavily and Brave whose key is set, else Tavily without a key.
        api_key: By default TAVILY_API_KEY or BRAVE_API_KEY, which go only to the provider's own address.
        base_url: Another address for the provider. SearXNG needs one.
        timeout: Seconds for one request.
    """

    def __init__(
        self,
        provider: Literal["tavily", "brave", "searxng"] | None = None,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        timeout: float = 30,
    ) -> None:
        keys = {name: key for name, variable in _KEYS.items() if (key := os.environ.get(variable, "").strip())}
        if provider is None and api_key and base_url is None and not api_key.strip().startswith("tvly-"):
            raise UsageError('Say whose key this is, as in WebSearch("brave", api_key=...).')
        default = "tavily" if api_key or base_url else next(iter(keys), "tavily")
        self.provider = name = provider or default
        if name not in _NAMES:  # not quoted, since it may be a key in the wrong place
            raise UsageError(f"The provider must be one of {', '.join(_NAMES)}.")
        if (url := _HOMES.get(name) if base_url is None else base_url) is None:
            raise UsageError('SearXNG needs the address of an instance: WebSearch("searxng", base_url=...).')
        at_home = site_of(split_url(url)) == _HOMES.get(name)
        key = (keys.get(name, "") if api_key is None and at_home else api_key or "").strip()
        if name == "brave" and at_home and not key:
            raise UsageError("Brave needs a key: set BRAVE_API_KEY, or pass api_key=. Tavily needs none.")
        if key:
            headers = {"x-subscription-token": key} if name == "brave" else {"authorization": f"Bearer {key}"}
        else:
            headers = {"x-tavily-access-mode": "keyless"} if name == "tavily" else {}
        self._service = Service(_NAMES[name], url, headers, timeout, _ADVICE[name], key)

    def __repr__(self) -> str:
        return f"WebSearch({self.provider!r}, base_url={self._service.url!r})"

    @observation(parallel=True)
    def search_web(self, query: str, max_results: int = 5) -> list[dict[str, str]] | str:
        """Search the web. Each result has a title, a URL and a snippet.

        Args:
            query: What to look for, in a few words.
            max_results: From 1 to 20.
        """
        query = checked(query, max_results)
        hits = self._ask(query, max_results)
        found = [hit for hit in hits.results if hit.url][:max_results]
        if not found and hits.unresponsive_engines:
            failed = plain(str(hits.unresponsive_engines), 300)
            return f"No results for {query!r}, but some search engines failed: {failed}. Try again, or use other words."
        return [
            {"title": plain(hit.title, 300), "url": hit.url or "", "snippet": plain(hit.content or hit.description)}
            for hit in found
        ] or f"No results for {query!r}. Try other words, or fewer."

    def _ask(self, query: str, count: int) -> _Hits:
        if self.provider == "tavily":
            return self._service.ask("/search", {"query": query, "max_results": count}, _Hits, post=True)
        if self.provider == "brave":
            return self._service.ask("/res/v1/web/search", {"q": query, "count": count}, _Brave).web or _Hits([])
        return self._service.ask("/search", {"q": query, "format": "json"}, _Hits)
