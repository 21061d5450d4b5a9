"""`Tool`: an object whose marked methods are tools."""

import asyncio
import copy
import json
import pickle
import sqlite3
import threading
from dataclasses import dataclass

import pytest
from scripted import call, calls

from toolhand import Agent, ArgumentError, Tool, UsageError, action, observation


class Counter(Tool):
    def __init__(self, count=0):
        self.count, self.closed = count, 0

    @action
    def bump(self, by: int = 1) -> int:
        """Raise the count."""
        self.count += by
        return self.count

    @observation
    async def read(self) -> int:
        return self.count

    def helper(self):
        raise AssertionError

    @property
    def trap(self):
        raise AssertionError

    def close(self):
        self.closed += 1


def names(tool):
    return [each["function"]["name"] for each in tool.json_schema()]


def test_only_marked_methods_are_offered_and_run():
    counter = Counter()
    assert names(counter) == ["bump", "read"]
    assert counter.json_schema()[0]["function"]["description"] == "Raise the count."
    assert counter.use(counter.find_action("bump"), by="2") == 2
    assert [counter.use("bump"), counter.use(counter.bump), counter.use("read")] == [3, 4, 4]
    assert asyncio.run(counter.ause("bump", by=1)) == 5
    with pytest.raises(ArgumentError):
        counter.use("bump", by="many")
    for stranger in (counter.helper, Counter().bump, Counter().find_action("bump")):
        with pytest.raises(UsageError, match="not a marked method"):
            counter.use(stranger)


def test_an_unknown_action_names_the_nearest():
    with pytest.raises(UsageError, match="nearest first: read, bump"):
        Counter().find_action("reed")


def test_no_parameter_name_is_claimed():
    class Odd(Tool):
        @action
        def echo(self, function: str, arguments: str) -> str:
            return function + arguments

    assert Odd().use("echo", function="a", arguments="b") == "ab"


def test_a_subclass_inherits_overrides_and_removes_methods():
    class Loud(Counter):
        bump = None

        async def read(self) -> int:
            return -1

        @action
        @staticmethod
        def shout() -> str:
            return "Hey"

    loud = Loud()
    assert names(loud) == ["read", "shout"]
    assert (loud.use("read"), loud.use("shout"), loud.find_action("read").mark.reads) == (-1, "Hey", True)


def test_a_frozen_dataclass_is_a_tool_and_copies_are_their_own_objects():
    @dataclass(frozen=True)
    class Greeter(Tool):
        word: str

        @observation
        def greet(self) -> str:
            return self.word

    with Greeter("Hi") as greeter:
        assert greeter.use("greet") == "Hi"
    with Counter(5) as counter:
        counter.use("bump")
        twins = [copy.copy(counter), pickle.loads(pickle.dumps(counter))]
    assert [twin.use("bump") for twin in twins] == [7, 7]


def test_what_cannot_be_a_tool_says_why(server):
    with pytest.raises(UsageError, match=r"Counter\(\)"):
        server.agent([Counter])
    with pytest.raises(UsageError, match="Mark its methods"):
        server.agent([Tool()])
    with pytest.raises(UsageError, match="prefixed"):
        server.agent([Counter(), Counter()])
    with pytest.raises(UsageError, match="another name"):
        type("Coupon", (Tool,), {"use": action(lambda self: None)})


def test_two_objects_serve_one_agent_under_prefixes(server, go):
    left, right = Counter(10), Counter(20)
    server.script(calls(call("left_bump"), call("right_bump", by=2)), "Done")
    with server.agent([left.prefixed("left"), *right.prefixed("right_")]) as agent:
        go(agent, "Bump")
    assert (left.count, right.count, left.closed, right.closed) == (11, 22, 1, 1)


def test_json_schema_is_what_an_agent_sends_in_each_format(vendor):
    vendor.script("Hi")
    Agent(vendor.model(), Counter(), system_prompt="Count.").run("Hi")
    assert json.loads(json.dumps(Counter().json_schema(format=vendor.format.name))) == vendor.requests[0]["tools"]


def test_the_official_client_needs_no_agent(server):
    from openai import OpenAI

    server.script(call("bump", by=4))
    with Counter() as counter, OpenAI(base_url=server.url, api_key="none") as client:
        messages = [{"role": "user", "content": "Bump"}]
        reply = client.chat.completions.create(model="m", messages=messages, tools=counter.json_schema())
        [wanted] = reply.choices[0].message.tool_calls
        assert counter.use(counter.find_action(wanted.function.name), **json.loads(wanted.function.arguments)) == 4


class Layered(Counter):
    def close(self):
        super().close()
        Tool.close(self)


class Awaited(Counter):
    async def close(self):
        await asyncio.sleep(0)
        self.closed += 1


class AwaitedTwin(Tool):
    closed = 0
    bump = Counter.bump

    async def aclose(self):
        self.closed += 1
        await super().aclose()


async def leave_async(manager):
    async with manager:
        pass


def leave(manager):
    with manager:
        pass


def close(tool):
    if asyncio.iscoroutine(closing := tool.close()):
        asyncio.run(closing)


@pytest.mark.parametrize("kind", [Counter, Layered, Awaited, AwaitedTwin])
@pytest.mark.parametrize(
    "end", [leave, close, lambda it: asyncio.run(leave_async(it)), lambda it: asyncio.run(it.aclose())]
)
@pytest.mark.parametrize("through_agent", [False, True])
def test_close_runs_once_and_then_the_tool_is_refused(server, kind, end, through_agent):
    tool = kind()
    function, agent = tool.find_action("bump"), server.agent([tool])
    end(agent if through_agent else tool)
    agent.close()
    close(tool)
    assert tool.closed == 1
    for use in (lambda: tool.use("bump"), lambda: function.call({}), lambda: agent.run("Bump"), lambda: leave(tool)):
        with pytest.raises(UsageError, match="closed"):
            use()


def test_if_one_close_raises_the_others_still_run(server):
    class Broken(Counter):
        def close(self):
            raise OSError("stuck")

    tools = [Counter(), Broken(), Broken(), Counter()]
    with pytest.raises(OSError, match="stuck") as caught:
        server.agent([tool.prefixed(f"t{n}") for n, tool in enumerate(tools)]).close()
    assert [tool.closed for tool in tools] == [1, 0, 0, 1]
    assert len(caught.value.__notes__) == 1


class Database(Tool):
    connection = None

    @action
    def run(self, sql: str) -> list:
        self.connection = self.connection or sqlite3.connect(":memory:")
        return self.connection.execute(sql).fetchall()

    @observation
    def thread(self) -> int:
        return threading.get_ident()

    def close(self):
        self.connection.close()


def test_an_object_stays_on_one_thread_until_it_is_closed(server, go):
    server.script(*[calls(call("run", sql="SELECT 7"), call("thread")), "Done"] * 2)
    with server.agent([Database()]) as agent:
        results = [go(agent, "Go") for _ in range(2)]
    assert [result.sources[0].output for result in results] == [[(7,)]] * 2
    assert results[0].output == results[1].output
    assert (results[0].output == threading.get_ident()) == (not go.__name__.startswith("a"))


def test_a_connection_of_the_callers_thread_works_under_the_sync_api(server):
    database = Database()
    database.connection = sqlite3.connect(":memory:")
    server.script(call("run", sql="SELECT 7"), "Done")
    with server.agent([database]) as agent:
        assert agent.run("Go").output == [(7,)]
