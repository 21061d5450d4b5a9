"""Waiting as a value, so that logic is written once for sync and async callers.

A *flow* is a generator. It yields an `Effect` whenever it must wait, and is sent the outcome or thrown the error.
It yields a list to hand text and events to whoever iterates the run. Only the drivers perform effects.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

if TYPE_CHECKING:
    from asyncio import Future, Task

T = TypeVar("T")
_MOMENT = 0.0003  # the longest that an event loop stands still for a thread, in seconds


class Effect(Protocol):
    """One wait, in both styles."""

    def block(self) -> Any: ...

    def wait(self) -> Awaitable[Any]: ...


Flow = Generator[Effect | list[Any], Any, T]


def handing(*batches: list[Any]) -> Flow[None]:
    """A flow that only hands these to the reader. `yield from` takes a tuple, at less cost than a generator."""
    return batches  # type: ignore[return-value]


def keeping(flow: Flow[T], values: list[T]) -> Flow[None]:
    values.append((yield from flow))


class Sleep:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def block(self) -> None:
        time.sleep(self.seconds)

    def wait(self) -> Awaitable[None]:
        import asyncio

        return asyncio.sleep(self.seconds)


class Blocking:
    """A call that blocks, and so must leave the event loop."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.block = function

    def wait(self) -> Awaitable[Any]:
        from toolhand.tools.threads import in_thread

        return in_thread(self.block)


class Await:
    """What a user's async callback returned."""

    def __init__(self, awaitable: Awaitable[Any]) -> None:
        self.awaitable = awaitable

    def block(self) -> Any:
        from toolhand.tools.threads import run_coroutine

        return run_coroutine(self.awaitable)

    def wait(self) -> Awaitable[Any]:
        return self.awaitable


class Mailbox(Generic[T]):
    """Any thread puts; one reader waits and gets all that has come, or nothing after `timeout` seconds."""

    __slots__ = ("_items", "_wake", "imminent", "timeout")

    def __init__(self, timeout: float | None = None) -> None:
        self._items: deque[T] = deque()
        self._wake: Callable[[], object] | None = None
        self.timeout = timeout
        self.imminent = False  # a thread is about to put something

    def put(self, item: T) -> None:
        self._items.append(item)
        if wake := self._wake:
            wake()

    def take(self) -> list[T]:
        """All that has come, with no wait."""
        self._wake = None
        return [self._items.popleft() for _ in range(len(self._items))]

    def block(self) -> list[T]:
        return self._block(self.timeout)

    def _block(self, timeout: float | None) -> list[T]:
        if not self._items:
            signal: SimpleQueue[None] = SimpleQueue()
            self._wake = lambda: signal.put(None)
            if not self._items:  # one may have come before `_wake` was set
                with suppress(Empty):
                    signal.get(timeout=timeout)
        return self.take()

    async def wait(self) -> list[T]:
        # The thread needs the GIL anyway, and waking the loop from it costs more than a quick function does.
        if self.imminent and (items := self._block(_MOMENT)):
            return items
        from asyncio import get_running_loop

        loop = get_running_loop()
        signal: Future[None] = loop.create_future()

        def ring() -> None:
            if not signal.done():
                signal.set_result(None)

        def wake() -> None:
            try:  # noqa: SIM105 (`suppress` costs a microsecond on every tool call)
                loop.call_soon_threadsafe(ring)
            except RuntimeError:  # the loop closed while the tool ran
                pass

        self._wake = wake
        if not self._items:
            timer = None if self.timeout is None else loop.call_later(self.timeout, ring)
            try:
                await signal
            finally:
                if timer:
                    timer.cancel()
        return self.take()


class Brake:
    """Lets another thread or task end a flow that its driver is working on."""

    __slots__ = ("_cancelled", "pulled", "waiter")

    def __init__(self) -> None:
        self.pulled = False
        self.waiter: Task[Any] | None = None  # the task that awaits the flow's effect just now
        self._cancelled = False

    def pull(self) -> None:
        self.pulled = True
        if waiter := self.waiter:
            waiter.get_loop().call_soon_threadsafe(self._interrupt)

    def _interrupt(self) -> None:
        if self.waiter and not self._cancelled:
            self._cancelled = self.waiter.cancel()

    def acknowledge(self) -> bool:
        """Take back this brake's cancelling of the waiter. True if there was one, and nobody else's."""
        return self._cancelled and self.waiter is not None and not self.waiter.uncancel()
