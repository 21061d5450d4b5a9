"""Which tools a request shows: all of them or the best matches, and toolhand's own once they are needed."""

from __future__ import annotations

from msgspec.structs import replace

from toolhand.drivers.plan import Plan
from toolhand.engine.state import State
from toolhand.messages import Assistant, User
from toolhand.models.request import Brief
from toolhand.tools.toolset import Toolset

_MATCHES = 10
_MOST_SHOWN = 40


class Offer:
    """One run's. The list changes only when it must, since that costs the prompt cache and signed reasoning."""

    def __init__(self, plan: Plan, state: State) -> None:
        self._plan = plan
        self._base: Brief = plan.brief(state.system)
        self.brief = self._base
        self.tools = plan.tools
        self._needs: tuple[bool, bool] | None = None if plan.writes_code else (False, False)
        self._names: list[str] | None = None
        self._shown: dict[str, None] = {}
        self._turns = 0  # of the run, that `_shown` takes account of

    def update(self, state: State, window: int | None) -> Toolset:
        """Bring `brief` up to date. Gives all the tools that a call may name."""
        plan = self._plan
        needs = reads, searches = bool(state.handles), plan.is_crowded(window, bool(state.handles))
        if needs == self._needs and not (searches and self._turns < len(state.turns)):
            return self.tools
        self.tools = plan.with_own(*needs)
        if searches:
            self._choose(state, window, first=not (self._needs and self._needs[1]))
        self._needs = needs
        shown = [*(self._shown if searches else plan.tools.functions)]
        own = [*[plan.searcher] * searches, *[plan.reader] * reads]
        if shown + own != self._names:
            self._names, system = shown + own, self._base.system
            if plan.writes_code:
                system = "\n\n".join(filter(None, [system, plan.library.instructions(shown, plan.runner)]))
                shown = [plan.runner]
            self.brief = replace(self._base, system=system, tools=self.tools.specs(shown + own), memo={})
        return self.tools

    def _choose(self, state: State, window: int | None, *, first: bool) -> None:
        from toolhand.drivers.built_in import FOUND

        plan = self._plan
        wanted: list[str] = []  # the most wanted first
        for call in reversed([call for turn in state.turns[self._turns :] for call in turn.calls]):
            query = call.arguments.get("query") if call.name == plan.searcher else None
            wanted += [tool.name for tool in plan.index.find(query, FOUND)] if isinstance(query, str) else [call.name]
        self._turns = len(state.turns)
        if first and state.prompt:
            recent = state.view[max(0, state.start - 12) : state.start][::-1]  # "and again for Oslo" names no tool
            before = next((message.content for message in recent if isinstance(message, User)), "")
            matches = [tool.name for tool in plan.index.find(state.prompt.content, _MATCHES)]
            used = [call.name for message in recent if isinstance(message, Assistant) for call in message.calls]
            wanted += [*matches[:3], *used[:3], *matches[3:], *used, *(t.name for t in plan.index.find(before, 3))]
        kept: list[str] = []
        room = window or float("inf")  # in bytes, and so about a quarter of the window
        for name in dict.fromkeys([*wanted, *self._shown]):
            if name in plan.tools.functions and len(kept) < _MOST_SHOWN and (plan.sizes[name] <= room or not kept):
                kept.append(name)
                room -= plan.sizes[name]
        self._shown = dict.fromkeys([*(name for name in self._shown if name in kept), *kept])
