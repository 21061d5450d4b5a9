"""A process's few connections to one Postgres URL, and the advisory locks on them. It knows nothing of the tables.

A lock lives and dies with its connection, and its holder writes only through that connection. So whoever has lost a
lock cannot write. A connection carries any number of locks, and is taken for one statement at a time, never for a run.
psycopg's own pool cannot lend a particular connection, and reports every failure to connect as a timeout.
"""

from __future__ import annotations

import os
import re
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from toolhand.errors import StoreError, UsageError, missing_extra

try:
    import psycopg
except ImportError:
    raise missing_extra("postgres", "A Postgres store") from None

SIZE = 4
Rows = list[tuple[Any, ...]]
Values = Mapping[str, object] | None

# Both ends give up on a silent peer after 25 seconds. The URL may change the client's side.
_CLIENT = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "fallback_application_name": "toolhand",
}
_SERVER = """
    SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
        ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3'),
        ('tcp_user_timeout', '25000'), ('idle_session_timeout', '0'), ('synchronous_commit', 'on'),
        ('default_transaction_isolation', 'read committed')
    ) AS settings (name, wanted) USING (name)
    WHERE name <> 'synchronous_commit' OR setting = 'off'
"""
_URL = re.compile(r"postgres(ql)?://([^@/:?]*(:[^@/]*)?@)?[^@/?]*(/[^@?]*(\?.*)?|\?[^@]*)?")  # no stray @
_LOST = (
    "The connection to Postgres that held this conversation was lost, so this run has stopped. "
    "Call resume() on the conversation to go on."
)


class Lock:
    """An advisory lock, taken or about to be."""

    def __init__(self, key: int, line: Line) -> None:
        self.key, self.line = key, line


class Line:
    """The place of one connection, which is opened on demand."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._failure = 0.0, ""
        self._reset()

    def _reset(self) -> None:
        self._connection: psycopg.Connection[Any] | None = None
        self._mutex = threading.RLock()
        self._held: dict[int, Lock] = {}
        self._ended: list[Lock] = []
        self.users: set[Lock] = set()  # with those that still wait their turn, so that a burst is spread out
        self.busy = False

    def query(self, statement: str, values: Values = None) -> Rows:
        """For statements that may be sent twice."""
        with self._turn() as since:
            return self._insist(since, statement, values)

    def lock(self, lock: Lock) -> bool:
        with self._turn() as since:
            if lock.key in self._held:  # Postgres would grant it again to the same connection
                self._insist(since, "SELECT 1", None)
                if lock.key in self._held:
                    return False
            granted = True  # if the answer never comes, `unlock` must assume so
            try:
                ((granted,),) = self._insist(since, "SELECT pg_try_advisory_lock(%(key)s)", {"key": lock.key})
            finally:
                if granted and self._connection:
                    self._held[lock.key] = lock
            return bool(granted)

    def write(self, lock: Lock, statement: str, values: Values) -> Rows:
        """Sent once, and only on the connection that has the lock."""
        with self._turn():
            if self._held.get(lock.key) is not lock:
                raise StoreError(_LOST)
            try:
                return self._execute(statement, values)
            except StoreError as error:
                raise (error if self._connection else StoreError(f"{error} {_LOST}")) from None

    def unlock(self, lock: Lock) -> None:
        self.users.discard(lock)
        self._ended.append(lock)
        with suppress(StoreError), self._turn():
            pass

    def close_if_idle(self) -> None:
        if self._mutex.acquire(blocking=False):
            try:
                if not self._held and not self.busy:
                    self._drop()
            finally:
                self._mutex.release()

    def disown(self) -> None:
        """After a fork. A goodbye would end the parent's session, and an open socket would outlast the parent."""
        if self._connection and not self._connection.closed:
            with suppress(OSError):
                os.close(self._connection.fileno())
            _inherited.append(self._connection)
        self._reset()

    @contextmanager
    def _turn(self) -> Iterator[float]:
        since = time.monotonic()
        with self._mutex:
            if self.busy:  # the garbage collector or a signal handler is ending a run, inside this thread's statement
                raise StoreError("The store was used in the middle of one of its own statements.")
            try:
                self.busy = True
                yield since
            finally:
                try:
                    self._unlock_ended()
                finally:
                    self.busy = False

    def _unlock_ended(self) -> None:
        while self._ended:
            lock = self._ended.pop()
            if self._held.get(lock.key) is lock:
                try:
                    self._execute("SELECT pg_advisory_unlock(%(key)s)", {"key": lock.key})
                    del self._held[lock.key]
                except BaseException as error:
                    self._drop()  # the only other way to free it
                    if not isinstance(error, StoreError):
                        raise

    def _insist(self, since: float, statement: str, values: Values) -> Rows:
        if self._connection:
            try:
                return self._execute(statement, values)
            except StoreError:
                if self._connection:
                    raise
        if self._failure[0] > since:  # those who queued behind a failed attempt do not each wait for their own
            raise StoreError(self._failure[1])
        try:
            self._connection = psycopg.connect(**self._settings, autocommit=True)
            self._connection.execute(_SERVER)
        except BaseException as error:
            self._drop()
            if not isinstance(error, psycopg.Error | UnicodeError):
                raise
            message = f"Could not connect to Postgres: {_cause(error)}. Check the server and the store's URL."
            self._failure = time.monotonic(), message
            raise StoreError(message) from None
        return self._execute(statement, values)

    def _execute(self, statement: str, values: Values) -> Rows:
        connection = self._connection
        assert connection
        try:
            cursor = connection.execute(statement, values, binary=values is not None)
            return cursor.fetchall() if cursor.rownumber is not None else []
        except (psycopg.Error, UnicodeError) as error:
            raise StoreError(f"The Postgres store failed: {_cause(error)}.") from None
        finally:
            if connection.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                self._drop()

    def _drop(self) -> None:
        self._held.clear()
        connection, self._connection = self._connection, None
        if connection:
            connection.close()


