"""Code mode: programs in the real sandbox."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import date, timedelta

import pandas as pd
import pytest
from scripted import call, calls
from windowed import tool_names

from toolhand import Function, LimitError, action, current_call, observation
from toolhand.events import CallFinished, CallStarted


@dataclass
class Order:
    total: int
    late: bool
    due: date


@observation
def look_up(id: int) -> Order:
    """Find an order."""
    return Order(id * 10, id % 5 == 0, date(2031, 5, 17))


def program(*lines):
    return call("run_code", code="\n".join(lines))


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(amount: int) -> str:
        if amount < 0:
            raise ValueError("negative")
        paid.append(amount)
        return f"paid {amount}"

    return pay


TOTAL = program("orders = [look_up(id) for id in range(50)]", "sum(o['total'] for o in orders if o['late'])")


def test_fifty_calls_take_two_requests(vendor, go):
    vendor.script(TOTAL, "2250")
    result = go(vendor.agent([look_up], protocol="code"), "Total the late orders")
    assert (vendor.results(), result.usage.requests) == (["2250"], 2)
    assert [source.output for source in result.sources] == [look_up(id) for id in range(50)]
    assert tool_names(vendor.requests[0]) == ["run_code"]
    assert all(word in json.dumps(vendor.requests[0]) for word in ("def look_up(id: int)", "Find an order.", "due"))


def test_a_program_sends_under_a_tenth_of_the_bytes_of_one_call_a_turn(server):
    server.script(TOTAL, "2250", *[call("look_up", id=id) for id in range(50)], "2250")
    for protocol in ("code", "auto"):
        server.agent([look_up], protocol=protocol).run("Total the late orders")
    sizes = [len(json.dumps(request)) for request in server.requests]
    assert sum(sizes[:2]) < sum(sizes[2:]) / 10


def test_calls_inside_have_events_keys_and_the_callers_data(server):
    events = []

    def who() -> list:
        return [current_call().key, current_call().data]

    server.script(calls(program("print(who() != who())", "who()[1]"), program("who()[1]")), "Done")
    result = server.agent([who], protocol="code", on_event=events.append).run("Go", data="ada")
    assert (server.results(), len({source.output[0] for source in result.sources})) == (["True\nada", "ada"], 4)
    assert [e.name for e in events if isinstance(e, CallStarted)] == ["run_code", *["who"] * 3, "run_code", "who"]
    assert [e.source.name for e in events if isinstance(e, CallFinished)] == [
        *["who"] * 3,
        "run_code",
        "who",
        "run_code",
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("pay(-1)", "ValueError: negative"),
        ("pay('many')", "expected an integer"),
        ("pay(1, 2)", "takes 1 arguments"),
        ("pay(1, amount=2)", "given twice"),
        ("refund(1)", "'refund' is not defined"),
    ],
)
def test_an_error_goes_back_with_its_line_and_the_calls_that_ran(server, pay, paid, line, words):
    server.script(program("pay(5)", "print('so far')", line, "pay(6)"), program("pay(7)"), "Done")
    chat = server.agent([pay], protocol="code").conversation()
    chat.run("Go")
    told = server.results()[0]
    assert (paid, words in told, "line 3" in told, "pay(amount=5) -> paid 5" in told) == ([5, 7], True, True, True)
    assert told in [message.content for message in chat.messages]


def test_a_failure_that_the_program_catches_is_still_told(server, pay):
    server.script(program("for n in range(-5, 0):", "  try: pay(n)", "  except RuntimeError: pass", "'fine'"), "Done")
    server.agent([pay], protocol="code").run("Go")
    assert server.results()[0].startswith("fine\n[These calls failed:\npay(amount=-5) -> ")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("while True: pass", "TimeoutError"),
        ("x = []\nwhile True: x.append('x' * 10**7 + str(len(x)))", "MemoryError"),
        ("while True: print('x' * 10**5)", "MemoryError"),
        ("def f(): f()\nf()", "RecursionError"),
        ("open(PATH).read()", "PermissionError"),
        ("import pathlib\npathlib.Path(PATH).write_text('')", "PermissionError"),
        ("import os\nos.environ['PATH']", "not supported"),
        ("import socket", "ModuleNotFoundError"),
        ("def f(:", "SyntaxError"),
    ],
)
def test_a_program_that_oversteps_is_stopped_and_the_next_runs(server, tmp_path, code, words):
    (path := tmp_path / "private.txt").write_text("private")
    server.script(program(code.replace("(PATH)", f"({str(path)!r})")), program("6 * 7"), "Done")
    server.agent(protocol="code").run("Go")
    assert (words in server.results()[0], server.results()[1], path.read_text()) == (True, "42", "private")


def test_max_calls_counts_each_call_inside_and_each_program_with_none(server, pay, paid):
    chat = server.agent([pay], protocol="code", max_calls=3).conversation()
    server.script(program("while True:", "  try: pay(1)", "  except Exception: pass"))
    with pytest.raises(LimitError, match="max_calls=3"):
        chat.run("Go")
    assert (paid, chat.messages[-1].content.count("paid 1")) == ([1, 1, 1], 3)
    server.always = lambda request: program(str(len(request["messages"])))
    with pytest.raises(LimitError, match="max_calls=3"):
        chat.run("Again")


@pytest.mark.parametrize("stored", [False, True])
def test_a_paused_program_goes_on_with_the_same_values_and_repeats_no_call(server, pay, paid, tmp_path, stored):
    looked = []

    def look(id: int) -> Order:
        looked.append(id)
        return look_up(id)

    def agent():
        store = tmp_path / "agent.db" if stored else None
        return server.agent([look, action(pay, confirm=True)], protocol="code", store=store)

    lines = ["import random, time", "for id in (1, 2):", "  o = look(id)"]
    server.script(
        program(*lines, "  pay(o['total'] + random.randrange(10**9) + time.time_ns() % 10**9)", "o['due']"), "Done"
    )
    chat = agent().conversation("a")
    result, shown = chat.run("Go"), []
    while result.status == "paused":
        shown += [each.arguments["amount"] for each in result.pending]
        result = (agent().conversation("a") if stored else chat).resume(approve=result.pending)
    assert (looked, paid, len(paid), server.results()) == ([1, 2], shown, 2, ["2031-05-17"])
    assert [source.name for source in result.sources] == ["look", "pay", "look", "pay"]


KILLED = """
import os, sys
from toolhand import Agent, Model

