"""Journal entries as stored rows: one JSON object each, of plain data only."""

from __future__ import annotations

from typing import Any

import msgspec

from toolhand.engine.journal import Entry
from toolhand.errors import StoreError
from toolhand.tools.results import dumps

MAX_VALUE_BYTES = 128 * 2**20
MAX_VALUE_DEPTH = 100  # well within what a reader's stack allows, wherever it stands
_DECODER: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


def encode(entry: Entry) -> bytes:
    return dumps(entry)


def decode(row: bytes) -> Entry:
    try:
        return _DECODER.decode(row)
    except (ValueError, RecursionError) as error:
        raise StoreError(f"A stored entry is damaged ({error}). Restore the store from a backup.") from None


def copy_if_plain(value: object) -> tuple[Any] | None:
    """A copy of `value`, in a tuple, if JSON gives it back as it is, and it is within the limits."""
    if value is None or type(value) in (bool, int, float, str, list, dict):
        try:
            if len(data := msgspec.json.encode(value)) <= MAX_VALUE_BYTES:
                copy = msgspec.json.decode(data)
                is_shallow = data.count(b"[") + data.count(b"{") <= MAX_VALUE_DEPTH or _is_shallow(copy)
                return (copy,) if is_shallow and copy == value else None
        except Exception:  # what it holds may fail in any way, even at `==`
            pass
    return None


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_VALUE_DEPTH + 1):
        boxes = [each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)]
        if not boxes:
            return True
        level = [item for box in boxes for item in box]
    return False
