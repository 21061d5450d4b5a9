"""Where code runs when it cannot run on the caller's thread: worker threads, and one shared event loop.

All are daemon threads, unlike `concurrent.futures`', so a tool that hangs cannot keep the program from ending.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from toolhand.effects import Mailbox

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")


class Workers:
    """Up to `limit` threads, started when all others are busy. One that idles for `patience` seconds ends."""

    def __init__(self, limit: int, patience: float | None = None) -> None:
        self._limit, self._patience = limit, patience
        self.forget()

    def forget(self) -> None:
        """Start with no threads, as the child of a fork must."""
        self._work: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        self._load = 0  # queued or running

    @property
    def started(self) -> bool:
        return self._threads > 0

    @property
    def is_current(self) -> bool:
        """Whether this code runs on one of these threads."""
        return getattr(_serving, "workers", None) is self

    def submit(self, work: Callable[[], object]) -> None:
        """Run `work`, which must not raise."""
        with self._lock:
            self._load += 1
            grow = self._threads < min(self._load, self._limit)
            self._threads += grow
        self._work.put(work)
        if grow:
            threading.Thread(target=self._serve, name="toolhand-worker", daemon=True).start()

    def deliver(self, work: Callable[[], Any]) -> Mailbox[tuple[Any, BaseException | None]]:
        """Run `work`. Its value or its error comes in the mailbox."""
        box: Mailbox[tuple[Any, BaseException | None]] = Mailbox()

        def settle() -> None:
            try:
                box.put((work(), None))
            except BaseException as error:
                box.put((None, error))

        self.submit(settle)
        return box

    def call(self, work: Callable[[], T]) -> T:
        """Run `work`, and wait for it where Ctrl-C can reach this thread."""
        value: T = _unwrap(*self.deliver(work).block()[0])
        return value

    def stop(self) -> None:
        """End the threads once the work in hand is done."""
        for _ in range(self._threads):
            self._work.put(None)

    def _serve(self) -> None:
        _serving.workers = self
        while True:
            try:
                work = self._work.get(timeout=self._patience)
            except Empty:
                work = None
            if work is not None:
                work()
            with self._lock:
                if work is not None:
                    self._load -= 1
                elif self._threads > self._load:
                    self._threads -= 1
                    return
            del work  # an idle thread must not keep a result alive


_serving = threading.local()
POOL = Workers(limit=1024, patience=60)
_loops: list[AbstractEventLoop] = []
_level = ContextVar("toolhand_loop_level", default=0)  # how many of them this code runs under
_loops_lock = threading.Lock()


def background_loop() -> AbstractEventLoop:
    """The loop on which the sync API runs coroutines. It lasts, so what a tool binds to it stays usable.

    Code that was started from that loop gets another, since the first may be blocked waiting for it.
    """
    import asyncio

    with _loops_lock:
        while len(_loops) <= _level.get():
            loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="toolhand-loop", daemon=True).start()
            _loops.append(loop)
        return _loops[_level.get()]


def spawn(
    awaitable: Awaitable[Any], loop: AbstractEventLoop, done: Callable[[Any, BaseException | None], object]
) -> Callable[[], None]:
    """Await on `loop`, from any thread, and pass `done` the value or the error. Returns a way to cancel."""
    from asyncio import CancelledError, Task

    tasks: list[Task[None]] = []
    begun = False

    async def settle() -> None:
        nonlocal begun
        begun = True
        if loop in _loops:
            _level.set(_loops.index(loop) + 1)
        try:
            value = await awaitable
        except BaseException as error:  # SystemExit too: left to the task, it would stop the loop
            done(None, error)
        else:
            done(value, None)

    def start() -> None:
        tasks.append(loop.create_task(settle()))
        _tasks.add(tasks[0])
        tasks[0].add_done_callback(finish)

    def finish(task: object) -> None:
        _tasks.discard(task)
        if not begun:  # a task that is cancelled before its first step runs none of its code
            if isinstance(awaitable, Coroutine):
                awaitable.close()
            done(None, CancelledError())

    def cancel() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())

    try:
        loop.call_soon_threadsafe(start)
    except RuntimeError:  # the loop has closed
        finish(None)
    return cancel


_tasks: set[object] = set()  # a loop holds its tasks only weakly


def run_coroutine(awaitable: Awaitable[T]) -> T:
    """Block until `awaitable` is done. Works inside a running event loop too."""
    box: Mailbox[tuple[T, BaseException | None]] = Mailbox()
    cancel = spawn(awaitable, background_loop(), lambda value, error: box.put((value, error)))
    try:
        outcome = box.block()
    except BaseException:
        cancel()
        raise
    return _unwrap(*outcome[0])


async def in_thread(function: Callable[..., T], /, *args: Any) -> T:
    """Call `function` off the event loop, with the caller's context variables."""
    box = POOL.deliver(partial(copy_context().run, function, *args))
    value: T = _unwrap(*(await box.wait())[0])
    return value


def _unwrap(value: T, error: BaseException | None) -> T:
    if error is not None:
        raise error
    return value


def _after_fork() -> None:
    global _loops_lock
    _loops_lock = threading.Lock()
    _loops.clear()
    POOL.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
