"""Workers as processes, some of which are killed."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest
from programs import free_port
from scripted import Raw, call, calls

from toolhand.temporal import connect, start

PROGRAM = os.path.join(os.path.dirname(sys.executable), "toolhand")
APP = """
import asyncio, os, signal, sys, time
from toolhand import Agent, Model, Tool, action, current_call

def note(what, die=False):
    with open("log", "a") as log:
        print(what, os.getpid(), current_call().key, file=log)
    if die and not os.path.exists("died"):
        open("died", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return "ok"

@action
def pay(order: int, die: bool = False, seconds: float = 0) -> str:
    time.sleep(seconds)
    return note(f"pay{order}", die)

@action(idempotent=True)
def put(die: bool) -> str:
    return note("put", die)

class Cart(Tool):
    items = 0

    @action
    def add(self) -> int:
        note("add")
        self.items += 1
        return self.items

agent = Agent(Model("test-model", base_url=os.environ["URL"]), [pay, put, Cart()])

async def main(address, queue):
    from toolhand.temporal import connect, make_worker

    async with make_worker(await connect(address), agent, queue=queue, patience=3):
        print("Waiting", file=sys.stderr)
        await asyncio.Event().wait()

if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def launch(server, tmp_path, monkeypatch):
    (tmp_path / "app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("URL", server.url)
    started = []

    def launch(*commands):
        new = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for command in commands]
        started.extend(new)
        for process in new:
            assert any(line.startswith("Waiting") for line in process.stderr)
        return {process.pid: process for process in new}

    yield launch
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def workers(launch, address, queue):
    return launch(*[[sys.executable, "app.py", address, queue]] * 2)


@pytest.fixture
def finish(address, queue):
    """Run to the end. `answer` gives the keywords of `resume` for a pause."""

    async def main(answer=None):
        run = await start(await connect(address), "Go", queue=queue)
        result = await run.result()
        return await run.resume(**answer(result.pending)) if answer else result

    return lambda answer=None: asyncio.run(main(answer))


def logged():
    with open("log") as log:
        return [(what, int(pid), key) for what, pid, key in map(str.split, log)]


def kill(workers, pid):
    workers[pid].kill()
    workers[pid].wait()


def test_when_a_worker_is_killed_between_actions_the_other_finishes(server, workers, finish):
    def kill_and_reply(request):
        kill(workers, logged()[0][1])
        return call("pay", order=2)

    server.script(call("pay", order=1), kill_and_reply)
    server.always = lambda request: "Paid" if len(server.format.results(request)) == 2 else call("pay", order=2)
    assert finish().text == "Paid"
    assert [what for what, _, _ in logged()] == ["pay1", "pay2"]
    assert {pid for _, pid, _ in logged()} == set(workers)


@pytest.mark.parametrize("seconds", [0, 2], ids=["at once", "after some heartbeats"])
def test_an_action_whose_worker_dies_pauses_the_run_and_is_not_repeated(server, workers, finish, seconds):
    def answer(pending):
        assert [(each.arguments["order"], each.reason) for each in pending] == [(2, "unknown_outcome")]
        return {"results": {pending[0].id: "It went through"}}

    fatal = call("pay", order=2, die=True, seconds=seconds)
    server.script(calls(call("pay", order=1), fatal, call("pay", order=3)), "Paid")
    assert finish(answer).text == "Paid"
    assert [what for what, _, _ in logged()] == ["pay1", "pay2", "pay3"]
    assert server.results() == ["ok", "It went through", "ok"]


def test_an_idempotent_action_runs_again_elsewhere_with_the_same_key(server, workers, finish):
    server.script(call("put", die=True), "Put")
    assert finish().text == "Put"
    assert {pid for _, pid, _ in logged()} == set(workers)
    assert len({key for _, _, key in logged()}) == 1


def test_an_object_stays_on_one_worker_and_the_model_hears_if_that_dies(server, workers, finish):
    def reply(request):
        done = len(server.format.results(request))
        if done == 8 and workers[pid := logged()[0][1]].poll() is None:
            kill(workers, pid)
            return Raw(None)
        return "Done" if done == 11 else calls(*[call("add")] * (1 if done == 10 else 2))

    server.always = reply
    assert finish().text == "Done"
    results = server.results()
    assert results[:8] + results[10:] == [*"12345678", "1"]
    assert "state is gone" in results[8]
    assert results[9].startswith("Not run")


@pytest.mark.parametrize("source", ["app.py:agent", "app.py:pay"])
def test_the_command_serves_an_agent_or_functions_until_it_is_told_to_stop(
    server, launch, address, queue, finish, source
):
    options = [] if source == "app.py:agent" else ["-m", "m", "--base-url", server.url, "--system", "Be brief."]
    [process] = launch([PROGRAM, "worker", source, "--address", address, "--queue", queue, *options]).values()
    server.script(call("pay", order=1), "Paid")
    assert finish().text == "Paid"
    assert server.requests[0]["messages"][0]["content"] == ("Be brief." if options else "Go")
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0


@pytest.mark.parametrize(("options", "words"), [([], "Could not reach Temporal"), (["-m", "m"], "Leave out --model")])
def test_the_command_says_why_it_cannot_start(launch, options, words):
    command = [PROGRAM, "worker", "app.py:agent", "--address", f"127.0.0.1:{free_port()}", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode
    assert done.stderr.startswith("Error: ")
    assert words in done.stderr


def test_without_the_extra_the_error_says_how_to_install_it():
    code = "import sys; sys.modules['temporalio'] = None; import toolhand.temporal"
    assert (
        'pip install ".[temporal]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
