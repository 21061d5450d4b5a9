"""Puts Chat Completions calls together from their fragments.

OpenAI numbers each call and names it once. Other servers give no index, one index to all, no id, a new id to each
fragment, or the name every time, so no one field says where a call begins.
"""

from __future__ import annotations

from contextlib import suppress
from itertools import pairwise
from typing import Any

import msgspec
from msgspec import Struct

from toolhand.messages import Call, Json
from toolhand.models.wire.codec import once_each
from toolhand.protocols.calls import read_calls
from toolhand.tools.results import encodable


class Written(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class Fragment(Struct, gc=False):
    index: int | None = None
    id: str | int | None = None
    function: Written | None = None
    extra_content: Json | None = None


class _Draft:
    """A call whose fragments are still arriving."""

    __slots__ = ("announced", "id", "name", "native", "pieces", "size", "tried", "value")

    def __init__(self, id: str) -> None:
        self.id, self.name = id, ""
        self.pieces: list[Any] = []
        self.size = self.tried = 0
        self.announced = False
        self.native: Json | None = None
        self.value: Json | None = None  # what the first `tried` characters came to

    def whole(self) -> Json | None:
        """The arguments, if they are one JSON object as they stand."""
        last = self.pieces[-1] if self.pieces else ""
        if not isinstance(last, str):
            return last if isinstance(last, dict) else None
        # Each look costs the whole text, so those at a long one come ever more rarely.
        if not last.rstrip().endswith("}") or 4096 < self.tried < self.size < 2 * self.tried:
            return None
        if self.tried != self.size:
            self.tried, self.value = self.size, None
            with suppress(ValueError, TypeError, RecursionError):
                self.value = msgspec.json.decode("".join(self.pieces))  # what ends in a brace can only be an object
        return self.value

    def read(self) -> list[Call]:
        pieces, name = self.pieces, encodable(self.name)
        if not all(type(piece) is str for piece in pieces):
            decoded = [piece for piece in pieces if piece != {}]
            if all(type(piece) is str for piece in decoded):  # `{}` only held their place
                pieces = decoded
            else:
                return read_calls(self.id, name, next(p for p in decoded if type(p) is not str), self.native)
        if len(pieces) > 1 and pieces[0][0] == "{" and all(b.startswith(a) for a, b in pairwise(pieces)):
            pieces = pieces[-1:]  # each fragment repeated all that came before
        return read_calls(self.id, name, encodable("".join(pieces)), self.native)


class Drafts:
    """A reply's calls."""

    __slots__ = ("_all", "_by_id", "_by_index", "_told")

    def __init__(self) -> None:
        self._all: list[_Draft] = []
        self._told = 0
        self._by_index: dict[int, _Draft] = {}
        self._by_id: dict[str, _Draft] = {}

    def __bool__(self) -> bool:
        return bool(self._all)

    def add(self, fragment: Fragment, *, streamed: bool) -> list[Call]:
        """Take a fragment in. Gives a call that it completes beyond doubt, with any earlier ones not yet given."""
        id, written = encodable(str(fragment.id or "")), fragment.function or Written()
        name, arguments = written.name or "", written.arguments
        draft = self._continued(fragment.index, id, name, arguments) if streamed else None
        if draft is None:
            self._all.append(draft := _Draft(id))
        if fragment.index is not None:
            self._by_index[fragment.index] = draft
        if id:
            draft.id = draft.id or id
            self._by_id[id] = draft
        if name:
            draft.name = name if draft.pieces or name.startswith(draft.name) else draft.name + name
        if fragment.extra_content:
            draft.native = {"extra_content": fragment.extra_content}
        if arguments is None or arguments == "":
            return []
        draft.pieces.append(arguments)
        draft.size += len(arguments) if type(arguments) is str else 0
        # `{}` is not announced: some servers send it ahead of the real arguments.
        if streamed and not draft.announced and draft.name and (whole := draft.whole()):
            draft.announced = True
            return self._announce(draft, whole)
        return []

    def _announce(self, draft: _Draft, arguments: Json) -> list[Call]:
        """Calls are told in order, since one may start early only if no action comes before it."""
        if draft not in (untold := self._all[self._told :]):
            return []
        earlier = untold[: untold.index(draft)]
        self._told += len(earlier) + 1
        calls = [Call(d.id, d.name, {}, None if d.whole() == {} else "It may not be whole.") for d in earlier]
        return [*calls, Call(draft.id, draft.name, arguments)]

    def read(self) -> tuple[Call, ...]:
        return once_each([call for draft in self._all if draft.name or draft.pieces for call in draft.read()])

    def whole(self) -> bool:
        """There are calls, and the arguments of each have been closed."""
        return bool(self._all) and all(draft.announced or draft.whole() is not None for draft in self._all)

    def _continued(self, index: int | None, id: str, name: str, arguments: Any) -> _Draft | None:
        """The call that a fragment goes on with, or None if it begins one."""
        last = self._all[-1] if self._all else None
        draft = last if index is None else self._by_index.get(index)
        if draft is None:
            return last if last and not id and not name and not last.announced and last.pieces else None
        if id and id != draft.id and (known := self._by_id.get(id)):
            draft = known
        if not name:
            return None if id and draft.id and id != draft.id and draft.whole() is not None else draft
        if id and draft.id and id != draft.id:
            goes_on = type(arguments) is str and arguments.lstrip()[:1] not in ("", "{") and name == draft.name
            return draft if goes_on and draft.pieces and draft.whole() is None else None
        if not draft.pieces:
            return draft
        if name != draft.name:
            return None if draft.name else draft
        # With an id, a whole call sent again is a repeat. With none, it is the only way to ask for it twice.
        return None if arguments and not draft.id and draft.whole() is not None else draft
