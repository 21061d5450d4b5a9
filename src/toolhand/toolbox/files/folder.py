"""Paths and bytes under one root. Knows nothing of text."""

from __future__ import annotations

import contextlib
import difflib
import os
import stat
from collections import deque
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice, takewhile
from pathlib import Path
from typing import BinaryIO

from toolhand.errors import UsageError

SKIPPED = {".git", ".hg", ".svn", ".venv", ".tox", "node_modules", "__pycache__", ".mypy_cache", ".ruff_cache"}


class Folder:
    """Every path that it hands out is inside the root, with its links resolved."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        if not isinstance(root, str | os.PathLike) or not os.path.isdir(os.path.expanduser(root)):
            raise UsageError(f"Files needs a folder that exists, and {str(root)!r} is not one. Make it first.")
        self.root = Path(os.path.realpath(os.path.expanduser(root)))

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    @contextlib.contextmanager
    def at(self, path: str, *, new: bool = False) -> Iterator[Path]:
        """Resolve `path`. The system's errors in the block name it relative to the root."""
        if "\0" in (path := os.fspath(path)):
            raise ValueError("A path cannot hold a null character.")
        if (real := self._inside(self.root / path)) is None:
            raise PermissionError(f"{path!r} leads outside the folder. Use a path inside it, as list_files shows them.")
        try:
            try:
                real.stat()
            except FileNotFoundError:
                if not new:
                    raise FileNotFoundError(f"{self.name(real)!r} does not exist. {self._nearest(real)}") from None
            yield real
        except OSError as error:
            if error.strerror is None:
                raise
            cause = "a part of its path is a file" if isinstance(error, NotADirectoryError) else error.strerror
            raise type(error)(f"Could not use {self.name(real)!r}: {cause}.") from None

    def walk(self, start: Path, *, deep: bool = True) -> Iterator[tuple[Path, Path]]:
        """Entries by name and as resolved, the shallowest first. Links to folders are not entered, so it ends."""
        folders = deque([start])
        while folders:
            folder = folders.popleft()
            try:
                with os.scandir(folder) as scan:
                    entries = sorted(scan, key=lambda entry: entry.name)
            except OSError:
                if folder is start:
                    raise
                continue
            for entry in entries:
                path = folder / entry.name
                if real := self._inside(path) if entry.is_symlink() else path:
                    yield path, real
                if deep and entry.is_dir(follow_symlinks=False) and entry.name not in SKIPPED:
                    folders.append(path)

    def matches(self, path: Path, start: Path, pattern: str) -> bool:
        """A pattern only filters what a walk found, so it cannot lead anywhere."""
        pattern = pattern.removeprefix("./")
        names = (path.name, self.name(path), path.relative_to(start).as_posix())
        return any(fnmatchcase(name, form) for name in names for form in (pattern, pattern.replace("**/", "")))

    def open(self, path: Path) -> BinaryIO:
        """Checked first, since opening a pipe blocks and opening a device may set it going."""
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise IsADirectoryError(f"{self.name(path)!r} is a folder. Name a file in it: list_files shows them.")
        if not stat.S_ISREG(mode):
            raise OSError(f"{self.name(path)!r} is a pipe, socket or device. Only ordinary files can be used.")
        return path.open("rb")

    def save(self, path: Path, data: bytes) -> None:
        """Replace or make the file in one step that survives a crash. A failure leaves nothing behind."""
        old = path.stat() if path.exists() else None
        if old and not (old.st_mode & 0o222 and os.access(path, os.W_OK)):
            raise PermissionError(f"{self.name(path)!r} is read-only. Write to another file.")
        missing = list(takewhile(lambda parent: not parent.exists(), path.parents))
        temporary = path.with_name(f".toolhand-{os.urandom(8).hex()}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            mode = 0o600 if old else 0o666  # a private file's text is never open to others on its way
            with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(data)
                file.flush()
                if old:
                    _inherit(temporary, path, old)
                os.fsync(file.fileno())
            os.replace(temporary, path)
        except BaseException:
            for remove in (temporary.unlink, *(folder.rmdir for folder in missing)):
                with contextlib.suppress(OSError):
                    remove()
            raise
        for changed in (path, *missing):
            with contextlib.suppress(OSError):  # Windows and some file systems cannot sync a folder
                descriptor = os.open(changed.parent, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def _inside(self, path: Path) -> Path | None:
        real = Path(os.path.realpath(path))
        # At a loop of links `realpath` gives up and leaves the rest unresolved, which a second pass shows.
        return real if real.is_relative_to(self.root) and Path(os.path.realpath(real)) == real else None

    def _nearest(self, missing: Path) -> str:
        parent = next((each for each in missing.parents if each.is_dir() and each.is_relative_to(self.root)), self.root)
        paths = dict.fromkeys(path for start in (parent, self.root) for path, _ in islice(self.walk(start), 2000))
        close = difflib.get_close_matches(missing.name.lower(), {path.name.lower() for path in paths})
        near = [repr(self.name(path)) for name in close for path in paths if path.name.lower() == name]
        return f"Nearest: {', '.join(near[:3])}." if near else "Use list_files to see what is there."


def _inherit(new: Path, path: Path, old: os.stat_result) -> None:
    """Give `new` the mode of `path` and, as far as the system lets this user, its owner and attributes."""
    if hasattr(os, "chown"):
        for owner in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(new, *owner)
    if hasattr(os, "listxattr"):
        with contextlib.suppress(OSError):
            for name in os.listxattr(path):
                os.setxattr(new, name, os.getxattr(path, name))
    new.chmod(stat.S_IMODE(old.st_mode))
