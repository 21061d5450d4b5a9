"""One served call: its turn among its client's calls, its progress, its timeout and its ending."""

from __future__ import annotations

from asyncio import get_running_loop
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any

from mcp import MCPError, types

from toolhand.drivers import aio
from toolhand.effects import Mailbox
from toolhand.errors import Conflict
from toolhand.mcp.server.content import failure, success
from toolhand.messages import Json
from toolhand.tools.function import Function
from toolhand.tools.gate import GRACE, Gate
from toolhand.tools.job import UNSURE, Job
from toolhand.tools.results import describe, encodable

Listener = Callable[[str], Awaitable[None]]


class Lane(Gate):
    """Orders one client's calls, as an object's gate orders that object's."""

    def __init__(self) -> None:
        super().__init__("client")
        self.late: set[ServedCall] = set()  # actions that were given up on, and go on


class ServedCall(Job):
    """Raises `ArgumentError` if the arguments do not fit. `leave` must follow `queue`, unless `run` does."""

    lane: Lane | None = None
    _listener: Listener | None = None
    _result: Json

    def __init__(self, function: Function, arguments: Json, data: Any) -> None:
        super().__init__(function, arguments, Mailbox(), get_running_loop())
        self.arguments, self.data = arguments, data

    async def queue(self, lane: Lane) -> None:
        """Wait for the client's earlier calls."""
        self.lane = lane
        if not lane.try_enter(self):
            await aio.perform(lane.enter(self))
        for other in list(lane.late):
            if (other.function.name, other.arguments) == (self.function.name, self.arguments) and not other.ended:
                raise Conflict(f"The same call to {self.function.name} is still running, and may yet take effect.")

    def redirect(self, function: Function) -> None:
        """Keep the call's turn, but run it on the client's own object, which may be younger than the call."""
        super().__init__(function, self.arguments, self.mailbox, self.loop)

    async def run(self, listener: Listener | None) -> Json:
        self._listener = listener
        try:
            if self.gate:
                await aio.perform(self.enter())
            self.start(inline=False)
            while True:
                self.mailbox.timeout = max(self.deadline - perf_counter(), 0) if self.deadline else None
                for news in await self.mailbox.wait():
                    if not isinstance(news, str):
                        return self._outcome()
                    assert listener
                    await listener(news)
                if self.deadline and perf_counter() >= self.deadline and not self.ended:
                    mark = self.function.mark
                    why = f"The call timed out after {mark.timeout:g} s."
                    return failure(why if mark.reads else f"{why} {UNSURE}")
        finally:
            if self.away and not self.ended:
                self._give_up()
            else:
                self.leave()

    def report(self, text: str) -> None:
        if self._listener and not (self.ended or self.given_up):
            self.mailbox.put(encodable(text))

    def leave(self) -> None:
        super().leave()
        if self.lane:
            self.lane.leave(self)
            self.lane.late.discard(self)

    def _give_up(self) -> None:
        """A thread cannot be stopped. It keeps its object, but holds the client's other calls up only for a while."""
        assert self.lane
        assert self.loop
        self.cancel()
        if self.function.mark.reads:
            self.lane.leave(self)
        else:
            self.lane.late.add(self)
            self.loop.call_later(GRACE * 0.9, self.lane.leave, self)  # just before the lane would refuse them

    def _conclude(self) -> None:
        if self.error is None and not self.given_up:
            self._result = success(self.value)

    def _outcome(self) -> Json:
        if self.error is None:
            return self._result
        if isinstance(self.error, MCPError) and self.error.code == types.MISSING_REQUIRED_CLIENT_CAPABILITY:
            raise self.error
        return failure(f"The tool raised {describe(self.error)}")
