"""Named locks that end with their process: one file each, in a folder, for as long as it is held.

They are `flock`s, since a POSIX lock is dropped when any code in the process closes the file. A `flock` is inherited,
so a forked child closes its copies. The Windows branch has never been run.
"""

from __future__ import annotations

import hashlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_GATE = "gate"
_open: dict[int, Lock] = {}
_opening = threading.RLock()  # no fork may come between opening a file and noting it

if sys.platform == "win32":
    import msvcrt

    def _lock(fd: int, wait: bool) -> bool:
        try:
            msvcrt.locking(fd, msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def _unlock(fd: int) -> None:
        msvcrt.locking(fd, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(fd: int, wait: bool) -> bool:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _unlock(fd: int) -> None:
        fcntl.flock(fd, fcntl.LOCK_UN)  # closing would not do, while a child is between its fork and its exec

    def _disown() -> None:
        while _open:
            os.close(_open.popitem()[0])
        _opening.release()

    os.register_at_fork(before=_opening.acquire, after_in_parent=_opening.release, after_in_child=_disown)


class Lock:
    """An open lock file."""

    def __init__(self, path: str) -> None:
        self._path = path
        with _opening:
            self.fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            _open[self.fd] = self

    @property
    def is_ours(self) -> bool:
        """False once it is released, in a forked child, and if its file was removed."""
        return _open.get(self.fd) is self and os.fstat(self.fd).st_nlink > 0

    def release(self) -> None:
        """The file goes while it is still locked, so this needs no turn at the gate."""
        with suppress(OSError):
            if self.is_ours:
                os.unlink(self._path)
        self.close()
        if sys.platform == "win32":  # which removes only a file that nobody has open
            with suppress(OSError):
                os.unlink(self._path)

    def close(self) -> None:
        with _opening:
            if _open.get(self.fd) is self:
                with suppress(OSError):
                    _unlock(self.fd)
                os.close(_open.pop(self.fd).fd)


class Locks:
    """To test a lock is to take it for a moment. So all take turns at a gate, and none mistakes a test for a holder."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    @contextmanager
    def gate(self) -> Iterator[None]:
        if not os.path.isdir(self._folder):
            with suppress(FileExistsError):
                os.mkdir(self._folder, 0o700)
        gate = Lock(os.path.join(self._folder, _GATE))
        try:
            _lock(gate.fd, wait=True)
            yield
        finally:
            gate.close()

    def take(self, name: str) -> Lock | None:
        with self.gate():
            return self._take(_file_name(name))

    def is_held(self, name: str) -> bool:
        with self.gate():
            return self._test(_file_name(name))

    def sweep(self) -> None:
        """Remove the files that dead holders left."""
        with self.gate():
            for file in os.listdir(self._folder):
                if file.endswith(".lock"):
                    self._test(file)

    def _test(self, file: str) -> bool:
        if lock := self._take(file):
            lock.release()
        return lock is None

    def _take(self, file: str) -> Lock | None:
        while True:
            lock = Lock(os.path.join(self._folder, file))
            try:
                if (taken := _lock(lock.fd, wait=False)) and lock.is_ours:  # or its last holder has just removed it
                    return lock
            except BaseException:
                lock.close()
                raise
            lock.close()
            if not taken:
                return None


def _file_name(name: str) -> str:
    return f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.lock"
