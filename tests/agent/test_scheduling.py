"""What overlaps, what waits, and what starts early. Barriers and events show it, so nothing is timed."""

import asyncio
import contextvars
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted import Raw, Say, call, calls

from toolhand import Agent, Conflict, Function, Tool, UsageError, action, current_call, observation
from toolhand.events import CallFinished, CallProgress, CallStarted

PATIENCE = 10


def eight(name):
    return calls(*[call(name, number=number) for number in range(8)])


def test_eight_async_observations_overlap(server, go):
    barrier = asyncio.Barrier(8)

    @observation(timeout=PATIENCE)
    async def look(number: int) -> int:
        await barrier.wait()
        await asyncio.sleep((8 - number) / 1000)
        return number

    server.script(eight("look"), "Done")
    go(server.agent([look]), "Look")
    assert server.results() == list("01234567")


def test_parallel_observations_overlap_on_threads(server, go):
    barrier = threading.Barrier(8, timeout=PATIENCE)
    server.script(eight("look"), "Done")
    look = Function(observation(lambda number: barrier.wait(), parallel=True), name="look")
    assert sorted(source.output for source in go(server.agent([look]), "Look").sources) == list(range(8))


@pytest.mark.parametrize("mark", [action, observation])
def test_eight_actions_or_plain_observations_take_turns(server, go, mark):
    log = []

    def work(number: int) -> None:
        log.append(number)
        time.sleep(0.002)
        log.append(number)

    server.script(eight("work"), "Done")
    go(server.agent([mark(work)]), "Work")
    assert log == sorted([*range(8)] * 2)


def test_calls_after_a_failed_action_are_skipped(server, go):
    seen = []

    def divide(by: int) -> float:
        return 1 / by

    @observation
    async def look(number: int) -> None:
        seen.append(number)

    server.script(calls(call("look", number=1), call("divide", by=0), call("look", number=2)), "Sorry")
    go(server.agent([divide, look]), "Go")
    assert seen == [1]
    assert "Not run" in server.results()[2]


def held(server, say, release, log):
    """A reply whose last chunk waits for `release`."""

    def chunks(request):
        *most, last = server.format.events(say, request)
        yield from most
        release()
        log.append("whole")
        yield last

    return lambda request: Raw(chunks(request))


async def read_async(stream):
    return [piece async for piece in stream]


@pytest.mark.parametrize(
    "read", [lambda agent: list(agent.stream("Go")), lambda a: asyncio.run(read_async(a.astream("Go")))]
)
def test_only_observations_ahead_of_any_action_start_before_the_reply_is_whole(vendor, read):
    log, started = [], threading.Event()

    @observation(parallel=True)
    def look(number: int) -> str:
        log.append(number)
        started.set()
        return current_call().key

    def act() -> None:
        log.append("act")

    def release():
        started.wait(PATIENCE)
        time.sleep(0.05)  # room for a wrong start

    say = calls(call("look", number=1), call("act"), call("look", number=2), call("act"))
    vendor.script(held(vendor, say, release, log), "Done")
    read(vendor.agent([look, act]))
    assert log == [1, "whole", "act", 2, "act"]
    assert len(set(vendor.results())) == 3


def test_an_early_result_is_not_used_for_a_reply_that_was_sent_again(server):
    state, started = ["old"], threading.Event()

    @observation(parallel=True)
    def look(number: int) -> str:
        seen = state[-1]
        started.set()
        return seen

    def broken(request):
        def chunks():
            yield from server.format.events(call("look", number=1), request)[:-1]
            started.wait(PATIENCE)
            state.append("new")

        return Raw(chunks(), headers={"retry-after": "0"})

    server.script(broken, call("look", number=1), "Done")
    list(server.agent([look]).stream("Go"))
    assert server.results() == ["new"]


class Ledger(Tool):
    def __init__(self):
        self.inside, self.clashes, self.total = [], 0, 0

    def _visit(self, kind):
        self.clashes += bool(self.inside) and {kind, *self.inside} != {"peek"}
        self.inside.append(kind)

    @action
    def add(self) -> None:
        self._visit("add")
        time.sleep(0.001)
        self.total += 1
        self.inside.remove("add")

    @action
    async def add_later(self) -> None:
        self._visit("add")
        await asyncio.sleep(0.001)
        self.total += 1
        self.inside.remove("add")

    @observation
    async def peek(self) -> None:
        self._visit("peek")
        await asyncio.sleep(0.001)
        self.inside.remove("peek")


def test_runs_that_share_an_object_never_interleave_inside_an_action(server, styles):
    ledger = Ledger()
    turn = calls(call("peek"), call("add"), call("add_later"), call("peek"), call("peek"))
    server.always = lambda request: "Done" if len(request["messages"]) > 1 else turn
    with ThreadPoolExecutor(16) as pool:
        runs = [pool.submit(go, server.agent([ledger]), "Go") for go in styles * 4]
        runs += [pool.submit(ledger.use, "add") for _ in range(8)]
    assert [run.exception() for run in runs] == [None] * 24
    assert (ledger.total, ledger.clashes) == (40, 0)


