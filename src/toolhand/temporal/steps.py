"""A worker's side of each step. The model, its key and the tools are here, and only entries leave."""

from __future__ import annotations

import asyncio
import time
import zlib
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError, Client
from temporalio.service import RPCError

from toolhand.drivers import aio, late
from toolhand.drivers.answers import consult
from toolhand.drivers.audience import Audience
from toolhand.drivers.calls import Calls
from toolhand.drivers.plan import Plan
from toolhand.effects import Await, Flow, handing
from toolhand.engine.decide import Start
from toolhand.engine.journal import Asked, Entry, Returned, Started, Terms
from toolhand.engine.resume import unfinished
from toolhand.engine.state import State
from toolhand.engine.turn import Turn
from toolhand.errors import ArgumentError, LimitError, UsageError
from toolhand.messages import Assistant, Call
from toolhand.models.request import Request
from toolhand.protocols import choice
from toolhand.protocols.calls import admit
from toolhand.protocols.output import correction
from toolhand.stores.journal import Journal
from toolhand.stores.rows import copy_if_plain
from toolhand.temporal import parts
from toolhand.temporal.records import HEARD, Outcome, Profile, Task, fold
from toolhand.temporal.workflow import not_run
from toolhand.tools.results import dumps, to_plain

MAX_CALLS = 500  # in one reply: a turn must fit in one history
TURN_BYTES = 4 * 2**20  # of one turn's results in that history, which may hold each twice
IDLE = 120.0  # seconds for which a worker remembers a run
_CHANGED = "This tool has changed since the run began."


class _Copy:
    """A worker's copy of a run's state."""

    def __init__(self, run_id: str | None) -> None:
        self.state, self.count, self.lock = State(), 0, asyncio.Lock()
        self.run_id, self.used = run_id, 0.0


class _Bench(Journal):
    """Where a store would commit an action's start, this has the server confirm that the call is still this worker's.

    A worker that was frozen or cut off gets its task late, perhaps after the action has run elsewhere.
    """

    is_confirmed = False

    def commit(self) -> Flow[None]:
        if not self.is_confirmed and isinstance(self.entries[-1], Started):
            handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
            yield Await(handle.heartbeat(HEARD))
            self.is_confirmed = True


