"""The frameworks' tools in a toolhand agent."""

import asyncio
import subprocess
import sys
from datetime import date
from typing import Annotated

import pytest
from scripted import call, calls

from toolhand import Agent, Function, UsageError, action, observation


def langchain(function, **options):
    from langchain_core.tools import tool

    return tool(function, **options)


def llama_index(function, **options):
    from llama_index.core.tools import FunctionTool

    return FunctionTool.from_defaults(function, **options)


def pydantic_ai(function, **options):
    from pydantic_ai import Tool

    return Tool(function, **options)


def openai_agents(function, **options):
    from agents import function_tool

    return function_tool(function, **options)


def smolagents(function):
    from smolagents import tool

    return tool(function)


FRAMEWORKS = [langchain, llama_index, pydantic_ai, openai_agents, smolagents]
each_framework = pytest.mark.parametrize("theirs", FRAMEWORKS)


def divide(a: int, b: int = 2) -> float:
    """Divide two numbers.

    Args:
        a: The dividend.
        b: The divisor.
    """
    return a / b


@each_framework
def test_their_tool_runs_in_every_call_style(theirs, server, styles):
    agent = server.agent([theirs(divide)])
    for go in styles:
        server.script(call("divide", a="7"), "Done")
        assert [source.output for source in go(agent, "Go").sources] == [3.5]
    declared = server.requests[0]["tools"][0]["function"]
    assert "Divide two numbers" in declared["description"]
    assert declared["parameters"]["required"] == ["a"]


@each_framework
def test_bad_arguments_and_errors_go_to_the_model_and_a_failure_stops_its_turn(theirs, server):
    server.script(call("divide", a="many"), calls(call("divide", a=1, b=0), call("divide", a=4)), "Done")
    server.agent(theirs(divide)).run("Go")
    rejected, failed, skipped = server.results()
    assert rejected.startswith("Not run")
    assert "ZeroDivisionError" in failed
    assert skipped.startswith("Not run")


@pytest.mark.parametrize("theirs", FRAMEWORKS[:-1])
def test_their_async_tool_runs_under_both_apis(theirs, server, styles):
    async def double(n: int) -> int:
        """Double a number."""
        await asyncio.sleep(0)
        return n * 2

    for go in styles:
        server.script(call("double", n=4), "Done")
        go(server.agent([theirs(double)]), "Go")
        assert server.results() == ["8"]


@pytest.mark.parametrize("theirs", FRAMEWORKS[:-1])
def test_their_own_validators_run(theirs, server):
    from pydantic import BaseModel, field_validator

    class Stay(BaseModel):
        day: date

        @field_validator("day")
        @classmethod
        def weekday(cls, day):
            assert day.weekday() < 5, "closed at weekends"
            return day

    booked = []

    def book(stay: Stay, guests: int) -> str:
        """Book a room."""
        booked.append(guests)
        return "Booked"

    server.script(
        call("book", stay={"day": "2027-01-09"}, guests=1), call("book", stay={"day": "2027-01-08"}, guests=2)
    )
    server.script("Done")
    result = server.agent([theirs(book)]).run("Go")
    assert booked == [2]
    assert result.sources[0].error


def marked(mark, tool, **options):
    return mark(tool if callable(tool) else Function(tool), **options)


@each_framework
def test_their_tool_is_an_action_unless_marked(theirs, server):
    tool = theirs(divide)
    for given, runs in (tool, False), (marked(observation, tool), True):
        server.script(call("divide", a=4), "Done")
        server.agent([given], actions="deny").run("Go")
        assert (server.results() == ["2.0"]) is runs
    server.script(call("divide", a=4))
    assert server.agent([marked(action, tool, confirm=True)]).run("Go").status == "paused"


@pytest.mark.parametrize(
    ("theirs", "options"),
    [
        (pydantic_ai, {"requires_approval": True}),
        (openai_agents, {"needs_approval": True}),
        (openai_agents, {"needs_approval": lambda *_: False}),
    ],
)
def test_a_tool_that_needs_approval_there_needs_it_here_however_it_is_marked(theirs, options, server):
    tool = theirs(divide, **options)
    for given in tool, marked(observation, tool), marked(action, tool, timeout=60):
        server.script(call("divide", a=4), "Done")
        agent = server.agent([given])
        paused = agent.run("Go")
        assert [each.name for each in paused.pending] == ["divide"]
        agent.conversation(paused.conversation).resume(approve=paused.pending)
        assert server.results() == ["2.0"]


def test_a_tool_that_needs_its_framework_is_refused_by_name():
    from agents import RunContextWrapper
    from langchain.tools import InjectedState, ToolRuntime
    from llama_index.core.workflow import Context
    from pydantic_ai import RunContext

    for theirs, kind in [
        (langchain, ToolRuntime),
        (langchain, Annotated[dict, InjectedState]),
        (llama_index, Context),
        (pydantic_ai, RunContext[None]),
        (openai_agents, RunContextWrapper[None]),
    ]:

        def whoami(ctx: kind, n: int) -> str:
            """Say who asks."""

        with pytest.raises(UsageError, match=r"'whoami' needs .*(?i:context|injected state)"):
            Agent("local", [theirs(whoami)])
    with pytest.raises(UsageError, match="prepare"):
        Function(pydantic_ai(divide, prepare=lambda context, definition: None))
    with pytest.raises(UsageError, match="is_enabled"):
        Function(openai_agents(divide, is_enabled=False))


def test_an_error_that_their_tool_words_itself_is_still_a_failure(server):
    from langchain_core.tools import StructuredTool, ToolException

    def pay() -> str:
        """Pay."""
        raise ToolException("card 4242")

    for tool in (
        StructuredTool.from_function(pay, handle_tool_error="Declined"),
        openai_agents(pay, failure_error_function=lambda *_: "Declined"),
    ):
        server.script(call("pay"), "Done")
        assert "Declined" in server.agent([tool]).run("Go").sources[0].error
        assert "4242" not in server.results()[0]


def test_langchains_subclassed_and_single_input_tools_run():
    from langchain_core.tools import BaseTool, Tool

    class Shout(BaseTool):
        name: str = "shout"
        description: str = "Shout."

        def _run(self, text: str, run_manager=None) -> str:
            return text.upper()

    assert Function(Shout()).call({"text": "hi"}) == "HI"
    assert Function(Tool("echo", lambda text: text * 2, "Echo.")).call({"__arg1": "hi"}) == "hihi"


def test_no_framework_is_imported_until_used_and_a_missing_one_is_named():
    program = """
import sys, toolhand, toolhand.bridges
toolhand.Agent("local", [toolhand.Function(str.upper, parameters={}), lambda: 1])
print([m for m in sys.modules if m.startswith(("lang", "llama_index", "pydantic", "agents", "smolagents"))])
sys.modules["pydantic_ai"] = None
toolhand.bridges.to_pydantic_ai([])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
    assert "pip install -U pydantic-ai-slim" in done.stderr.splitlines()[-1]
