"""Asking a model over HTTP: the request, the reading of its reply, and what is done when either fails."""

from __future__ import annotations

import binascii
import re
from contextlib import suppress
from time import monotonic
from urllib.parse import parse_qsl, urljoin

from toolhand.effects import Flow, Sleep
from toolhand.errors import ModelError, UsageError
from toolhand.events import Waiting
from toolhand.messages import Assistant, Usage
from toolhand.models.http import Dropped, Post, Response, Route
from toolhand.models.request import Hear, Part, Request, Restart
from toolhand.models.retries import Pacer, delay
from toolhand.models.sight import as_shown, without_images
from toolhand.models.target import Target
from toolhand.models.wire import codec_for
from toolhand.models.wire.codec import Reader
from toolhand.models.wire.failures import failure
from toolhand.models.wire.sse import EventStream
from toolhand.tools.results import encodable

MAX_REPLY_BYTES = 64 * 2**20
MAX_ERROR_BYTES = 2**20
MAX_REDIRECTS = MAX_MENDS = 3


class Remote:
    def __init__(self, target: Target, key: str | None, login: str | None) -> None:
        self._target, settings = target, target.settings
        self.format = target.format
        self._codec = codec_for(target.format)(target)
        self._answered = False
        self._pacer = Pacer(settings.requests_per_minute) if settings.requests_per_minute else None
        headers = {"content-type": "application/json", "user-agent": "toolhand", "accept-encoding": "identity"}
        basic = binascii.b2a_base64(login.encode(), newline=False).decode() if login else None
        for more in ({"authorization": f"Basic {basic}"} if basic else {}, self._codec.headers(key), settings.headers):
            headers |= {name.lower(): value.strip() for name, value in more.items()}
        for name, value in headers.items():
            if not (re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
                raise UsageError(f"The key or the header {name[:40]!r} holds a character that HTTP cannot carry.")
        self._routes = [Route(target.url(self._codec.path(s)), headers, settings.timeout) for s in (False, True)]
        others = [*settings.headers.values(), *(value for _, value in parse_qsl(target.query))]
        others += [*re.findall(r"=([^&]+)", target.query), (login or "").partition(":")[2]]
        words = [word for value in others for word in value.split() if len(word) >= 8]
        self.secrets = sorted(filter(None, [key, basic, login, *words]), key=len, reverse=True)

    def ask(self, request: Request, hear: Hear) -> Flow[Assistant]:
        tries, mended = 0, 0
        while True:
            if self._pacer and (pause := self._pacer.reserve()) > 0:
                yield from hear([Waiting(pause, "requests_per_minute")])
                yield Sleep(pause)
            response, shown = None, as_shown(request)
            try:
                response = yield from self._send(shown)
                return (yield from self._receive(response, shown, hear, tries + 1))
            except ModelError as raised:
                error = self._without_secrets(raised)
            finally:
                if response:
                    response.close()
            tries += 1
            if error.kind == "bad_call":  # the model's mistake, which it can correct
                return Assistant(finish="invalid", usage=Usage(tries), problem=str(error))
            if mended < MAX_MENDS and (without_images(error, request) or self._codec.mend(error, shown)):
                mended += 1
                yield from hear([Restart(error)])
                continue
            wait = delay(error, response, tries) if tries - mended <= self._target.settings.retries else None
            if wait is None:
                raise error
            yield from hear([Restart(error), Waiting(wait, str(error))])
            yield Sleep(wait)

    def _send(self, request: Request) -> Flow[Response]:
        route, body = self._routes[request.stream], self._codec.encode(request)
        for _ in range(MAX_REDIRECTS + 1):
            try:
                response: Response = yield Post(route, body)
            except Dropped:
                if not self._answered:
                    raise
                response = yield Post(route, body)  # a server may close a kept connection just as it is used again
            self._answered = True
            if not 300 <= response.status < 400:
                return response
            response.close()
            url = response.header("location")
            with suppress(ValueError):
                url = url and urljoin(route.url, url)
            if response.status not in (307, 308) or not re.fullmatch(f"{re.escape(self._target.site)}/[!-~]*", url):
                break  # the key and the conversation go only where the program sent them
            route = Route(url, route.headers, route.timeout)
        problem = (
            f"{self._target.site} redirects to {url.partition('?')[0][:200]}. If that is right, use it as base_url."
        )
        raise ModelError(problem, kind="request", status=response.status)

    def _receive(self, response: Response, request: Request, hear: Hear, requests: int) -> Flow[Assistant]:
        if response.status >= 400:
            raise failure(response.status, (yield from self._body(response, MAX_ERROR_BYTES)))
        reader, kind = self._codec.reader(request), response.header("content-type")
        start: bytes = b"" if response.ended else (yield response)
        labelled = "event-stream" in kind or (request.stream and "json" not in kind and "html" not in kind)
        if labelled or start.startswith((b"data:", b"event:", b":")):
            yield from self._stream(response, start, reader, hear)
        else:
            body = start + (yield from self._body(response, MAX_REPLY_BYTES))
            if len(body) > MAX_REPLY_BYTES:
                raise _too_large()
            yield from hear(reader.body(body))
        return reader.reply(requests)

    def _body(self, response: Response, limit: int) -> Flow[bytes]:
        """The body, or its start if it has more than `limit` bytes."""
        chunks, size, began = [], 0, monotonic()
        while size <= limit and not response.ended and (chunk := (yield response)):
            chunks.append(chunk)
            size += len(chunk)
            if not response.ended:
                self._check_time(began, began)
        return b"".join(chunks)

    def _stream(self, response: Response, chunk: bytes, reader: Reader, hear: Hear) -> Flow[None]:
        events, size, half = EventStream(), 0, ""
        began = heard = monotonic()
        while True:
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                raise _too_large()
            if payloads := events.feed(chunk):
                arrived = monotonic()
                if parts := reader.events(payloads):
                    if half or not _ascii(parts):
                        parts, half = _whole_characters(parts, half)
                    yield from hear(parts)
                heard = monotonic()
                began += heard - arrived  # a slow reader's time is not the server's
            if not chunk or reader.done:
                break
            self._check_time(began, heard)
            try:
                chunk = yield response
            except ModelError:
                with suppress(ModelError):
                    reader.reply(0)
                    return  # the connection failed only once the reply was whole
                raise
        if half:
            yield from hear([encodable(half)])
        if not response.ended:
            yield response.rest()

    def _check_time(self, began: float, heard: float) -> None:
        """`timeout` ends a silent connection; this ends one that only keeps itself alive."""
        timeout, now = self._target.settings.timeout, monotonic()
        if now - heard > 3 * timeout or now - began > 10 * timeout:
            problem = f"The reply had not ended after {now - began:.0f} s. If it needs longer, raise timeout."
            raise ModelError(problem, kind="endless")

    def _without_secrets(self, error: ModelError) -> ModelError:
        """Servers quote the key that they refuse. A new error also sheds the old one's context, which may hold it."""
        message = encodable(str(error))
        for secret in self.secrets:
            message = re.sub(rf"\b{re.escape(secret)}\b" if len(secret) < 8 else re.escape(secret), "***", message)
        if len(message) > 1500:  # only now, or half of a key could be left
            message = f"{message[:1500]}…"
        clean = ModelError(message, kind=error.kind, status=error.status)
        clean.retry_after = error.retry_after
        return clean


def _too_large() -> ModelError:
    return ModelError(f"The reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MB.", kind="too_large")


def _ascii(parts: list[Part]) -> bool:
    try:
        return "".join(parts).isascii()  # type: ignore[arg-type]
    except TypeError:  # not all are text
        return all(type(part) is not str or part.isascii() for part in parts)


def _whole_characters(parts: list[Part], half: str) -> tuple[list[Part], str]:
    """Servers split surrogate pairs between events. `half` is a first half that waits for its second."""
    whole: list[Part] = []
    for part in parts:
        if type(part) is str:
            text = half + part
            half = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
            part = encodable(text.removesuffix(half))
        if part:
            whole.append(part)
    return whole, half
