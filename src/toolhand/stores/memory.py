"""Journals that live as long as the process."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from toolhand.engine.journal import Entry
from toolhand.engine.state import State, apply
from toolhand.errors import Conflict


class Journal:
    """One conversation's entries and the state that they fold to. One run at a time holds it."""

    def __init__(self) -> None:
        self._holder: dict[None, object] = {}  # `setdefault` takes it in one step, which Ctrl-C cannot split
        self.restart()

    def restart(self) -> None:
        self.entries: list[Entry] = []
        self.state = State()
        self.late: list[Any] = []  # this process's calls that were cut off, until their true end is recorded
        self.nonce = os.urandom(12).hex()  # unique even where two conversations were given one id

    def append(self, entry: Entry) -> None:
        self.entries.append(entry)
        apply(self.state, entry)

    def refold(self) -> None:
        """Work the state out afresh, after an interrupt that may have struck inside `apply`."""
        state = State()
        for entry in self.entries:
            apply(state, entry)
        self.state = state

    def claim(self, holder: object) -> None:
        if self._holder.setdefault(None, holder) is not holder:
            raise Conflict(
                "This conversation is in the middle of another run. Wait for it to end, close its stream, "
                "or use a conversation for each thread or task."
            )

    def holds(self, holder: object) -> bool:
        return self._holder.get(None) is holder

    def release(self, holder: object) -> None:
        if self.holds(holder):
            del self._holder[None]

    @contextmanager
    def held(self) -> Iterator[None]:
        holder = object()
        try:
            self.claim(holder)
            yield
        finally:
            self.release(holder)


class MemoryStore:
    """The journals whose ids a program knows, and so may ask for again."""

    def __init__(self) -> None:
        self._journals: dict[str, Journal] = {}

    def keep(self, id: str, journal: Journal) -> Journal:
        """The journal under `id`, which is `journal` if there was none."""
        return self._journals.setdefault(id, journal)
