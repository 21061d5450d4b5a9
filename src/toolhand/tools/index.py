"""Finds tools by words. SQLite's full-text search does the stemming and the BM25 ranking."""

from __future__ import annotations

import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from toolhand.models.request import Spec

MAX_WORDS = 200  # of a query: its first and last hundred, since that is where a long prompt says what it wants


class Index:
    def __init__(self, tools: Sequence[Spec]) -> None:
        self._tools, self._lock = tools, threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE VIRTUAL TABLE tools USING fts5(name, about, parameters, tokenize='porter unicode61')")
        texts = ((tool.name, tool.description, " ".join(_texts(tool.parameters))) for tool in tools)
        rows = [(row, *(" ".join(_words(text)) for text in three)) for row, three in enumerate(texts)]
        self._db.executemany("INSERT INTO tools (rowid, name, about, parameters) VALUES (?, ?, ?, ?)", rows)

    def find(self, query: str, count: int) -> list[Spec]:
        """The best matches, best first."""
        words = list(dict.fromkeys(_words(query if len(query) <= 8000 else f"{query[:4000]} {query[-4000:]}")))
        if len(words) > MAX_WORDS:
            words = words[: MAX_WORDS // 2] + words[-MAX_WORDS // 2 :]
        if not words:
            return []
        ranked = "SELECT rowid FROM tools WHERE tools MATCH ? ORDER BY bm25(tools, 2, 1.5, 1) LIMIT ?"
        with self._lock:
            rows = self._db.execute(ranked, (" OR ".join(f'"{word}"' for word in words), count)).fetchall()
        return [self._tools[row] for (row,) in rows]

    def __del__(self) -> None:
        self._db.close()


def _words(text: str) -> list[str]:
    """Names are split at capitals and digits too, and scripts that have no spaces into characters."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return re.findall(r"[\u3040-\u30ff\u3400-\u9fff]|\d+|[^\W\d_\u3040-\u30ff\u3400-\u9fff]+", spaced)


def _texts(schema: Any) -> Iterator[str]:
    """The names, descriptions and choices in a schema."""
    if isinstance(schema, dict):
        yield from schema["properties"] if isinstance(schema.get("properties"), dict) else ()
        schema = [value for key, value in schema.items() if key not in ("type", "required") or isinstance(value, dict)]
    if isinstance(schema, list):
        for part in schema:
            yield from _texts(part)
    elif isinstance(schema, str):
        yield schema
