"""Runs on a real Temporal server, with a worker in this process."""

import asyncio
import base64
import json
import os
import threading
from contextlib import suppress
from dataclasses import dataclass

import pytest
from programs import free_port
from scripted import Handler, Raw, call, calls
from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, Interceptor, Replayer

from toolhand import (
    Agent,
    Conflict,
    Function,
    Image,
    LimitError,
    ModelError,
    StoreError,
    Tool,
    ToolhandError,
    UsageError,
    action,
    current_call,
    observation,
)
from toolhand.temporal import WORKFLOWS, RemoteRun, connect, make_worker, start


def add(a: int, b: int) -> int:
    return a + b


def refunds():
    paid = []

    @action(confirm=True)
    def refund(order: int, note: str = "") -> str:
        paid.append(order)
        return "Refunded"

    return refund, paid


async def histories(client, id):
    found, run_id = [], None
    while True:
        found.insert(0, await client.get_workflow_handle(id, run_id=run_id).fetch_history())
        if not (run_id := found[0].events[0].workflow_execution_started_event_attributes.continued_execution_run_id):
            return found


def test_a_run_is_what_it_would_be_in_one_process_and_its_history_replays(server, serving, queue):
    script = [call("add", a="two"), calls(call("ADD", a="2", b=3), call("nothing")), "", "It is 5."]
    server.script(*script, *script)
    agent = Agent(server.model(api_key="sk-not-for-history"), [add], system_prompt="Be brief.", max_calls=2)
    chat = agent.conversation()
    local = chat.run("Add")

    async def main():
        async with serving(agent) as client:
            run = await start(client, "Add", queue=queue)
            events = [type(event).__name__ async for event in run.events()]
            with pytest.raises(Conflict, match="exists already"):
                await start(client, "Again", id=run.id, queue=queue)
        [history] = await histories(client, run.id)
        await Replayer(workflows=WORKFLOWS).replay_workflow(history)
        assert not any(b"sk-not" in event.SerializeToString() for event in history.events)
        return run, events, await RemoteRun(client, run.id).result()  # with no worker left

    run, events, result = asyncio.run(main())
    assert server.requests[4:] == server.requests[:4]
    assert (result.text, result.output, result.usage, result.sources) == ("It is 5.", 5, local.usage, local.sources)
    assert run.messages == chat.messages
    assert events[:4] == ["RunStarted", "ReplyReceived", "CallStarted", "CallFinished"]
    assert events[-2:] == ["ReplyReceived", "RunFinished"]


def test_of_many_who_approve_at_once_one_pays_and_a_denial_is_told(server, serving, queue):
    refund, paid = refunds()
    note = "long " * 100
    server.script(calls(call("refund", order=1, note=note), call("refund", order=2), call("refund", order=3)), "Done")

    async def main():
        async with serving(server.agent([refund])) as client:
            run = await start(client, "Refund", queue=queue)
            paused = await run.result()
            with pytest.raises(UsageError, match=rf"await RemoteRun\(client, '{run.id}'\)\.resume"):
                print(paused.text)
            one, two, three = paused.pending
            assert (one.name, one.arguments, paid) == ("refund", {"order": 1, "note": note}, [])
            with pytest.raises(UsageError, match="No call 'other' is pending"):
                await run.resume(approve=[one, "other"])
            answers = [RemoteRun(client, run.id).resume(approve=one) for _ in range(4)]
            ends = await asyncio.gather(*answers, return_exceptions=True)
            assert [end.pending for end in ends if not isinstance(end, Conflict)] == [[two, three]]
            result = await run.resume(deny=two, results={three.id: {"by": "hand"}})
            assert (result.text, result.output) == ("Done", {"by": "hand"})
            with pytest.raises(Conflict, match="answered already"):
                await run.resume(approve=two)

    asyncio.run(main())
    assert paid == [1]
    assert "denied" in server.results()[1]


def test_an_approve_function_answers_on_the_worker(server, remotely):
    refund, paid = refunds()
    server.script(calls(call("refund", order=1), call("refund", order=2)), "Done")
    assert remotely(server.agent([refund], approve=lambda pending: pending.arguments["order"] == 1)).text == "Done"
    assert paid == [1]


def test_observations_overlap_and_each_call_has_its_own_key(server, remotely):
    meeting = threading.Barrier(3, timeout=30)

    @observation(parallel=True)
    def meet() -> str:
        meeting.wait()
        return current_call().key

    server.script(calls(*[call("meet")] * 3), "Met")
    assert len({source.output for source in remotely(server.agent([meet])).sources}) == 3


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(("options", "output"), [({}, {"x": 1}), ({"output_type": Point}, Point(1))])
def test_an_answer_is_sent_back_until_it_fits_its_type(server, remotely, options, output):
    server.script("Somewhere", '{"x": 1}')
    assert remotely(server.agent(output_type=Point), **options).output == output
    assert "does not fit" in server.requests[-1]["messages"][-1]["content"]


