"""toolhand's tools in the frameworks' own agents."""

import asyncio
import json
import threading
from dataclasses import dataclass

import pytest
from frameworks import (
    GO,
    THREAD,
    Cart,
    chat_openai,
    each_framework,
    heard,
    langchain_agent,
    llama_index,
    pydantic_agent,
    sdk_agent,
    smolagents,
)
from scripted import call, calls

from toolhand import Image, action, bridges


@each_framework
def test_their_agent_runs_a_tool_and_hears_of_bad_arguments_and_errors(run, server):
    cart = Cart()
    server.script(call("add", item="tea", config="many"), call("add"), call("weigh"), call("add", item="tea", config=2))
    assert run(server, cart) == "Done"
    assert cart.items == ["tea", "tea"]
    for words in "config", "the scales are broken", "count":
        assert words in heard(server)
    declared = next(each["function"] for each in server.requests[0]["tools"] if each["function"]["name"] == "add")
    assert (declared["description"], declared["parameters"]["required"]) == ("Put an item in the cart.", ["item"])


@each_framework
def test_a_timeout_holds(run, server):
    release = threading.Event()

    @action(timeout=0.05)
    def hang() -> None:
        """Hang."""
        release.wait(60)

    server.script(call("hang"))
    try:
        assert run(server, hang) == "Done"
    finally:
        release.set()
    assert "may have taken effect" in heard(server)


@pytest.mark.parametrize("run", [llama_index, smolagents])
def test_where_nobody_can_be_asked_a_confirmed_action_refuses(run, server):
    server.script(call("pay", amount=5))
    assert run(server, cart := Cart()) == "Done"
    assert not cart.paid
    assert "approval" in heard(server)


@pytest.mark.parametrize(
    ("answer", "paid"),
    [
        (True, [5]),
        ({"decisions": [{"type": "approve"}]}, [5]),
        ({"decisions": [{"type": "reject", "message": "Too dear"}]}, []),
        ("no", []),
    ],
)
@pytest.mark.parametrize("awaited", [False, True])
def test_langgraph_interrupts_and_repeats_nothing_on_resume(answer, paid, awaited, server):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    agent = langchain_agent(server, cart := Cart(), checkpointer=InMemorySaver())

    def go(given):
        return runner.run(agent.ainvoke(given, THREAD)) if awaited else agent.invoke(given, THREAD)

    server.script(call("pay", amount="lots"), calls(call("add", item="tea"), call("pay", amount=5)), "Done")
    with asyncio.Runner() as runner:  # the model's client keeps its connection
        (asked,) = go(GO)["__interrupt__"]
        assert (asked.value["action_requests"][0]["args"], cart.paid) == ({"amount": 5}, [])
        assert go(Command(resume=answer))["messages"][-1].content == "Done"
    assert (cart.items, cart.paid) == (["tea"], paid)


def test_a_node_that_would_repeat_other_calls_asks_for_the_action_alone(server):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from langgraph.types import Command

    tools = bridges.to_langchain(cart := Cart())
    model = chat_openai(server).bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    agent = graph.compile(checkpointer=InMemorySaver())
    server.script(calls(call("add", item="tea"), call("pay", amount=5)), call("pay", amount=5), "Done")
    agent.invoke(GO, THREAD)
    assert "alone" in server.results()[1]
    assert not cart.paid
    agent.invoke(Command(resume=True), THREAD)
    assert (cart.items, cart.paid) == (["tea"], [5])


def test_outside_a_graph_a_confirmed_langchain_tool_refuses():
    *_, pay = bridges.to_langchain(cart := Cart())
    assert "approval" in pay.invoke({"amount": 5})
    assert "approval" in pay.invoke({"amount": 5, "toolhand_runtime": {"tool_call_id": "1"}})
    assert not cart.paid


@pytest.mark.parametrize("approve", [True, False])
def test_pydantic_ai_asks_for_approval(approve, server):
    from pydantic_ai import DeferredToolResults

    async def run():
        agent = pydantic_agent(server, cart)
        paused = await agent.run("Go")
        (asked,) = paused.output.approvals
        assert (asked.args_as_dict(), cart.paid) == ({"amount": 5}, [])
        answers = DeferredToolResults(approvals={asked.tool_call_id: approve})
        await agent.run(message_history=paused.all_messages(), deferred_tool_results=answers)

    cart = Cart()
    server.script(call("pay", amount="lots"), call("pay", amount=5), "Done")
    asyncio.run(run())
    assert cart.paid == [5] * approve


@pytest.mark.parametrize("approve", [True, False])
def test_the_agents_sdk_asks_for_approval(approve, server):
    from agents import Runner

    async def run():
        agent = sdk_agent(server, cart)
        paused = await Runner.run(agent, "Go")
        assert not cart.paid
        state = paused.to_state()
        (state.approve if approve else state.reject)(*paused.interruptions)
        await Runner.run(agent, state)

    cart = Cart()
    server.script(call("pay", amount=5), "Done")
    asyncio.run(run())
    assert cart.paid == [5] * approve


def test_llama_index_gets_one_schema_whichever_way_it_reads_it():
    add, *_ = bridges.to_llama_index(Cart())
    assert add.metadata.get_parameters_dict()["required"] == ["item"]
    assert add.metadata.fn_schema.model_json_schema() == add.metadata.get_parameters_dict()
    assert json.loads(add.metadata.fn_schema_str) == add.metadata.get_parameters_dict()


@dataclass
class Point:
    x: float
    y: float


def test_smolagents_gets_whole_schemas_and_its_code_gets_values(server):
    from smolagents import CodeAgent, OpenAIModel
    from smolagents.models import get_tool_json_schema

    def span(a: Point, b: Point | None = None, scale: float | str = 1) -> list[float]:
        """Measure."""
        return [a.x * scale, a.y * scale]

    (tool,) = bridges.to_smolagents(span)
    declared = get_tool_json_schema(tool)["function"]["parameters"]
    assert declared["required"] == ["a"]
    assert list(declared["properties"]["b"]["properties"]) == ["x", "y"]
    server.script("<code>final_answer(sum(span({'x': 1, 'y': 2}, scale=2)))</code>")
    model = OpenAIModel("m", api_base=server.url, api_key="none")
    assert CodeAgent([tool], model, verbosity_level=-1).run("Go") == 6


@pytest.mark.parametrize("framework", ["langchain", "llama_index", "pydantic_ai", "openai_agents", "smolagents"])
def test_a_picture_survives_the_way_out_and_back(framework, server):
    import io

    import PIL.Image

    PIL.Image.new("RGB", (2, 2)).save(file := io.BytesIO(), format="PNG")

    def photo() -> Image:
        """Take a photo."""
        return Image(file.getvalue())

    server.script(call("photo"), "Done")
    chat = server.agent(getattr(bridges, f"to_{framework}")(photo)).conversation()
    chat.run("Go")
    assert chat.messages[2].images == (photo(),)