class Pool:
    """It fills its lines in order, so one run at a time needs one connection."""

    def __init__(self, url: str) -> None:
        settings = {**_CLIENT, **_parse(url), "client_encoding": "UTF8"}
        self.lines = [Line(settings) for _ in range(SIZE)]
        weakref.finalize(self, _close, self.lines)

    def query(self, statement: str, values: Values = None) -> Rows:
        return min(self.lines, key=lambda line: line.busy).query(statement, values)

    def lock(self, key: int) -> Lock | None:
        line = min(self.lines, key=lambda line: len(line.users))
        lock, granted = Lock(key, line), False
        try:
            line.users.add(lock)
            granted = line.lock(lock)
        finally:
            if not granted:
                line.unlock(lock)
        return lock if granted else None

    def close(self) -> None:
        _close(self.lines)


_pools: weakref.WeakValueDictionary[str, Pool] = weakref.WeakValueDictionary()
_inherited: list[object] = []  # kept, or psycopg would warn that they were never closed


def pool_for(url: str) -> Pool:
    """Shared, since a program may well make an agent for each request."""
    return _pools.get(url) or _pools.setdefault(url, Pool(url))


def _close(lines: list[Line]) -> None:
    for line in lines:
        line.close_if_idle()


def _parse(url: str) -> dict[str, Any]:
    """libpq quotes a bad URL in its errors, and takes pieces of an unescaped password for a host, port or database."""
    if url.isprintable() and _URL.fullmatch(url):
        with suppress(psycopg.Error, UnicodeError):
            settings = psycopg.conninfo.conninfo_to_dict(url)
            if re.fullmatch(r"[0-9,]*", str(settings.get("port", ""))):
                return settings
    raise UsageError(
        "The store's URL is not valid. Write postgresql://user:password@host:5432/database, with only libpq's options "
        "after a ?. In a name or password, write @ as %40, / as %2F and % as %25."
    )


def _cause(error: Exception) -> str:
    """The first line alone: the server's details may quote a conversation."""
    return str(error).strip().partition("\n")[0].rstrip(".")


def _after_fork() -> None:
    for pool in list(_pools.values()):
        for line in pool.lines:
            line.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
