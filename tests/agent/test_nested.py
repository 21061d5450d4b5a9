"""Agents as tools."""

import threading
import time

import pytest
from scripted import Raw, call, calls

from toolhand import Tool, Usage, UsageError, action, current_call, observation
from toolhand.events import CallFinished, RunFailed, RunFinished


def test_a_nested_agents_answer_events_and_usage_reach_the_outer_run(server, go):
    def whose() -> str:
        return current_call().data

    events = []
    inner = server.agent([whose], output_type=list[str])
    server.script(call("clerk", prompt="Whose?"), call("whose"), '["Ada"]', "Ada's")
    result = go(server.agent([inner.as_tool("clerk", "Knows owners.")], on_event=events.append), "Ask", data="Ada")
    assert (result.output, result.usage) == (["Ada"], Usage(4, 40, 20, 8))
    assert server.requests[1]["messages"][1:] == [{"role": "user", "content": "Whose?"}]
    finished = [(e.depth, e.source.output) for e in events if isinstance(e, CallFinished)]
    assert finished == [(1, "Ada"), (0, ["Ada"])]
    assert [e.depth for e in events if isinstance(e, RunFinished)] == [1, 0]


def test_agents_marked_as_parallel_observations_overlap(server, go):
    barrier = threading.Barrier(2, timeout=10)
    inner = lambda _: str(barrier.wait())  # noqa: E731
    server.script(calls(call("scout", prompt="A"), call("scout", prompt="B")), inner, inner, "Done")
    scout = observation(server.agent().as_tool("scout", "Looks."), parallel=True)
    assert go(server.agent([scout]), "Go").usage.requests == 4
    assert sorted(server.results()) == ["0", "1"]


def test_a_nested_failure_tells_the_model_what_had_been_done(server, go):
    def pay(amount: int) -> str:
        return "paid"

    server.script(call("clerk", prompt="Pay"), call("pay", amount=5), Raw({"error": "No"}, 400), "Paid, I think")
    assert go(server.agent([server.agent([pay]).as_tool("clerk", "Pays.")]), "Pay").usage.requests == 3
    assert "pay({'amount': 5}) -> paid" in server.results()[0]


def test_a_nested_run_that_timed_out_starts_no_more_calls(server, go):
    paid, ended = [], threading.Event()
    inner = server.agent([paid.append], on_event=lambda event: isinstance(event, RunFailed) and ended.set())

    def reply(request):
        if request["messages"][0]["content"] == "Inner":
            time.sleep(0.3)
            return call("append", object=1)
        return "Too slow" if len(request["messages"]) > 1 else call("clerk", prompt="Inner")

    server.always = reply
    assert go(server.agent([action(inner.as_tool("clerk", "Pays."), timeout=0.1)]), "Pay").text == "Too slow"
    assert (ended.wait(10), paid) == (True, [])


def test_an_agent_that_asks_itself_is_stopped_and_closes_its_tools_once(server):
    closed = []

    class Held(Tool):
        idle = action(lambda self: None)

        def close(self):
            closed.append(self)

    agent = server.agent([Held()])
    agent.register(agent.as_tool("again", "Asks again."))
    server.always = lambda request: "Done" if len(request["messages"]) > 1 else call("again", prompt="Again")
    with server.agent([agent.as_tool("again", "Asks.")]) as outer:
        assert outer.run("Go").usage.requests == 34
    assert len(closed) == 1


def test_a_bare_agent_is_told_how_to_be_a_tool(server):
    with pytest.raises(UsageError, match="as_tool"):
        server.agent([server.agent()])
