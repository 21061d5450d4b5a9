"""What a model is asked, and with which settings. Knows no wire format."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from toolhand.effects import Flow
from toolhand.errors import ModelError
from toolhand.events import Event
from toolhand.messages import Call, Json, Message


class Restart(Struct, frozen=True):
    """The reply so far is void, and the model will be asked again."""

    error: ModelError


Part = str | Call | Event | Restart  # of a reply on its way: a piece of text, a whole call, a thought or a wait
Hear = Callable[[list[Part]], Flow[None]]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A model's settings. None means "not set", and is never sent."""

    max_tokens: int | None = None
    temperature: float | None = None
    reasoning: str | None = None
    context_window: int | None = None
    timeout: float = 600.0
    retries: int = 2
    requests_per_minute: float | None = None
    headers: Mapping[str, str] = {}
    extra: Mapping[str, Any] = {}


class Spec(Struct, frozen=True):
    """A tool as a model sees it. The name is one that every vendor accepts."""

    name: str
    description: str
    parameters: Json


class Brief(Struct, frozen=True):
    """The part of a request that stays the same from turn to turn. Whoever encodes it keeps the work in `memo`."""

    system: str | None = None
    tools: tuple[Spec, ...] = ()
    output_schema: Json | None = None  # the answer must be JSON of this shape; `system` already says so
    memo: dict[object, Any] = {}


class Request(Struct, frozen=True):
    """One question to a model.

    `messages` holds no `System`, and each call in it has its result. The same list object only ever grows, so work
    on its earlier messages may be kept in `memo`, which lasts as long as that list.
    """

    brief: Brief
    messages: list[Message]
    stream: bool = False
    memo: dict[object, Any] = {}
