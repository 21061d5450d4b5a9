"""Real processes that race for one approval, or die in mid-run."""

import asyncio
import itertools
import os
import random
import signal
import time
from contextlib import ExitStack

import pytest
from scripted import call, calls
from stores.processes import FORK, Watched, child

from toolhand import Conflict, action, current_call, events, observation


def test_eight_processes_approve_one_refund_at_once_and_it_is_paid_once(database, server, tmp_path):
    ledger, barrier, outcomes = tmp_path / "ledger", FORK.Barrier(9), FORK.SimpleQueue()

    @action(confirm=True)
    def refund(order: int):
        with ledger.open("a") as file:
            file.write(f"{order}\n")

    def approver():
        agent = server.agent([refund], store=database)
        for order in range(100):
            barrier.wait(60)
            chat = agent.conversation(str(order))
            try:
                outcomes.put(chat.resume(approve="call_1_0").text)
            except Exception as error:
                outcomes.put("Conflict" if type(error) is Conflict else repr(error))

    server.always = lambda r: "Paid" if r["messages"][1:] else call("refund", order=int(r["messages"][0]["content"]))
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(child(approver))
        agent = stack.enter_context(server.agent([refund], store=database))
        for order in range(100):
            agent.conversation(str(order)).run(str(order))
            barrier.wait(60)
            assert sorted(outcomes.get() for _ in range(8)) == ["Conflict"] * 7 + ["Paid"]
    assert ledger.read_text().split() == [str(order) for order in range(100)]


OUTER = [
    calls(call("look", what="stock"), call("act", what="charge"), call("put", what="label")),
    calls(call("refund", what="refund"), call("clerk", prompt="Inner"), call("look", what="status")),
    call("act", what="close"),
    "All done",
]
INNER = [calls(call("act", what="mail"), call("look", what="inbox")), call("refund", what="voucher"), "did clerk"]
WORK = "ask stock charge label ask refund ask mail inbox ask voucher ask status ask close ask".split()  # noqa: SIM905
ACTIONS = {"charge", "refund", "mail", "voucher", "close"}


def play(request):
    messages = request["messages"]
    return (INNER if messages[0]["content"] == "Inner" else OUTER)[sum(m["role"] == "assistant" for m in messages)]


class Shop:
    """A program that writes each piece of its work in a ledger, and calls `step` wherever it could die."""

    def __init__(self, server, database, folder):
        self.folder, self.step, self.id = folder, lambda: None, None
        self.is_sqlite = database.endswith(".db")

        def act(what: str):
            self.step()
            self.write(what, current_call().key)
            self.step()
            return f"did {what}"

        def tool(name, mark):
            marked = mark(act)
            marked.__name__ = name
            return marked

        def hear(event):
            if isinstance(event, events.RequestStarted) and not event.depth:
                self.write("ask", "-")

        def commit(when, types):
            if when == "after" and {"tool", "assistant"} & set(types):
                self.write("saved", "-")
            self.step()

        tools = [act, tool("look", observation), tool("put", action(idempotent=True))]
        tools.append(tool("refund", action(confirm=True)))
        clerk = server.agent(tools, on_event=hear).as_tool("clerk", "Helps")
        self.agent = server.agent([*tools, clerk], store=Watched(database, commit), on_event=hear)
        server.always = play

    def write(self, what, key):
        with (self.folder / self.id).open("a") as file:
            file.write(f"{what} {key}\n")

    def ledger(self):
        (self.folder / self.id).touch()
        return [tuple(line.split()) for line in (self.folder / self.id).read_text().splitlines()]

    def finish(self, style="sync"):
        """Go on to the end as a person would, who looks in the ledger when an outcome is unknown."""
        chat, unknown = self.agent.conversation(self.id), []

        def do(method, *prompt, **answers):
            if style == "sync":
                return getattr(chat, method)(*prompt, **answers)
            return asyncio.run(getattr(chat, f"a{method}")(*prompt, **answers))

        result = do("resume") if chat.messages else do("run", "Go")
        while result.status == "paused":
            [pending] = result.pending
            what = pending.arguments["what"]
            unknown += [what] * (pending.reason == "unknown_outcome")
            if pending.reason == "unknown_outcome" and what in dict(self.ledger()):
                result = do("resume", results={pending.id: f"did {what}"})
            else:
                result = do("resume", approve=pending)
        return result, unknown

    def recover(self):
        before = self.ledger()
        for tries in itertools.count():
            try:
                result, unknown = self.finish()
                break
            except Conflict:  # Postgres takes a moment to see that a socket has closed
                assert not self.is_sqlite
                assert tries < 1000
                time.sleep(0.01)
        whole = [line for line in self.ledger() if line[0] != "saved"]
        last = sum(line[0] != "saved" for line in before) - 1
        if len(whole) > len(WORK):  # only the work that was under way may be done again
            assert before[-1][0] not in {*ACTIONS, "saved"}
            assert whole.pop(last) == whole[last], "it has the same key"
        assert [what for what, _ in whole] == WORK
        assert len({key for what, key in whole if what != "ask"}) == len(WORK) - WORK.count("ask")
        assert unknown in ([], *([what] for what in ACTIONS & set(WORK[max(last, 0) : last + 2])))
        assert result.text == "All done"
        outputs = [source.output.removeprefix("did ") for source in result.sources]
        assert outputs == ["stock", "charge", "label", "refund", "clerk", "status", "close"]
        return unknown

    def count_steps(self):
        counter = itertools.count()
        self.id, self.step = "whole", lambda: next(counter)
        self.recover()
        self.id, self.step = "warm", lambda: None
        self.finish("async")
        return next(counter)

    def run_until(self, number, then, style):
        counter = itertools.count()
        self.step = lambda: next(counter) == number and then()
        self.finish(style)


@pytest.fixture
def shop(server, database, tmp_path):
    shop = Shop(server, database, tmp_path)
    with shop.agent:
        yield shop


def test_a_kill_at_every_step_repeats_no_action_and_loses_no_result(shop):
    unknown = []
    for number in range(shop.count_steps()):
        shop.id = str(number)
        with child(shop.run_until, number, lambda: os.kill(os.getpid(), signal.SIGKILL), "sync") as process:
            process.join(60)
            assert process.exitcode == -signal.SIGKILL
        unknown += shop.recover()
    # Each is in doubt at four steps: after its start is committed, twice inside it, and before its result is.
    assert sorted(unknown) == sorted([*ACTIONS] * 4)


def test_a_kill_at_random_moments_repeats_no_action_and_loses_no_result(shop):
    steps, dice, unknown = shop.count_steps(), random.Random(6), []
    for number in range(200 if shop.is_sqlite else 40):
        shop.id, reached = str(number), FORK.Semaphore(0)
        with child(shop.run_until, dice.randrange(steps), reached.release, dice.choice(["sync", "async"])):
            assert reached.acquire(timeout=60)
            time.sleep(dice.uniform(0, 0.002))
        unknown += shop.recover()
    assert unknown or not shop.is_sqlite
