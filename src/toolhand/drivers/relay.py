"""Passes a reply on while it arrives, and sees that a retry shows no text twice."""

from __future__ import annotations

from toolhand.drivers.audience import Audience
from toolhand.drivers.early import Early
from toolhand.effects import Flow, handing
from toolhand.errors import ModelError
from toolhand.events import Event, TextDiscarded
from toolhand.messages import Call
from toolhand.models.request import Part, Restart


class Final(Exception):
    """Carries an error past the model's own retries."""

    def __init__(self, error: ModelError) -> None:
        self.error = error


class Relay:
    """A reader of events is told when text is void. One of bare text cannot be, so a retry must repeat what it has."""

    def __init__(self, audience: Audience, *, withhold: bool) -> None:
        self._audience = audience
        self._withhold = withhold  # the answer may yet be sent back, so a reader of bare text gets it only at the end
        self._pieces: list[str] = []
        self.last: list[str] = []  # the pieces of the reply before
        self.early: Early | None = None
        self._plain = False  # the next piece of text needs only to be handed on
        self._gap = False  # an earlier reply had text, which must not run into this one's
        self._echo: tuple[str, int, ModelError] | None = None  # text to be repeated, how much has been, and why

    @property
    def shown(self) -> str:
        """The text of the unfinished reply that has been passed on."""
        return "".join(self._pieces)

    def hear(self, parts: list[Part]) -> Flow[None]:
        if self._plain and len(parts) == 1 and type(piece := parts[0]) is str:
            self._pieces.append(piece)
            return handing(parts)
        return self._hear(parts)

    def _hear(self, parts: list[Part]) -> Flow[None]:
        try:
            if self._audience.reader is None or (self._withhold and self._audience.reader == "text"):
                yield from self._audience.tell([item for p in parts if type(p) is not str and (item := self._sift(p))])
            else:
                yield from self._pass_on(parts)
        except ModelError as error:  # a listener's, and no reason to ask again
            raise Final(error) from None

    def answer(self, text: str, *, new: bool) -> Flow[None]:
        """Give a reader of bare text an answer that was held back, or that came before this run was resumed."""
        if (self._withhold or not new) and self._audience.reader == "text":
            yield from self._audience.tell([text])

    def _pass_on(self, parts: list[Part]) -> Flow[None]:
        audience = self._audience
        news: list[str | Event] = [part for part in parts if type(part) is str]
        text: list[str] = news  # type: ignore[assignment]
        if len(news) < len(parts) or self._echo:
            news = [item for part in parts if (item := self._sift(part))]
            text = [item for item in news if type(item) is str]
        if text and self._gap:
            self._gap = False
            if audience.reader == "text":
                yield ["\n\n"]
        self._pieces += text
        self._plain = audience.reader == "text" and not (audience.listeners or self._gap or self._echo)
        yield from audience.tell(news)

    def end_reply(self) -> None:
        if self._echo:
            raise Final(self._echo[2])
        self._gap = self._gap or bool(self._pieces)
        self.last, self._pieces, self._plain = self._pieces, [], False

    def _sift(self, part: Part) -> str | Event | None:
        if isinstance(part, str):
            return self._beyond_echo(part)
        if self.early and isinstance(part, Call):
            self.early.offer(part)
        elif self.early and isinstance(part, Restart):
            self.early.drop()
        if isinstance(part, Restart) and (shown := self.shown):
            if self._audience.reader == "events":
                self._pieces = []
                return TextDiscarded(shown, str(part.error))
            self._echo = (shown, 0, part.error)
        return part if isinstance(part, Event) else None

    def _beyond_echo(self, piece: str) -> str:
        if self._echo is None:
            return piece
        shown, at, error = self._echo
        expected = shown[at : at + len(piece)]
        if not piece.startswith(expected):
            raise Final(error)
        self._echo = (shown, at + len(piece), error) if at + len(piece) < len(shown) else None
        return piece[len(expected) :]
