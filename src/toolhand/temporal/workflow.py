"""The engine as a workflow. It folds only skeletons, does no I/O, and knows the agent only by its `Profile`."""

from __future__ import annotations

import asyncio
from datetime import timedelta

from msgspec.json import decode
from msgspec.structs import replace
from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutType

from toolhand.engine.decide import UNKNOWN, Ask, Confirm, Fail, Pause, Record, Start, Wait, decide
from toolhand.engine.journal import Decided, Ended, Entry, Resumed, Started
from toolhand.engine.resume import unfinished
from toolhand.engine.state import State
from toolhand.engine.turn import Turn
from toolhand.errors import ToolhandError
from toolhand.messages import Call, ToolResult, User
from toolhand.temporal.parts import INLINE, PART, first
from toolhand.temporal.records import Carry, Failure, Item, Outcome, Page, Profile, Sealed, Task, fold
from toolhand.tools.results import dumps

DEATHS = 10  # of workers inside one step, before the step is taken to be what kills them
_LOST = "The worker that held the tools' state is gone. From your next reply on they start afresh, without that state."


def not_run(turn: Turn, call: Call, why: str) -> ToolResult:
    """The result of a call whose latest start came to nothing."""
    if len(turn.starts[call.id]) > 1:
        return ToolResult(call.id, call.name, f"{UNKNOWN} It was not run again. {why}", "cut_off")
    return ToolResult(call.id, call.name, f"Not run. {why}", "blocked")


def failed(error: ToolhandError, *details: bytes) -> ApplicationError:
    failure = Failure.of(error)
    return ApplicationError(failure.message, dumps(failure), *details, type=failure.type, non_retryable=True)


def failure_in(cause: BaseException | None) -> ToolhandError | None:
    """What `failed` was given, if it made this."""
    if isinstance(cause, ApplicationError) and cause.non_retryable and cause.details:
        return decode(cause.details[0], type=Failure).error()
    return None


def _never_began(cause: BaseException | None) -> bool:
    """An action starts only after a heartbeat that the server has taken, and it takes none after a timeout."""
    if not isinstance(cause, exceptions.TimeoutError):
        return False
    return cause.type is TimeoutType.HEARTBEAT and not cause.last_heartbeat_details