def test_a_method_may_use_its_own_object(server, go):
    class Twice(Ledger):
        @action
        def twice(self) -> int:
            self.use("add")
            asyncio.run(self.ause("add"))
            return self.total

    server.script(call("twice"), "Done")
    assert go(server.agent([Twice()]), "Go").output == 2


def test_blocking_the_loop_that_an_object_is_busy_on_is_an_error_and_no_deadlock():
    async def main():
        ledger = Ledger()
        task = asyncio.create_task(ledger.ause("add_later"))
        await asyncio.sleep(0)
        with pytest.raises(Conflict, match="Await"):
            ledger.use("add")
        await task
        return await ledger.ause("add") or ledger.total

    assert asyncio.run(main()) == 2


def test_a_coroutine_past_its_timeout_is_cancelled(server, go):
    log = []

    @action(timeout=0.02)
    async def hang() -> None:
        try:
            await asyncio.sleep(60)
        finally:
            log.append("cleaned")

    server.script(calls(call("hang"), call("hang")), "Sorry")
    go(server.agent([hang]), "Go")
    assert log == ["cleaned"]
    assert "timed out after 0.02 s. It may have taken effect" in server.results()[0]
    assert "Not run" in server.results()[1]
    with pytest.raises(TimeoutError, match=r"0\.02 s"):
        Function(hang).call({})
    assert log == ["cleaned"] * 2


def test_a_thread_past_its_timeout_is_not_repeated_and_its_late_end_is_told(server, go):
    runs, free = [], threading.Event()

    class Bank(Tool):
        @action(timeout=0.02)
        def pay(self) -> str:
            runs.append(free.wait(PATIENCE))
            return "paid"

    server.script(call("pay"), lambda _: free.set() or call("pay"), "Done")
    go(server.agent([Bank()]), "Pay")
    assert runs == [True]
    assert "finished late. Its result: paid" in str(server.requests[-1])


def test_an_action_that_timed_out_may_finish_before_the_program_exits():
    code = """
import time, toolhand
def write(): time.sleep(0.3); print("written")
try: toolhand.Function(toolhand.action(write, timeout=0.01)).call({})
except TimeoutError: print("gave up")
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split("\n")[:2] == ["gave up", "written"]


def test_context_variables_and_data_reach_every_kind_of_tool(server, go):
    user = contextvars.ContextVar("user")

    def plain():
        return [user.get(), current_call().data, current_call().key]

    async def awaited():
        return plain()

    tools = [plain, awaited, Function(observation(plain, parallel=True, timeout=PATIENCE), name="threaded")]
    server.script(*[calls(call("plain"), call("awaited"), call("threaded")), "Done"] * 2)
    user.set("Ada")
    chat = server.agent(tools).conversation()
    outputs = [source.output for _ in range(2) for source in go(chat, "Go", data=7).sources]
    assert [output[:2] for output in outputs] == [["Ada", 7]] * 6
    assert len({output[2] for output in outputs}) == 6
    with pytest.raises(UsageError, match="inside a tool"):
        current_call()


def test_progress_is_heard_while_the_tool_still_runs(server, go):
    heard, events = threading.Event(), []

    def work() -> bool:
        current_call().report("half way")
        return heard.wait(PATIENCE)

    def listen(event):
        events.append(event)
        if isinstance(event, CallProgress):
            heard.set()

    server.script(call("work"), "Done", call("work"), "Done")
    agent = server.agent([work], on_event=listen)
    assert go(agent, "Go").output is True
    for told in (list(events), list(agent.stream("Go").events())):
        about_calls = [type(event) for event in told if hasattr(event, "id")]
        assert about_calls == [CallStarted, CallProgress, CallFinished]


def test_a_listener_that_raises_at_progress_does_not_break_the_tool_off(server):
    def work() -> str:
        current_call().report("half way")
        return "whole"

    server.script(Say(calls=[("work", {})]))
    chat = Agent(
        server.model(), [work], on_event=lambda event: isinstance(event, CallProgress) and 1 / 0
    ).conversation()
    with pytest.raises(ZeroDivisionError):
        chat.run("Go")
    assert chat.messages[-1].content == "whole"


def test_a_quick_function_that_turns_slow_does_not_hold_the_loop(server):
    loop_turned = threading.Event()

    def look(slow: bool) -> bool:
        if slow:
            loop.call_soon_threadsafe(loop_turned.set)
        return slow and loop_turned.wait(10)

    async def main():
        nonlocal loop
        loop = asyncio.get_running_loop()
        return await server.agent([look]).arun("Look")

    loop = None
    server.script(*[call("look", slow=False)] * 5, call("look", slow=True), "Done")
    assert asyncio.run(main()).output is True
