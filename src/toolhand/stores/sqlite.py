"""The store in one SQLite file, for the processes of one machine."""

from __future__ import annotations

import os
import sqlite3
import time
from contextlib import suppress
from zlib import crc32

from toolhand.errors import StoreError, UsageError
from toolhand.stores import Claim, Store, Summary, busy
from toolhand.stores.locks import Lock
from toolhand.stores.sqlite_file import PATIENCE, file_at

# secure_delete misses the copy that a row can leave when it moves between pages. Only rebuilding the file clears that.
MAX_REBUILT_BYTES = 8 * 2**20
_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
_FIND = "SELECT key, nonce, length FROM conversations WHERE id = ?"


class SqliteStore(Store):
    """The file is opened at once, so that a wrong one is refused before any run."""

    def __init__(self, path: str | os.PathLike[str], create: bool = True) -> None:
        name = os.fsdecode(path)
        if name == ":memory:" or "\0" in name or name.endswith(("/", os.sep)):
            raise UsageError(f'A store is a file, such as "agent.db", not {name!r}. For memory, leave store out.')
        self.path = os.path.realpath(os.path.expanduser(name))
        self._file, self._create = file_at(self.path), create
        with self._file.connection(create):
            pass

    def claim(self, id: str, root: str | None = None) -> Claim:
        with self._file.explained():
            if lock := self._file.locks.take(id):
                return _Claim(self, id, root, lock)
        raise busy()

    def is_held(self, id: str) -> bool:
        with self._file.explained():
            return self._file.locks.is_held(id)

    def read(self, id: str, nonce: str, start: int, limit: int | None = None) -> tuple[str | None, list[bytes]]:
        with self._file.connection(self._create) as db:
            db.execute("BEGIN")
            if not (found := db.execute(_FIND, (id,)).fetchone()):
                return None, []
            key, stored, length = found
            start = start if stored == nonce else 0
            end = length if limit is None else min(length, start + limit)
            rows = db.execute(
                "SELECT crc, CAST(entry AS BLOB) FROM entries WHERE conversation = ? AND number >= ? AND number < ? "
                "ORDER BY number",
                (key, start, end),
            ).fetchall()
        if start + len(rows) != end or any(crc != crc32(row or b"") for crc, row in rows):
            raise self._file.damaged(f"entries of conversation {id!r} are missing or altered")
        return stored, [row for _, row in rows]

    def summaries(self, limit: int | None = None) -> list[Summary]:
        with self._file.connection(self._create) as db:
            rows = db.execute(
                "SELECT id, status, title, updated FROM conversations WHERE root IS NULL ORDER BY updated DESC LIMIT ?",
                (-1 if limit is None else limit,),
            )
            return [Summary(*row) for row in rows]

    def close(self) -> None:
        self._file.close()

    def __repr__(self) -> str:
        return f"SqliteStore({self.path!r})"


class _Claim(Claim):
    def __init__(self, store: SqliteStore, id: str, root: str | None, lock: Lock) -> None:
        self._file, self._id, self._root, self._lock = store._file, id, root, lock
        self._create = store._create

    def append(self, nonce: str, start: int, rows: list[bytes], summary: Summary) -> None:
        with self._file.connection(self._create) as db:
            db.execute("BEGIN IMMEDIATE")
            key, *stored = db.execute(_FIND, (self._id,)).fetchone() or (None, nonce, 0)
            if stored != [nonce, start] or not self._lock.is_ours:
                raise self._lost()
            news = (start + len(rows), summary.status, summary.title, summary.updated)
            if key is None:
                insert = "INSERT INTO conversations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
                key = db.execute(insert, (self._id, self._root, nonce, *news)).lastrowid
            else:
                update = "UPDATE conversations SET length = ?, status = ?, title = ?, updated = ? WHERE key = ?"
                db.execute(update, (*news, key))
            db.executemany(
                "INSERT INTO entries VALUES (?, ?, ?, ?)",
                [(key, number, crc32(row), row) for number, row in enumerate(rows, start)],
            )

    def delete(self) -> None:
        with self._file.connection(self._create) as db:
            db.execute("BEGIN IMMEDIATE")
            if not self._lock.is_ours:
                raise self._lost()
            family, id = "conversations WHERE id = :id OR root = :id", {"id": self._id}
            db.execute(f"DELETE FROM entries WHERE conversation IN (SELECT key FROM {family})", id)
            db.execute(f"DELETE FROM {family}", id)
            db.commit()
            if db.execute(_SIZE).fetchone()[0] <= MAX_REBUILT_BYTES:
                with suppress(sqlite3.OperationalError):  # a full disk must not stop a delete
                    db.execute("VACUUM")
            until = time.monotonic() + PATIENCE  # the log still has the text; another's checkpoint is not waited for
            while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] and time.monotonic() < until:
                time.sleep(0.005)

    def release(self) -> None:
        self._lock.release()

    def _lost(self) -> StoreError:
        return StoreError(
            f"This process no longer holds conversation {self._id!r}: it is a fork of the holder, or the files of "
            f"{self._file.path!r} were removed or changed. Resume the conversation."
        )
