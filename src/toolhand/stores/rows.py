"""Journal entries as stored rows: one JSON object each, of plain data only."""

from __future__ import annotations

from typing import Any

import msgspec

from toolhand.engine.journal import Entry
from toolhand.errors import StoreError
from toolhand.models.wire.codec import dumps

_DECODER: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


def encode(entry: Entry) -> bytes:
    return dumps(entry)


def decode(row: bytes) -> Entry:
    try:
        return _DECODER.decode(row)
    except (ValueError, RecursionError) as error:
        raise StoreError(f"A stored entry is damaged ({error}). Restore the store from a backup.") from None


def copy_if_plain(value: object) -> tuple[Any] | None:
    """A copy of `value`, in a tuple, if JSON gives it back as it is."""
    if value is None or type(value) in (bool, int, float, str, list, dict):
        try:
            copy = msgspec.json.decode(msgspec.json.encode(value))
            return (copy,) if copy == value else None
        except Exception:  # what it holds may fail in any way, even at `==`
            pass
    return None
