"""A run's requests: the tools that each shows, the room that it needs, and its reply written down."""

from __future__ import annotations

import re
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
from toolhand.engine.decide import Fail, Rules, decide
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

MAX_REFUSALS = 10  # of one request as too large
_STATED = r"(?i)(?:maximum \w+ length (?:is|of) |tokens > |tokens allowed \(|context size \(|limit(?: of|:) )(\d{4,9})"


class Asker:
    def __init__(
        self, plan: Plan, journal: Journal, calls: Calls, audience: Audience, relay: Relay, rules: Rules
    ) -> None:
        self._setup, self._journal, self._calls, self._audience = plan.setup, journal, calls, audience
        self._relay, self._rules = relay, rules
        self._offer = Offer(plan, journal.state)
        self.requests = 0
        calls.handles.reader, calls.max_tokens = plan.reader, rules.max_tokens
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
        if self._window() and self._update():
            self._room.learn(self._room.size(self._offer.brief), reply)
        journal.append(reply)
        if self._audience.listeners or self._audience.reader == "events":  # their code may take any time
            yield from journal.commit()
            yield from self._audience.tell([ReplyReceived(reply, perf_counter() - began)])

    def _try(self, refusals: int) -> Flow[Assistant | None]:
        """None if the request was too large, and has been made smaller."""
        state, setup = self._journal.state, self._setup
        if self._rules.max_tokens and isinstance(step := decide(state, self._rules), Fail):  # a summary has spent it
            raise step.error
        request = Request(self._offer.brief, state.view, self._audience.reader is not None, state.memo)
        self._relay.early = self._calls.listen(self._rules.max_calls, request.stream)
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
        before, used = self._room.size(self._offer.brief), self._room.used(self._offer.brief)
        stated = int(found[1]) if (found := re.search(_STATED, str(refused))) else before
        for guess in (before - 0.1 * used, before - 0.55 * used, 0.45 * before):  # it is smaller than the request
            window = max(min(int(guess), stated, self._window() or before), 500)
            yield from self._room.compact(window, self._offer.brief, refused=True)
            self._update()
            if self._room.size(self._offer.brief) < before - 0.1 * used:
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
            room = self._room.room(window, self._offer.brief)
            self._calls.handles.limit = min(MAX_CHARACTERS, max(room, 600))  # in characters, so about a quarter of it
        return window

    @cached_property
    def _room(self) -> Room:
        from toolhand.drivers.room import Room

        return Room(self._setup.model, self._journal, self._audience)
