"""Real runs with random calls and failures, stopped at random moments."""

import asyncio
import time

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scripted import Say

from toolhand import LimitError, Tool, action, observation

NAMES = ["write", "write_later", "read", "fetch", "scan"]
TURNS = st.lists(st.lists(st.tuples(st.sampled_from(NAMES), st.integers(0, 5)), min_size=1, max_size=4), max_size=3)


class World(Tool):
    def __init__(self):
        self.log = []

    def _work(self, number, fails):
        self.log.append(number)
        time.sleep(0.0005)
        self.log.append(number)
        return 1 / (not fails)

    @action
    def write(self, number: int, fails: bool):
        return self._work(number, fails)

    @action
    async def write_later(self, number: int, fails: bool):
        await asyncio.sleep(0)
        return self._work(number, fails)

    @observation
    def read(self, number: int, fails: bool):
        return self._work(number, fails)

    @observation
    async def fetch(self, number: int, fails: bool):
        await asyncio.sleep(0.001)
        return self._work(number, fails)

    @observation(parallel=True)
    def scan(self, number: int, fails: bool):
        return self._work(number, fails)


def leave(chat, after):
    with chat.stream("Go") as stream:
        for _ in zip(range(after), stream.events(), strict=False):
            pass


def cancel(chat, after):
    async def read():
        count = 0
        async for _ in chat.astream("Go").events():
            if (count := count + 1) == after:
                asyncio.get_running_loop().call_later(0.0002, asyncio.current_task().cancel)

    async def main():
        [outcome] = await asyncio.gather(read(), return_exceptions=True)
        if isinstance(outcome, Exception):
            raise outcome

    asyncio.run(main())


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(TURNS, st.sampled_from([leave, cancel]), st.integers(1, 20))
def test_a_stopped_run_leaves_a_true_history_and_no_action_runs_twice_or_out_of_order(server, turns, stop, after):
    numbers = iter(range(99))
    says = [Say(calls=[(name, {"number": next(numbers), "fails": n == 5}) for name, n in turn]) for turn in turns]

    def reply(request):
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        return says[turn] if turn < len(says) and request["messages"][-1]["content"] != "Next" else "Done"

    server.always = reply
    with World() as world:
        chat = server.agent([world]).conversation()
        try:
            stop(chat, after)
        except LimitError:
            assert len(turns) == 3
    # Closing has waited for whatever was still running.
    made = {c.id: c.arguments["number"] for m in chat.messages if m.role == "assistant" for c in m.calls}
    results = [message for message in chat.messages if message.role == "tool"]
    assert [result.call_id for result in results] == list(made)
    actions = [result for result in results if result.name.startswith("write")]
    for result in actions:
        if result.status != "cut_off":
            assert world.log.count(made[result.call_id]) == (2 if result.status in ("ok", "failed") else 0)
    for say in says:
        for name, arguments in say.calls:
            if name.startswith("write") and (number := arguments["number"]) in world.log:
                at = world.log.index(number)
                assert number in made.values()
                assert all(other < number for other in world.log[:at])
                assert all(other > number for other in world.log[at + 2 :])
    assert server.agent().conversation(messages=chat.messages).run("Next").text == "Done"
