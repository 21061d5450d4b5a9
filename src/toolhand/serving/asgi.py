"""ASGI's types, its lifespan, and a whole reply in JSON. Errors have OpenAI's shape, which others can read too."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any

import msgspec

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = Iterable[tuple[bytes, bytes]]


class Refusal(Exception):
    """An error for the client. Its message holds nothing that the client may not know."""

    def __init__(self, status: int, code: str, message: str, headers: Headers = ()) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers

    @property
    def body(self) -> dict[str, Any]:
        kind = "invalid_request_error" if self.status < 500 and self.status != 424 else "server_error"
        message = str(self).encode(errors="replace").decode()
        return {"error": {"message": message, "type": kind, "param": None, "code": self.code}}

    async def send(self, send: Send) -> None:
        await send_json(send, self.body, self.status, self.headers)


async def send_json(send: Send, value: object, status: int = 200, headers: Headers = ()) -> None:
    body = msgspec.json.encode(value)
    head = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)), *headers]
    await send({"type": "http.response.start", "status": status, "headers": head})
    await send({"type": "http.response.body", "body": body})


async def lifespan(receive: Receive, send: Send, close: Callable[[], Awaitable[object]]) -> None:
    """Answer a server's start at once, and its shutdown after `close`."""
    while (await receive())["type"] == "lifespan.startup":
        await send({"type": "lifespan.startup.complete"})
    await close()
    await send({"type": "lifespan.shutdown.complete"})
