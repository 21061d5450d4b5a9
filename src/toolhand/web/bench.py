"""Where a person tries a tool by hand.

A try is a real run, in which the person stands in for the model. So it is validated, ordered, timed, approved and
stopped by the same code as a model's call.
"""

from __future__ import annotations

from typing import Any

from toolhand.agent import Agent
from toolhand.drivers.run import Run
from toolhand.effects import Flow
from toolhand.errors import UsageError
from toolhand.messages import Assistant, Call, User
from toolhand.models.model import Model
from toolhand.models.request import Hear, Request, Settings
from toolhand.protocols.calls import read_calls
from toolhand.web.room import Room


class _Hand(Model):
    """Makes the call that it holds, once."""

    def __init__(self) -> None:
        self.name, self.settings, self.window, self.takes_tools = "hand", Settings(), None, True
        self.calls: tuple[Call, ...] = ()

    def ask(self, request: Request, hear: Hear) -> Flow[Assistant]:
        yield from ()
        calls, self.calls = self.calls, ()
        return Assistant(calls=calls) if calls else Assistant("Done.")


class Bench(Room):
    """It is kept in memory, apart from the agent's conversations."""

    def __init__(self, agent: Agent) -> None:
        self._hand, self._tools = _Hand(), agent._plan.tools
        tools, actions = self._tools.functions.values(), agent._plan.setup.actions
        super().__init__(Agent(self._hand, tools, protocol="native", actions=actions), None)

    async def attempt(self, name: str, arguments: str) -> None:
        if name not in self._tools.functions:
            raise UsageError(self._tools.unknown(name))

        def prepare() -> Run:
            self._hand.calls = tuple(read_calls("", name, arguments))
            return self._chat._prepare(User(name))

        await self._start(prepare)

    async def resume(self, **answers: Any) -> None:
        self._check_free()
        self._hand.calls = ()  # of a try that was stopped before it began
        await super().resume(**answers)
