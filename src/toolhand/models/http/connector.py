"""aiohttp's connections, fitted to long streams and to thousands of runs at once."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from functools import partial
from time import monotonic
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler


class Connector(aiohttp.TCPConnector):
    """Makes few connections to a host at a time. Among thousands, the wait for this loop would count as the host's."""

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=30)
        self._factory = partial(_Handler, loop=asyncio.get_running_loop())  # type: ignore[assignment]
        self._turns: defaultdict[object, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(512))

    async def connect(self, req: aiohttp.ClientRequest, traces: Any, timeout: aiohttp.ClientTimeout) -> Any:
        async with self._turns[req.url.raw_host]:
            return await super().connect(req, traces, timeout)


class _Handler(ResponseHandler):
    """Times silence with one timer for the connection. aiohttp sets one for each request and each piece received."""

    _due = 0.0  # when the server's silence will have lasted too long; 0 while nothing is awaited
    _alarm_at = 0.0
    _alarm: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if hasattr(transport, "max_size"):
            # asyncio reads into 256 kB. For so much, glibc maps and unmaps fresh pages at every piece of a stream.
            transport.max_size = 2**16

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        if self._alarm:
            self._alarm.cancel()

    def pause_writing(self) -> None:
        """aiohttp times nothing until a request is sent, so a server that stops reading would hold it for ever."""
        super().pause_writing()
        self.start_timeout()

    def _reschedule_timeout(self) -> None:
        timeout = self.read_timeout
        self._due = monotonic() + timeout if timeout else 0.0
        if timeout and (self._alarm is None or self._due < self._alarm_at):
            self._set_alarm()

    def _drop_timeout(self) -> None:
        self._due = 0.0

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = self._due
        self._alarm = asyncio.get_running_loop().call_later(self._due - monotonic(), self._ring)

    def _ring(self) -> None:
        self._alarm = None
        if self._due > monotonic():
            self._set_alarm()
        elif self._due:
            self._on_read_timeout()
