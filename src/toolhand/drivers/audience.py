"""Who hears of a run's progress: its listeners, and whoever iterates its stream."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, Literal

from toolhand.effects import Await, Flow, handing
from toolhand.events import Event, TextDelta

if TYPE_CHECKING:
    from toolhand.observing.spans import Spans

Listener = Callable[[Event], object]


class Audience:
    """Text travels as bare strings, and becomes `TextDelta`s only for those who want events."""

    spans: Spans | None = None

    def __init__(self, listeners: tuple[Listener, ...]) -> None:
        self.listeners = listeners
        self.reader: Literal["text", "events"] | None = None
        self._backlog: list[Event] = []
        self._error: Exception | None = None

    def interject(self, event: Event) -> None:
        """Tell the listeners from inside a tool that holds the run's thread. A reader must wait for `catch_up`."""
        try:
            for listener in self.listeners if self._error is None else ():
                if isinstance(answer := listener(event), Awaitable):
                    Await(answer).block()
        except Exception as error:  # the tool is not at fault, and must not be broken off
            self._error = error
        if self.reader == "events":
            self._backlog.append(event)

    def catch_up(self) -> Flow[None]:
        if error := self._error:
            self._error = None
            raise error
        if backlog := self._backlog:
            self._backlog = []
            yield backlog

    def tell(self, news: list[Any]) -> Flow[None]:
        if self.listeners or self.reader == "events":
            return self._tell_events(news)
        text = self.reader and [item for item in news if type(item) is str]
        return handing(text) if text else handing()

    def _tell_events(self, news: list[Any]) -> Flow[None]:
        events = [TextDelta(item) if type(item) is str else item for item in news]
        for event in events:
            for listener in self.listeners:
                if (answer := listener(event)) is not None and isinstance(answer, Awaitable):
                    yield Await(answer)
        if self.reader:
            yield events if self.reader == "events" else [item for item in news if type(item) is str]

    def tell_now(self, events: list[Event]) -> Flow[None]:
        """Tell the listeners of a run that can wait no more. An async one gets no time."""
        for event in events:
            for listener in self.listeners:
                if isinstance(answer := listener(event), Coroutine):
                    answer.close()
        yield from ()
