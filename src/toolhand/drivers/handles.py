"""A conversation's handles: from one in a call's arguments to the real object, and reading what is behind one."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from toolhand.engine.compaction import ALL_ACTIONS, actions_done, clipped
from toolhand.errors import ArgumentError
from toolhand.messages import Image, Json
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

        def real(handle: str) -> Any:
            held.add(id(value := self.get(handle)))
            return value

        return _replaced(arguments, real), held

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

    def shown(self, arguments: Json) -> Json:
        """For whoever approves a call: with the text or JSON value in place of each handle that has one."""
        from toolhand.stores.rows import copy_if_plain

        def plain(handle: str) -> Any:
            with suppress(ArgumentError):  # a replayed run has no values
                return (copy_if_plain(self.get(handle)) or (handle,))[0]
            return handle

        shown: Json = _replaced(arguments, plain)
        return shown

    def disowned(self, text: str) -> str:
        """An answer for another conversation, where one of these handles would name some other value."""
        own = self._journal.state.handles
        gone = "[a value that cannot leave the agent which made it]"
        return re.sub(r"handle://\d+(?:\.\d+)?", lambda m: gone if m[0] in own else m[0], text) if own else text

    def read(self, handle: str, offset: int, search: str) -> str | list[str | Image]:
        handle = f"handle://{handle.strip().removeprefix('handle://')}"
        text = self._text(handle)
        if not 0 <= offset <= len(text):
            raise ValueError(f"offset must be from 0 to {len(text)}.")
        room = min(_PAGE, self.limit // 2)
        if search:
            return _search(text, search, offset, room)
        end = offset + len(page := clipped(text[offset : offset + room], room))
        more = f"Go on with offset={end}." if end < len(text) else "That is the end."
        page = f"{page}\n[Characters {offset} to {end} of {len(text)}. {more}]"
        images = () if offset or "." in handle else self._journal.state.handles[handle].images
        return [page, *images] if images else page

    def _text(self, handle: str) -> str:
        state = self._journal.state
        if (result := state.handles.get(handle)) and not result.handles and handle != ALL_ACTIONS:
            return result.content  # it was set aside, and its object may have changed since
        if isinstance(value := self.get(handle), str):
            return value
        # An action may have changed the object in place. Those of an open turn are not listed yet.
        age = len(state.actions) + sum(state.ran.get(id) == "action" for id in getattr(state.turn, "starts", ()))
        if not (found := self._kept(key := f"text of {handle}")) or found[0][1] != age:
            found = ((_as_text(value), age),)
            self.keep({key: found[0]})
        return str(found[0][0])

    def _kept(self, key: str) -> tuple[Any] | None:
        found: tuple[Any] | None = (objects := self._journal.memo.get("objects")) and objects.get(key)
        return found


def _replaced(value: Any, get: Callable[[str], Any]) -> Any:
    if type(value) is str:
        return get(value) if value.startswith("handle://") and re.fullmatch(r"handle://[\w.]+", value) else value
    if type(value) is dict:
        return {key: _replaced(item, get) for key, item in value.items()}
    return [_replaced(item, get) for item in value] if type(value) is list else value


def _as_text(value: Any) -> str:
    """A row, an item or a key to each line, so that a search gives whole ones."""
    from toolhand.tools.previews import csv, is_table

    if is_table(value):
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
        room -= len(hits[-1].encode(errors="replace"))
    return "\n".join(hits) or f"Nothing matches {wanted[:100]!r}. The search is for plain text, in any case."
