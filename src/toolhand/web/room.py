"""One conversation on the server. Its run is a task of the room's, and outlives any request or page."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from toolhand.agent import Agent
from toolhand.drivers.run import Run
from toolhand.drivers.streams import AsyncStream
from toolhand.errors import Conflict, ModelError, ToolhandError
from toolhand.events import CallStarted, Event
from toolhand.prompts import read_prompt
from toolhand.result import Pending
from toolhand.tools.results import describe
from toolhand.web.transcript import Transcript

log = logging.getLogger("toolhand.web")


class Room:
    def __init__(self, agent: Agent, id: str | None) -> None:
        self._chat = agent.conversation(id)
        self._journal = self._chat._journal
        self.transcript = Transcript(self._journal)
        self._lock = asyncio.Lock()  # held by whatever reads or writes the journal
        self._task: asyncio.Task[None] | None = None  # the run, and the tidying after it
        self._run: asyncio.Task[BaseException | None] | None = None

    @property
    def running(self) -> bool:
        return self._task is not None

    async def look(self) -> None:
        """Catch up with other processes, and with calls that ended after their run."""
        if not (self._task or self._lock.locked()):
            async with self._lock:
                await self._rest()

    async def say(self, text: str) -> None:
        await self._start(lambda: self._chat._prepare(read_prompt(text)))

    async def resume(self, **answers: Any) -> None:
        await self._start(lambda: self._chat._resuming(**answers))

    async def stop(self) -> None:
        if self._run and not self._run.cancelling():  # a second cancel would cut the tools' cleanup short
            self._run.cancel()
        if self._task:
            await asyncio.wait([self._task])

    async def delete(self) -> None:
        self._check_free()
        async with self._lock:
            await asyncio.to_thread(self._chat.reset)  # the room goes on using this journal
            await self._rest()

    def _check_free(self) -> None:
        if self._task:
            raise Conflict("This is running already, perhaps from another tab. Wait for it to end, or stop it.")

    async def _start(self, prepare: Callable[[], Run]) -> None:
        """Returns once the run has begun, or raises why it could not."""
        self._check_free()
        run, begun = prepare(), asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._see_through(run, begun))
        if error := await asyncio.shield(begun):
            raise error

    async def _see_through(self, run: Run, begun: asyncio.Future[BaseException | None]) -> None:
        def hear(event: Event) -> None:
            early = type(event) is CallStarted and not event.depth and run.calls._running.get(event.id)
            self.transcript.hear(event, early.began if early else 0.0)
            if not begun.done():
                begun.set_result(None)

        run.audience.listeners += (hear,)
        try:
            async with self._lock:
                self._run = asyncio.create_task(_read(run))
                await asyncio.wait([self._run])
                error = asyncio.CancelledError() if self._run.cancelled() else self._run.result()
                if not begun.done():
                    begun.set_result(error if isinstance(error, Exception) else Conflict("It was stopped first."))
                elif isinstance(error, asyncio.CancelledError):
                    self.transcript.stop("Stopped.", "plain")
                else:
                    self.transcript.stop(_explain(error) if error else None)
                await self._rest()
        except ToolhandError as error:  # the store is down, which the page's next look will tell it
            log.debug("A conversation could not be read: %s", error)
        finally:
            self._task = self._run = None

    async def _rest(self) -> None:
        self.transcript.rest(*await asyncio.to_thread(self._standing))

    def _standing(self) -> tuple[str, list[Pending]]:
        journal = self._journal
        if journal.late:
            _ = self._chat.messages  # which records those that have ended
        pending, status = journal.pending(), journal.summary(0).status
        if status in ("open", "paused") and journal.store and journal.store.is_held(journal.id):
            return "elsewhere", []
        return "paused" if pending else "done" if status == "done" else "unfinished", pending


async def _read(run: Run) -> BaseException | None:
    try:
        async with AsyncStream(run) as stream:
            async for _ in stream.events():
                pass
    except BaseException as error:  # a tool's sys.exit would end the server's loop
        return error
    return None


def _explain(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"A tool ended the run by calling sys.exit({error.code!r}). Have it return or raise."
    if not isinstance(error, ToolhandError):
        log.error("A run failed.", exc_info=error)
        return describe(error)
    return f"The model failed. {error}" if isinstance(error, ModelError) else str(error)
