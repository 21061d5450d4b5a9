"""Where journals outlast their process. A store keeps rows of bytes, and knows nothing of what they say."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from typing import Literal

from msgspec import Struct

from toolhand.errors import Conflict, UsageError

FORMAT = 1  # of the tables, and of the entries in them
Progress = Literal["open", "paused", "done", "failed"]


class Summary(Struct, frozen=True):
    """A conversation in a list. One that is "open" is running, or its process has died."""

    id: str
    status: Progress
    title: str  # the start of its first prompt
    updated: float  # seconds since the epoch


class Claim(ABC):
    """The sole right to write one conversation. It ends with its process, at once."""

    @abstractmethod
    def append(self, nonce: str, start: int, rows: list[bytes], summary: Summary) -> None:
        """Commit rows number `start` onward, all or none. It fails if the claim is lost or those numbers are taken."""

    @abstractmethod
    def delete(self) -> None:
        """Remove the conversation, and those that have it as their `root`."""

    @abstractmethod
    def release(self) -> None:
        """Never raises."""


class Store(ABC):
    """Threads share one. Every method blocks, and fails with `StoreError`."""

    @abstractmethod
    def claim(self, id: str, root: str | None = None) -> Claim:
        """Raises `busy()` at once if the conversation is held. A nested agent's has the outermost one as `root`."""

    @abstractmethod
    def is_held(self, id: str) -> bool:
        """Asking must not make another's `claim` fail."""

    @abstractmethod
    def read(self, id: str, nonce: str, start: int, limit: int | None = None) -> tuple[str | None, list[bytes]]:
        """The conversation's nonce, if it exists, and its rows: from `start` if that is `nonce`, else all."""

    @abstractmethod
    def summaries(self, limit: int | None = None) -> list[Summary]:
        """The latest first, without nested agents' conversations."""

    @abstractmethod
    def close(self) -> None:
        """Let go of idle connections. A later call opens new ones."""


def busy() -> Conflict:
    return Conflict(
        "This conversation is in the middle of another run. Wait for it to end, close its stream, "
        "or use a conversation for each thread or task."
    )


def open_store(where: str | os.PathLike[str] | Store, *, create: bool = True) -> Store:
    """The store at a SQLite path or a postgresql:// URL."""
    if isinstance(where, Store):
        return where
    if not isinstance(where, str | os.PathLike) or not os.fspath(where).strip():
        raise UsageError('store is the path of a SQLite file, such as "agent.db", or a postgresql:// URL.')
    if isinstance(where, str) and where.startswith(("postgresql://", "postgres://")):
        from toolhand.stores.postgres import PostgresStore

        return PostgresStore(where, create=create)
    if isinstance(where, str) and "://" in where:
        raise UsageError(f"A store is a file's path or a postgresql:// URL, not a {where.partition(':')[0][:20]} URL.")
    if re.search(r"postgres(ql)?:[/\\]|^(host|hostaddr|dbname|user|password)=", os.fsdecode(where)):
        # As a file's name it would show its password, in an error or on disk.
        raise UsageError(
            'Give a Postgres store as text that starts with "postgresql://", not as a path or as key=value.'
        )
    from toolhand.stores.sqlite import SqliteStore

    return SqliteStore(where, create=create)
