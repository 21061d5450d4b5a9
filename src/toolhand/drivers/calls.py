"""A run's tool calls: start them, wait for them, and write down truthfully how each ended."""

from __future__ import annotations

import threading
from time import perf_counter
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from toolhand.drivers import aio, late
from toolhand.drivers.audience import Audience
from toolhand.drivers.early import Early
from toolhand.drivers.handles import Handles
from toolhand.drivers.job import CallJob, Suspended
from toolhand.drivers.sources import recall
from toolhand.effects import Flow, Mailbox
from toolhand.engine.decide import Start
from toolhand.engine.journal import Asked, Returned, Spent, Started
from toolhand.engine.resume import left_program, not_run, unfinished
from toolhand.errors import ArgumentError, Conflict, StoreError
from toolhand.events import CallFinished, CallStarted, Event
from toolhand.messages import Call, Status, ToolResult
from toolhand.result import Pending
from toolhand.stores.journal import Journal
from toolhand.tools.gate import GRACE
from toolhand.tools.results import describe, shorten
from toolhand.tools.toolset import Toolset

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from toolhand.drivers.harness import Harness


class Calls:
    max_tokens: int | None = None
    harness: Harness | None = None

    def __init__(self, tools: Toolset, journal: Journal, audience: Audience, data: Any) -> None:
        self.tools, self._journal, self._audience, self._data = tools, journal, audience, data
        self._mailbox: Mailbox[CallJob | Event] = Mailbox()
        self._running: dict[str, CallJob] = {}
        self.handles = Handles(journal)
        self._early: Early | None = None
        self._first = 0  # how many calls the conversation had before the latest reply
        self.loop: AbstractEventLoop | None = None  # set under the async API
        self.stranded = False  # an agent inside a call could not hold or write its own journal

    def listen(self, max_calls: int, streamed: bool) -> Early | None:
        """Get ready for a reply. Gives what takes its calls as they stream, if any could start so."""
        state = self._journal.state
        self._drop_early()
        self._first = state.count
        if streamed and not self._journal.late:  # an action that was cut off may still be at work
            self._early = Early(self.tools, max_calls - state.calls_spent, self._job)
        return self._early

    def confirm(self, calls: list[Call]) -> Flow[None]:
        """Put calls up for approval. Nobody is asked about one that could not run."""
        for call in calls:
            try:
                self._bound(call, "")
            except Exception as error:
                if call is calls[0]:
                    return (yield from self.reject(call, error))
            else:
                name = self.tools.functions[call.name].name
                self._journal.append(Asked(call.id, (Pending(call.id, name, self.handles.shown(call.arguments)),)))
        return None

    def start(self, step: Start) -> Flow[None]:
        if step.pace == "action":
            self._drop_early()
        for call in step.calls:
            place = self._journal.state.call_ids[call.id] - self._first - 1
            if self._early and (job := self._early.adopt(call, place)):
                self._note(job)
                self._mailbox.put(job)  # it may have ended already, unheard
                yield from self._audience.tell([CallStarted(call.id, job.function.name, call.arguments)])
                continue
            try:
                job = self._job(call, place)
            except Exception as error:
                yield from self.reject(call, error)
                continue
            if reason := (yield from self._clear_way(job)):
                yield from self.settle(self._not_run(call, reason, "blocked"))
            elif self.loop is None and (step.alone or step.pace != "overlap"):
                job.inline_on = threading.get_ident()
                job.start(inline=True)
                job.inline_on = 0
                if not isinstance(job.error, KeyboardInterrupt | SystemExit):
                    yield from self._audience.catch_up()
            else:
                job.start(inline=False)

    def reject(self, call: Call, error: Exception) -> Flow[None]:
        """The validators of a user's types may raise anything."""
        why = shorten(str(error)) if isinstance(error, ArgumentError) else describe(error)
        result = self._not_run(call, why, "rejected")
        if self.harness:
            self.harness.ended(call, result, None)
        return self.settle(result)

    def _not_run(self, call: Call, why: str, status: Status) -> ToolResult:
        assert self._journal.state.turn
        return not_run(self._journal.state.turn, call, why, status)

    def _clear_way(self, job: CallJob) -> Flow[str | None]:
        """Do all that comes before a job's start, or say why it must not run."""
        if self._journal.late and (reason := (yield from late.obstacle(self._journal, job))):
            return reason
        # The reader may leave at this event, so it comes before the journal says "started".
        yield from self._audience.tell([CallStarted(job.call.id, job.function.name, job.call.arguments)])
        try:
            if job.gate:
                yield from job.enter()
            self._note(job)
        except BaseException as error:
            job.leave()
            if not isinstance(error, Conflict):
                raise
            return str(error)
        if not job.function.mark.reads or job.function.nests:
            yield from self._journal.commit()  # written ahead: after a crash, the store knows that it may have run
        return None

    def wait(self) -> Flow[None]:
        deadline, imminent = 0.0, False
        for job in self._running.values():
            imminent |= job.function.is_quick
            if job.deadline and (not deadline or job.deadline < deadline):
                deadline = job.deadline
        self._mailbox.timeout = max(0.0, deadline - perf_counter()) if deadline else None
        self._mailbox.imminent = imminent and aio.is_alone()
        news: list[CallJob | Event] = yield self._mailbox
        for item in news:
            if isinstance(item, CallJob) and isinstance(item.error, KeyboardInterrupt | SystemExit):
                raise item.error
        events: list[Event] = []
        for item in news:
            if isinstance(item, Event):
                events.append(item)
            elif item.ended and self._running.get(item.call.id) is item:
                if isinstance(item.error, Suspended):
                    self._suspend(item, item.error.pending)
                elif item.function.nests and isinstance(item.error, StoreError | Conflict):
                    self.stranded = self._journal.store is not None
                    raise item.error
                else:
                    events.append(self._close(item))
        yield from self._journal.commit()
        yield from self._audience.tell(events)
        if deadline:
            yield from self._time_out()

    def _time_out(self) -> Flow[None]:
        for job in [job for job in self._running.values() if not job.ended and 0 < job.deadline <= perf_counter()]:
            job.timed_out = True
            if job.cancel():
                yield from job.until_ended(perf_counter() + GRACE)
            yield from self._audience.tell([self._close(job)])

    def settle(self, result: ToolResult) -> Flow[None]:
        """Close a call that never ran."""
        return self._audience.tell([self._never_ran(result)])

    def cancel(self) -> Flow[None]:
        """Cancel the coroutines that are running, and let them clean up. Threads cannot be stopped."""
        until = perf_counter() + GRACE
        for job in [job for job in self._running.values() if job.cancel()]:
            yield from job.until_ended(until)

    def abandon(self, reason: str) -> list[Event]:
        """Close every call that the journal has open, with no wait.

        A stranded turn stays as after a crash. Told that the call failed, the model would have its work done again.
        """
        self._drop_early()
        if self.stranded:
            return []
        state, events = self._journal.state, list[Event]()
        if turn := state.turn:
            events += [self._close(self._running[id]) for id in list(turn.running)]
            events += [self._never_ran(unfinished(turn, call, reason)) for call in list(turn.waiting.values())]
        return [*events, *map(self._never_ran, left_program(state, reason))]

    def _job(self, call: Call, place: int) -> CallJob:
        key = f"{self._journal.nonce}-{self._first + place + 1}"  # a call's id is not final while its reply streams
        job = self._bound(call, key)
        job.in_program, job.harness = self._journal.state.program is not None, self.harness
        if self.max_tokens:
            usage = self._journal.state.usage
            job.budget = self.max_tokens - usage.input_tokens - usage.output_tokens
        if job.function.nests and (turn := self._journal.state.turn):
            job.journal = self._journal.child(key)
            job.answers = [replace(each, id=each.id[len(call.id) + 1 :]) for each in turn.passed_in.get(call.id, ())]
        return job

    def _bound(self, call: Call, key: str) -> CallJob:
        """Raises if the arguments do not fit."""
        make, function = self.harness.job if self.harness else CallJob, self.tools.functions[call.name]
        return make(call, function, self._mailbox, self.loop, self._audience, key, self._data, self.handles)

    def _note(self, job: CallJob) -> None:
        self._running[job.call.id] = job
        function = job.function
        repeatable = function.mark.reads or function.mark.idempotent or function.nests
        self._journal.append(Started(job.call.id, function.pace, repeatable))

    def _suspend(self, job: CallJob, pending: list[Pending]) -> None:
        id = job.call.id
        if job.usage:
            self._journal.append(Spent(job.usage))
        self._journal.append(Asked(id, tuple(replace(each, id=f"{id}/{each.id}") for each in pending)))
        del self._running[id]

    def _drop_early(self) -> None:
        if self._early:
            self._early.drop()
            self._early = None

    def _close(self, job: CallJob) -> CallFinished:
        id, outcome, seconds = job.call.id, job.outcome, job.seconds
        if outcome is None:
            job.cancel()
            outcome, seconds = job.cut_off(), job.began and perf_counter() - job.began
            if job.away:
                self._journal.late.append(job)
            else:  # an interrupt struck just before its start, or just after its end
                job.leave()
        result, source = outcome
        if self.harness:
            self.harness.ended(job.call, result, job)
        self._journal.sources[id] = source
        self._journal.children.pop(job.key, None)
        if job.in_program and source.error is None:
            self._journal.memo.setdefault("program", {})[id] = job.plain
        if self._journal.store and source.error is None:
            self._keep(
                id, job.plain if job.in_program else (source.output,), None if job.in_program else result.content
            )
        if job.usage:
            self._journal.append(Spent(job.usage))
        self._journal.append(result if result.call_id == id else replace(result, call_id=id))
        del self._running[id]
        return CallFinished(id, source, seconds)

    def _keep(self, id: str, value: tuple[Any] | None, shown: str | None) -> None:
        from toolhand.stores.rows import copy_if_plain

        if value and not (type(value[0]) is str and value[0] == shown) and (kept := copy_if_plain(*value)):
            self._journal.append(Returned(id, *kept))

    def _never_ran(self, result: ToolResult) -> CallFinished:
        state = self._journal.state
        turn = state.turn or (state.program and state.program.turn)
        assert turn
        source = recall(self._journal, self.tools, turn, turn.waiting[result.call_id], result)
        self._journal.append(result)
        return CallFinished(result.call_id, source, 0.0)