@workflow.defn(name="toolhand.run", sandboxed=False)  # the engine is pure, and a sandbox would import it for each run
class AgentRun:
    profile: Profile

    @workflow.init
    def __init__(self, given: bytes) -> None:
        self.carry = carry = decode(given, type=Carry)
        self.state = state = State()
        self.items: list[Item] = []
        self.base = self.sent = carry.sealed[-1].end if carry.sealed else 0
        self.calls: list[asyncio.Task[None]] = []
        self.paused = self.stopping = False
        if carry.sealed:
            fold(state, User(""))
            ran, state.failures, state.failed, state.complaint = carry.tally
            state.ran = {f"\0{number}": "action" for number in range(ran)}  # only their count matters
            state.usage = carry.usage
        self._take(carry.opening)

    @workflow.run
    async def run(self, given: bytes) -> bytes:
        try:
            await self._loop()
        except (ToolhandError, ActivityError, asyncio.CancelledError) as error:
            await self._wind_up()
            if exceptions.is_cancelled_exception(error):
                raise
            if not isinstance(error, ToolhandError):
                cause = error.__cause__
                error = failure_in(cause) or ToolhandError(f"No worker could finish a step of the run: {cause}")
            raise failed(error, await self._last_page()) from None
        self._add(Ended(answered=True))
        return await self._last_page()

    @workflow.query
    def page(self, start: int) -> bytes:
        rest = self.items[max(0, start - self.base) :]
        items = first(rest, PART) or rest[:1]
        return dumps(Page([s for s in self.carry.sealed if s.end > start], items, len(items) < len(rest), self.paused))

    @workflow.update
    def answer(self, given: bytes) -> None:
        self._take(decode(given, type=list[Item]))
        self.paused = False

    @answer.validator
    def _check(self, given: bytes) -> None:
        open = {each.id for each in self.state.turn.pending()} if self.paused and self.state.turn else set()
        for item in decode(given, type=list[Item]):
            if not (isinstance(item.entry, Decided) and item.entry.id in open):
                raise ApplicationError("The run is not paused at that call.", type="Conflict")
            open.remove(item.entry.id)

    async def _loop(self) -> None:
        carry, state = self.carry, self.state
        self.profile = carry.profile = carry.profile or await self._open()
        while True:
            step = decide(state, self.profile.rules)
            if isinstance(step, Ask):
                await self._ask()
            elif isinstance(step, Start):
                await self._start(step)
            elif isinstance(step, Wait):
                await self._wait()
            elif isinstance(step, Record):
                self._add(step.entry)
            elif isinstance(step, Confirm):
                await self._do("confirm", step.calls[:1] if self.profile.consults else step.calls)
            elif isinstance(step, Pause):
                await self._pause(step.call)
            elif isinstance(step, Fail):
                raise step.error
            else:
                if self.profile.typed:
                    await self._do("finish")
                if state.reply:  # else it has been sent back
                    return

    async def _open(self) -> Profile:
        profile, carry = (await self._do("open")).profile, self.carry
        assert profile
        limits = {"max_calls": carry.max_calls, "max_attempts": carry.max_attempts, "max_tokens": carry.max_tokens}
        return replace(profile, rules=replace(profile.rules, **{k: v for k, v in limits.items() if v is not None}))

    async def _ask(self) -> None:
        carry, state, info = self.carry, self.state, workflow.info()
        if carry.objects == "told":
            carry.objects = "unused"
        if home := carry.late and carry.home:
            try:
                carry.late = (await self._do("late", queue=home)).late
            except ActivityError as error:
                if not isinstance(error.cause, exceptions.TimeoutError):
                    raise
                self._lose(home)
        if info.get_current_history_length() > 2000 or info.get_current_history_size() > 4 * 2**20:
            await self._seal()
            tally = (state.calls_spent, state.failures, state.failed, state.complaint)
            workflow.continue_as_new(dumps(replace(carry, opening=[], tally=tally, usage=state.usage)))
        await self._do("ask")

    async def _start(self, step: Start) -> None:
        carry, profile = self.carry, self.profile
        if carry.objects == "unused" and any(call.name in profile.stateful for call in step.calls):
            carry.home, carry.objects = carry.home or (await self._do("locate")).home, "held"
        for call in step.calls:
            self._add(Started(call.id, step.pace, call.name in profile.repeatable))
            self.calls.append(asyncio.create_task(self._call(call)))

    async def _call(self, call: Call) -> None:
        """It begins once. If it is lost with its worker it gets no result, and `Resumed` settles what follows."""
        carry, turn, stateful = self.carry, self.state.turn, call.name in self.profile.stateful
        assert turn
        acts, misses = turn.running[call.id] == "action", 0
        while not (stateful and carry.objects != "held"):
            queue = carry.home if stateful or (acts and (carry.late or call.name in self.profile.timed)) else None
            try:
                outcome = await self._do("call", [call], queue)
            except ActivityError as error:
                if queue and getattr(error.cause, "type", None) is TimeoutType.SCHEDULE_TO_START and not self.stopping:
                    self._lose(queue)
                    continue
                if _never_began(error.cause) and (misses := misses + 1) < DEATHS and not self.stopping:
                    continue
                if failure_in(error.cause) or (
                    turn.starts[call.id][-1].repeatable and len(turn.starts[call.id]) >= DEATHS
                ):
                    raise
            else:
                if outcome.late:
                    carry.late, carry.home = True, outcome.home
            return
        carry.objects = "told"
        self._add(not_run(turn, call, _LOST))

    def _lose(self, home: str) -> None:
        if (carry := self.carry).home == home:
            carry.home, carry.late = None, False
            carry.objects = "lost" if carry.objects == "held" else carry.objects

    async def _wait(self) -> None:
        if not self.calls:
            return self._add(Resumed())
        await workflow.wait_condition(lambda: any(call.done() for call in self.calls))
        for call in [call for call in self.calls if call.done()]:
            self.calls.remove(call)
            call.result()
        return None

    async def _pause(self, call: Call) -> None:
        assert self.state.turn
        if self.profile.consults and next(iter(self.state.turn.questions[call.id].values())).reason == "approval":
            await self._do("consult", [call])
        else:
            self.paused = True
            await workflow.wait_condition(lambda: not self.paused)

    async def _wind_up(self) -> None:
        self.paused, self.stopping = False, True
        for task in self.calls:
            task.cancel()
        await asyncio.gather(*self.calls, return_exceptions=True)
        if turn := self.state.turn:
            for call in [call for call in turn.calls if call.id not in turn.results]:
                self._add(unfinished(turn, call, "the run was stopped first."))
        self._add(Ended(answered=False))

    async def _last_page(self) -> bytes:
        """The whole journal, so that a run that has ended can be read with no worker."""
        if len(first(self.items, INLINE * 4)) < len(self.items):
            await self._seal()
        return self.page(0)

    async def _seal(self) -> None:
        parts = (await self._do("seal")).parts
        self.base, self.items = self.base + len(self.items), []
        self.carry.sealed.append(Sealed(self.base, parts))

    async def _do(self, name: str, calls: list[Call] | None = None, queue: str | None = None) -> Outcome:
        """Have a worker do a step. It is sent only new items, and asks for any others that it has missed."""
        tail = first(reversed(self.items[self.sent - self.base :]), INLINE * 2)[::-1]
        self.sent = self.base + len(self.items)
        ids = [call.id for call in calls or ()]
        task = Task(self.carry.nonce, self.sent, tail, ids, self.base, workflow.info().continued_run_id)
        patience = timedelta(seconds=self.carry.profile.patience if self.carry.profile else 10)
        waits = workflow.ActivityCancellationType
        reply = await workflow.execute_activity(
            f"toolhand.{name}",
            dumps(task),
            task_queue=queue,
            schedule_to_start_timeout=patience if queue else None,
            start_to_close_timeout=timedelta(days=365),  # tools and models have their own timeouts
            heartbeat_timeout=patience,
            retry_policy=RetryPolicy(backoff_coefficient=1, maximum_attempts=1 if name == "call" else DEATHS),
            cancellation_type=waits.WAIT_CANCELLATION_COMPLETED if name == "call" else waits.TRY_CANCEL,
        )
        outcome = decode(reply, type=Outcome)
        self._take(outcome.items)
        return outcome

    def _add(self, entry: Entry) -> None:
        self._take([Item(entry)])

    def _take(self, items: list[Item]) -> None:
        for item in items:
            self.items.append(item)
            fold(self.state, item.entry)
