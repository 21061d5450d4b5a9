"""A run's tool calls: start them, wait for them, and write down truthfully how each ended."""

from __future__ import annotations

from time import perf_counter
from typing import TYPE_CHECKING

from toolhand.drivers import late
from toolhand.drivers.audience import Audience
from toolhand.drivers.job import CUT_OFF, Job
from toolhand.effects import Flow, Mailbox
from toolhand.engine.decide import Start
from toolhand.engine.journal import Started
from toolhand.errors import ArgumentError
from toolhand.events import CallFinished, CallStarted, Event
from toolhand.messages import Call, ToolResult
from toolhand.result import Source
from toolhand.stores.memory import Journal
from toolhand.tools.results import describe, shorten
from toolhand.tools.toolset import Toolset

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

CLEANUP = 5.0  # seconds that a cancelled coroutine gets to finish


class Calls:
    def __init__(self, tools: Toolset, journal: Journal, audience: Audience) -> None:
        self._tools, self._journal, self._audience = tools, journal, audience
        self._mailbox: Mailbox[Job] = Mailbox()
        self._running: dict[str, Job] = {}
        self._sources: dict[str, Source | None] = {}  # in call order, whatever the order of ending
        self.loop: AbstractEventLoop | None = None  # set under the async API

    def expect(self, calls: tuple[Call, ...]) -> None:
        for call in calls:
            self._sources[call.id] = None

    @property
    def sources(self) -> list[Source]:
        return [source for source in self._sources.values() if source]

    def start(self, step: Start) -> Flow[None]:
        for call in step.calls:
            function = self._tools.functions[call.name]
            try:
                job = Job(call, function, self._mailbox, self.loop)
            except Exception as error:  # the validators of a user's types may raise anything
                why = shorten(str(error)) if isinstance(error, ArgumentError) else describe(error)
                yield from self.settle(ToolResult(call.id, call.name, f"Not run. {why}", "rejected"))
                continue
            if self._journal.late and (reason := (yield from late.obstacle(self._journal, job))):
                yield from self.settle(ToolResult(call.id, call.name, f"Not run. {reason}", "blocked"))
                continue
            # The reader may leave at this event, so it comes before the journal says "started".
            yield from self._audience.tell([CallStarted(call.id, function.name, call.arguments)])
            self._running[call.id] = job
            self._journal.append(Started(call.id, step.pace))
            job.start(inline=self.loop is None and (step.alone or step.pace != "overlap"))

    def wait(self) -> Flow[None]:
        jobs: list[Job] = yield self._mailbox
        jobs = [job for job in jobs if job.call.id in self._running]
        for job in jobs:
            if job.outcome and isinstance(error := job.outcome[1].exception, KeyboardInterrupt | SystemExit):
                raise error
        yield from self._audience.tell([self._close(job) for job in jobs])

    def settle(self, result: ToolResult) -> Flow[None]:
        """Close a call that never ran."""
        return self._audience.tell([self._never_ran(result)])

    def cancel(self) -> Flow[None]:
        """Cancel the coroutines that are running, and let them clean up. Threads cannot be stopped."""
        until = perf_counter() + CLEANUP
        for job in [job for job in self._running.values() if job.cancel()]:
            yield from job.until_ended(until)

    def abandon(self, reason: str) -> list[Event]:
        """Close every call that the journal has open, with no wait."""
        turn = self._journal.state.turn
        if turn is None:
            return []
        events: list[Event] = [self._close(self._running[id]) for id in list(turn.running)]
        for call in list(turn.waiting.values()):
            events.append(self._never_ran(ToolResult(call.id, call.name, f"Not run: {reason}", "skipped")))
        return events

    def _close(self, job: Job) -> CallFinished:
        outcome, seconds = job.outcome, job.seconds
        if outcome is None:
            job.cancel()
            outcome, seconds = job.report("cut_off", CUT_OFF), perf_counter() - job.began
            self._journal.late.append(job)
        result, source = outcome
        self._sources[result.call_id] = source
        self._journal.append(result)
        del self._running[result.call_id]
        return CallFinished(result.call_id, source, seconds)

    def _never_ran(self, result: ToolResult) -> CallFinished:
        turn = self._journal.state.turn
        assert turn
        function = self._tools.functions.get(result.name)
        arguments = turn.waiting[result.call_id].arguments
        source = Source(function.name if function else result.name, arguments, None, result.content, result.content)
        self._journal.append(result)
        if result.status == "rejected":
            self._sources[result.call_id] = source
        return CallFinished(result.call_id, source, 0.0)
