"""Who may reach an ASGI app, and with how much. It knows nothing of what the app does."""

from __future__ import annotations

import hmac
import os
import re
from collections.abc import Iterable
from functools import lru_cache

from toolhand.errors import UsageError
from toolhand.serving.address import ip_of
from toolhand.serving.asgi import App, Message, Receive, Refusal, Scope, Send

MAX_BODY = 32 * 2**20
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]{2,45})\]|([\w.-]{1,253}))(?::[0-9]{1,5})?", re.ASCII)
_ip_of = lru_cache(maxsize=256)(ip_of)


def read_token(token: str | None = None) -> str | None:
    """The one given, or else TOOLHAND_TOKEN. An empty one is none."""
    token = (os.environ.get("TOOLHAND_TOKEN", "") if token is None else token).strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise UsageError("The token (TOOLHAND_TOKEN) goes in a header, so it must be ASCII with no spaces.")
    return token or None


class Guard:
    """ASGI middleware. With no token, it serves only connections to a loopback address.

    Host must be localhost, an IP address (which DNS cannot rebind), or one of `hosts` and TOOLHAND_ALLOWED_HOSTS.
    A browser's Origin must be the server's own, or have one of those named hosts.
    """

    def __init__(
        self, app: App, *, token: str | None = None, hosts: Iterable[str] = (), max_body: int = MAX_BODY
    ) -> None:
        self.app, self._max_body = app, max_body
        self._token = (read_token(token) or "").encode()
        named = [hosts] if isinstance(hosts, str) else [*hosts]
        named += os.environ.get("TOOLHAND_ALLOWED_HOSTS", "").replace(",", " ").split()
        if wrong := [name for name in named if not _host_of(name.lower())]:
            raise UsageError(f"{wrong[0]!r} is not a host to allow. Give a whole name, such as tools.example.com.")
        self._hosts = {_host_of(name.lower()) for name in named}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            try:
                headers = dict(scope["headers"])
                self._check_site(headers)
                self._check_token(headers, scope)
                if scope["type"] == "http":
                    if (body := await self._read(headers, receive)) is None:
                        return
                    receive = _replaying(body, receive)
            except Refusal as refusal:
                await (refusal.send(send) if scope["type"] == "http" else send({"type": "websocket.close"}))
                return
        await self.app(scope, receive, send)

    def _check_site(self, headers: dict[bytes, bytes]) -> None:
        way_out = "The operator can add its name to TOOLHAND_ALLOWED_HOSTS."
        authority = headers.get(b"host", b"").decode("latin-1").lower()
        host = _host_of(authority)
        if not (host == "localhost" or host in self._hosts or _ip_of(host)):
            raise Refusal(403, "host_not_allowed", f"This server does not answer to that Host. {way_out}")
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1").lower().partition("://")[2]
            if origin != authority and _host_of(origin) not in self._hosts:
                raise Refusal(403, "origin_not_allowed", f"Pages of that Origin may not use this server. {way_out}")

    def _check_token(self, headers: dict[bytes, bytes], scope: Scope) -> None:
        if self._token:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if not (hmac.compare_digest(given.strip(), self._token) and scheme.lower() == b"bearer"):
                message = "The token is missing or wrong. Send it as the API key: Authorization: Bearer TOKEN."
                raise Refusal(401, "invalid_api_key", message, [(b"www-authenticate", b"Bearer")])
        elif (server := scope.get("server")) and (ip := _ip_of(server[0])) and not ip.is_loopback:
            raise Refusal(403, "token_needed", "With no token, only loopback is served. Set TOOLHAND_TOKEN there.")

    async def _read(self, headers: dict[bytes, bytes], receive: Receive) -> bytes | None:
        """The whole body, so that an app never starts on one that proves too large. None if the client left."""
        declared, chunks, size = headers.get(b"content-length", b""), [], 0
        if not (declared.isdigit() and float(declared) > self._max_body):
            while size <= self._max_body:
                message = await receive()
                if message["type"] != "http.request":
                    return None
                chunks.append(message.get("body", b""))
                size += len(chunks[-1])
                if size <= self._max_body and not message.get("more_body"):
                    return b"".join(chunks)
        raise Refusal(413, "request_too_large", f"The request is larger than {self._max_body:,} bytes. Send less.")


def _host_of(authority: str) -> str:
    found = _AUTHORITY.fullmatch(authority)
    return found[1] or found[2] if found else ""


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
