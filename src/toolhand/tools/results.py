"""Any value that a tool returns, as text and images for the model."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Iterator, Mapping, Sequence, Set
from enum import Enum
from typing import Any

import msgspec

from toolhand.messages import Image

MAX_CHARACTERS = 50_000
MAX_DEPTH = 50
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def render(value: object) -> tuple[str, tuple[Image, ...]]:
    """What the model sees of a result. Never raises: the tool has run, and the model must hear so."""
    if type(value) is str:
        return shorten(value) or '""', ()
    walk = Walk(budget=MAX_CHARACTERS)
    text = walk.text(value)
    return shorten(text, whole=not walk.cut) or '""', tuple(walk.images)


def to_plain(value: object) -> Any:
    """`value` as JSON values; what has no such form becomes its text."""
    return Walk(budget=math.inf).visit(value, 0)


def shorten(text: str, *, whole: bool = True) -> str:
    """Keep the start and the end of a text that is too long, and say so."""
    if not whole:
        text = f"{text[:MAX_CHARACTERS]}\n[Cut: the result is too large, and this is only its start.]"
    elif len(text) > MAX_CHARACTERS:
        head, tail = MAX_CHARACTERS * 3 // 4, MAX_CHARACTERS // 4
        note = f"[Cut: the result has {len(text):,} characters; {len(text) - head - tail:,} are left out here.]"
        text = f"{text[:head]}\n{note}\n{text[-tail:]}"
    return encodable(text)


def encodable(text: str) -> str:
    """Join surrogate pairs and replace lone surrogates, which UTF-8 cannot carry."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def dumps(value: object) -> bytes:
    """JSON, whatever its strings hold."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a lone surrogate
        import json

        return encodable(json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))).encode()


def describe(error: BaseException) -> str:
    try:
        words = str(error)
    except Exception:
        words = ""
    return shorten(f"{type(error).__name__}: {words}" if words else type(error).__name__)


def as_text(plain: object) -> str:
    return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()


class Walk:
    """One pass over a value. It stops after `budget` characters, so a huge result costs no more than a large one."""

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.cut = False
        self.images: list[Image] = []
        self._path: set[int] = set()

    def text(self, value: object) -> str:
        try:
            return as_text(self.visit(value, 0))
        except Exception as error:
            return f"<a {type(value).__name__} that cannot be shown: {type(error).__name__}>"

    def simpler(self, value: Any) -> Any:
        """One step from an object, or from bytes, towards JSON values."""
        if isinstance(value, bytes | bytearray | memoryview):
            return _from_bytes(bytes(value))
        return _simpler(value, whole=self.budget == math.inf)

    def visit(self, value: Any, depth: int) -> Any:
        self.budget -= 2
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, Enum):
            return self.visit(value.value, depth)
        if isinstance(value, str):
            self.budget -= len(value)
            return encodable(str.__str__(value))
        if isinstance(value, int):
            return int(value) if value.bit_length() < 10_000 else _digits(value)
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else _NOT_FINITE[str(float(value))]
        if isinstance(value, bytes | bytearray | memoryview):
            return self.visit(self.simpler(value), depth)
        if isinstance(value, Image):
            self.images.append(value)
            return f"[image {len(self.images)}]"
        if id(value) in self._path or depth > MAX_DEPTH:
            return "[nested too deep]" if depth > MAX_DEPTH else "[circular reference]"
        self._path.add(id(value))
        try:
            return self._container(value, depth + 1)
        finally:
            self._path.discard(id(value))

    def _container(self, value: Any, depth: int) -> Any:
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            value = value._asdict()
        if isinstance(value, Mapping):
            pairs = [[self._key(k, depth), self.visit(v, depth)] for k, v in self._within_budget(value.items())]
            return plain if len(plain := dict(pairs)) == len(pairs) else pairs  # 1 and "1" are one key in JSON
        if isinstance(value, Set) and len(value) < MAX_CHARACTERS:
            value = sorted(value, key=lambda item: (0, item) if isinstance(item, int | float) else (1, str(item)))
        if isinstance(value, Sequence | Set | type({}.values())) or self._may_drain(value):
            return [self.visit(item, depth) for item in self._within_budget(value)]
        return self.visit(self.simpler(value), depth)

    def _may_drain(self, value: object) -> bool:
        """A `map` or a database cursor has nothing else to show. It may be endless, and a file may block."""
        return isinstance(value, Iterator) and self.budget < math.inf and not hasattr(value, "read")

    def _key(self, key: object, depth: int) -> str:
        return as_text(self.visit(key, depth))

    def _within_budget(self, items: Any) -> Any:
        for item in items:
            if self.budget < 0:
                self.cut = True
                return
            yield item


def _digits(number: int) -> str:
    """Python's own `str` refuses an integer of more than 4,300 digits."""
    from decimal import Decimal

    return str(Decimal(number)) if number.bit_length() < 400_000 else f"[an integer of {number.bit_length():,} bits]"


def _from_bytes(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"[{len(data):,} bytes of binary data, starting {data[:32].hex(' ')}]"


def _simpler(value: Any, *, whole: bool) -> Any:
    """One step from an object towards JSON values."""
    kind: Any = type(value)
    package = kind.__module__.partition(".")[0]
    if hasattr(kind, "__dataclass_fields__"):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind) if field.repr}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if hasattr(kind, "model_dump"):
        return value.model_dump()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, BaseException):
        return describe(value)
    if hasattr(kind, "isoformat"):
        return value.isoformat()
    if package == "numpy" and hasattr(kind, "tolist"):
        if value.size > MAX_CHARACTERS and not whole:
            return f"[Cut: the edges of an array of shape {value.shape}.]\n{value}"
        return (value.astype(str) if value.dtype.kind in "mM" else value).tolist()  # not bare nanoseconds
    if package == "pandas" and hasattr(kind, "to_csv"):  # its own text hides rows and columns
        rows = len(value) if whole else min(len(value), 1000)
        note = f"[Cut: the first {rows:,} of {len(value):,} rows.]\n" if rows < len(value) else ""
        unnamed = value.index.names == [None] and list(value.index[:rows]) == list(range(rows))
        return note + value.head(rows).to_csv(index=not unnamed, lineterminator="\n")
    if package == "sqlite3" and hasattr(kind, "keys"):
        return dict(value)
    if kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
        return f"<{kind.__name__} object>"  # its attributes may hold secrets, and its address says nothing
    return str(value)
