"""The entries of a conversation's journal: its messages, and the facts between them.

Stores keep these as they stand, so a change to one, or to a message, is a change to the stored format.
"""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from toolhand.messages import Assistant, Call, Message, ToolResult, Usage, User
from toolhand.result import Pending

Actions = Literal["run", "confirm", "deny"]
Pace = Literal[
    "action",  # runs alone, in its place
    "serial",  # an observation that takes turns with others of its kind
    "overlap",  # an observation that may run beside any other
]


class History(Struct, frozen=True, tag="history"):
    """The conversation starts over from these messages, in which each call has its result."""

    messages: tuple[Message, ...] = ()
    actions: tuple[str, ...] = ()  # the tools that they call and that may change the world


class Started(Struct, frozen=True, gc=False, tag="started"):
    """A tool is about to run."""

    call_id: str
    pace: Pace
    repeatable: bool = False  # after a crash it may simply run again


class Returned(Struct, frozen=True, tag="returned"):
    """The JSON value behind the result that follows, where its text does not say it all."""

    call_id: str
    value: Any


class Asked(Struct, frozen=True, tag="asked"):
    """A call waits for answers: on itself or, if it had started, on the calls of the agent inside it."""

    call_id: str
    pending: tuple[Pending, ...]


class Decided(Struct, frozen=True, tag="decided"):
    """The answer to a `Pending`. A "result" stands in for running the call."""

    id: str
    verdict: Literal["approve", "deny", "result"]
    content: str = ""
    value: Any = None


class Terms(Struct, frozen=True, tag="terms"):
    """What a run that goes on elsewhere must know. `tools` has a checksum for each, or is None if unchanged."""

    max_calls: int
    max_attempts: int
    tools: dict[str, int] | None = None
    max_tokens: int | None = None
    actions: Actions = "run"


class Resumed(Struct, frozen=True, tag="resumed"):
    """The run is taken up again, after a failure or the death of its holder. No call of it is still running."""


class Late(Struct, frozen=True, tag="late"):
    """A call that was recorded as cut off went on, and ended thus."""

    result: ToolResult


class Spent(Struct, frozen=True, tag="spent"):
    """What ran inside a call, or a summary, used this much."""

    usage: Usage


class Entered(Struct, frozen=True, tag="entered"):
    """The program in this call begins. Its clock stands at this time, so that it can be run again to the same end."""

    call_id: str
    clock: str


class Stepped(Struct, frozen=True, tag="stepped"):
    """The program makes a call."""

    call: Call


class Compacted(Struct, frozen=True, tag="compacted"):
    """The view is made smaller. `window` is set if the server refused it, to the tokens that may be safe.

    The results of the `shelved` calls become handles. Then, with `notes`, those stand for the messages before `cut`.
    """

    window: int | None
    shelved: tuple[str, ...] = ()
    cut: int = 0
    summary: str = ""
    notes: str = ""  # the summary, and the actions done


class Ended(Struct, frozen=True, tag="ended"):
    """The run is over, and each of its calls has a result."""

    answered: bool


Entry = (
    History
    | Terms
    | User
    | Assistant
    | Asked
    | Decided
    | Started
    | Returned
    | ToolResult
    | Late
    | Spent
    | Entered
    | Stepped
    | Compacted
    | Resumed
    | Ended
)