def pay(amount: int) -> int:
    print(amount, flush=True)
    return os._exit(9) if amount == 2 else amount

Agent(Model("m", base_url=sys.argv[1]), [pay], protocol="code", store=sys.argv[2]).conversation("a").run("Go")
"""


def test_after_a_crash_inside_a_program_the_unknown_call_waits_for_an_answer(server, tmp_path):
    def pay(amount: int) -> int:
        return amount * 100

    server.script(program("[pay(1), pay(2), pay(3)]"), "Done")
    died = subprocess.run([sys.executable, "-c", KILLED, server.url, tmp_path / "a.db"], capture_output=True, text=True)
    chat = server.agent([pay], protocol="code", store=tmp_path / "a.db").conversation("a")
    [unknown] = chat.resume().pending
    assert (died.stdout.split(), unknown.reason, unknown.arguments) == (["1", "2"], "unknown_outcome", {"amount": 2})
    chat.resume(results={unknown.id: 20})
    assert server.results() == ["[1,20,300]"]


@pytest.mark.parametrize("options", [{"actions": "deny"}, {"actions": "confirm", "approve": lambda _: False}])
def test_a_denial_ends_the_program_whatever_it_catches(server, pay, paid, options):
    server.script(program("look_up(1)", "try: pay(1)", "except Exception: pass", "look_up(2)"), "Done")
    result = server.agent([look_up, pay], protocol="code", **options).run("Go")
    assert (paid, len(result.sources), "line 2, at pay. Not run." in server.results()[0]) == ([], 1, True)


def test_a_new_message_closes_a_paused_program_truthfully(vendor, pay, paid):
    vendor.script(calls(program("look_up(1)", "pay(1)"), program("pay(2)")), "Fine")
    chat = vendor.agent([look_up, pay], protocol="code", actions="confirm").conversation()
    assert chat.run("Go").status == "paused"
    chat.run("Never mind")
    first, second = vendor.results()
    assert (paid, "look_up(id=1)" in first, "pay(" in first, "Not run" in second) == ([], True, False, True)


def test_a_cancelled_task_leaves_a_program_at_once_and_the_chat_usable(server, pay, paid):
    async def main():
        done = asyncio.Event()
        agent = server.agent([pay], protocol="code", on_event=lambda e: isinstance(e, CallFinished) and done.set())
        chat = agent.conversation()
        task = asyncio.create_task(chat.arun("Go"))
        await done.wait()
        task.cancel()
        await asyncio.wait([task])
        return await chat.arun("Well?")

    server.script(program("import time", "pay(1)", "time.sleep(1)", "pay(2)"), "Stopped")
    assert (asyncio.run(main()).text, paid) == ("Stopped", [1])
    assert "pay(amount=1)" in server.results()[0]


def test_objects_pass_through_programs_by_handle_and_large_output_gets_one(server):
    table = pd.DataFrame({"a": range(1000)})

    def same(frame: pd.DataFrame) -> bool:
        return frame is table

    tools = [Function(lambda: {"frame": table}, name="load"), same, Function(lambda: iter(range(30_000)), name="many")]
    first = program("frame = load()['frame']", "[same(frame), frame, sum(many())]")
    search = call("read_value", handle="handle://7", search="99999")
    server.script(first, program("same('handle://2.1')"), program("for n in range(10**5): print(n)"), search, "Done")
    server.agent(tools, protocol="code").run("Go")
    passed, again, large, found = server.results()
    assert (passed, again) == ('[true,"handle://2.1",449985000]', "true")
    assert (large.startswith("handle://7 holds text"), found.endswith(": 99999")) == (True, True)


def test_a_tool_named_like_pythons_own_function_is_not_hidden_by_it(server):
    tools = [Function(lambda values: "ours", name=name) for name in ("sum", "get-it", "run_code")]
    server.script(call("toolhand_run_code", code="[sum([1]), *[f([1]) for f in (sum_, get_it, run_code)]]"), "Done")
    server.agent(tools, protocol="code").run("Go")
    assert (server.results(), "def sum_(" in str(server.requests[0])) == (['[1,"ours","ours","ours"]'], True)


def test_many_tools_are_searched_in_code_mode_too(server):
    tools = [Function(lambda n=n: n, name=f"tool_{n}", description=f"Topic{n}") for n in range(300)]
    server.script(call("search_tools", query="topic250"), program("tool_250() + tool_299()"), "Done")
    server.agent(tools, protocol="code").run("About topic7")
    first, second, _ = (request["messages"][0]["content"] for request in server.requests)
    assert ("def tool_7(" in first, "def tool_250(" in first, "def tool_250(" in second) == (True, False, True)
    assert server.results()[1] == "549"


@pytest.mark.parametrize(
    "code",
    [
        "any(pay(n) for n in (1, 2))",
        "next((n for n in (1, 2) if pay(n)), None)",
        "def attempt(n): return pay(n)\nall(attempt(n) for n in (1, 2))",
        "tries = (pay(n) for n in (1, 2))\nfor paid in tries: break",
    ],
)
def test_a_generator_that_python_might_leave_early_runs_no_action(server, pay, paid, code):
    harmless = "[', '.join(pay(n) for n in (3, 4)), any(look_up(n)['late'] for n in range(len(pay(5))))]"
    server.script(program(code), program(harmless), "Done")
    server.agent([pay, look_up], protocol="code").run("Go")
    assert (paid, "for loop with break" in server.results()[0]) == ([3, 4, 5], True)


@pytest.mark.parametrize("argument", ["range(3)", "{1: 2}.keys()", "[map(str, [1])]", "lambda: 1", "b'\\xff'"])
def test_an_argument_never_arrives_as_a_description_of_itself(server, argument):
    got = []
    server.script(program("append('range(0, 9)')", f"append({argument})"), "Done")
    server.agent([got.append], protocol="code").run("Go")
    assert (got, "not a JSON value" in server.results()[0]) == (["range(0, 9)"], True)


def test_bytes_and_durations_pass_through_a_program_unchanged(server):
    values = [b"abcd"] * 60, timedelta(days=1, seconds=5)

    def take(blobs: list[bytes], span: timedelta, own: timedelta) -> tuple:
        return blobs, span, own

    server.script(program("import datetime", "take(*give(), datetime.timedelta(2))"), "Done")
    result = server.agent([Function(lambda: values, name="give"), take], protocol="code").run("Go")
    assert result.output == (*values, timedelta(2))


def test_a_programs_large_output_outlives_a_restart(server, tmp_path):
    server.script(program("print('word ' * 20_000, 'end')"), "Done", call("read_value", handle="1", search="end"), "Ok")
    for _ in range(2):
        server.agent(protocol="code", store=tmp_path / "agent.db").conversation("a").run("Go")
    assert server.results()[-1].endswith("word  end")


def test_a_failed_program_lists_every_action_but_only_so_many_observations(server, pay):
    server.script(program("for n in range(300): look_up(n) if n != 150 else pay(n)", "1 / 0"), "Done")
    server.agent([look_up, pay], protocol="code", max_calls=300).run("Go")
    told = server.results()[0]
    assert (told.count("look_up(id="), "pay(amount=150)" in told, "199 more" in told) == (100, True, True)


def test_ctrl_c_leaves_a_program_while_it_still_computes(server):
    def interrupt_soon() -> None:
        threading.Timer(0.3, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()

    server.script(program("interrupt_soon()", "while True: pass"))
    with pytest.raises(KeyboardInterrupt) as caught:
        server.agent([interrupt_soon], protocol="code").run("Go")
    assert not [entry for entry in caught.traceback if entry.path.name == "sandbox.py"]