def test_errors_come_back_as_toolhands_own_and_temporal_adds_no_retries(server, remotely):
    busy = Raw({"error": {"message": "Busy"}}, 503, {"retry-after": "0"})
    server.script(call("add", a=1, b=1), busy, busy, busy)
    with pytest.raises(ModelError, match="Busy") as caught:
        remotely(server.agent([add]))
    assert (caught.value.status, caught.value.result.output, len(server.requests)) == (503, 2, 4)
    server.script(call("add", a=1, b=1), call("add", a=2, b=2))
    with pytest.raises(LimitError, match="max_calls=1"):
        remotely(server.agent([add]), max_calls=1)


def test_an_action_that_timed_out_is_not_repeated_and_its_late_result_is_told(server, remotely):
    release, starts = threading.Event(), []

    @action(timeout=0.1)
    def send() -> str:
        starts.append(1)
        release.wait(30)
        return "Sent"

    server.script(call("send"), lambda _: release.set() or call("send"), "Done")
    remotely(server.agent([send]))
    assert starts == [1]
    assert "timed out" in server.results()[0]
    assert "finished late. Its result: Sent" in server.requests[-1]["messages"][-1]["content"]


def test_cancelling_stops_a_running_tool_and_leaves_the_truth(server, serving, queue):
    async def main():
        began = asyncio.Event()

        async def wait() -> None:
            began.set()
            await asyncio.Event().wait()

        server.script(calls(call("wait"), call("add", a=1, b=1)))
        async with serving(server.agent([wait, add])) as client:
            run = await start(client, "Wait", queue=queue)
            await began.wait()
            await run.cancel()
            with pytest.raises(ToolhandError, match="was cancelled"):
                await run.result()
            await run.cancel()
            assert [message.status for message in run.messages[2:]] == ["cut_off", "skipped"]
            assert "was interrupted" in run.messages[2].content

    asyncio.run(main())


def test_a_nested_agent_runs_unless_it_could_pause(server, remotely):
    server.script(call("helper", prompt="Add"), call("add", a=1, b=2), "3", "It is 3.")
    result = remotely(server.agent([server.agent([add]).as_tool("helper", "Adds.")]))
    assert (result.text, result.usage.requests) == ("It is 3.", 4)
    middle = server.agent([server.agent([refunds()[0]]).as_tool("clerk", "Refunds.")])
    with pytest.raises(UsageError, match="clerk can pause"):
        make_worker(None, server.agent([middle.as_tool("office", "Delegates.")]))


def test_a_server_that_is_down_and_names_that_are_wrong_are_clear_errors(address):
    async def main():
        with pytest.raises(StoreError, match="Could not reach Temporal"):
            await connect(f"127.0.0.1:{free_port()}")
        with pytest.raises(UsageError, match="no namespace 'other'"):
            await connect(address, namespace="other")
        with pytest.raises(UsageError, match="no run 'nothing'"):
            await RemoteRun(await connect(address), "nothing").result()

    asyncio.run(main())


def test_prompts_arguments_images_and_answers_may_be_larger_than_a_payload(server, remotely):
    text, picture = os.urandom(1_500_000).hex(), Image(b"\x89PNG" + os.urandom(3_000_000))

    def draw(words: str) -> list:
        return [words == text, picture]

    server.script(call("draw", words=text), text)
    assert remotely(server.agent([draw]), [text, picture]).text == text
    assert server.results()[0].startswith("[true,")
    assert json.dumps(server.requests[-1]).count(base64.b64encode(picture.data).decode()) == 2


def test_a_part_is_kept_until_its_run_has_ended(server, serving, queue):
    refund, _ = refunds()
    server.script(call("refund", order=1))

    async def main():
        async with serving(server.agent([refund])) as client:
            run = await start(client, "Refund", queue=queue)
            await run.result()
            kept, freed = [
                await client.start_workflow("toolhand.part", args=[b"", owner], id=f"{owner}/part", task_queue=queue)
                for owner in (run.id, "gone")
            ]
            await freed.result()
            async for event in kept.fetch_history_events(wait_new_event=True):
                assert not event.HasField("workflow_execution_completed_event_attributes")
                if event.HasField("timer_started_event_attributes"):
                    break

    asyncio.run(main())


@pytest.mark.timeout(600)
def test_300_turns_with_results_of_1_mb_stay_within_temporals_limits(server, serving, queue):
    class Counting(Handler):
        """Parsing 300 requests of up to 15 MB would take most of the test's time."""

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            turn = len(sizes)
            sizes.append(len(body))
            assert not turn or f"page {turn - 1}".encode() in body[-200:]
            reply = call("read", page=turn) if turn < 301 else call("nothing")
            self._send_whole(Raw(server.format.body(reply, {"messages": range(turn)})))

    @observation
    def read(page: int) -> str:
        return f"{filler}page {page}"

    filler, sizes, server.RequestHandlerClass = "word " * 200_000, [], Counting

    async def main():
        async with serving(server.agent([read], max_calls=300)) as client:
            run = await start(client, "Read", queue=queue)
            with pytest.raises(LimitError, match="1 more after 300") as caught:  # the count outlasts each history
                await run.result()
            found = await histories(client, run.id)
            for history in found[1], found[-1]:
                await Replayer(workflows=WORKFLOWS).replay_workflow(history)
            return caught.value.result, found

    result, found = asyncio.run(main())
    assert all(source.output == f"{filler}page {page}" for page, source in enumerate(result.sources))
    assert (len(result.sources), len(sizes)) == (300, 301)
    assert sizes[-1] > 300 * 50_000
    weights = [[event.ByteSize() for event in history.events] for history in found]
    assert len(weights) > 2
    assert max(map(len, weights)) < 10_240  # where the server starts to warn
    assert max(map(sum, weights)) < 10 * 2**20
    assert max(map(max, weights)) < 512 * 1024
    assert sum(map(sum, weights)) < 300 * 120_000


