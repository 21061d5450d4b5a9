"""ReAct: tools for a model with no function calling, through Thought, Action and Observation in plain text."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

from toolhand.effects import Flow
from toolhand.events import Thought
from toolhand.messages import Assistant, Call, Native, Usage
from toolhand.models.request import Hear, Part, Request, Restart
from toolhand.protocols.react.actions import Malformed, Menu
from toolhand.protocols.react.parser import Parser
from toolhand.protocols.react.transcript import FORMAT, ORIGIN, convert
from toolhand.tools.results import encodable

if TYPE_CHECKING:
    from toolhand.models.model import Model

# Servers count tokens only at a stream's end. That count is worth waiting through this many invented characters.
PATIENCE = 2000


def ask(model: Model, request: Request, hear: Hear) -> Flow[Assistant]:
    """As `model.ask`, but the model is sent no tools, and its calls are read from its text."""
    if not request.brief.tools:
        return (yield from model.ask(request, hear))
    plain, menu = convert(request)
    reading = _Reading(menu, hear)
    try:
        reply = yield from model.ask(plain, reading.hear)
    except _Enough:
        reply = Assistant(usage=Usage(reading.requests))
    return (yield from reading.finish(reply))


class _Enough(Exception):
    """Hangs up on a model that goes on inventing."""


class _Reading:
    """One reply on its way from the model to the run."""

    def __init__(self, menu: Menu, hear: Hear) -> None:
        self._menu, self._hear = menu, hear
        self.requests = 0
        self._restart()

    def _restart(self) -> None:
        self._parser = Parser(self._menu)
        self._heard = 0
        self._said: list[str] = []
        self.requests += 1

    def hear(self, parts: list[Part]) -> Flow[None]:
        if (self._parser.ignored or 0) > PATIENCE and all(isinstance(part, str) for part in parts):
            raise _Enough
        news: list[Part] = []
        for part in parts:
            if isinstance(part, str):
                self._heard += len(part)
                news += self._noted(self._parser.feed(part))
            elif not isinstance(part, Call):
                news.append(part)
                if isinstance(part, Restart):
                    self._restart()
        if news:
            yield from self._hear(news)

    def _noted(self, parts: list[str | Thought]) -> list[Part]:
        """The parser's parts, with neighbours of a kind joined."""
        news: list[Part] = []
        for kind, group in groupby(parts, type):
            text = "".join(part if isinstance(part, str) else part.text for part in group)
            news.append(text if kind is str else Thought(text))
            if kind is str:
                self._said.append(text)
        return news

    def finish(self, reply: Assistant) -> Flow[Assistant]:
        parser, finish, problem = self._parser, reply.finish, reply.problem
        news = self._noted(parser.feed(reply.content[self._heard :]) + parser.close())
        if finish == "length" and (parser.ignored is not None or (parser.answer and parser.answer.whole)):
            finish = "stop"  # the limit took only what is not believed
        calls = reply.calls  # a server may find calls of the model's own format, though it was sent no tools
        try:
            if parser.answer and parser.answer.broken:
                raise Malformed("The bracket after Finish is never closed.")
            if parser.ignored is not None and not (parser.steps or calls):
                raise Malformed("It has an Observation, which only a tool can give. Start with a Thought.")
            if not (parser.answer or parser.unlabelled or calls):
                meant = self._menu.read(parser.steps)
                if isinstance(meant, str):
                    news += self._noted([meant] if meant else [])
                else:
                    calls = tuple(meant)
        except Malformed as error:
            if finish == "stop":
                finish, problem = "invalid", f"{error} Nothing was run.\n\n{FORMAT}\n\n"
            elif finish == "length" and parser.steps:
                calls = (self._menu.cut_off(parser.steps),)
        if news:
            yield from self._hear(news)
        # The vendor's own record is dropped: it holds the text as written, with all that was invented.
        native = Native(ORIGIN, encodable("".join(parser.thoughts).strip()))
        return Assistant(encodable("".join(self._said)), calls, finish, reply.usage, native, problem)
