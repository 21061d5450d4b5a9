"""Large results and real objects."""

import gc
import json
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
from formats.anthropic import AnthropicFormat
from scripted import Server, call, calls
from windowed import tool_names

from toolhand import Function, UsageError, action, observation


@observation
def log() -> str:
    return "".join(f"line {number} of the log\n" for number in range(2_200_000))


class Thing:
    pass


def test_a_huge_text_is_searched_and_paged_in_small_requests(vendor):
    def page(request):
        return call("read_value", handle="handle://1", offset=int(vendor.results()[1].split()[3].rstrip(":")))

    vendor.script(call("log"), call("read_value", handle="handle://1", search="LINE 1100000 "), page, "Found")
    result = vendor.agent([log]).run("Find it")
    preview, found, paged = vendor.results()
    assert len(result.output) > 50_000_000
    assert preview.startswith("handle://1 holds text of 51,688,890 characters")
    assert found.startswith("Line 1100001, ")
    assert paged.startswith("line 1100000 of the log\nline 1100001")
    assert max(len(json.dumps(request)) for request in vendor.requests) < 20_000
    assert [tool_names(request) for request in vendor.requests[:2]] == [["log"], ["log", "read_value"]]


def test_a_frame_goes_from_one_tool_to_the_next_as_the_same_object(server, go):
    table = pd.DataFrame({"id": range(1_000_000), "price": 1.5})

    def load():
        return table

    def describe(frame: pd.DataFrame, others: list[pd.DataFrame], named: dict[str, pd.DataFrame] | None = None) -> bool:
        return frame is others[0] is named["a"] is table

    handle = "handle://1"
    server.script(call("load"), call("describe", frame=handle, others=[handle], named={"a": handle}), "Done")
    assert go(server.agent([load, describe]), "Describe").output is True
    assert "DataFrame of 1,000,000 rows and 2 columns: id (int64), price (float64)" in server.results()[0]
    assert "id,price\n0,1.5\n" in server.results()[0]


def test_objects_inside_a_result_and_large_json_arrive_as_they_are(server):
    thing, rows, grid = Thing(), [{"id": number} for number in range(20_000)], np.zeros((100, 100))

    def make():
        return {"thing": thing, "grid": grid, "blob": b"\xff\x00"}

    def use(thing: Thing, grid: np.ndarray, blob: bytes, rows: list[dict[str, int]], small: np.ndarray):
        return thing, grid, blob, rows, small

    given = {"thing": "handle://1.1", "grid": "handle://1.2", "blob": "handle://1.3", "rows": "handle://2"}
    search = call("read_value", handle="2", search=":19999")
    server.script(calls(call("make"), call("rows")), calls(call("use", **given, small=[1, 2]), search), "Done")
    got = server.agent([make, Function(lambda: rows, name="rows"), use]).run("Go").output
    assert [got[0] is thing, got[1] is grid, got[2], got[3] is rows, list(got[4])] == [
        True,
        True,
        b"\xff\x00",
        True,
        [1, 2],
    ]
    assert server.results()[3].endswith('{"id":19999}')


def test_only_a_whole_handle_of_this_conversation_and_of_the_right_type_is_taken(server):
    def echo(text: str) -> str:
        return text

    agent = server.agent([Function(lambda: Thing(), name="make"), echo], max_attempts=9)
    wrong = [call("echo", text=text) for text in ("handle://1", "handle://7", "see handle://1")]
    server.script(call("make"), *wrong, "Done", call("make"), call("echo", text="handle://1"), "Done")
    chat = agent.conversation()
    _, misfit, unknown, quoted = chat.run("Go").sources
    assert ("expected a string" in misfit.error, "no handle://7" in unknown.error) == (True, True)
    assert quoted.output == "see handle://1"
    assert "no handle://1" in agent.conversation(messages=chat.messages).run("Go").sources[1].error


def test_what_the_program_should_bind_is_still_refused_or_left_out():
    import sqlite3

    def optional(query: str, cache: Thing | None = None): ...
    def bound(connection: sqlite3.Connection): ...

    assert list(Function(optional).parameters["properties"]) == ["query"]
    with pytest.raises(UsageError, match="connection"):
        Function(bound)


def test_text_and_json_outlive_a_restart_and_other_values_are_said_to_be_gone(server, tmp_path):
    values = {"text": "word " * 4_000_000, "rows": list(range(50_000)), "thing": Thing()}

    def agent():
        def size(value) -> int:
            return len(value)

        return server.agent([Function(lambda name: values[name], name="give"), size], store=tmp_path / "agent.db")

    server.script(calls(*[call("give", name=name) for name in values]), "Done")
    agent().conversation("a").run("Give")
    server.script(calls(*[call("size", value=f"handle://{number}") for number in (1, 2, 3)]), "Done")
    text, rows, thing = agent().conversation("a").run("Measure").sources
    assert (text.output, rows.output, "is gone" in thing.error) == (20_000_000, 50_000, True)


