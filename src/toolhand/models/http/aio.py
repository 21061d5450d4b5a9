"""HTTP for the async API, on aiohttp. Each event loop has one session, closed with the loop."""

from __future__ import annotations

import asyncio
import atexit
import io
import os
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import NoReturn

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from toolhand.effects import Await, Effect
from toolhand.models.http import CHUNK, LINGER, Route
from toolhand.models.http.connector import Connector

_sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[None, None]]] = {}
_inherited: list[object] = []


async def _open_session(loop: asyncio.AbstractEventLoop) -> aiohttp.ClientSession:
    for closed in [other for other in list(_sessions) if other.is_closed()]:
        _discard(closed)
    session = aiohttp.ClientSession(connector=Connector(), cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=CHUNK)

    async def until_shutdown() -> AsyncGenerator[None, None]:
        """A loop has no hook for its end, but `asyncio.run` closes its suspended generators."""
        try:
            yield
        finally:
            if _sessions.pop(loop, None):
                await session.close()

    keeper = until_shutdown()
    _sessions[loop] = session, keeper
    await anext(keeper)
    return session


def _discard(loop: asyncio.AbstractEventLoop) -> None:
    """Close the session of a loop that will not run again."""
    if not (entry := _sessions.get(loop)):
        return

    async def close() -> None:
        await entry[1].aclose()

    with suppress(StopIteration, RuntimeError, TimeoutError):
        if loop.is_closed():
            close().send(None)  # with no loop, aiohttp has nothing to wait for
        elif loop.is_running():
            asyncio.run_coroutine_threadsafe(close(), loop).result(timeout=1)
        else:
            loop.run_until_complete(close())


@atexit.register
def _discard_all() -> None:
    for loop in list(_sessions):
        _discard(loop)


async def post(route: Route, body: bytes) -> Reply:
    loop = asyncio.get_running_loop()
    session = entry[0] if (entry := _sessions.get(loop)) else await _open_session(loop)
    now = loop.time()
    if now - route.memo.get("used", now) > 0.5:
        await asyncio.sleep(0.001)  # a loop that was blocked has yet to see which kept connections the server closed
    route.memo["used"] = now
    try:
        if (prepared := route.memo.get("aio")) is None:
            timeout = aiohttp.ClientTimeout(sock_connect=route.connect_timeout, sock_read=route.timeout)
            prepared = route.memo["aio"] = URL(route.url), CIMultiDict(route.headers), timeout, route.tls or True
        url, headers, timeout, tls = prepared
        data = body if len(body) <= 2**20 else io.BytesIO(body)  # aiohttp sends larger bytes in one go, and warns
        response = await session.post(
            url, data=data, headers=headers, timeout=timeout, ssl=tls, proxy=route.proxy, allow_redirects=False
        )
    except (aiohttp.ClientError, OSError, ValueError) as error:
        _fail(route, error)
    return Reply(route, response)


def _fail(route: Route, error: Exception) -> NoReturn:
    unreached = (
        aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | aiohttp.ClientHttpProxyError | ValueError
    )
    connected = not isinstance(error, unreached)
    raise route.failure(error, timed_out=isinstance(error, TimeoutError), connected=connected) from None


class Reply:
    __slots__ = ("_response", "_route", "status")

    def __init__(self, route: Route, response: aiohttp.ClientResponse) -> None:
        self._route, self._response = route, response
        self.status = response.status

    @property
    def ended(self) -> bool:
        return self._response.content.at_eof()

    def header(self, name: str) -> str:
        return self._response.headers.get(name, "")

    async def wait(self) -> bytes:
        try:
            return await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            _fail(self._route, error)

    def rest(self) -> Effect:
        return Await(self._linger())

    async def _linger(self) -> None:
        with suppress(aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            async with asyncio.timeout(LINGER):
                await self._response.content.readany()

    def close(self) -> None:
        self._response.close()  # a body that has all arrived has already given its connection back


def _after_fork() -> None:
    _inherited.append(dict(_sessions))  # kept alive and untouched: to close them would disturb the parent's sockets
    _sessions.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
