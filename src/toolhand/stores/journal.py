"""One conversation's entries and the state that they fold to, in memory and, if there is one, in a store."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any, NamedTuple

from toolhand.effects import Blocking, Flow, handing
from toolhand.engine import resume
from toolhand.engine.journal import Entry, Returned
from toolhand.engine.state import State, apply
from toolhand.errors import StoreError
from toolhand.messages import User
from toolhand.result import Pending, Source
from toolhand.stores import Claim, Progress, Store, Summary, busy
from toolhand.tools.results import encodable


class _Row(NamedTuple):
    number: int


class Journal:
    """One run at a time holds it. `append` is for the holder, and lasts only once it is committed."""

    def __init__(self, store: Store | None = None, id: str | None = None, root: str | None = None) -> None:
        self._holder: dict[None, object] = {}  # `setdefault` takes it in one step, which Ctrl-C cannot split
        self._io = threading.RLock()  # a cancelled task leaves its commit running on a worker
        self._claim: Claim | None = None
        self.store, self.root = store, root
        self.late: list[Any] = []  # this process's calls that were cut off, until their true end is recorded
        self._restart()
        self.id = id or self.nonce

    def _restart(self, nonce: str | None = None) -> None:
        self.entries: list[Entry] = []
        self.state = State()
        self.sources: dict[str, Source] = {}  # the latest run's calls in this process, with their real objects
        self.memo: dict[str, Any] = {}  # what its runs in this process share
        self.children: dict[str, Journal] = {}  # of nested agents whose calls are open
        self.nonce = nonce or os.urandom(12).hex()  # unique even where two conversations were given one id
        self.updated = 0.0
        self._saved = 0

    def append(self, entry: Entry) -> None:
        self.entries.append(entry)
        apply(self.state, entry)

    def value(self, call_id: str) -> tuple[Any] | None:
        """The JSON value that a call returned, in a tuple, if the journal has it."""
        if call_id not in self.state.values:
            return None
        if not isinstance(value := self.state.values[call_id], _Row):
            return (value,)
        from toolhand.stores.rows import decode

        assert self.store
        nonce, rows = self.store.read(self.id, self.nonce, value.number, 1)
        return (entry.value,) if nonce == self.nonce and isinstance(entry := decode(rows[0]), Returned) else None

    def _shed(self, number: int, row: bytes) -> None:
        """A large value that is in the store need not be in memory too."""
        if len(row) > 100_000 and isinstance(entry := self.entries[number], Returned):
            self.entries[number] = entry = Returned(entry.call_id, _Row(number))
            apply(self.state, entry)

    def refold(self) -> None:
        """Work the state out afresh, after an interrupt that may have struck inside `apply`."""
        state = State()
        for entry in self.entries:
            apply(state, entry)
        self.state = state

    def child(self, key: str) -> Journal:
        """The journal of the agent inside a call."""
        if key not in self.children:
            child = self.children[key] = Journal(self.store, key, self.root or self.id)
            child.nonce = key
        return self.children[key]

    def take(self, holder: object) -> Flow[None]:
        """Hold the journal, and catch up with the store. `release` must follow, even if this raises."""
        if self._holder.setdefault(None, holder) is not holder:
            raise busy()
        if self.store:
            yield Blocking(lambda: self._take(holder))

    def commit(self) -> Flow[None]:
        return self._commit() if self._claim and self._saved < len(self.entries) else handing()

    def holds(self, holder: object) -> bool:
        return self._holder.get(None) is holder

    def let_go(self, holder: object) -> Flow[None]:
        """Commit and release, off the event loop."""
        if self._claim:
            yield Blocking(lambda: self.release(holder))
        self.release(holder)

    def release(self, holder: object) -> None:
        """Commit what is left, and let go whether or not that works."""
        with self._io:
            if not self.holds(holder):
                return
            try:
                self._save()
            finally:
                if claim := self._claim:
                    self._claim = None
                    claim.release()
                    if self._saved < len(self.entries):  # only the store knows how much it took
                        self._restart()
                self.updated = time.time()
                del self._holder[None]

    @contextmanager
    def held(self) -> Iterator[None]:
        holder = object()
        try:
            for step in self.take(holder):
                assert isinstance(step, Blocking)
                step.block()
            yield
        finally:
            self.release(holder)

    def clear(self) -> None:
        with self.held():
            if self._claim:
                self._claim.delete()
            self.late = []
            self._restart()

    def refresh(self) -> None:
        """Catch up with what other processes have written."""
        with self._io:
            if self.store and not self._claim:
                self._load()

    def pending(self) -> list[Pending]:
        """Copies, so that what runs is what was shown."""
        with self._io:
            self.refresh()
            held = True
            if self.store and not self._claim and self.state.turn and self.state.turn.running:
                count, held = len(self.entries), self.store.is_held(self.id)
                self._load()
                held = held or len(self.entries) != count  # its holder may have ended well in the meantime
            return deepcopy(resume.pending(self.state, held=held))

    def summary(self, updated: float) -> Summary:
        state = self.state
        status: Progress = "done" if state.answered or state.prompt is None else "failed"
        if state.open:
            status = "paused" if state.turn and state.turn.questions and state.turn.pending() else "open"
        title = next((entry.content[:200] for entry in self.entries if isinstance(entry, User)), "")
        return Summary(self.id, status, encodable(title), updated)

    def _take(self, holder: object) -> None:
        with self._io:
            if self.store and self.holds(holder):  # else the run was cancelled before this thread began
                self._claim = self.store.claim(self.id, self.root)
                self._load()

    def _commit(self) -> Flow[None]:
        yield Blocking(self._save)

    def _save(self) -> None:
        with self._io:
            if self._claim and (new := self.entries[self._saved :]):
                from toolhand.stores.rows import encode

                start, rows = self._saved, [*map(encode, new)]
                try:
                    self._claim.append(self.nonce, start, rows, self.summary(time.time()))
                    self._saved += len(rows)
                except KeyboardInterrupt:  # it mostly strikes during the sync, and is raised once that is done
                    with suppress(StoreError):
                        if self.store and self.store.read(self.id, self.nonce, start) == (self.nonce, rows):
                            self._saved = start + len(rows)
                    raise
                for number, row in enumerate(rows, start):
                    self._shed(number, row)

    def _load(self) -> None:
        from toolhand.stores.rows import decode

        assert self.store
        nonce, rows = self.store.read(self.id, self.nonce, self._saved)
        if nonce != self.nonce and (nonce or self._saved):
            self._restart(nonce)
        try:
            for row in rows:
                self.append(decode(row))
                self._shed(len(self.entries) - 1, row)
        except BaseException as error:
            self._restart()
            if isinstance(error, AssertionError | LookupError | StopIteration):
                raise StoreError(
                    f"The entries of conversation {self.id!r} do not fit together. Restore a backup."
                ) from None
            raise
        self._saved = len(self.entries)
