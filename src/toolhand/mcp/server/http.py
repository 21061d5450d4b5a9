"""Serving over Streamable HTTP, and telling its clients apart.

The older revision has sessions. The newer has none, so `server/discover` is answered with a cookie, and a client that
does not send exactly one back is given handles. Each cookie has a name of its own: clients that share a jar send
several, and are not taken for one.
"""

from __future__ import annotations

import asyncio
import math
import re
import secrets
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from toolhand.errors import UsageError, missing_extra
from toolhand.serving.asgi import Message, Receive, Refusal, Scope, Send, lifespan
from toolhand.serving.guard import MAX_BODY, Guard

if TYPE_CHECKING:
    from toolhand.mcp.server.service import Client, Context

PATH = "/mcp"
MAX_CLIENTS = 32
IDLE = 900.0


def app(
    tools: Iterable[Any],
    *,
    name: str = "toolhand",
    shared: bool = False,
    max_clients: int = MAX_CLIENTS,
    idle: float = IDLE,
    token: str | None = None,
    hosts: Iterable[str] = (),
) -> App:
    """An ASGI app that serves `tools` at /mcp.

    Args:
        tools: Functions, and `Tool` classes, of which each client gets its own objects.
        name: What the server calls itself.
        shared: All clients use the same objects, which may then be ready-made.
        max_clients: How many clients may hold objects at once.
        idle: Seconds without a call after which a client's objects are closed.
        token: The bearer token that clients must send. The default is TOOLHAND_TOKEN.
        hosts: The names that the server goes by, besides localhost and IP addresses.
    """
    if not (isinstance(max_clients, int) and max_clients > 0 and isinstance(idle, int | float) and 0 < idle < math.inf):
        raise UsageError(f"max_clients and idle must be numbers above 0, not {max_clients!r} and {idle!r}.")
    if not isinstance(tools, Iterable):
        raise UsageError("tools must be a list, even of one: app([tool]).")
    return App(tools, name, None if shared else (max_clients, idle), token, hosts)


class App:
    """It closes its tools when its lifespan ends. One that is mounted in another app has none: await `aclose`."""

    def __init__(
        self, tools: Iterable[Any], name: str, limits: tuple[int, float] | None, token: str | None, hosts: Iterable[str]
    ) -> None:
        try:
            from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
        except ImportError:
            raise missing_extra("mcp", "Serving tools") from None
        from toolhand.mcp.server.objects import Workspaces
        from toolhand.mcp.server.service import Service

        self._guard = Guard(self._route, token=token, hosts=hosts)
        self._workspaces = limits and Workspaces(*limits)
        self._service = Service(tools, name, self._identify, self._workspaces)
        self._sdk = StreamableHTTPSessionManager(self._service.sdk, max_request_body_size=MAX_BODY)
        self._prefix = f"toolhand-{secrets.token_hex(4)}-"  # a jar does not keep the ports of one host apart
        self._cookies = re.compile(rf"{self._prefix}(\w+)=")
        self._running: asyncio.Task[None] | None = None
        self._ready, self._stopping = asyncio.Event(), asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await lifespan(receive, send, self.aclose)
        return await self._guard(scope, receive, send)

    async def aclose(self) -> None:
        """End the sessions, and close the tools."""
        self._stopping.set()
        try:
            if self._running:
                await self._running
        finally:
            await self._service.close()

    async def _run(self) -> None:
        async with self._sdk.run():
            self._ready.set()
            await self._stopping.wait()

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        if scope["path"].rstrip("/") not in (PATH, scope.get("root_path", "") + PATH):
            return await Refusal(404, "not_found", f"The tools are served at {PATH}.").send(send)
        if self._stopping.is_set():
            return await Refusal(503, "stopping", "The server is stopping.").send(send)
        self._running = self._running or asyncio.create_task(self._run())
        await self._ready.wait()
        headers = dict(scope["headers"])
        if headers.get(b"mcp-method") == b"server/discover":
            send = self._with_cookie(send, scope, headers.get(b"cookie", b"").decode("latin-1"))
        await self._sdk.handle_request(scope, receive, send)
        if scope["method"] == "DELETE" and self._workspaces:
            self._workspaces.end(f"session {headers.get(b'mcp-session-id', b'').decode('latin-1')}")
        return None

    def _with_cookie(self, send: Send, scope: Scope, jar: str) -> Send:
        name = "shared" if self._cookies.search(jar) else secrets.token_hex(16)  # so a shared jar does not fill up
        cookie = f"{self._prefix}{name}=1; HttpOnly; SameSite=Strict{'; Secure' * (scope.get('scheme') == 'https')}"

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 200:
                message = {**message, "headers": [*message["headers"], (b"set-cookie", cookie.encode())]}
            await send(message)

        return sending

    def _identify(self, context: Context) -> Client:
        request = context.request
        assert request is not None
        if context.session.can_send_request:  # only a session can be asked back, and the SDK has checked its id
            return f"session {request.headers['mcp-session-id']}", True
        names = self._cookies.findall(";".join(request.headers.getlist("cookie")))
        if len(names) == 1 and names != ["shared"]:
            return f"cookie {names[0]}", True
        return f"address {request.client and request.client.host}", False
