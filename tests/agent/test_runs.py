import asyncio
import dataclasses
import enum
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted import Raw, Say, call, calls

from toolhand import Agent, Function, LimitError, ModelError, Usage, UsageError, aask, ask, events, observation


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


async def multiply(a: int, b: int) -> int:
    """Multiply two integers."""
    await asyncio.sleep(0)
    return a * b


def divide(a: int, b: int) -> float:
    return a / b


SUMS = [calls(call("multiply", a=121, b=3), call("add", a=1, b=1)), call("add", a=363, b=42), "It is 405."]


def test_a_run_makes_several_calls_over_several_turns(server, go):
    server.script(*SUMS)
    result = go(server.agent([add, multiply]), "Work it out")
    assert (result.text, str(result), result.output, result.status) == ("It is 405.", "It is 405.", 405, "done")
    assert [(s.name, s.arguments, s.output, s.content, s.error) for s in result.sources] == [
        ("multiply", {"a": 121, "b": 3}, 363, "363", None),
        ("add", {"a": 1, "b": 1}, 2, "2", None),
        ("add", {"a": 363, "b": 42}, 405, "405", None),
    ]
    assert result.usage == Usage(requests=3, input_tokens=30, output_tokens=15, cached_tokens=6)
    assert server.results() == ["363", "2", "405"]


def test_the_four_calls_send_the_same_requests_and_give_the_same_result(server, styles):
    agent = server.agent([add, multiply], system_prompt="Be brief.")
    results = []
    for go in styles:
        server.script(*SUMS)
        results.append(go(agent, "Work it out"))
    sent = [{k: v for k, v in request.items() if not k.startswith("stream")} for request in server.requests]
    assert sent == sent[:3] * 4
    assert results == results[:1] * 4
    assert set(sent[0]) == {"model", "messages", "tools"}
    assert sent[0]["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Work it out"},
    ]


def test_the_sync_calls_work_inside_a_running_event_loop(server):
    async def notebook_cell():
        agent = server.agent([add, multiply])
        return agent.run("Go").text, "".join(agent.stream("Go")), (await agent.arun("Go")).text

    server.script(*SUMS * 3)
    assert asyncio.run(notebook_cell()) == ("It is 405.",) * 3


def echo_model(request):
    last = request["messages"][-1]
    return last["content"] if last["role"] == "tool" else call("multiply", a=int(last["content"]), b=2)


def test_fifty_threads_share_one_agent(server, go):
    server.always = echo_model
    agent = server.agent([multiply])
    with ThreadPoolExecutor(50) as pool:
        results = list(pool.map(lambda n: go(agent, str(n)), range(50)))
    assert [(r.text, r.output, r.usage.requests) for r in results] == [(str(n * 2), n * 2, 2) for n in range(50)]


def test_fifty_tasks_share_one_agent(server):
    server.always = echo_model
    agent = server.agent([Function(lambda a, b: a * b, name="multiply")])

    async def streamed(prompt):
        return "".join([piece async for piece in agent.astream(prompt)])

    async def main():
        return await asyncio.gather(*((streamed if n % 2 else agent.arun)(str(n)) for n in range(50)))

    assert list(map(str, asyncio.run(main()))) == [str(n * 2) for n in range(50)]


def test_a_tool_that_raises_is_reported_and_the_model_tries_again(server, go):
    server.script(call("divide", a=1, b=0), call("divide", a=1, b=2), "A half.")
    result = go(server.agent([divide]), "Divide")
    assert server.results() == ["The tool raised ZeroDivisionError: division by zero", "0.5"]
    assert [s.error for s in result.sources] == ["ZeroDivisionError: division by zero", None]
    assert isinstance(result.sources[0].exception, ZeroDivisionError)
    assert result.output == 0.5


def test_output_is_the_object_of_the_last_call_that_succeeded(server):
    thing = object()
    server.script(call("make"), call("divide", a=1, b=0), "Made, but not divided.")
    assert server.agent([Function(lambda: thing, name="make"), divide]).run("Go").output is thing


def test_a_tool_that_changes_its_arguments_does_not_change_history(server):
    def drain(items):
        items.clear()

    server.script(call("drain", items=[1, 2]), "Done.")
    assert server.agent([drain]).run("Go").sources[0].arguments == {"items": [1, 2]}


def test_max_attempts_bounds_failed_tries_in_a_row(server, go):
    bad, good = call("divide", a=1, b=0), call("divide", a=1, b=1)
    server.script(bad, good, bad, call("nothing"))
    with pytest.raises(LimitError, match=r"max_attempts=2.*no tool named 'nothing'") as raised:
        go(server.agent([divide]), "Go", max_attempts=2)
    assert [s.error is None for s in raised.value.result.sources] == [False, True, False, False]
    assert raised.value.result.status == "failed"


def test_a_success_beside_it_does_not_excuse_repeating_a_failed_call(server):
    server.always = calls(call("add", a=1, b=1), call("divide", a=1, b=0))
    with pytest.raises(LimitError, match="max_attempts"):
        server.agent([add, divide]).run("Go")
    assert len(server.requests) == 4


def test_max_calls_bounds_the_calls_of_a_run(server, go):
    server.always = call("add", a=1, b=1)
    with pytest.raises(LimitError, match="max_calls=3") as raised:
        go(server.agent([add], max_calls=3), "Go")
    assert len(raised.value.result.sources) == 3


