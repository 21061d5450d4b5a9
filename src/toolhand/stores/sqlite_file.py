"""A store's SQLite file: making it, knowing it from other files, and this process's one connection to it."""

from __future__ import annotations

import os
import sqlite3
import struct
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from toolhand.errors import StoreError, UsageError
from toolhand.stores import FORMAT
from toolhand.stores.locks import Locks

APPLICATION_ID = int.from_bytes(b"tlhd")
PATIENCE = 30  # seconds of waiting for another process's commit
_SCHEMA = f"""
BEGIN IMMEDIATE;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE conversations (
    key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, root TEXT, nonce TEXT NOT NULL,
    length INTEGER NOT NULL, status TEXT NOT NULL, title TEXT NOT NULL, updated REAL NOT NULL
);
CREATE INDEX conversations_by_root ON conversations (root, updated);
CREATE TABLE entries (
    conversation INTEGER NOT NULL, number INTEGER NOT NULL, crc INTEGER NOT NULL, entry BLOB NOT NULL,
    PRIMARY KEY (conversation, number)
);
COMMIT;
"""
_SETTINGS = """
PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8388608;
PRAGMA temp_store = MEMORY;
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)  # the last: a table is missing

_files: weakref.WeakValueDictionary[str, SqliteFile] = weakref.WeakValueDictionary()
_registry = threading.RLock()


def file_at(path: str) -> SqliteFile:
    with _registry:
        return _files.setdefault(path, SqliteFile(path))


class SqliteFile:
    def __init__(self, path: str) -> None:
        self.path, self.locks = path, Locks(f"{path}-locks")
        self.turn = threading.RLock()
        self._opened: tuple[sqlite3.Connection, os.stat_result] | None = None
        self._close: Callable[[], object] = lambda: None

    @contextmanager
    def connection(self, create: bool) -> Iterator[sqlite3.Connection]:
        """This thread's alone. A transaction that was begun on it is committed at the end, or else rolled back."""
        with self.turn, self.explained():
            if self._opened and not (
                os.path.exists(self.path) and os.path.samestat(os.stat(self.path), self._opened[1])
            ):
                self.close()  # what is written to a file that was removed or replaced is no record
            db = (self._opened or self._open(create))[0]
            if db.in_transaction:  # a signal handler or a finalizer has cut in
                raise StoreError(f"The store {self.path!r} was used in the middle of a commit. Try again.")
            with db:
                yield db

    def close(self) -> None:
        with self.turn:
            self._opened = None
            self._close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _DAMAGE:
                raise self.damaged(str(error)) from None
            advice = "Check that its disk has space, and that the file and its folder can be written."
            if code == sqlite3.SQLITE_BUSY:
                advice = "Another program has kept it locked. End that one's transaction."
            elif code == sqlite3.SQLITE_TOOBIG:
                advice = "One entry can be 1 GB at most."
            why = getattr(error, "strerror", None) or error
            raise StoreError(f"Could not use the store {self.path!r}: {why}. {advice}") from None

    def damaged(self, why: str) -> StoreError:
        return StoreError(f"The store {self.path!r} is damaged ({why}). Restore it from a backup.")

    def _open(self, create: bool) -> tuple[sqlite3.Connection, os.stat_result]:
        with ExitStack() as undo:
            pins = ExitStack()
            undo.callback(pins.close)
            fd = self._open_ours(create, pins)
            with self.locks.gate():  # or two processes could both find it empty
                uri = f"{Path(self.path).as_uri()}?mode=rw"
                db = sqlite3.connect(uri, PATIENCE, uri=True, isolation_level=None, check_same_thread=False)
                undo.callback(db.close)
                db.executescript(_SETTINGS)
                if create and not db.execute("PRAGMA page_count").fetchone()[0]:
                    os.chmod(self.path, 0o600)  # SQLite gives its other files the same mode
                    db.executescript(_SCHEMA)
                self._check(*db.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone())
                db.executescript("PRAGMA journal_mode = WAL; PRAGMA user_version")  # the first read makes the log
            self._pin(fd, pins)
            self.locks.sweep()
            self._close = weakref.finalize(self, _disconnect, self.turn, pins, db)
            undo.pop_all()
        self._opened = db, os.fstat(fd)
        return self._opened

    def _open_ours(self, create: bool, pins: ExitStack) -> int:
        """The header is read here because SQLite, given another program's file, may recover or checkpoint it."""
        path, folder = self.path, os.path.dirname(self.path)
        if not os.path.isdir(folder):
            raise UsageError(f"There is no folder {folder!r} for the store. Make it, or correct the path.")
        if not os.path.exists(path):
            if not create:
                raise UsageError(f"There is no store at {path!r}. Check the path.")
        elif not os.path.isfile(path):
            raise UsageError(f'{path!r} is not a file. A store is a file\'s path, such as "agent.db".')
        fd = os.open(path, os.O_RDWR | getattr(os, "O_BINARY", 0) | (os.O_CREAT if create else 0), 0o600)
        pins.callback(os.close, fd)
        if (header := os.read(fd, 100)) or not create:
            is_sqlite = header.startswith(b"SQLite format 3\0")
            if is_sqlite and len(header) < 100:
                raise self.damaged("it is cut short")
            self._check(int.from_bytes(header[68:72]) if is_sqlite else 0, int.from_bytes(header[60:64]))
        return fd

    def _check(self, application: int, version: int) -> None:
        if application != APPLICATION_ID:
            raise UsageError(f"{self.path!r} is not a toolhand store, and was left as it is. Give another path.")
        if version != FORMAT:
            raise UsageError(
                f"The store {self.path!r} has format {version}, and this toolhand reads {FORMAT}. Upgrade toolhand."
            )

    def _pin(self, fd: int, pins: ExitStack) -> None:
        """Double the two locks by which SQLite says "in use" (sqlite.org/walformat.html) with ones that last.

        Its own are dropped when any code in the process reads the files. Another process would then take itself for
        the last user, and delete the log that we go on writing to.
        """
        if sys.platform == "linux":
            import fcntl

            shm = os.open(f"{self.path}-shm", os.O_RDONLY)
            pins.callback(os.close, shm)
            for each, start, length in (fd, 2**30 + 2, 510), (shm, 128, 1):
                fcntl.fcntl(each, fcntl.F_OFD_SETLKW, struct.pack("hhqqi4x", fcntl.F_RDLCK, 0, start, length, 0))


def _disconnect(turn: threading.RLock, pins: ExitStack, db: sqlite3.Connection) -> None:
    with turn, suppress(sqlite3.Error):
        pins.close()
        db.close()


_forking = ExitStack()


def _before_fork() -> None:
    """A child that inherits a connection believes that it has the parent's locks, even on connections of its own."""
    _registry.acquire()
    for file in list(_files.values()):
        _forking.enter_context(file.turn)
        file.close()


def _after_fork() -> None:
    _forking.close()
    _registry.release()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
