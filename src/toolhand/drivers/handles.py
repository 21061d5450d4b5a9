"""A conversation's handles: from one in a call's arguments to the real object, and reading what is behind one."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

from toolhand.engine.compaction import ALL_ACTIONS, actions_done
from toolhand.errors import ArgumentError
from toolhand.messages import Json
from toolhand.stores.journal import Journal
from toolhand.tools.results import MAX_CHARACTERS, Walk, as_text

_PAGE = 8000
_HITS = 20
_MOST_SPELT = 30_000_000  # characters, roughly, of a value that is not text. A range may be all but endless


class Handles:
    limit = MAX_CHARACTERS  # the longest result that is shown whole
    reader: str | None = None  # the tool that reads one. With none, no handle is given out and a large result is cut

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def keep(self, objects: Mapping[str, Any]) -> None:
        from toolhand.stores.objects import Objects

        kept = self._journal.memo.setdefault("objects", Objects())
        for handle, value in objects.items():
            kept.put(handle, value)

    def resolve(self, arguments: Json) -> tuple[Json, set[int]]:
        """The arguments with the real object for each string that is a handle and no more, and those objects' ids."""
        held: set[int] = set()

        def visit(value: Any) -> Any:
            if type(value) is str:
                if value.startswith("handle://") and re.fullmatch(r"handle://[\w.]+", value):
                    held.add(id(value := self.get(value)))
            elif type(value) is dict:
                return {key: visit(item) for key, item in value.items()}
            elif type(value) is list:
                return [visit(item) for item in value]
            return value

        return visit(arguments), held

    def get(self, handle: str) -> Any:
        journal = self._journal
        if (result := journal.state.handles.get(handle)) is None:
            known = ", ".join(islice(reversed(journal.state.handles), 10))
            others = f"The latest are: {known}." if known else "No tool has returned one."
            raise ArgumentError(f"There is no {handle[:60]} in this conversation. {others}")
        if handle == ALL_ACTIONS:
            return actions_done(journal.state.actions)
        if found := self._kept(handle):
            return found[0]
        if "." not in handle:
            source = journal.sources.get(result.call_id)
            found = (source.output,) if source and source.error is None else journal.value(result.call_id)
            if found and not (type(found[0]) is str and found[0] == handle):  # which is all that a program got
                self.keep({handle: found[0]})
                return found[0]
            if not result.handles:
                return result.content
        raise ArgumentError(f"The value of {handle} is gone from memory. It came from {result.name}.")

    def read(self, handle: str, offset: int, search: str) -> str:
        handle = f"handle://{handle.strip().removeprefix('handle://')}"
        if not isinstance(text := self.get(handle), str):
            if found := self._kept(f"text of {handle}"):
                text = found[0]
            else:
                self.keep({f"text of {handle}": (text := _as_text(text))})
        if not 0 <= offset <= len(text):
            raise ValueError(f"offset must be from 0 to {len(text)}.")
        room = min(_PAGE, self.limit // 2)
        if search:
            return _search(text, search, offset, room)
        end = min(offset + room, len(text))
        more = f"Go on with offset={end}." if end < len(text) else "That is the end."
        return f"{text[offset:end]}\n[Characters {offset} to {end} of {len(text)}. {more}]"

    def _kept(self, key: str) -> tuple[Any] | None:
        found: tuple[Any] | None = (objects := self._journal.memo.get("objects")) and objects.get(key)
        return found


def _as_text(value: Any) -> str:
    """A row, an item or a key to each line, so that a search gives whole ones."""
    from toolhand.tools.previews import csv

    if hasattr(value, "write_csv") or hasattr(value, "to_csv"):
        return csv(value)
    walk = Walk(_MOST_SPELT)
    is_array = type(value).__module__ == "numpy" and value.size < _MOST_SPELT // 10
    plain = walk.visit(value.tolist() if is_array else value, 0)
    if isinstance(plain, dict):
        lines = [f"{key}: {as_text(item)}" for key, item in plain.items()]
    else:
        lines = [*map(as_text, plain if isinstance(plain, list) else [plain])]
    return "\n".join([*lines, *["[The rest is too large to read or search. Give the handle to a tool.]"] * walk.cut])


def _search(text: str, wanted: str, offset: int, room: int) -> str:
    pattern = re.compile(re.escape(wanted[:1000]), re.IGNORECASE)
    hits: list[str] = []
    line, counted = 1, 0
    while found := pattern.search(text, offset):
        if len(hits) == _HITS or room <= 0:
            return "\n".join([*hits, f"[There are more. Search again with offset={offset}.]"])
        begin = max(text.rfind("\n", max(0, found.start() - 200), found.start()) + 1, found.start() - 200)
        end = text.find("\n", found.end(), found.end() + 200)
        offset = min(len(text), found.end() + 200) if end < 0 else end
        line, counted = line + text.count("\n", counted, begin), begin
        hits.append(f"Line {line}, offset {begin}: {text[begin:offset]}")
        room -= len(hits[-1])
    return "\n".join(hits) or f"Nothing matches {wanted[:100]!r}. The search is for plain text, in any case."
