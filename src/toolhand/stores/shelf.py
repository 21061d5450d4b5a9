"""An agent's conversations, by id."""

from __future__ import annotations

from collections.abc import MutableMapping
from threading import Lock
from weakref import WeakValueDictionary

from toolhand.errors import UsageError
from toolhand.stores import Store, Summary
from toolhand.stores.journal import Journal


class Shelf:
    """With no store it keeps those whose ids a program knows, and so may ask for again. With one, those in use."""

    def __init__(self, store: Store | None) -> None:
        self.store = store
        self._journals: MutableMapping[str, Journal] = WeakValueDictionary() if store else {}
        self._lock = Lock()

    def open(self, id: str | None) -> Journal:
        if id is None:
            return Journal(self.store)
        if not (isinstance(id, str) and 0 < len(id) <= 500 and id.isprintable()):
            raise UsageError(
                "A conversation's id is 1 to 500 printable characters. Give a starting history as messages=..."
            )
        return self.keep(Journal(self.store, id))

    def keep(self, journal: Journal) -> Journal:
        """The journal under this one's id, which is this one if there was none."""
        with self._lock:
            return self._journals.setdefault(journal.id, journal)

    def delete(self, journal: Journal) -> None:
        journal.clear()
        self.forget(journal)

    def forget(self, journal: Journal) -> None:
        if not self.store:
            self._journals.pop(journal.id, None)

    def summaries(self, limit: int | None) -> list[Summary]:
        if self.store:
            return self.store.summaries(limit)
        found = [journal.summary(journal.updated) for journal in list(self._journals.values()) if journal.entries]
        return sorted(found, key=lambda summary: -summary.updated)[:limit]
