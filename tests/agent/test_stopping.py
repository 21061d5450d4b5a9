import asyncio
import threading

import pytest
from scripted import Raw, call, calls, sse

from toolhand import Function, ModelError, events, observation


class Till:
    """An action that blocks until the test lets it go."""

    def __init__(self):
        self.entered, self.go, self.left = threading.Event(), threading.Event(), threading.Event()
        self.paid = []

    def pay(self, amount: int) -> str:
        self.entered.set()
        self.go.wait(30)
        self.paid.append(amount)
        self.left.set()
        return f"receipt {amount}"


async def cancel_when(event, awaitable):
    task = asyncio.ensure_future(awaitable)
    await asyncio.to_thread(event.wait, 30)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def statuses(chat):
    return [m.status for m in chat.messages if m.role == "tool"]


def test_ctrl_c_in_a_tool_leaves_a_true_history(server):
    def first():
        return "done"

    def second():
        raise KeyboardInterrupt

    server.script(calls(call("first"), call("second"), call("first")), "Fine.")
    chat = server.agent([first, second]).conversation()
    with pytest.raises(KeyboardInterrupt):
        chat.run("Go")
    assert statuses(chat) == ["ok", "cut_off", "skipped"]
    assert chat.run("And?").text == "Fine."


def test_a_cancelled_action_that_finishes_late_is_recorded_as_such(server):
    till = Till()
    server.script(call("pay", amount=1), "Fine.")
    chat = server.agent([till.pay]).conversation()
    asyncio.run(cancel_when(till.entered, chat.arun("Pay")))
    assert statuses(chat) == ["cut_off"]
    till.go.set()
    while statuses(chat) == ["cut_off"]:
        till.left.wait(0.01)
    chat.run("Well?")
    assert server.results() == ["The call was cut off, but finished late. Its result: receipt 1"]


def test_an_action_is_not_repeated_while_its_first_run_is_unaccounted_for(server, go):
    till = Till()

    def pay_again(_):
        threading.Timer(0.05, till.go.set).start()
        return call("pay", amount=1)

    server.script(call("pay", amount=1), pay_again, "Paid once.")
    chat = server.agent([till.pay]).conversation()
    asyncio.run(cancel_when(till.entered, chat.arun("Pay")))
    go(chat, "Pay!")
    assert till.paid == [1]
    assert "receipt 1" in server.requests[-1]["messages"][-1]["content"]


def test_a_cancelled_coroutine_may_clean_up_and_an_async_listener_hears_of_it(server):
    entered, log = threading.Event(), []

    async def work():
        try:
            entered.set()
            await asyncio.sleep(30)
        finally:
            await asyncio.sleep(0.02)
            log.append("rolled back")

    async def listen(event):
        log.append(type(event).__name__)

    server.script(call("work"))
    chat = server.agent([work], on_event=listen).conversation()
    asyncio.run(cancel_when(entered, chat.arun("Go")))
    assert log[-3:] == ["rolled back", "CallFinished", "RunFailed"]
    assert statuses(chat) == ["cut_off"]


def test_leaving_at_call_started_means_that_the_call_never_ran(server):
    till = Till()
    server.script(call("pay", amount=1))
    for event in server.agent([till.pay]).stream("Pay").events():
        if isinstance(event, events.CallStarted):
            break
    assert not till.entered.is_set()


def test_leaving_an_async_stream_frees_the_conversation_at_once(server):
    async def main():
        async for _ in chat.astream("One"):
            break
        return await chat.arun("Two")

    def first_words():
        yield sse({"choices": [{"delta": {"content": "Once upon"}}]})

    server.script(Raw(first_words()), "Fine.")
    chat = server.agent().conversation()
    assert asyncio.run(main()).text == "Fine."
    assert chat.messages[1].content == "Once upon\n[This reply was cut off here.]"


def test_an_answer_that_the_reader_saw_whole_stays_in_the_history(server):
    server.script("Hello.")
    chat = server.agent().conversation()
    for event in chat.stream("Hi").events():
        if isinstance(event, events.ReplyReceived):
            break
    assert [m.content for m in chat.messages] == ["Hi", "Hello."]


def test_another_task_can_close_a_stream_that_waits_for_the_server(server):
    asked, over = threading.Event(), threading.Event()
    server.script(lambda _: (asked.set(), over.wait(30), "Late.")[-1], "Fine.")
    chat = server.agent().conversation()

    async def main():
        stream = chat.astream("One")

        async def read():
            return [piece async for piece in stream]

        reader = asyncio.create_task(read())
        await asyncio.to_thread(asked.wait, 30)
        await stream.aclose()
        return await reader, (await chat.arun("Two")).text

    assert asyncio.run(main()) == ([], "Fine.")
    over.set()


def test_a_listeners_model_error_is_not_taken_for_the_servers(server):
    def listen(event):
        if isinstance(event, events.TextDelta):
            raise ModelError("Mine.")

    server.script("Hello.")
    with pytest.raises(ModelError, match="Mine"):
        list(server.agent(on_event=listen).stream("Go"))
    assert len(server.requests) == 1


def test_blocking_calls_nested_in_async_tools_do_not_deadlock(server):
    async def leaf():
        return 1

    def branch():
        return Function(leaf).call({})

    async def root():
        return server.agent([observation(branch, parallel=True)]).run("Go").text

    server.script(call("root"), calls(call("branch"), call("branch")), "Inner.", "Outer.")
    assert server.agent([root]).run("Go").output == "Inner."


def test_a_stream_of_text_shows_no_answer_that_was_sent_back(server):
    server.script("Nope.", "[1, 2]")
    assert list(server.agent(output_type=list[int]).stream("Go")) == ["[1, 2]"]


def test_an_action_that_is_cancelled_before_its_run_is_cut_off_and_not_failed(server):
    async def pay():
        asyncio.current_task().cancel()  # as a loop that ends does, to its tasks in any order
        await asyncio.sleep(30)

    server.script(call("pay"), "Unsure")
    chat = server.agent([pay]).conversation()
    asyncio.run(chat.arun("Pay"))
    assert statuses(chat) == ["cut_off"]
    assert "may have taken effect" in server.results()[0]
