"""Files in the user's cache that are made once, whole or not at all, however many processes want them."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock, Timeout

from toolhand.models.local.source import cache_folder


def entry(name: str, suffix: str, inputs: Iterable[Path] = ()) -> Path:
    """The cache's path for something made from `inputs`. It changes when one of them does."""
    stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(inputs)]
    digest = hashlib.sha256(repr((name, stamps)).encode()).hexdigest()[:12]
    readable = re.sub(r"[^\w.-]+", "--", name)[-80:]
    return cache_folder() / f"{readable}-{digest}{suffix}"


def make_once(target: Path, write: Callable[[Path], object], waiting: str = "") -> Path:
    """Have `write` fill `target` unless it exists. `waiting` is shown if another process is already at it."""
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{target}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if waiting:
            print(waiting, file=sys.stderr, flush=True)
        lock.acquire()
    partial = Path(f"{target}.partial")
    try:
        if not target.exists():
            write(partial)
            with partial.open("r+b") as written:
                os.fsync(written.fileno())
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
        lock.release()
    return target
