"""Scenarios that a model writes from a tool's schema. It never sees the code, and no tool runs."""

from __future__ import annotations

from typing import Annotated, Any

from msgspec import Meta, Struct

from toolhand.agent import Agent
from toolhand.errors import ModelError, UsageError
from toolhand.messages import Call
from toolhand.models.model import Model
from toolhand.testing.scenario import Scenario
from toolhand.testing.subject import Subject, functions_of
from toolhand.tools.function import Function
from toolhand.tools.results import as_text

MAX_COUNT = 50
_TASK = """An assistant has this function.
Name: {name}
Description: {description}
Parameters: {parameters}

Write {count} different tests for it. Each has a "request", which is one sentence that a user could say to the \
assistant and that states every value needed, and the "arguments" that the function should then get. Start with an \
ordinary case. Then try values that could break the function, such as zero, negative, empty or very large ones."""


class Proposal(Struct):
    request: str
    arguments: dict[str, Any]


def propose_scenarios(tools: Any, *, model: Model | str | None = None, count: int = 5) -> list[Scenario]:
    """Up to `count` scenarios for each tool, which expect a call to it and that it does not raise."""
    if type(count) is not int or not 1 <= count <= MAX_COUNT:
        raise UsageError(f"count must be a whole number from 1 to {MAX_COUNT}, not {count!r}.")
    with Subject(tools, {"model": model}).real() as agent:
        writer = Agent(agent.model, output_type=Annotated[list[Proposal], Meta(min_length=1, max_length=count)])
        return [scenario for each in functions_of(agent).values() for scenario in _propose(writer, each, count)]


def _propose(writer: Agent, tool: Function, count: int) -> list[Scenario]:
    task = _TASK.format(name=tool.name, description=tool.description, parameters=as_text(tool.parameters), count=count)
    proposals = {each.request.strip(): each for each in writer.run(task).output if each.request.strip()}
    if not proposals:
        raise ModelError(f"The model proposed no scenario for {tool.name}. Try again, or try another.", kind="refusal")
    return [
        Scenario(request, [_expected(tool, each.arguments)], "includes", written_by=writer.model.name)
        for request, each in proposals.items()
    ]


def _expected(tool: Function, arguments: dict[str, Any]) -> Call:
    """No run could make a call whose arguments do not fit, so then any will do."""
    try:
        tool.bind(arguments)
    except Exception:  # the validators of a user's types may raise anything
        return Call("", tool.name, {})
    return Call("", tool.name, arguments)
