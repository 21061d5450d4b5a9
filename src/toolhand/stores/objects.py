"""The real objects behind a conversation's handles, in bounded memory."""

from __future__ import annotations

import sys
import threading
from itertools import islice
from typing import Any

MAX_BYTES = 2**30
MAX_COUNT = 1000


class Objects:
    """Past either limit, those that were used longest ago are let go. The newest always stays."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Any, int]] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def put(self, key: str, value: Any) -> None:
        size = _weight(value, 3)
        with self._lock:
            self._bytes += size - self._kept.pop(key, (None, 0))[1]
            self._kept[key] = value, size
            while len(self._kept) > 1 and (self._bytes > MAX_BYTES or len(self._kept) > MAX_COUNT):
                self._bytes -= self._kept.pop(next(iter(self._kept)))[1]

    def get(self, key: str) -> tuple[Any] | None:
        with self._lock:
            if (found := self._kept.pop(key, None)) is None:
                return None
            self._kept[key] = found
            return (found[0],)


def _weight(value: Any, depth: int) -> int:
    """A guess at the bytes that it holds, from a sample of its parts."""
    try:
        if hasattr(type(value), "memory_usage"):  # pandas would look at every cell to size its text
            head = value.head(100)
            return sys.getsizeof(head) * len(value) // max(len(head), 1)
        if hasattr(type(value), "estimated_size"):  # polars
            return int(value.estimated_size())
        size = max(sys.getsizeof(value), getattr(value, "nbytes", 0))
        parts = getattr(value, "__dict__", value) if not isinstance(value, dict) else value
        if depth and isinstance(parts, dict | list | tuple | set) and parts:
            sample = [_weight(p, depth - 1) for p in islice(parts.values() if isinstance(parts, dict) else parts, 10)]
            size += sum(sample) * len(parts) // len(sample)
        return int(size)
    except Exception:  # it can be any object
        return 0