def test_an_approved_call_is_not_run_by_a_worker_whose_tool_has_changed(server, serving, queue):
    refund, paid = refunds()
    server.script(call("refund", order=1), "Not done")

    def changed(order: int, cents: int = 100) -> None:
        paid.append(order)

    async def main():
        async with serving(server.agent([refund])) as client:
            run = await start(client, "Refund", queue=queue)
            paused = await run.result()
        async with serving(server.agent([Function(changed, name="refund")])):
            await run.resume(approve=paused.pending)

    asyncio.run(main())
    assert (paid, server.results()) == ([], ["Not run. This tool has changed since the run began."])


class Thawing(Interceptor):
    """The first call reaches the worker's code only at `thaw`, as if the process had been frozen until then."""

    def __init__(self):
        self.calls, self.thaw, self.over = 0, asyncio.Event(), asyncio.Event()

    def intercept_activity(self, next):
        class Held(ActivityInboundInterceptor):
            async def execute_activity(_, input):
                self.calls += (is_call := activity.info().activity_type == "toolhand.call")
                if not (is_call and self.calls == 1):
                    return await next.execute_activity(input)
                while not self.thaw.is_set():
                    with suppress(asyncio.CancelledError):  # a frozen process hears of no cancellation
                        await self.thaw.wait()
                try:
                    return await next.execute_activity(input)
                finally:
                    self.over.set()

        return Held(next)


def test_an_action_that_a_frozen_worker_never_began_is_handed_on_and_not_repeated_when_it_thaws(server, serving, queue):
    paid = []

    class Till(Tool):
        @action
        def pay(self) -> None:
            paid.append(1)

    server.script(call("pay"), call("refund", order=1), "Paid")

    async def main():
        frozen = Thawing()
        async with serving(server.agent([Till(), refunds()[0]]), patience=2, interceptors=[frozen]) as client:
            run = await start(client, "Pay", queue=queue)
            [pending] = (await run.result()).pending
            assert (pending.name, paid) == ("refund", [1])
            frozen.thaw.set()
            await frozen.over.wait()
            assert (await run.resume(deny=pending)).text == "Paid"

    asyncio.run(main())
    assert paid == [1]


@pytest.mark.parametrize(("of_agent", "of_run"), [(20, None), (1000, 20)])
def test_a_run_stops_at_max_tokens(server, remotely, of_agent, of_run):
    server.always = call("add", a=1, b=1)
    with pytest.raises(LimitError, match="used 30 tokens, and max_tokens=20"):
        remotely(server.agent([add], max_tokens=of_agent), max_tokens=of_run)


def test_a_large_result_is_cut_and_a_full_window_ends_the_run_with_its_work(server, remotely):
    def read() -> str:
        return "word " * 20_000

    full = {"error": {"message": "This model's maximum context length is 8192", "code": "context_length_exceeded"}}
    server.script(call("read"), Raw(full, 400))
    with pytest.raises(ModelError) as caught:
        remotely(server.agent([read]))
    assert (caught.value.kind, caught.value.result.output, len(server.requests)) == ("context", read(), 2)
    assert "[Cut: the result has 100,000 characters" in server.results()[0]
    assert [tool["function"]["name"] for tool in server.requests[1]["tools"]] == ["read"]


def test_the_results_of_one_wide_turn_do_not_fill_its_history(server, serving, queue):
    @observation(parallel=True)
    def read(page: int) -> str:
        return f"{page:45000}"

    server.script(calls(*[call("read", page=page) for page in range(100)]), "Read")

    async def main():
        async with serving(server.agent([read]), patience=60) as client:
            run = await start(client, "Read", queue=queue)
            return await run.result(), await histories(client, run.id)

    result, found = asyncio.run(main())
    assert [source.output for source in result.sources] == server.results() == [*map(read, range(100))]
    assert sum(event.ByteSize() for history in found for event in history.events) < 2**20


def test_the_key_for_one_server_is_not_sent_to_another(address, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("TEMPORAL_API_KEY", "for-the-first")
    monkeypatch.setenv("TEMPORAL_TLS", "false")
    assert asyncio.run(connect(address)).api_key is None
    monkeypatch.setenv("TEMPORAL_ADDRESS", address)
    assert asyncio.run(connect(address)).api_key == "for-the-first"


def test_an_agent_that_writes_programs_is_refused(server):
    with pytest.raises(UsageError, match="does not run on Temporal"):
        make_worker(None, server.agent([add], protocol="code"))
