"""One call of a function on its way: where it runs, how long it may take, and how it ended."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar, copy_context
from time import perf_counter
from typing import TYPE_CHECKING, Any

from toolhand.effects import Flow, Mailbox
from toolhand.errors import UsageError
from toolhand.tools.gate import GRACE, Gate
from toolhand.tools.threads import POOL, background_loop, spawn

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from toolhand.messages import Json
    from toolhand.tools.function import Function

UNSURE = "It may have taken effect in part or in full: check before repeating it."
_QUICK = 0.0001  # seconds
RUNNING: ContextVar[Job | None] = ContextVar("toolhand_job", default=None)


class Job:
    """Raises `ArgumentError` if the arguments do not fit. Once started, it puts itself in `mailbox` when it ends."""

    data: Any = None
    began = seconds = 0.0
    deadline = 0.0  # when it is, or was, given up on
    given_up = ended = False
    away = False  # it was handed to a worker or a loop, where it can outlast its caller
    _at_home = False  # it holds its object's own thread
    value: Any = None
    error: BaseException | None = None
    _key = ""
    _cancel: Callable[[], None] | None = None
    _inner: Gate | None = None

    def __init__(
        self,
        function: Function,
        arguments: Json,
        mailbox: Mailbox[Any],
        loop: AbstractEventLoop | None,
        held: set[int] | None = None,
    ) -> None:
        self.function, self.mailbox, self.loop = function, mailbox, loop
        self._body = function.async_twin if loop and function.async_twin else function
        self._thunk = self._body.bind(arguments, held)
        self.parent, self.gate = RUNNING.get(), function.gate
        self.needs_thread = threading.get_ident() if loop else 0  # the thread whose event loop must turn for it to end
        if self.gate and self.parent:  # a call made inside another to the same object waits only for its own like
            for outer in self.callers():
                if outer.function.gate is function.gate:
                    self.gate = outer._inner = outer._inner or Gate(self.gate.name)
                    break

    def callers(self) -> Iterator[Job]:
        """The calls under way that this one was made inside, nearest first."""
        outer = self.parent
        while outer:
            if not outer.ended:
                yield outer
            outer = outer.parent

    @property
    def home_is_held(self) -> bool:
        """Whether its object's thread waits for this call, and so could never run it."""
        gate = self.function.gate
        if gate and gate.thread.is_current:
            return True
        return self.gate is not gate and any(job._at_home and job.function.gate is gate for job in self.callers())

    @property
    def stranded(self) -> bool:
        """Whether it will never leave its gate: an interrupt struck on the way, or its event loop has closed."""
        if self.ended or (self.given_up and not self.away):
            return True
        return self.loop is not None and self.loop.is_closed() and bool(self.needs_thread or self._cancel)

    @property
    def key(self) -> str:
        self._key = self._key or os.urandom(12).hex()
        return self._key

    def report(self, text: str) -> None:
        """Take word of progress, from any thread. A call outside a run has nobody to tell."""

    def enter(self) -> Flow[None]:
        """Wait until the function's object is free. `start` or `leave` must follow, even if this raises."""
        if self.gate:
            yield from self.gate.enter(self)
            self.gate.check_open()

    def leave(self) -> None:
        if self.gate:
            self.gate.leave(self)

    def start(self, *, inline: bool) -> None:
        """With `inline`, a plain function runs on this thread and has ended when this returns, unless it is timed."""
        function, gate, context = self.function, self.gate, copy_context()
        self.began = perf_counter()
        if timeout := function.mark.timeout:
            self.deadline = self.began + timeout
        if self._body.is_async:
            context.run(self._work)
        elif inline and not timeout:
            if gate:
                gate.on_callers_thread = True
            context.run(self._work)
        else:
            self.needs_thread = 0
            workers = POOL
            if function.gate and function.pace != "overlap" and not self.home_is_held:
                workers, self._at_home = function.gate.thread, True
            self.away = True
            workers.submit(lambda: context.run(self._work))

    def cancel(self) -> bool:
        """Give up on the call. True if that stops it, as it does a coroutine and not a thread."""
        if not self.given_up:
            self.given_up, self.deadline = True, perf_counter()
            if self._cancel:
                self._cancel()
            elif self.away and not self.ended and not self.function.mark.reads:
                _unfinished.add(self)
        return self._cancel is not None

    def until_ended(self, deadline: float) -> Flow[None]:
        """Wait for the call's end, but not past `deadline`. Its news no longer goes to the run that started it."""
        self.mailbox = Mailbox()
        while not self.ended and (left := deadline - perf_counter()) > 0:
            self.mailbox.timeout = left
            yield self.mailbox

    def _work(self) -> None:
        RUNNING.set(self)
        began, function = perf_counter(), self.function
        try:
            value = self._thunk()
        except BaseException as error:
            function.is_quick = False
            self._end(None, error)
            return
        function.is_quick = self.away and perf_counter() - began < _QUICK
        if type(value) is not str and isinstance(value, Awaitable):
            self.away, self._at_home, function.is_quick = True, False, False
            self._cancel = spawn(value, self.loop or background_loop(), self._end)
            if self.given_up:
                self._cancel()
        else:
            self._end(value, None)

    def _end(self, value: Any, error: BaseException | None) -> None:
        self.value, self.error, self.seconds = value, error, perf_counter() - self.began
        try:
            self._conclude()
        finally:
            self.ended = True
            self.leave()
            _unfinished.discard(self)
            self.mailbox.put(self)

    def _conclude(self) -> None:
        """What else must be done on the call's own thread, before its object is free again."""


def call(function: Function, arguments: Json, loop: AbstractEventLoop | None) -> Flow[Any]:
    """A call that a program makes itself. It raises what the function raises, or `TimeoutError`."""
    job = Job(function, arguments, Mailbox(function.mark.timeout), loop)
    try:
        yield from job.enter()
        job.start(inline=loop is None)
        if not job.ended:
            yield job.mailbox
        if not job.ended:
            raise TimeoutError(f"{function.name} had not ended after its timeout of {function.mark.timeout:g} s.")
    except BaseException as error:
        if job.cancel() and not isinstance(error, GeneratorExit):
            yield from job.until_ended(perf_counter() + GRACE)
        if not job.away:
            job.leave()
        raise
    if job.error is not None:
        raise job.error
    return job.value


class CurrentCall:
    """What a running tool may know of its call."""

    def __init__(self, job: Job) -> None:
        self._job = job

    @property
    def key(self) -> str:
        """Unique to this call, and the same if it is run again after a crash: an idempotency key."""
        return self._job.key

    @property
    def data(self) -> Any:
        """What the run was given as `data`. The model never sees it."""
        return self._job.data

    def report(self, text: str) -> None:
        """Tell the run's listeners how the work is going. The model never sees it."""
        self._job.report(str(text))


def current_call() -> CurrentCall:
    """The call that this code runs in."""
    if (job := RUNNING.get()) is None:
        raise UsageError(
            "current_call() works only inside a tool that an agent, Function.call or Tool.use is running. "
            "For a thread of your own, call it first and pass the result in."
        )
    return CurrentCall(job)


_unfinished: set[Job] = set()  # actions that go on, on threads that would not hold the program's exit up


@atexit.register
def _let_actions_finish() -> None:
    for job in list(_unfinished):
        for wait in job.until_ended(job.deadline + GRACE):
            assert isinstance(wait, Mailbox)
            wait.block()
