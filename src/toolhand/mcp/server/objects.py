"""The `Tool` objects that a server makes for each client: how many there may be, and when they are closed."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from time import monotonic
from typing import Any

from toolhand.drivers import aio
from toolhand.errors import Conflict, UsageError
from toolhand.serving.sharing import closing, make
from toolhand.tools.function import Function
from toolhand.tools.tool import Tool
from toolhand.tools.toolset import Toolset

GIVE_WAY = 60.0  # idle seconds after which a client's objects are closed to make room for another's
MAX_REMEMBERED = 10_000


async def close(tools: Toolset) -> None:
    await aio.perform(closing(tools, aio.loop()))


class Workspace:
    """One client's objects, each made when it is first called."""

    def __init__(self) -> None:
        self.busy = 0
        self.used = monotonic()
        self.ended = False
        self._made: dict[type[Tool], asyncio.Task[Toolset]] = {}

    async def function(self, kind: type[Tool], name: str) -> Function:
        if self.ended:  # while the call waited for its turn; nothing would close a new object
            raise Conflict("Your objects have been closed.")
        if kind not in self._made:
            self._made[kind] = asyncio.create_task(self._make(kind))
        tools = await asyncio.shield(self._made[kind])  # a cancelled call must not lose an object that needs closing
        return tools.functions[tools.resolve(name) or name]

    async def _make(self, kind: type[Tool]) -> Toolset:
        try:
            return Toolset([await aio.perform(make(kind))])
        except UsageError:
            del self._made[kind]
            raise

    async def close(self) -> None:
        made: Sequence[Any] = await asyncio.gather(*self._made.values(), return_exceptions=True)
        for tools in reversed(made):
            if isinstance(tools, Toolset):
                await close(tools)


class Workspaces:
    """At most `limit`, by client. One that no call has used for `idle` seconds is closed."""

    def __init__(self, limit: int, idle: float) -> None:
        self._limit, self._idle = limit, idle
        self._open: dict[str, Workspace] = {}
        self._lapsed: dict[str, None] = {}  # clients that have yet to hear that their objects are gone
        self._closing: set[asyncio.Task[None]] = set()
        self._ended = False

    def take(self, client: str, *, may_open: bool) -> Workspace:
        """The client's workspace, which stays open until `give_back`."""
        if client not in self._open:
            if not may_open:
                raise Conflict(
                    f"This handle is unknown, or its objects were closed for being idle (at most {self._idle:g} s). "
                    "Leave the handle out to start again."
                )
            if client in self._lapsed:
                del self._lapsed[client]
                raise Conflict(
                    "Your objects were closed for being idle, and their state is gone. Call again to restart."
                )
            self._make_room()
            self._open[client] = Workspace()
            self._watch(client, self._open[client])
        self._open[client].busy += 1
        return self._open[client]

    def give_back(self, workspace: Workspace) -> None:
        workspace.busy -= 1
        workspace.used = monotonic()

    def end(self, client: str) -> None:
        if workspace := self._open.pop(client, None):
            workspace.ended = True
            task = asyncio.create_task(workspace.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        self._ended = True
        for client in list(self._open):
            self.end(client)
        await asyncio.gather(*self._closing)

    def _make_room(self) -> None:
        if self._ended:
            raise Conflict("The server is stopping.")
        if len(self._open) >= self._limit:
            used, client = min((monotonic() if each.busy else each.used, key) for key, each in self._open.items())
            if monotonic() - used < GIVE_WAY:
                raise Conflict(
                    f"The server holds objects for {self._limit} clients, which is its limit. "
                    "Try again in a minute, or have its operator raise --max-clients."
                )
            self._lapse(client)

    def _watch(self, client: str, workspace: Workspace) -> None:
        if self._open.get(client) is workspace:
            left = self._idle if workspace.busy else workspace.used + self._idle - monotonic()
            if left > 0:
                aio.loop().call_later(left, self._watch, client, workspace)
            else:
                self._lapse(client)

    def _lapse(self, client: str) -> None:
        self.end(client)
        remember(self._lapsed, client)


def remember(clients: dict[str, None], client: str) -> None:
    """Add to a set that forgets its oldest, since a client can leave without a word."""
    clients[client] = None
    if len(clients) > MAX_REMEMBERED:
        del clients[next(iter(clients))]
