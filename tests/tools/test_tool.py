"""`Tool`: an object whose marked methods are tools."""

import asyncio
import copy
import gc
import json
import pickle
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

import pytest
from scripted import call, calls

from toolhand import Agent, ArgumentError, Conflict, Tool, UsageError, action, observation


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


class Ledger(Tool):
    def __init__(self):
        self.threads = []

    @action
    def write(self):
        self.threads.append(threading.current_thread())

    @action
    async def write_from_a_coroutine(self):
        await self.ause("write")

    @action
    def write_from_a_loop_of_its_own(self):
        asyncio.run(self.ause("write"))

    @action
    async def linger(self):
        await asyncio.sleep(30)

    @action
    async def finish(self):
        await self.aclose()

    def close(self):
        self.write()


def test_calls_that_a_coroutine_makes_to_its_own_object_stay_on_the_objects_thread():
    ledger = Ledger()
    for name in ("write", "write_from_a_coroutine", "write_from_a_coroutine", "finish"):
        asyncio.run(ledger.ause(name))
    assert ledger.threads == ledger.threads[:1] * 4


def test_a_method_that_holds_the_objects_thread_can_still_await_another():
    ledger = Ledger()
    asyncio.run(ledger.ause("write_from_a_loop_of_its_own"))
    assert len(ledger.threads) == 1


@pytest.mark.parametrize("turns", range(4))
def test_an_object_is_free_after_a_loop_ends_at_any_point_of_a_call(turns):
    ledger, tasks = Ledger(), []

    async def main():
        tasks.append(asyncio.create_task(ledger.ause("linger")))
        for _ in range(turns):
            await asyncio.sleep(0)

    asyncio.run(main())
    ledger.use("write")
    assert len(ledger.threads) == 1


def test_an_object_is_free_after_a_loop_is_closed_with_calls_pending():
    ledger, loop = Ledger(), asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    tasks = [loop.create_task(ledger.ause("linger")) for _ in range(2)]
    loop.run_until_complete(asyncio.sleep(0.01))
    loop.close()
    asyncio.run(asyncio.wait_for(ledger.ause("write"), 10))
    assert (len(ledger.threads), [task.done() for task in tasks]) == (1, [False, False])


@pytest.mark.filterwarnings("ignore:coroutine 'sleep' was never awaited")
def test_an_object_is_free_after_a_method_returns_a_coroutine_to_a_loop_that_has_ended():
    ended = threading.Event()

    class Late(Ledger):
        @action
        def defer(self):
            ended.wait(10)
            return asyncio.sleep(0)

    late = Late()
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(late.ause("defer"), 0.05))
    ended.set()
    asyncio.run(asyncio.wait_for(late.ause("write"), 10))
    assert len(late.threads) == 1
    gc.collect()


def test_objects_that_wait_for_each_other_get_an_error_and_no_deadlock():
    both = threading.Barrier(2, timeout=10)

    class Account(Counter):
        @action
        def transfer(self, delay: float):
            both.wait()
            time.sleep(delay)
            return self.other.use("bump")

    left, right = Account(), Account()
    left.other, right.other = right, left

    async def main():
        pair = asyncio.gather(left.ause("transfer", delay=0), right.ause("transfer", delay=0.1), return_exceptions=True)
        return await asyncio.wait_for(pair, 10)

    assert {type(each) for each in asyncio.run(main())} == {int, Conflict}
    assert left.count + right.count == 1


def test_a_base_that_comes_after_tool_is_closed_too():
    class Client:
        closed = 0

        def close(self):
            self.closed += 1

    class Plain(Tool, Client):
        pass

    class Polite(Tool, Client):
        def close(self):
            super().close()

    for tool in (Plain(), Polite()):
        with tool:
            pass
        tool.close()
        assert tool.closed == 1


def test_a_finalizer_does_not_close_an_object_again():
    closed = []

    class Careful(Counter):
        def close(self):
            closed.append(1)

        def __del__(self):
            self.close()

    with Careful() as careful:
        careful.itself = careful
    del careful
    gc.collect()
    assert closed == [1]


def test_close_can_call_super_in_a_class_that_attrs_made_anew():
    import attrs

    @attrs.define
    class Slotted(Counter):
        closed: int = 0

        def close(self):
            super().close()

    with Slotted() as slotted:
        pass
    assert slotted.closed == 1


@pytest.mark.parametrize("close", [None, 1.5, staticmethod(print)])
def test_a_close_that_is_no_method_is_refused_at_once(close):
    with pytest.raises(UsageError, match="must be a method"):
        type("Quote", (Tool,), {"close": close})


def test_an_override_keeps_its_mark_behind_a_decorator_that_drops_its_name():
    class Bank(Tool):
        @action(confirm=True)
        def pay(self): ...

    class Logged(Bank):
        pay = lambda self: None  # noqa: E731

    assert Logged().find_action("pay").mark.confirm


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_an_object_is_free_after_an_interrupt_at_any_point_of_a_call():
    script = """
import signal
from toolhand import Tool, action

class Idle(Tool):
    idle = action(lambda self: None)

tool = Idle()
idle = tool.find_action("idle")
tool.use(idle)
for step in range(300):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-5 + step * 1e-6)
        for _ in range(10_000):
            tool.use(idle)
    except KeyboardInterrupt:
        pass
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    tool.use(idle)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
