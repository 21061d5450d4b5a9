"""Asking a web service for JSON, within limits of time and size, and with its key kept out of every message."""

from __future__ import annotations

import html
import re
import time
from base64 import b64encode
from contextlib import closing, suppress
from typing import Any, TypeVar
from urllib.parse import unquote, urlencode

import msgspec

from toolhand.bounds import is_seconds
from toolhand.errors import ModelError, ToolhandError, UsageError, masked
from toolhand.models.http import Response, Route
from toolhand.models.retries import delay
from toolhand.models.target import site_of, split_url
from toolhand.tools.results import encodable

T = TypeVar("T")

MAX_BYTES = 8 * 2**20
MAX_QUERY = 400
TRIES = 3
LONGEST_WAIT = 10.0

# Only HTML's own tags, since plain snippets hold such text as vector<int>.
_INLINE = "a|abbr|b|cite|code|em|font|i|mark|s|small|span|strong|sub|sup|u"
_BLOCK = "article|blockquote|body|br|div|h[1-6]|hr|html|img|li|ol|p|pre|script|section|style|table|td|th|tr|ul"
_TAG = re.compile(rf"</?(?:({_INLINE})|{_BLOCK})(?:\s+[\w-]+=[^<>]*+|\s*/?)>", re.IGNORECASE)


class ServiceError(ToolhandError):
    """A service that a tool relies on refused, failed or could not be reached."""


class Service:
    """`advice` gives the way out for a status. Redirects are never followed, so a key stays with its host."""

    def __init__(
        self, name: str, base_url: str, headers: dict[str, str], timeout: float, advice: dict[int, str], key: str = ""
    ) -> None:
        address = split_url(base_url)
        if address.query or address.fragment:
            raise UsageError("base_url cannot have a ? or a # part.")
        if not is_seconds(timeout):
            raise UsageError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise UsageError("The key or the contact holds a character that HTTP cannot carry.")
        self.name, self.url = name, site_of(address) + address.path.rstrip("/")
        self._timeout, self._advice, self._secrets = timeout, advice, [key]
        self._headers = {"accept": "application/json", "user-agent": "toolhand", **headers}
        self._not_before = 0.0
        if address.username:
            password = unquote(address.password or "")
            basic = b64encode(f"{unquote(address.username)}:{password}".encode()).decode()
            self._headers.setdefault("authorization", f"Basic {basic}")
            self._secrets += [basic, password]

    def ask(self, path: str, fields: dict[str, Any], shape: type[T], *, post: bool = False) -> T:
        url, headers, body = self.url.removesuffix(path) + path, self._headers, None
        if post:
            headers, body = {**headers, "content-type": "application/json"}, msgspec.json.encode(fields)
        else:
            url = f"{url}?{urlencode(fields)}"
        reply = self._persist(Route(url, headers, self._timeout), body)
        with suppress(ValueError, msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(reply, type=shape)
        raise ServiceError(f"The reply from {self.url} is not {self.name}'s JSON. Check base_url.")

    def _persist(self, route: Route, body: bytes | None) -> bytes:
        tries = 0
        while True:
            if (pause := self._not_before - time.monotonic()) > LONGEST_WAIT:
                raise ServiceError(f"{self.name} has asked for a pause. Try again in {pause:.0f} s.")
            time.sleep(max(pause, 0))
            tries += 1
            try:
                response, reply = self._exchange(route, body)
            except ModelError as error:
                problem = self._hidden(str(error))
                if error.kind == "timeout":
                    problem = f"{self.name} did not answer within {self._timeout:g} s. Try again, or raise timeout."
                if error.kind != "connection" or tries > 1:  # a kept connection may have closed just now
                    raise ServiceError(problem) from None
                continue
            if (status := response.status) == 200:
                return reply
            words, asked = _complaint(reply)
            problem = f"{self.name} answered {status}" + (f" ({self._hidden(words)[:300]})." if words else ".")
            if 300 <= status < 400:
                target = self._hidden(response.header("location")).partition("?")[0][:200]
                raise ServiceError(f"{problem} It redirects to {target}. If that is right, use it as base_url.")
            if status == 429 or status >= 500:
                failure = ModelError(problem)
                failure.retry_after = asked
                wait = delay(failure, response, tries)
                if wait is not None and wait <= LONGEST_WAIT and tries < TRIES:
                    self._not_before = max(self._not_before, time.monotonic() + wait)
                    continue
                if failure.retry_after:
                    self._not_before = time.monotonic() + min(failure.retry_after, 3600)
                    problem += f" It asks for a pause of {failure.retry_after:.0f} s."
            otherwise = "Try again later." if status >= 500 else "Check the query and base_url."
            raise ServiceError(f"{problem} {self._advice.get(status, otherwise)}")

    def _exchange(self, route: Route, body: bytes | None) -> tuple[Response, bytes]:
        from toolhand.models.http.sync import post

        deadline, reply = time.monotonic() + self._timeout, bytearray()
        with closing(post(route, body, "POST" if body else "GET")) as response:
            while not response.ended:
                if time.monotonic() > deadline:
                    raise ModelError("The reply did not end.", kind="timeout")
                reply += response.block()
                if len(reply) > MAX_BYTES:
                    raise ServiceError(f"The reply from {self.name} is larger than the limit of {MAX_BYTES >> 20} MB.")
        return response, bytes(reply)  # type: ignore[return-value]

    def _hidden(self, text: str) -> str:
        return plain(masked(text, self._secrets), 1000)


def _complaint(reply: bytes) -> tuple[str, float | None]:
    """The service's own words in an error's body, and the seconds that it asks to be left alone."""
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        match msgspec.json.decode(reply):
            case {"error": {"message": str(words), "retry_after_seconds": int(wait) | float(wait)}}:
                return words, min(wait, 10**9)
            case {"detail": {"error": str(words)}} | {"error": {"message": str(words)} | {"detail": str(words)}}:
                return words, None
            case {"error": str(words)} | {"detail": str(words)}:
                return words, None
    return "", None


def plain(markup: str | None, limit: int = 1500) -> str:
    """A snippet as one line of text, without tags, entities or control characters."""
    text = _TAG.sub(lambda tag: "" if tag[1] else " ", markup or "")
    text = re.sub(r"&#?\w{1,32};", lambda entity: html.unescape(entity[0]), text)
    text = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
    return text if len(text) <= limit else f"{text[:limit]}…"


def checked(query: str, max_results: int = 1, longest: int = MAX_QUERY) -> str:
    """The query as it will be sent."""
    query = " ".join(encodable(query).split())
    if not 0 < len(query) <= longest:
        raise ValueError(f"Give from 1 to {longest} characters to look for, not {len(query):,}.")
    if not 1 <= max_results <= 20:
        raise ValueError(f"max_results must be from 1 to 20, not {max_results}.")
    return query
