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
_TASK = """Write tests for an assistant's function. A test has the "arguments" for the function, and a "request": a \
whole sentence in which a user asks for just that, with every value in it. Start with an ordinary case. Then try \
values that could break the function, such as zero, negative, empty or very large ones.

For a function repeat(word, times), two tests could be:
[{{"arguments": {{"word": "hi", "times": 3}}, "request": "Repeat the word hi 3 times."}}, \
{{"arguments": {{"word": "no", "times": -1}}, "request": "Can you say the word no -1 times?"}}]

Now write {count} different tests for the function {name}({names}). {description}
Its parameters: {parameters}"""


class Proposal(Struct):
    arguments: dict[str, Any]
    request: str


def propose_scenarios(tools: Any, *, model: Model | str | None = None, count: int = 5) -> list[Scenario]:
    """Up to `count` scenarios for each tool, which expect a call to it and that it does not raise."""
    if type(count) is not int or not 1 <= count <= MAX_COUNT:
        raise UsageError(f"count must be a whole number from 1 to {MAX_COUNT}, not {count!r}.")
    with Subject(tools, {"model": model}).real() as agent:
        writer = Agent(agent.model, output_type=Annotated[list[Proposal], Meta(min_length=1, max_length=count)])
        return [scenario for each in functions_of(agent).values() for scenario in _propose(writer, each, count)]


def _propose(writer: Agent, tool: Function, count: int) -> list[Scenario]:
    names = ", ".join(tool.parameters.get("properties", ()))
    task = _TASK.format(
        name=tool.name, names=names, description=tool.description, parameters=as_text(tool.parameters), count=count
    )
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
