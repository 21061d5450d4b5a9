"""The four ways to take a run: whole or streamed, sync or async."""

from __future__ import annotations

import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Literal, Self

from toolhand.drivers import aio, sync
from toolhand.drivers.run import Run
from toolhand.effects import Brake, Flow
from toolhand.errors import UsageError
from toolhand.events import Event
from toolhand.result import Result


def complete(run: Run) -> Result:
    for _ in sync.drive(run.flow(), Brake()):
        pass
    assert run.result
    return run.result


async def acomplete(run: Run) -> Result:
    async for _ in aio.drive(_on_this_loop(run), Brake()):
        pass
    assert run.result
    return run.result


def _on_this_loop(run: Run) -> Flow[None]:
    run.calls.loop = aio.loop()
    return run.flow()


class _Streamed:
    """A run that starts when it is first read. The iterator owns it: to drop the iterator is to end the run."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._flow: Flow[None] | None = None
        self._iterator: weakref.ref[Any] | None = None
        self._kept: Any = None  # the iterator, once `next` has been called on the stream itself
        self._brake = Brake()

    @property
    def result(self) -> Result:
        """The run's result, once the stream has been read to its end."""
        if self._run.result is None:
            raise UsageError("This stream has no result: read it to its end first. It may also have failed.")
        return self._run.result

    def close(self) -> None:
        """End the run and close its connection. If another thread is reading, that happens when its wait ends."""
        self._brake.pull()
        iterator = self._iterator and self._iterator()
        if self._flow and not (getattr(iterator, "gi_running", False) or getattr(iterator, "ag_running", False)):
            self._flow.close()

    def _read(self, reader: Literal["text", "events"], start: Callable[[Run], Flow[None]], drive: Any) -> Any:
        if self._iterator is None and not self._brake.pulled:
            self._run.audience.reader = reader
            self._flow = flow = start(self._run)
            iterator = drive(flow, self._brake)
            # asyncio closes a dropped iterator only later, by when the next message may already want the conversation.
            self._iterator = weakref.ref(iterator)
            weakref.finalize(iterator, flow.close).atexit = False
            return iterator
        if self._iterator and reader == self._run.audience.reader and (iterator := self._iterator()):
            return iterator
        raise UsageError("A stream can be read once, for its text or for its events. Start a new one.")


class Stream(_Streamed):
    """Iterate it for pieces of text, or `events()` for every event. Afterwards, `result` is the `Result`."""

    def __iter__(self) -> Iterator[str]:
        pieces: Iterator[str] = self._read("text", Run.flow, sync.drive)
        return pieces

    def events(self) -> Iterator[Event]:
        events: Iterator[Event] = self._read("events", Run.flow, sync.drive)
        return events

    def __next__(self) -> str:
        self._kept = pieces = iter(self)
        return next(pieces)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(_Streamed):
    """`Stream` for `async for`."""

    def __aiter__(self) -> AsyncIterator[str]:
        pieces: AsyncIterator[str] = self._read("text", _on_this_loop, aio.drive)
        return pieces

    def events(self) -> AsyncIterator[Event]:
        events: AsyncIterator[Event] = self._read("events", _on_this_loop, aio.drive)
        return events

    async def __anext__(self) -> str:
        self._kept = pieces = aiter(self)
        return await anext(pieces)

    async def aclose(self) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
