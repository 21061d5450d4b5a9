"""What workflow, workers and clients send each other. It is all in histories, so a change must still read the old."""

from __future__ import annotations

from hashlib import sha256
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from toolhand import errors
from toolhand.engine.decide import Rules
from toolhand.engine.journal import Asked, Decided, Entry, History, Late, Returned, Terms
from toolhand.engine.state import State, apply
from toolhand.messages import Assistant, Call, Json, ToolResult, Usage, User

QUEUE = "toolhand"
HEARD = b"1"  # in every heartbeat, since each replaces the last one's details: a call with none has not begun


class Item(Struct, frozen=True, omit_defaults=True):
    """A journal entry. Where the workflow has only its `skeleton`, all of it is in `whole` or in `parts`."""

    entry: Entry
    whole: Entry | None = None
    parts: tuple[str, ...] = ()


class Sealed(Struct, frozen=True):
    """The items that have left the workflow, up to number `end`."""

    end: int
    parts: tuple[str, ...]


class Page(Struct, frozen=True):
    """A journal from some item on. With `more`, the rest did not fit."""

    sealed: list[Sealed]
    items: list[Item]
    more: bool = False
    paused: bool = False


class Profile(Struct, frozen=True):
    """What the workflow must know of the workers' agent. Tools are named as the model sees them."""

    rules: Rules
    repeatable: frozenset[str]
    stateful: frozenset[str]
    timed: frozenset[str]
    typed: bool
    consults: bool
    patience: float


class Carry(Struct):
    """The workflow's argument: how a run begins, and all that it takes into its next history."""

    nonce: str
    opening: list[Item]
    max_calls: int | None = None
    max_attempts: int | None = None
    max_tokens: int | None = None
    profile: Profile | None = None
    sealed: list[Sealed] = []
    home: str | None = None  # the queue of the one worker that has this run's objects and late calls
    objects: Literal["unused", "held", "lost", "told"] = "unused"
    late: bool = False
    tally: tuple[int, int, list[Call], str] = (0, 0, [], "")  # calls run, failed tries, failed calls, complaint
    usage: Usage = Usage()


class Task(Struct, frozen=True, omit_defaults=True):
    """An activity's argument. The journal has `count` items, and `tail` is its end."""

    nonce: str
    count: int
    tail: list[Item]
    calls: list[str] = []
    since: int = 0  # where this history's items begin
    continues: str | None = None  # the Temporal run before this one


class Outcome(Struct, frozen=True, omit_defaults=True):
    items: list[Item] = []
    profile: Profile | None = None
    home: str | None = None
    late: bool = False
    parts: tuple[str, ...] = ()


class Failure(Struct, frozen=True):
    """One of toolhand's errors, as data."""

    type: str
    message: str
    kind: errors.Kind = "server"
    status: int | None = None

    @classmethod
    def of(cls, error: errors.ToolhandError) -> Failure:
        failure = cls(type(error).__name__, str(error)[:10_000])
        return (
            replace(failure, kind=error.kind, status=error.status) if isinstance(error, errors.ModelError) else failure
        )

    def error(self) -> errors.ToolhandError:
        if self.type == "ModelError":
            return errors.ModelError(self.message, kind=self.kind, status=self.status)
        return getattr(errors, self.type, errors.ToolhandError)(self.message)


def fold(state: State, entry: Entry) -> None:
    """`apply`, for a journal in which a call is started before a worker has checked that it can run."""
    if isinstance(entry, ToolResult) and entry.status in ("rejected", "blocked"):
        state.ran.pop(entry.call_id, None)
    apply(state, entry)


def skeleton(entry: Entry) -> Entry:
    """As much of an entry as `decide` reads. It quotes at most 1,000 characters, and only compares arguments."""
    match entry:
        case User():
            return replace(entry, content=entry.content[:1000], images=())
        case ToolResult():
            return _result(entry)
        case Late():
            return Late(_result(entry.result))
        case Assistant():
            calls = tuple(
                replace(c, arguments=_digest(c.arguments), problem=c.problem and c.problem[:2000], native=None)
                for c in entry.calls
            )
            return replace(entry, content=entry.content.strip()[:1000], calls=calls, native=None)
        case Asked():
            return replace(entry, pending=tuple(replace(p, arguments=_digest(p.arguments)) for p in entry.pending))
        case Returned() | Decided():
            return replace(entry, value=None)
        case Terms():
            return replace(entry, tools=None)
        case History():
            return History()
    return entry


def _result(result: ToolResult) -> ToolResult:
    return replace(result, content=result.content[:1000], images=())


def _digest(arguments: Json) -> Json:
    text = ascii(arguments)
    return arguments if len(text) <= 200 else {"sha256": sha256(text.encode()).hexdigest()}
