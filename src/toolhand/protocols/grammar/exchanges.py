"""Groups a conversation into exchanges: a prompt, the calls made for it, and its answer."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from toolhand.errors import UsageError
from toolhand.messages import Assistant, Call, Message, Status, ToolResult, User

_NUMBER = re.compile(r"-?[\d.]+")


class Made(Struct, frozen=True):
    """A call with its result. Calls are numbered from 1 through the whole conversation."""

    number: int
    call: Call
    status: Status
    content: str

    @property
    def ok(self) -> bool:
        return self.status == "ok"


class Exchange(Struct):
    prompt: str
    correction: bool = False
    rounds: list[list[Made]] = []  # the calls of each reply
    answer: str = ""

    @property
    def made(self) -> list[Made]:
        return [made for calls in self.rounds for made in calls]

    @property
    def outcomes(self) -> list[Made]:
        """The calls, less those whose number was worked into another number. A later "that" never means those."""
        spent: set[str] = set()
        kept = []
        for made in reversed(self.made):
            is_number = made.ok and _NUMBER.fullmatch(made.content)
            if not (is_number and made.content in spent):
                kept.append(made)
            if is_number:
                spent |= set(map(str, made.call.arguments.values()))
        return kept[::-1]

    def renamed(self, names: Mapping[str, str]) -> Exchange:
        def rename(made: Made) -> Made:
            return replace(made, call=replace(made.call, name=names.get(made.call.name, made.call.name)))

        return replace(self, rounds=[list(map(rename, calls)) for calls in self.rounds])


def exchanges(messages: Sequence[Message]) -> list[Exchange]:
    found: list[Exchange] = []
    waiting: dict[str, Call] = {}
    count = 0
    for message in messages:
        if isinstance(message, User):
            if message.images:
                raise UsageError("Local models cannot read images. Send text, or choose a model that can see.")
            found.append(Exchange(message.content, message.correction))
            continue
        if not found:
            found.append(Exchange(""))  # a starting history may open with the assistant
        if isinstance(message, ToolResult):
            count += 1
            content = message.content + "\n[An image, which this model cannot see.]" * len(message.images)
            found[-1].rounds[-1].append(Made(count, waiting[message.call_id], message.status, content))
        elif isinstance(message, Assistant) and message.calls:
            waiting = {call.id: call for call in message.calls}
            found[-1].rounds.append([])
        else:
            found[-1].answer = f"{found[-1].answer}\n{message.content}" if found[-1].answer else message.content
    return found
