"""A result that is too large, or has no JSON form, as a preview and a handle."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from typing import Any

from msgspec import to_builtins

from toolhand.messages import Image
from toolhand.tools.results import Walk, encodable

MAX_INNER = 50  # objects inside one result that get handles of their own
MAX_INNER_FOR_PROGRAM = 500
MAX_DRAINED = 100_000  # items of an iterator, which may be endless
MAX_FOR_PROGRAM = 64_000_000  # characters, roughly
_LONGEST_PREVIEW = 4000
_SPEAK_FOR_THEMSELVES = {"builtins", "datetime", "decimal", "fractions", "ipaddress", "re", "uuid", "zoneinfo"}
_SPEAK_FOR_THEMSELVES |= {"numpy", "pydantic", "pydantic_core", "yarl"}


def present(value: Any, handle: str, limit: int, reader: str) -> tuple[str, tuple[Image, ...], dict[str, Any]]:
    """What the model sees of a result, in about `limit` characters at most, and the values that got handles."""
    if type(value) is str and len(value) <= limit:
        return encodable(value) or '""', (), {}
    room, value = _room(limit), drained(value)
    more = " There may have been more, which were not read." * (type(value) is _Start)
    walk = _Describing(limit, value, handle, room)
    text = value if type(value) is str else walk.text(value)
    if len(text) > limit or walk.cut:
        ends = text[:room] + "…" if walk.cut else f"{text[: room * 3 // 4]}\n[…]\n{text[-room // 4 :]}"
        text = f"{handle} holds {_size(value, text)}, too large to show whole.{more} A preview:\n{ends}"
    elif not walk.objects:
        return text or '""', tuple(walk.images), {}
    note = f"[To use a value, give its handle to a tool as an argument. {reader} reads or searches it.]"
    return encodable(f"{text}\n{note}"), tuple(walk.images), {handle: value, **walk.objects}


def for_program(value: Any, handle: str, limit: int) -> tuple[tuple[Any] | None, dict[str, Any]]:
    """A result as JSON values, in a tuple, with a bare handle for each object. None if it cannot be given whole."""
    walk = _Describing(MAX_FOR_PROGRAM, value, handle, _room(limit), bare=True)
    try:
        plain = walk.visit(value, 0)
    except Exception:  # an object's own code may raise anything
        return None, {handle: value}
    if walk.budget < 0 or walk.overfull or type(value) is _Start:
        return None, {handle: value}
    return (plain,), walk.objects and {handle: value, **walk.objects}


class _Start(list[Any]):
    """The items of an iterator that had not ended."""


def drained(value: Any) -> Any:
    """An iterator as a list, since it can be read only once. A file stays as it is: reading it may block."""
    if not isinstance(value, Iterator) or hasattr(value, "read"):
        return value
    try:
        items = list(islice(value, MAX_DRAINED))
    except Exception as error:
        return f"<a {type(value).__name__} that cannot be shown: {type(error).__name__}>"
    return _Start(items) if len(items) == MAX_DRAINED else items


def _room(limit: int) -> int:
    return min(_LONGEST_PREVIEW, limit // 3)


def _size(value: Any, text: str) -> str:
    if isinstance(value, str | bytes):
        return f"text of {len(text):,} characters and {text.count(chr(10)) + 1:,} lines"
    keys = (
        f" (the first keys: {', '.join(str(key)[:40] for key in islice(value, 20))})"
        if isinstance(value, Mapping)
        else ""
    )
    kind = "list" if type(value) is _Start else type(value).__name__
    with suppress(Exception):  # many have no length, and a range's may be too large to give
        return f"a {kind} of {len(value):,} items{keys}"
    return f"a {kind}"


class _Describing(Walk):
    """Gives a handle to each object that the model could not write back."""

    def __init__(self, limit: int, whole: Any, handle: str, room: int, *, bare: bool = False) -> None:
        super().__init__(limit)
        self._whole, self._handle, self._room, self._bare = whole, handle, room, bare
        self.overfull = False
        self.objects: dict[str, Any] = {}

    def simpler(self, value: Any) -> Any:
        room = self._room if value is self._whole else self._room // 8
        try:
            if (about := _table(value, room) or _array(value, room)) is None:
                simple = to_builtins(value) if self._bare and type(value) is timedelta else super().simpler(value)
                if not isinstance(simple, str) or not _is_opaque(value, simple, self._bare):
                    return simple
                about = f"a {type(value).__name__}: {simple[:room]}{'…' * (len(simple) > room)}"
        except Exception as error:  # the next tool may still have a use for it
            about = f"a {type(value).__name__} that cannot be shown: {type(error).__name__}"
        if len(self.objects) >= (MAX_INNER_FOR_PROGRAM if self._bare else MAX_INNER):
            self.overfull = True
            return about
        handle = self._handle if value is self._whole else f"{self._handle}.{len(self.objects) + 1}"
        self.objects[handle] = value
        return handle if self._bare else f"{handle} holds {about}"


def _is_opaque(value: Any, text: str, for_program: bool) -> bool:
    """Bytes that a program got as text, and passed on, would be read as base64."""
    kind = type(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return for_program or text.startswith(f"[{len(bytes(value)):,} bytes of binary")
    has_text_form = hasattr(kind, "isoformat") or hasattr(kind, "__fspath__") or isinstance(value, BaseException)
    return kind is object or not (has_text_form or kind.__module__.partition(".")[0] in _SPEAK_FOR_THEMSELVES)


def is_table(value: Any) -> bool:
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
    return any(package in ("pandas", "polars") and name in ("DataFrame", "Series") for package, name in kinds)


def _table(value: Any, room: int) -> str | None:
    """A pandas or polars table: its shape, columns, types and first rows."""
    if not is_table(value):
        return None
    frame = value if hasattr(value, "columns") else value.to_frame()
    rows, width = frame.shape
    columns = ", ".join(f"{name} ({kind})" for name, kind in islice(zip(frame.columns, frame.dtypes, strict=True), 200))
    count = rows if rows <= 100 else 10
    lines = csv(frame.head(count)).splitlines()
    shown = "\n".join(lines)[:room]
    label = "All rows" if count == rows and len(shown) < room else "The first rows"
    return f"a {type(value).__name__} of {rows:,} rows and {width:,} columns: {columns[:room]}\n{label}:\n{shown}"


def csv(frame: Any) -> str:
    if not hasattr(frame, "to_csv"):  # polars, which has no CSV for a column of lists, records or bytes
        frame = frame if hasattr(frame, "columns") else frame.to_frame()
        with suppress(Exception):
            return str(frame.write_csv())
        return "\n".join(Walk(MAX_FOR_PROGRAM).text(row) for row in frame.iter_rows(named=True))
    numbered = frame.index.names == [None] and frame.index.equals(frame.reset_index(drop=True).index)
    return str(frame.to_csv(index=not numbered, lineterminator="\n"))


def _array(value: Any, room: int) -> str | None:
    """A small array is as good as its JSON, and gets no handle."""
    if type(value).__module__ != "numpy" or getattr(value, "size", 0) <= room // 4:
        return None
    return f"an array of shape {value.shape} and type {value.dtype}:\n{str(value)[:room]}"
