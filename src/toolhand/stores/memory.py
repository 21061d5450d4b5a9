"""Journals that live as long as the process."""

from __future__ import annotations

import os
import threading

from toolhand.engine.journal import Entry
from toolhand.engine.state import State, apply
from toolhand.errors import Conflict


class Journal:
    """One conversation's entries and the state that they fold to. One run at a time holds it."""

    def __init__(self) -> None:
        self._held = threading.Lock()
        self.restart()

    def restart(self) -> None:
        self.entries: list[Entry] = []
        self.state = State()
        self.nonce = os.urandom(12).hex()  # unique even where two conversations were given one id

    def append(self, entry: Entry) -> None:
        self.entries.append(entry)
        apply(self.state, entry)

    def claim(self) -> None:
        if not self._held.acquire(blocking=False):
            raise Conflict(
                "This conversation is in the middle of another run. Wait for it to end, close its stream, "
                "or use a conversation for each thread or task."
            )

    def release(self) -> None:
        self._held.release()


class MemoryStore:
    """The journals whose ids a program knows, and so may ask for again."""

    def __init__(self) -> None:
        self._journals: dict[str, Journal] = {}

    def keep(self, id: str, journal: Journal) -> Journal:
        """The journal under `id`, which is `journal` if there was none."""
        return self._journals.setdefault(id, journal)
