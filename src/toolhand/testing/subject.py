"""What scenarios are run against: an agent or its tools, made afresh for each run, with no real actions unless told."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from msgspec.structs import replace

from toolhand.agent import Agent
from toolhand.drivers.plan import Plan
from toolhand.errors import UsageError
from toolhand.models.model import Model
from toolhand.stores.shelf import Shelf
from toolhand.testing.double import Substitute
from toolhand.tools.function import Function
from toolhand.tools.tool import is_tool_class
from toolhand.tools.toolset import Toolset

DONE = "Done."  # what an action that did not run tells the model


class Subject:
    """`options` are `Agent`'s. Actions are real only if their `actions` allows it."""

    def __init__(self, tools: Any, options: dict[str, Any]) -> None:
        self._tools, self._options = tools, {name: value for name, value in options.items() if value is not None}
        self._acts = self._options.get("actions") in ("run", "confirm")
        if isinstance(tools, Agent) and (others := self._options.keys() - {"model", "actions", "approve"}):
            raise UsageError(f"The agent has its own {min(others)}. Beside one, give only model, actions or approve.")
        if isinstance(model := self._options.get("model"), str):
            self._options["model"] = Model(model)

    @contextmanager
    def real(self) -> Iterator[Agent]:
        """Each `Tool` class gets a new object, which is closed afterwards. What the caller made stays open."""
        with ExitStack() as stack:
            if isinstance(self._tools, Agent):
                agent, setup = copy.copy(self._tools), self._tools._plan.setup
                given = Agent(**{"model": setup.model, **self._options})._plan.setup
                setup = replace(setup, **{name: getattr(given, name) for name in self._options})
                agent._plan, agent._shelf = Plan(setup, agent._plan.tools), Shelf(None)  # its store is for real runs
            else:
                tools = self._tools if isinstance(self._tools, list | tuple) else [self._tools]
                made = [stack.enter_context(each()) if is_tool_class(each) else each for each in tools]
                agent = Agent(tools=made, **self._options)
                self._options["model"] = agent.model
            yield agent

    def pretends(self, function: Function) -> bool:
        return not self._acts and _may_act(function)

    def disarm(self, agent: Agent, results: Mapping[str, Any]) -> None:
        """Put substitutes in place of its actions, and of the tools that `results` names."""
        setup, tools = agent._plan.setup, []
        for function in agent._plan.tools.functions.values():
            if function.name in results or self.pretends(function):
                function = Substitute(function, partial(results.get, function.name, DONE))
            tools.append(function)
        if not (self._acts or setup.approve):
            setup = replace(setup, approve=lambda _: True)  # of a substitute, which does nothing
        agent._plan = Plan(setup, Toolset(tools))


def functions_of(agent: Agent) -> dict[str, Function]:
    return {function.name: function for function in agent._plan.tools.functions.values()}


def _may_act(function: Function, around: tuple[object, ...] = ()) -> bool:
    """An agent that is marked as an observation may still have actions of its own."""
    inner = function.owner
    if function.mark.reads and isinstance(inner, Agent) and inner not in around:
        return any(_may_act(each, (*around, inner)) for each in functions_of(inner).values())
    return not function.mark.reads
