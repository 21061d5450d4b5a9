"""Calls to one MCP server from any thread or loop: when to reconnect, when to send again, and when to let go."""

from __future__ import annotations

import asyncio
import atexit
import functools
import logging
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

import anyio
import httpx2
import mcp_types as types
from mcp import ConnectionClosedError, MCPError, SessionNotFoundError

from toolhand.errors import UsageError
from toolhand.mcp.client.session import HELD, Elicit, ServerError, Session
from toolhand.mcp.client.targets import Target
from toolhand.messages import Json
from toolhand.tools.job import UNSURE

T = TypeVar("T")
_PATIENCE = 15  # seconds; the SDK takes up to 7 to stop a server that ignores it


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """Not the loop that runs users' coroutines, since one of those may block while it waits for a call."""
    # With no handler, each stray line from a server prints a traceback. Our own errors tell of them.
    logging.getLogger("mcp.client").addHandler(logging.NullHandler())
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="toolhand-mcp", daemon=True).start()

    @atexit.register
    def end_all() -> None:
        if process == os.getpid():
            held = [session for session in list(HELD) if session.loop is loop]
            wait([asyncio.run_coroutine_threadsafe(session.end(), loop) for session in held], _PATIENCE)

    return loop


class Link:
    """Its coroutines run only through `submit`."""

    def __init__(self, target: Target, timeout: float | None, connect_timeout: float, on_elicit: Elicit | None) -> None:
        self.target, self._timeout = target, timeout
        self._begin = functools.partial(Session, target, connect_timeout, on_elicit)
        self._process = os.getpid()
        self._loop = _loop(self._process)
        self._session: Session | None = None
        self._closed = False

    def submit(self, work: Callable[..., Coroutine[Any, Any, T]], *args: Any) -> Future[T]:
        if self._process != os.getpid():
            raise UsageError("An MCP connection does not survive a fork. Call connect in the new process.")
        return asyncio.run_coroutine_threadsafe(work(*args), self._loop)

    async def open(self) -> Session:
        """The session, or a new one if it is over. The old process is gone before the new one starts."""
        if (old := self._session) and old.is_over:
            await old.end()
        if self._closed:
            raise UsageError(f"The connection to {self.target.label} is closed.")
        if self._session is None or (self._session is old and old.is_over):
            self._session = self._begin()
        session = self._session
        await session.ready()
        return session

    async def call(self, name: str, arguments: Json, report: Callable[[str], None], safe: bool) -> types.CallToolResult:
        """Sent a second time only if it is `safe`, or if the server said that it knows no such session."""

        async def progress(progress: float, total: float | None, message: str | None) -> None:
            report(self.target.hide(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}")))

        call, unsure = f"The call to {name} on the MCP server {self.target.label}", "" if safe else f" {UNSURE}"
        again = True
        while True:
            session = await self.open()
            try:
                with anyio.move_on_after(self._timeout):
                    return await session.client.call_tool(name, arguments, progress_callback=progress)
            except Exception as error:
                why, forgotten = session.reason(error), isinstance(error, SessionNotFoundError)
                if forgotten or isinstance(error, ConnectionClosedError):
                    await session.end()
                    if again and (safe or forgotten):
                        again = False
                        continue
                if _never_ran(error, session):
                    unsure = ""
            else:
                raise TimeoutError(session.explain(f"{call} had no answer after {self._timeout:g} s.{unsure}"))
            raise ServerError(session.explain(f"{call} failed: {why}{unsure}"))  # the SDK's error may hold a key

    async def _close(self) -> None:
        self._closed = True
        if self._session:
            await self._session.end()

    def close(self) -> list[Future[None]]:
        """Start to close, without waiting: the collector may call this on any thread."""
        return [self.submit(self._close)] if self._process == os.getpid() else []


def _never_ran(error: Exception, session: Session) -> bool:
    if isinstance(error, ConnectionClosedError):  # the cause alone could be of an attempt to resume the answer
        return isinstance(error.__cause__, httpx2.ConnectError) and error.message.startswith("HTTP request failed")
    refused = isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND
    return refused or isinstance(error, SessionNotFoundError) or session.status in (401, 403)


def close_all(links: list[Link], patience: float = _PATIENCE) -> None:
    closing = [future for link in links for future in link.close()]
    if patience:
        wait(closing, patience)
