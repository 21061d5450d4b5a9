"""An index's files in a plain folder. A version appears by one rename."""

from __future__ import annotations

import os
import stat
import tempfile
from pathlib import Path

from toolhand.errors import ToolhandError


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def names(self, folder: str) -> list[str]:
        path = self._unlinked(folder)
        return sorted(os.listdir(path)) if path.is_dir() else []

    def read(self, file: str, limit: int) -> bytes | None:
        path = self._unlinked(file)
        if not path.exists():
            return None
        if not stat.S_ISREG((status := path.stat()).st_mode) or status.st_size > limit:
            raise ToolhandError(f"{file} in the index is not a plain file of at most {limit:,} bytes.")
        return path.read_bytes()

    def add(self, folder: str, files: dict[str, bytes], at_root: dict[str, bytes]) -> bool:
        target = self._unlinked(folder)
        self._root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".publishing-", dir=self._root) as scratch:
            staged = Path(scratch, "version")  # unlike the scratch folder, it is not private to this user
            staged.mkdir()
            for name, data in at_root.items():
                _write(staged / name, data).replace(self._root / name)
            for name, data in files.items():
                _write(staged / name, data)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                staged.rename(target)  # never replaces a folder that holds anything
            except OSError:
                if not target.exists():
                    raise
                return False
        return True

    def _unlinked(self, relative: str) -> Path:
        path = self._root
        for part in relative.split("/"):
            path /= part
            if path.is_symlink():
                raise ToolhandError(f"{path.relative_to(self._root).as_posix()} in the index is a symbolic link.")
        return path


def _write(path: Path, data: bytes) -> Path:
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    return path
