"""Keeps the calls to one `Tool` object apart, whichever runs, threads or tasks make them."""

from __future__ import annotations

import os
import threading
import weakref
from time import perf_counter
from typing import TYPE_CHECKING

from toolhand.effects import Flow, Mailbox
from toolhand.errors import Conflict, UsageError
from toolhand.tools.threads import Workers

if TYPE_CHECKING:
    from toolhand.tools.job import Job

GRACE = 5.0  # seconds for which a call that was given up on still keeps others waiting


class Gated:
    """An object whose methods pass one gate. The gate is kept apart from it, so copies and pickles leave it behind."""


class Gate:
    """First come, first served. An action runs alone, serial observations take turns, and the others overlap."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.closed = False
        self.closer: Job | None = None  # the call to `close`, while it runs
        self.on_callers_thread = False  # a method has run there, so what it made may belong there
        self.forget()

    def forget(self) -> None:
        """Start with no calls and no thread, as the child of a fork must."""
        self.thread = Workers(limit=1)
        self._lock = threading.RLock()  # re-entrant, since the collector may close a dropped stream at any point
        self._inside: list[Job] = []
        self._queue: dict[Job, Mailbox[None]] = {}

    def check_open(self) -> None:
        if self.closed:
            raise UsageError(f"This {self.name} has been closed. Make a new one.")

    def try_enter(self, job: Job) -> bool:
        with self._lock:
            if free := not self._queue and self._fits(job):
                self._inside.append(job)
            return free

    def enter(self, job: Job) -> Flow[None]:
        """Wait for the job's turn. The caller must `leave`, even if this raises."""
        if self.try_enter(job):
            return
        news: Mailbox[None] = Mailbox(timeout=0.25)
        with self._lock:
            self._queue[job] = news
            self._admit()
        while job in self._queue:
            self._check_progress(job)
            yield news

    def leave(self, job: Job) -> None:
        with self._lock:
            if self._queue.pop(job, None) is None and job in self._inside:
                self._inside.remove(job)
            self._admit()

    def _fits(self, job: Job) -> bool:
        return not any(_clash(job, other) for other in self._inside)

    def _admit(self) -> None:
        while self._queue and self._fits(job := next(iter(self._queue))):
            self._inside.append(job)
            self._queue.pop(job).put(None)

    def _check_progress(self, job: Job) -> None:
        """Refuse a wait that might never end."""
        with self._lock:
            for other in [other for other in (*self._queue, *self._inside) if other.stranded]:
                self.leave(other)
            if job not in self._queue:
                return
            inside, others = list(self._inside), [*self._inside, *self._queue]
        for other in inside:
            if other.deadline and perf_counter() > other.deadline + GRACE:
                raise Conflict(f"An earlier call to {other.function.name} is still running, and may yet take effect.")
        if job.loop is None and any(other.needs_thread == threading.get_ident() for other in others):
            raise Conflict(f"This {self.name} is busy on the event loop that this call would block. Await the call.")
        if job.parent and _in_a_circle(job):
            raise Conflict(f"This {self.name} is busy with a call that is itself waiting for this one to end.")

    def _awaited(self) -> list[Job]:
        """The calls that hold the queue up."""
        with self._lock:
            return [other for other in self._inside if any(_clash(job, other) for job in self._queue)]


def _in_a_circle(job: Job) -> bool:
    """Whether objects that use each other have come to wait for each other."""
    gates = list(_gates.values())
    stuck = set(job.callers())  # calls that cannot end until `job` has run
    while True:
        held = [gate for gate in gates if gate._queue and not stuck.isdisjoint(gate._awaited())]
        if not held or job.gate in held:
            return bool(held)
        for gate in held:
            gates.remove(gate)
            stuck.update(outer for waiter in list(gate._queue) for outer in waiter.callers())


def _clash(job: Job, other: Job) -> bool:
    return "action" in (job.function.pace, other.function.pace) or job.function.pace == other.function.pace == "serial"


_gates: dict[int, Gate] = {}


def gate_of(owner: Gated) -> Gate:
    if (gate := _gates.get(id(owner))) is None:
        new = Gate(type(owner).__name__)
        if (gate := _gates.setdefault(id(owner), new)) is new:
            weakref.finalize(owner, _drop, id(owner)).atexit = False
    return gate


def _drop(key: int) -> None:
    _gates.pop(key).thread.stop()


def _after_fork() -> None:
    for gate in list(_gates.values()):
        gate.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