def test_a_run_may_use_exactly_max_calls(server):
    server.script(*SUMS)
    assert server.agent([add, multiply], max_calls=0).run("Go", max_calls=3).output == 405


@dataclasses.dataclass
class City:
    name: str
    people: int


class Mood(enum.Enum):
    GLAD = "glad"


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (City, '{"name": "Oslo", "people": 700000}', City("Oslo", 700000)),
        (City, '```json\n{"name": "Oslo", "people": "7"}\n```', City("Oslo", 7)),
        (list[int], "[1, 2]", [1, 2]),
        (bool, "false", False),
        (Mood, "glad", Mood.GLAD),
        (str, "Any text.", "Any text."),
    ],
)
def test_output_type_gives_a_validated_value(server, go, kind, text, value):
    server.script(call("add", a=1, b=1), text)
    assert go(server.agent([add], output_type=kind), "Go").output == value


def test_an_answer_that_does_not_fit_the_output_type_is_sent_back(server, go):
    server.script("Oslo, I think.", '{"name": "Oslo"}', '{"name": "Oslo", "people": 7}')
    assert go(server.agent(output_type=City), "Go").output == City("Oslo", 7)
    system, *_, complaint = server.requests[-1]["messages"]
    assert '"people"' in system["content"]
    assert "people" in complaint["content"]


def test_register_adds_a_tool_and_returns_the_function(server):
    agent = server.agent()
    assert agent.register(add) is add
    server.script(call("add", a=1, b=2), "3")
    assert agent.run("Go").output == 3
    with pytest.raises(UsageError, match="Two tools are named 'add'"):
        agent.register(add)


def test_names_that_vendors_refuse_are_mapped_both_ways(server):
    tools = [Function(add, name="math.add"), Function(divide, name="math_add"), Function(multiply, name="умножить")]
    server.always = lambda request: (
        "Done."
        if len(request["messages"]) > 1
        else calls(*(call(t["function"]["name"], a=6, b=3) for t in request["tools"]))
    )
    result = server.agent(tools).run("Go")
    assert [(s.name, s.output) for s in result.sources] == [("math.add", 9), ("math_add", 2), ("умножить", 18)]
    assert all(
        t["function"]["name"].isidentifier() and t["function"]["name"].isascii() for t in server.requests[0]["tools"]
    )


def test_ask_takes_one_tool_or_a_list(server):
    server.script(call("add", a=1, b=2), "3", call("multiply", a=3, b=2), "6")
    assert ask(add, "Go", model=server.model()).output == 3
    assert asyncio.run(aask([add, multiply], "Go", model=server.model())).output == 6


def test_on_event_gets_each_step_in_order(server, go):
    seen = []
    server.script(call("add", a=1, b=2), "Three.")
    result = go(server.agent([add], on_event=seen.append), "Go")
    assert [type(event).__name__ for event in seen if not isinstance(event, events.TextDelta)] == [
        *("RunStarted", "RequestStarted", "ReplyReceived", "CallStarted", "CallFinished"),
        *("RequestStarted", "ReplyReceived", "RunFinished"),
    ]
    assert seen[-1].result is result


def test_on_event_may_be_async(server, go):
    seen = []

    async def listen(event):
        await asyncio.sleep(0)
        seen.append(event)

    server.script("Hello.")
    go(server.agent(on_event=listen), "Go")
    assert isinstance(seen[-1], events.RunFinished)


def test_a_stream_gives_the_same_events_as_on_event(server):
    seen = []
    server.script(call("add", a=1, b=2), "It is three.")
    stream = server.agent([observation(add)], on_event=seen.append).stream("Go")
    assert list(stream.events()) == seen
    assert [e.text for e in seen if isinstance(e, events.TextDelta)] == ["It i", "s th", "ree."]


def test_text_before_a_call_does_not_run_into_the_answer(server):
    server.script(Say("Let me see.", [("add", {"a": 1, "b": 2})]), "Three.")
    stream = server.agent([add]).stream("Go")
    assert "".join(stream) == "Let me see.\n\nThree."
    assert stream.result.text == "Three."


def test_an_unread_stream_has_no_result_and_a_read_one_cannot_be_read_again(server):
    server.script("Hello there.")
    stream = server.agent().stream("Go")
    assert next(stream) == "Hell"
    with pytest.raises(UsageError, match="read it to its end"):
        _ = stream.result
    assert "".join(stream) == "o there."
    with pytest.raises(UsageError, match="read once"):
        stream.events()


@pytest.mark.parametrize("prompt", ["", " \n", None, 7])
def test_an_empty_or_odd_prompt_is_refused_before_any_request(server, go, prompt):
    with pytest.raises(UsageError, match="prompt"):
        go(server.agent(), prompt)
    assert not server.requests


@pytest.mark.parametrize(
    "options", [{"max_calls": -1}, {"max_attempts": 0}, {"max_calls": "3"}, {"system_prompt": 1}, {"on_event": 1}]
)
def test_a_bad_option_is_named(server, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Agent(server.model(), **options)


def test_an_error_survives_the_trip_to_another_process(server):
    server.script(Raw(json.dumps({"error": {"message": "No such key."}}), 401))
    with pytest.raises(ModelError) as raised:
        server.agent().run("Go")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (str(copy), copy.kind, copy.status) == (str(raised.value), "auth", 401)
