"""What a run tells `on_event`, `verbose` and `stream.events()`. `depth` is above 0 inside a nested agent."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from toolhand.messages import Assistant, Json, Usage
from toolhand.result import Result, Source


class Event(Struct, frozen=True, kw_only=True):
    """Base of all events."""

    depth: int = 0


class RunStarted(Event, frozen=True):
    prompt: str


class RequestStarted(Event, frozen=True):
    """The model is being asked. `number` counts from 1 in each run."""

    model: str
    number: int


class TextDelta(Event, frozen=True):
    """A piece of the model's text. Only streamed runs have these."""

    text: str


class Thought(Event, frozen=True):
    """A piece of the model's reasoning. It is never part of the answer."""

    text: str


class Waiting(Event, frozen=True):
    """The run sleeps, to keep to a rate or before it tries a request again."""

    seconds: float
    reason: str


class TextDiscarded(Event, frozen=True):
    """The text streamed since the last `RequestStarted` is void; the model will be asked again."""

    text: str
    reason: str


class ViewCompacted(Event, frozen=True):
    """The model's view has been made smaller. Both figures are guesses, in tokens."""

    before: int
    after: int
    usage: Usage = Usage()  # of the summary, if there was one


class ReplyReceived(Event, frozen=True):
    reply: Assistant
    seconds: float


class CallStarted(Event, frozen=True):
    id: str
    name: str
    arguments: Json


class CallProgress(Event, frozen=True):
    """What a running tool passed to `current_call().report`."""

    id: str
    name: str
    text: str


class CallFinished(Event, frozen=True):
    """A call ended. One that was rejected or skipped has no `CallStarted` before it."""

    id: str
    source: Source
    seconds: float


class RunFinished(Event, frozen=True):
    result: Result
    seconds: float


class RunFailed(Event, frozen=True):
    error: Any
    seconds: float
