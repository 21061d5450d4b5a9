"""A model that says what it was told to."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct

from toolhand.effects import Flow
from toolhand.errors import UsageError
from toolhand.messages import Assistant, Call, Json, Message, Usage
from toolhand.models.request import Hear, Request, Settings
from toolhand.testing.double import Diverged, Offline, speak
from toolhand.tools.function import Function
from toolhand.tools.results import to_plain


class Question(Struct, frozen=True):
    """What a model was asked. `tools` has each tool's schema, by name."""

    system: str | None
    tools: dict[str, Json]
    messages: list[Message]


Reply = str | Call | Sequence[str | Call] | Exception


def call(tool: str | Callable[..., Any], /, **arguments: Any) -> Call:
    """A call to a tool, given as it is or by name. The arguments become JSON values, as a model's are."""
    return Call("", tool if isinstance(tool, str) else Function(tool).name, to_plain(arguments))


class ScriptedModel(Offline):
    """Gives its replies in order, and keeps what it was asked in `requests`.

    Args:
        replies: Each is text, a `call`, a list of those, an error to raise, or a function from the request to a reply.
        context_window: In tokens, to bring compaction about.
    """

    def __init__(
        self, replies: Iterable[Reply | Callable[[Question], Reply]], *, context_window: int | None = None
    ) -> None:
        if isinstance(replies, str) or not isinstance(replies, Iterable):
            raise UsageError('ScriptedModel takes a list of replies, as in [call("add", a=1, b=2), "It is 3."].')
        if context_window is not None and (type(context_window) is not int or context_window < 1):
            raise UsageError(f"context_window must be a whole number above 0, not {context_window!r}.")
        super().__init__("scripted", Settings(context_window=context_window))
        self._replies = deque(reply if callable(reply) else _read(reply) for reply in replies)
        self.requests: list[Question] = []

    @property
    def remaining(self) -> int:
        """How many replies have not been given."""
        return len(self._replies)

    def ask(self, request: Request, hear: Hear) -> Flow[Assistant]:
        tools = {tool.name: tool.parameters for tool in request.brief.tools}
        self.requests.append(question := Question(request.brief.system, tools, [*request.messages]))
        try:
            line = self._replies.popleft()
        except IndexError:
            last = request.messages[-1]
            raise Diverged(
                f"The script has no reply for request {len(self.requests)}, which ends with this {last.role} message: "
                f"{last.content[:1000]!r}"
            ) from None
        reply = _read(line(question)) if callable(line) else line
        if isinstance(reply, Exception):
            raise reply
        yield from speak(reply.content, hear)
        return reply


def _read(reply: object) -> Assistant | Exception:
    if isinstance(reply, Exception):
        return reply
    parts = reply if isinstance(reply, list | tuple) else [reply]
    if not all(isinstance(part, str | Call) for part in parts):
        raise UsageError(
            f"A scripted reply is text, a call(...), a list of those, an error or a function, not {reply!r:.100}. "
            "Give a typed answer as its JSON text."
        )
    text = "".join(part for part in parts if isinstance(part, str))
    return Assistant(text, tuple(part for part in parts if isinstance(part, Call)), usage=Usage(1))
