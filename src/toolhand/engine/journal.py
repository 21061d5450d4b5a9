"""The entries of a conversation's journal: its messages, and the facts between them."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from toolhand.messages import Assistant, Message, ToolResult, Usage, User

Pace = Literal[
    "action",  # runs alone, in its place
    "serial",  # an observation that takes turns with others of its kind
    "overlap",  # an observation that may run beside any other
]


class History(Struct, frozen=True, tag="history"):
    """The conversation starts over from these messages, in which each call has its result."""

    messages: tuple[Message, ...] = ()


class Started(Struct, frozen=True, tag="started"):
    """A tool is about to run."""

    call_id: str
    pace: Pace


class Late(Struct, frozen=True, tag="late"):
    """A call that was recorded as cut off went on, and ended thus."""

    result: ToolResult


class Spent(Struct, frozen=True, tag="spent"):
    """An agent that ran inside a call used this much."""

    usage: Usage


class Ended(Struct, frozen=True, tag="ended"):
    """The run is over, and each of its calls has a result."""

    answered: bool


Entry = History | User | Assistant | Started | ToolResult | Late | Spent | Ended