def test_memory_is_bounded_and_freed_with_the_conversation(server):
    made = []

    def make():
        made.append(weakref.ref(grid := np.empty(50_000_000)))  # 400 MB that are never touched
        return grid

    server.script(*[call("make"), "Done"] * 4, call("read_value", handle="handle://1"), "Done")
    chat = server.agent([make]).conversation()
    for _ in range(4):
        chat.run("Make")
    assert "is gone" in chat.run("Read").sources[0].error
    assert [ref() is not None for ref in made] == [False, False, True, True]
    del chat
    gc.collect()
    assert [ref() for ref in made] == [None] * 4


def test_adding_the_reader_does_not_break_signed_reasoning():
    server = Server(AnthropicFormat(thinking=True))
    server.script(call("big"), call("read_value", handle="handle://1"), call("big"), "Done")
    assert server.agent([Function(lambda: "x" * 60_000, name="big")]).run("Go").usage.requests == 4
    server.stop()
    assert (server.refused, "signature" in json.dumps(server.requests[-1])) == ([], True)


def test_whoever_approves_a_call_sees_the_text_behind_a_handle(server):
    def run_sql(sql: str, on: Thing) -> None: ...

    tools = [Function(lambda: "DROP TABLE a;" * 9000, name="draft"), Function(lambda: Thing(), name="make")]
    server.script(calls(call("draft"), call("make")), call("run_sql", sql="handle://1", on="handle://2"), "Done")
    seen = []
    server.agent([*tools, action(run_sql, confirm=True)], approve=lambda each: seen.append(each.arguments)).run("Go")
    assert seen == [{"sql": "DROP TABLE a;" * 9000, "on": "handle://2"}]


def test_a_value_is_read_as_an_action_has_left_it(server):
    def double(frame: pd.DataFrame) -> None:
        frame["a"] *= 2

    read, change = call("read_value", handle="handle://1"), call("double", frame="handle://1")
    server.script(call("load"), calls(read, change, read, change), read, "Done")
    server.agent([Function(lambda: pd.DataFrame({"a": [3]}), name="load"), double]).run("Go")
    assert [text.split()[1] for text in server.results()[1::2]] == ["3", "6", "12"]


class Unspeakable:
    def __str__(self):
        raise ValueError


@pytest.mark.parametrize("value", [pd.DataFrame({"a": [1]}).groupby("a"), Unspeakable(), range(10**30)])
def test_a_value_with_no_preview_or_no_length_is_still_handed_on(server, value):
    server.script(call("give"), call("take", given="handle://1"), "Done")
    tools = [Function(lambda: value, name="give"), Function(lambda given: given is value, name="take")]
    assert server.agent(tools).run("Go").output is True


def test_an_iterator_that_has_been_read_is_the_output_as_a_list(server):
    server.script(call("give"), "Done")
    assert server.agent([Function(lambda: map(str, [1, 2]), name="give")]).run("Go").output == ["1", "2"]


def test_a_handle_never_names_another_value_across_a_nested_agent(server):
    make, take = Function(lambda: Thing(), name="make"), Function(lambda given: given, name="take")
    helper = server.agent([make, take]).as_tool("helper", "Helps.")
    inner = [call("make"), call("take", given="handle://1"), "Not handle://1 but handle://2."]
    server.script(call("make"), call("helper", prompt="Look at handle://1"), *inner, "Done")
    answer = server.agent([make, helper]).run("Go").output
    assert "There is no handle://1" in server.results(-2)[-1]
    assert ("handle://1" in answer, "handle://2" in answer) == (True, False)


KILLED = """
import os, sys
from toolhand import Agent, Function, Model

tools = [Function(lambda: object(), name="make"), Function(lambda given: os._exit(9), name="send")]
Agent(Model("m", base_url=sys.argv[1]), tools, store=sys.argv[2]).conversation("a").run("Go")
"""


def test_an_action_that_may_have_run_is_not_said_not_to_have_when_its_value_is_gone(server, tmp_path):
    server.script(call("make"), call("send", given="handle://1"), "Done")
    subprocess.run([sys.executable, "-c", KILLED, server.url, tmp_path / "a.db"], check=False)
    tools = [Function(lambda: object(), name="make"), Function(lambda given: None, name="send")]
    chat = server.agent(tools, store=tmp_path / "a.db").conversation("a")
    chat.resume(approve=chat.pending)
    assert ("may or may not have taken effect" in server.results()[1], "is gone" in server.results()[1]) == (True, True)
