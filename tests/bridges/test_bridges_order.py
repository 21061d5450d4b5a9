"""The order of a reply's calls, in the frameworks' own agents."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from frameworks import (
    GO,
    THREAD,
    Cart,
    WholeFormat,
    each_framework,
    heard,
    langchain_agent,
    pydantic_agent,
    sdk_agent,
)
from scripted import Server, call, calls

from toolhand import Tool, action, bridges, observation


class Diary(Tool):
    def __init__(self):
        self.log = []

    @action
    def write(self, n: int) -> str:
        """Write."""
        return note(self.log, n)

    @observation(parallel=True)
    def read(self, n: int) -> str:
        """Read."""
        return note(self.log, n)


def note(log, n):
    log.append(n)
    time.sleep(0.01)
    log.append(n)
    return "Noted"


def twice(numbers):
    return [n for n in numbers for _ in range(2)]


@each_framework
def test_actions_run_alone_and_in_order_across_objects_and_functions(run, server):
    diary = Diary()

    async def post(n: int) -> str:
        """Post."""
        return await asyncio.to_thread(note, diary.log, n)

    def send(n: int) -> str:
        """Send."""
        return note(diary.log, n)

    names = ["send", "write", "read", "post", "write", "send"] * 2
    server.script(calls(*(call(name, n=n) for n, name in enumerate(names))))
    assert run(server, [diary, post, send]) == "Done"
    assert diary.log == twice(range(12))


@each_framework
def test_observations_between_actions_overlap(run, server):
    both, met = threading.Barrier(2, timeout=30), []

    @observation(parallel=True)
    def meet(n: int) -> None:
        """Meet."""
        met.append(both.wait())

    server.script(calls(call("write", n=0), call("meet", n=1), call("meet", n=2)))
    run(server, [Diary(), meet])
    assert sorted(met) == [0, 1]


@each_framework
@pytest.mark.parametrize("bad", [call("jam"), call("write", n="many")], ids=["raises", "does not fit"])
def test_a_failed_action_stops_its_own_turn_and_no_other(run, bad, server):
    def jam() -> None:
        """Jam."""
        raise OSError("out of paper")

    first = calls(call("write", n=0), bad, *(call("write", n=n) for n in range(10, 16)))
    server.script(first, calls(call("write", n=1), call("write", n=2)))
    assert run(server, [diary := Diary(), jam]) == "Done"
    assert diary.log == twice(range(3))
    assert ("out of paper" if bad.calls[0][0] == "jam" else "integer") in heard(server)


@each_framework
def test_a_failed_observation_stops_nothing(run, server):
    server.script(calls(call("weigh"), call("add", item="tea")))
    run(server, cart := Cart())
    assert cart.items == ["tea"]


def test_two_runs_with_the_same_tools_and_call_ids_do_not_wait_for_each_other():
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    both, met = threading.Barrier(2, timeout=30), []

    def meet(n: int) -> None:
        """Meet."""
        met.append(both.wait())

    def run(_):
        server = Server(WholeFormat())
        server.script(calls(call("meet", n=1), call("meet", n=2)), "Done")
        try:
            create_agent(ChatOpenAI(model="m", base_url=server.url, api_key="none"), tools).invoke(GO)
        finally:
            server.stop()

    tools = bridges.to_langchain(meet)
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, range(2)))
    assert len(met) == 4


BACKWARDS = calls(*(call("write", n=n) for n in range(3)))


def test_order_holds_when_langchains_middleware_delays_earlier_calls_and_a_blocked_action_stops_the_rest(server):
    from langchain.agents.middleware import wrap_tool_call
    from langchain_core.messages import ToolMessage

    @wrap_tool_call
    def guard(request, handler):
        if (n := request.tool_call["args"]["n"]) == 9:
            return ToolMessage("Blocked", tool_call_id=request.tool_call["id"])
        time.sleep(0.05 * (2 - n))
        return handler(request)

    server.script(BACKWARDS, calls(call("write", n=9), call("write", n=1)), "Done")
    langchain_agent(server, diary := Diary(), middleware=[guard]).invoke(GO)
    assert diary.log == twice(range(3))
    assert "was not started" in server.results()[-1]


def test_order_holds_when_the_sdks_hooks_delay_earlier_calls(server):
    from agents import RunHooks, Runner

    class Slow(RunHooks):
        async def on_tool_start(self, context, agent, tool):
            await asyncio.sleep(0.05 * (2 - int(context.tool_call_id[-1])))

    server.script(BACKWARDS, "Done")
    asyncio.run(Runner.run(sdk_agent(server, diary := Diary()), "Go", hooks=Slow()))
    assert diary.log == twice(range(3))


def test_order_holds_when_smolagents_threads_start_backwards(server):
    from smolagents import OpenAIModel, ToolCallingAgent

    class Slow(ToolCallingAgent):
        def execute_tool_call(self, name, arguments):
            time.sleep(0.05 * (2 - arguments.get("n", 2)))
            return super().execute_tool_call(name, arguments)

    server.script(BACKWARDS, call("final_answer", answer="Done"))
    model = OpenAIModel("m", api_base=server.url, api_key="none")
    Slow(bridges.to_smolagents(diary := Diary()), model, verbosity_level=-1).run("Go")
    assert diary.log == twice(range(3))


@each_framework
def test_a_tool_may_use_another_exported_tool(run, server):
    diary = Diary()
    llama, smol = bridges.to_llama_index(diary)[0], bridges.to_smolagents(diary)[0]

    async def outer(n: int) -> None:
        """Write twice."""
        await llama.acall(n=n)
        await asyncio.to_thread(smol, n=n + 1)

    server.script(calls(call("outer", n=0), call("outer", n=2)))
    run(server, [outer, diary])
    assert diary.log == twice(range(4))


def approve_in_langgraph(server, cart):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    agent = langchain_agent(server, cart, checkpointer=InMemorySaver())
    assert len(agent.invoke(GO, THREAD)["__interrupt__"]) == 1
    agent.invoke(Command(resume=True), THREAD)


async def approve_in_pydantic_ai(server, cart):
    agent = pydantic_agent(server, cart)
    paused = await agent.run("Go")
    answers = paused.output.build_results(approve_all=True)
    await agent.run(message_history=paused.all_messages(), deferred_tool_results=answers)


async def approve_in_the_sdk(server, cart):
    from agents import Runner

    agent = sdk_agent(server, cart)
    paused = await Runner.run(agent, "Go")
    state = paused.to_state()
    state.approve(*paused.interruptions)
    await Runner.run(agent, state)


@pytest.mark.parametrize("approve", [approve_in_langgraph, approve_in_pydantic_ai, approve_in_the_sdk])
def test_no_call_overtakes_one_that_waits_for_approval(approve, server):
    turn = calls(call("add", item="before"), call("pay", amount=5), call("add", item="after"))
    server.script(turn, calls(call("add", item="a"), call("add", item="b")), "Done")
    if running := approve(server, cart := Cart()):
        asyncio.run(running)
    assert (cart.items, cart.paid) == (["before", "a", "b"], [5])
    assert "waits for approval" in heard(server)
