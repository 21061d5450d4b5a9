"""The server's own function calling, with the calls that it left in the text taken out of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toolhand.effects import Flow
from toolhand.messages import Assistant
from toolhand.models.request import Hear, Part, Request, Restart
from toolhand.protocols.stray import may_be_call, recover

if TYPE_CHECKING:
    from toolhand.models.model import Model

_OPENING = 200  # characters, past which a reply that may be a call is simply held to its end


def ask(model: Model, request: Request, hear: Hear) -> Flow[Assistant]:
    if not request.brief.tools:
        return (yield from model.ask(request, hear))
    sieve = _Sieve(hear)
    reply = yield from model.ask(request, sieve.hear if request.stream else hear)
    recovered = recover(reply, request.brief)
    if sieve.held and recovered is reply:
        yield from hear([*sieve.held])
    return recovered


class _Sieve:
    """Holds a reply's text back for as long as the whole of it may turn out to be a call."""

    __slots__ = ("_hear", "_opening", "held")

    def __init__(self, hear: Hear) -> None:
        self._hear = hear
        self._opening = ""
        self.held: list[str] | None = []  # None once the text is known to be words

    def hear(self, parts: list[Part]) -> Flow[None]:
        if type(parts[0] if parts else None) is Restart:
            self.held, self._opening = [], ""
        if self.held is None:
            return self._hear(parts)
        passed: list[Part] = []
        for index, part in enumerate(parts):
            if type(part) is not str:
                passed.append(part)
                continue
            self.held.append(part)
            if len(self._opening) < _OPENING:
                self._opening = (self._opening + part).lstrip()[:_OPENING]
                if self._opening and not may_be_call(self._opening):
                    passed += [*self.held, *parts[index + 1 :]]
                    self.held = None
                    break
        return self._hear(passed)
