"""A run's requests: the tools that each shows, the room that it needs, and its reply written down."""

from __future__ import annotations

from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from toolhand.drivers import late
from toolhand.drivers.audience import Audience
from toolhand.drivers.calls import Calls
from toolhand.drivers.offer import Offer
from toolhand.drivers.plan import Plan
from toolhand.drivers.relay import Final, Relay
from toolhand.effects import Flow
from toolhand.errors import ModelError
from toolhand.events import ReplyReceived, RequestStarted
from toolhand.messages import Assistant, Usage
from toolhand.models.request import Request
from toolhand.protocols import choice
from toolhand.protocols.calls import admit
from toolhand.stores.journal import Journal
from toolhand.tools.results import MAX_CHARACTERS

if TYPE_CHECKING:
    from toolhand.drivers.room import Room

MAX_REFUSALS = 6  # of one request as too large


class Asker:
    def __init__(
        self, plan: Plan, journal: Journal, calls: Calls, audience: Audience, relay: Relay, max_calls: int
    ) -> None:
        self._setup, self._journal, self._calls, self._audience = plan.setup, journal, calls, audience
        self._relay, self._max_calls = relay, max_calls
        self._offer = Offer(plan, journal.state)
        self.requests = 0
        calls.handles.reader = plan.reader
        self._update()

    def ask(self) -> Flow[None]:
        """The caller must see that the reply is committed."""
        journal, model = self._journal, self._setup.model
        if journal.late:
            late.record(journal)
        yield from journal.commit()
        if window := self._update():
            yield from self._room.keep_within(window, self._offer.brief)
            self._update()
        self.requests += 1
        yield from self._audience.tell([RequestStarted(model.name, self.requests)])
        began, refusals = perf_counter(), 0
        while (reply := (yield from self._try(refusals))) is None:
            refusals += 1
        if refusals:
            reply = replace(reply, usage=reply.usage + Usage(refusals))
        if self._update():
            self._room.learn(self._room.size(self._offer.brief), reply)
        journal.append(reply)
        if self._audience.listeners or self._audience.reader == "events":  # their code may take any time
            yield from journal.commit()
            yield from self._audience.tell([ReplyReceived(reply, perf_counter() - began)])

    def _try(self, refusals: int) -> Flow[Assistant | None]:
        """None if the request was too large, and has been made smaller."""
        state, setup = self._journal.state, self._setup
        request = Request(self._offer.brief, state.view, self._audience.reader is not None, state.memo)
        self._relay.early = self._calls.listen(self._max_calls, request.stream)
        try:
            reply = yield from choice.ask(setup.protocol, setup.model, request, self._relay.hear)
            self._relay.end_reply()
            return admit(reply, self._calls.tools, state.call_ids)
        except Final as final:
            raise final.error from None
        except ModelError as error:
            if error.kind != "context" or refusals == MAX_REFUSALS or self._relay.shown:
                raise
            refused = error
        before = self._room.size(self._offer.brief)
        for share in (0.9, 0.45):  # the window is smaller than the request, and that is all that is known
            window = max(min(int(before * share), self._window() or before), 500)
            yield from self._room.compact(window, self._offer.brief, refused=True)
            self._update()
            if self._room.size(self._offer.brief) < 0.9 * before:
                return None
        cause = "The prompt, with the system prompt and the tools, is too large for the model's window."
        raise ModelError(f"{cause} {refused}", kind="context", status=refused.status)

    def _window(self) -> int | None:
        known, found = self._setup.model.window, self._journal.state.window
        return min(known, found) if known and found else known or found

    def _update(self) -> int | None:
        window = self._window()
        self._calls.tools = self._offer.update(self._journal.state, window)
        if window:
            self._calls.handles.limit = min(MAX_CHARACTERS, max(window, 600))  # about a quarter of the window
        return window

    @cached_property
    def _room(self) -> Room:
        from toolhand.drivers.room import Room

        return Room(self._setup.model, self._journal, self._audience)