class Steps:
    """Each public method is an activity."""

    def __init__(self, client: Client, plan: Plan, profile: Profile, queue: str, home: str) -> None:
        self._client, self._plan, self._profile, self._queue, self._home = client, plan, profile, queue, home
        self._copies: OrderedDict[str, _Copy] = OrderedDict()
        self._late: dict[str, list[Any]] = {}
        self._checksums = {  # a deployment in mid-run must not change what a call means, or how it is guarded
            name: zlib.crc32(dumps((plan.guards.get(name), name in profile.repeatable)), checksum)
            for name, checksum in plan.checksums.items()
        }

    async def open(self, task: Task) -> Outcome:
        rules = self._profile.rules
        terms = Terms(rules.max_calls, rules.max_attempts, self._checksums, rules.max_tokens)
        return await self._outcome([terms], profile=self._profile)

    async def locate(self, task: Task) -> Outcome:
        return Outcome(home=self._home)

    async def ask(self, task: Task) -> Outcome:
        state, plan = await self._state(task), self._plan
        request = Request(plan.brief(state.system), state.view, False, state.memo)
        reply = await aio.perform(choice.ask(plan.setup.protocol, plan.setup.model, request, lambda _: handing()))
        if len(reply.calls) > MAX_CALLS:
            raise LimitError(f"The model made {len(reply.calls)} calls at once. On Temporal the limit is {MAX_CALLS}.")
        return await self._outcome([admit(reply, plan.tools, state.call_ids)])

    async def confirm(self, task: Task) -> Outcome:
        _, wanted = _find(await self._state(task), task)
        if not (known := [call for call in wanted if call.name in self._plan.paces]) or known[0] is not wanted[0]:
            raise UsageError(f"The worker has no tool {wanted[0].name}. Give each worker on a queue the same agent.")
        journal, calls = self._bench(task.nonce, known)
        await aio.perform(calls.confirm(known))
        return await self._outcome(journal.entries[1:])

    async def consult(self, task: Task) -> Outcome:
        turn, [call] = _find(await self._state(task), task)
        assert self._plan.setup.approve
        return await self._outcome(
            [await aio.perform(consult(self._plan.setup.approve, turn.questions[call.id][call.id]))]
        )

    async def call(self, task: Task) -> Outcome:
        state = await self._state(task)
        turn, [call] = _find(state, task)
        if self._checksums.get(call.name) != (state.tools or {}).get(call.name, -1):
            return await self._outcome([not_run(turn, call, _CHANGED)])
        number = len(state.call_ids) - len(turn.calls) + turn.calls.index(call)
        journal, calls = self._bench(f"{task.nonce}-{number}", [call])
        pace = self._plan.paces[call.name]
        if pace == "action":
            journal.late = self._late.get(task.nonce, [])
        try:
            await aio.perform(calls.start(Start([call], pace, alone=True)))
            while journal.state.turn and journal.state.turn.running:
                await aio.perform(calls.wait())
        except (asyncio.CancelledError, SystemExit):
            await aio.perform(calls.cancel())
            calls.abandon("the run was stopped first.")
            if not ((why := activity.cancellation_details()) and why.cancel_requested):
                raise asyncio.CancelledError from None  # the worker is going or was given up on, and the call is lost
        except (RPCError, AsyncActivityCancelledError) as error:  # from `_Bench`, so the action has not begun
            calls.abandon("the run was stopped first.")
            if isinstance(error, RPCError):
                raise
        if inner := journal.state.turn:  # an agent inside has paused, and stays so
            journal.append(unfinished(inner, call, ""))
        entries: list[Entry] = [each for each in journal.entries[1:] if not isinstance(each, Started | Asked)]
        source = journal.sources.get(call.id)
        if source and source.error is None and (kept := copy_if_plain(source.output)) and kept != (source.content,):
            entries.insert(0, Returned(call.id, *kept))
        if is_late := bool(journal.late) and pace == "action":
            self._late[task.nonce] = journal.late
        room = min(parts.INLINE, TURN_BYTES // len(turn.calls))
        items = await parts.pack(self._client, _id(), self._queue, entries, room)
        return Outcome(items, late=is_late, home=self._home if is_late else None)

    async def late(self, task: Task) -> Outcome:
        journal = Journal()
        journal.late = self._late.pop(task.nonce, [])
        late.record(journal)
        if journal.late:
            self._late[task.nonce] = journal.late
        return await self._outcome(journal.entries, late=bool(journal.late))

    async def finish(self, task: Task) -> Outcome:
        reply, output = (await self._state(task)).reply, self._plan.setup.output
        assert reply
        assert output
        try:
            return await self._outcome([Returned("", to_plain(output.read(reply.content)))])  # no call has that id
        except ArgumentError as error:
            return await self._outcome([correction(error)])

    async def seal(self, task: Task) -> Outcome:
        items, _ = await parts.read(self._client, _id(), task.since)
        return Outcome(parts=await parts.put(self._client, _id(), self._queue, dumps(items)))

    def _bench(self, nonce: str, wanted: list[Call]) -> tuple[Journal, Calls]:
        """A journal of these calls alone, so that they are run by the same code as in one process."""
        journal = _Bench()
        journal.nonce = nonce
        journal.append(Assistant(calls=tuple(wanted)))
        calls = Calls(self._plan.tools, journal, Audience(()), None)
        calls.loop = aio.loop()
        return journal, calls

    async def _outcome(self, entries: Iterable[Entry], **more: Any) -> Outcome:
        return Outcome(await parts.pack(self._client, _id(), self._queue, entries), **more)

    async def _state(self, task: Task) -> State:
        run_id, copies = activity.info().workflow_run_id, self._copies
        copy = copies.pop(task.nonce, None)
        if copy is None or copy.run_id not in (run_id, task.continues or run_id):  # a reset rewrites the journal
            copy = _Copy(run_id)
        copy.run_id, copy.used, copies[task.nonce] = run_id, time.monotonic(), copy
        while next(iter(copies.values())).used < copy.used - IDLE:
            copies.popitem(last=False)
        async with copy.lock:
            if (missing := task.count - copy.count) > len(task.tail):
                items, _ = await parts.read(self._client, _id(), copy.count)
            else:
                items = task.tail[len(task.tail) - missing :]
            for item in items[: max(0, missing)]:
                if not isinstance(item.entry, Returned):  # only the client reads those
                    fold(copy.state, await parts.unpack(self._client, item))
                copy.count += 1
        return copy.state


def _id() -> str:
    return activity.info().workflow_id or ""


def _find(state: State, task: Task) -> tuple[Turn, list[Call]]:
    assert state.turn
    calls = {call.id: call for call in state.turn.calls}
    return state.turn, [calls[id] for id in task.calls]
