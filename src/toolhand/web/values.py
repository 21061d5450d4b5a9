"""Arguments and results as the page shows them: text that is ready to read, and of bounded size.

Numbers travel as text, since JavaScript would round the large ones.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from traceback import format_exception
from typing import Any

import msgspec

from toolhand.messages import Json
from toolhand.terminal import visible
from toolhand.tools.results import Walk

MAX_TEXT = 20_000
MAX_ROWS, MAX_COLUMNS, MAX_CELL = 100, 30, 300


def clip(text: str, limit: int = MAX_TEXT) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"


def show_arguments(arguments: Json, *, whole: bool = False) -> list[tuple[str, str]]:
    """Names and values. What a person agrees to is `whole`."""
    shown, room = [], MAX_TEXT
    for name, value in arguments.items():
        text = json.dumps(value, ensure_ascii=False)
        if isinstance(value, str) and "\n" in value.strip():
            text = value
        elif len(text) > 80:
            text = json.dumps(value, ensure_ascii=False, indent=2)
        shown.append((visible(name), visible(text if whole else clip(text, max(room, 100)))))
        room -= len(text)
    return shown


def show_result(content: str, value: Any, error: BaseException | None = None) -> Json:
    """`content` is what the model saw, and `value` the real object, if there is one."""
    shown: Json = {"text": clip(content), "brief": " ".join(content[:300].split())}
    if 80 < len(content) <= MAX_TEXT and content[0] in "[{" and not isinstance(value, str):
        with suppress(ValueError, RecursionError):
            shown["text"] = clip(msgspec.json.format(content))
    with suppress(Exception):  # an object's own code may raise anything
        if table := _frame(value) or _records(value):
            shown["table"] = table
        if isinstance(error, Exception):
            shown["traceback"] = _traceback(error)
    return shown


def _traceback(error: Exception) -> str:
    """From the tool's own first frame on."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("toolhand."):
        frames = frames.tb_next
    return "".join(format_exception(type(error), error, frames))[-MAX_TEXT:]


class _Looking(Walk):
    def _may_drain(self, value: object) -> bool:
        return False  # a later call may be given this object


def _frame(value: Any) -> Json | None:
    package = type(value).__module__.partition(".")[0]
    if package not in ("pandas", "polars") or not hasattr(value, "head"):
        return None
    frame = value if hasattr(value, "columns") else value.to_frame()
    head = frame.head(MAX_ROWS)
    if package == "polars":
        return _table(head.columns, head.rows(), len(frame))
    names, rows = [*head.columns], [*head.iloc[:, :MAX_COLUMNS].itertuples(index=False, name=None)]
    if head.index.names != [None] or [*head.index] != [*range(len(head))]:
        keys = [key if head.index.nlevels > 1 else (key,) for key in head.index]
        names = ["" if name is None else name for name in head.index.names] + names
        rows = [key + row for key, row in zip(keys, rows, strict=True)]
    return _table(names, rows, len(frame))


def _records(value: Any) -> Json | None:
    if not isinstance(value, list | tuple) or hasattr(value, "_asdict") or not value:
        return None
    records = []
    for item in value[:MAX_ROWS]:
        walk = _Looking(MAX_TEXT)
        record = walk.visit(item, 0)
        if type(item) is tuple and len(item) > 1:  # a database's row
            record = dict(enumerate(record, 1))
        if not isinstance(record, dict) or walk.cut:
            return None
        records.append(record)
    names = [*dict.fromkeys(name for record in records for name in record)]
    rows = [[record.get(name, "") for name in names[:MAX_COLUMNS]] for record in records]
    return _table(names, rows, len(value)) if names else None


def _table(names: Sequence[Any], rows: Sequence[Sequence[Any]], height: int) -> Json:
    columns = [[row[place] for row in rows] for place in range(min(len(names), MAX_COLUMNS))]
    return {
        "columns": [*map(_cell, names[:MAX_COLUMNS])],
        "numeric": [any(type(cell) in (int, float) for cell in column) for column in columns],
        "rows": [[*map(_cell, row[:MAX_COLUMNS])] for row in rows],
        "height": height,
        "width": len(names),
    }


def _cell(value: Any) -> str:
    text = _Looking(MAX_CELL).text(value)
    return text if len(text) <= MAX_CELL else f"{text[:MAX_CELL]}…"
