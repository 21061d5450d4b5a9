import asyncio
import json
import re
import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
import scripted
from hypothesis import given
from hypothesis import strategies as st
from scripted import Raw

from toolhand import Agent, ModelError, Tool, UsageError, action, observation
from toolhand.testing import (
    Scenario,
    ScriptedModel,
    call,
    propose_scenarios,
    read_scenarios,
    record,
    replay,
    run_scenarios,
    write_scenarios,
)


@observation
def divide(a: float, b: float = 1, day: date | None = None) -> float:
    """Divide a by b."""
    return a / b


@observation
def flag(value: object) -> object:
    return value


def failure(replies, **expected):
    report = run_scenarios([divide, flag], Scenario("Go", **expected), model=ScriptedModel([*replies, "It is Two."]))
    return report.rows[0].trials[0].failure


SIX, EIGHT, ZERO = call(divide, a=6, b=3), call(divide, a=8, b=4), call(divide, a=1, b=0)


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([SIX], {"calls": [SIX], "output": 2, "answer": ["two", "It"], "never": "flag", "check": lambda r: r.output}),
        ([SIX], {"calls": "divide(a=6)"}),
        ([], {"calls": []}),
        ([call("functions.divide", a="6")], {"calls": ["divide(a=6, b=1)"]}),
        ([call(divide, a=1, day="2024-01-02")], {"calls": [call(divide, day=date(2024, 1, 2))]}),
        ([call(divide, wrong=1), SIX], {"calls": [SIX]}),
        ([SIX, EIGHT], {"calls": ["divide", SIX], "match": "any_order"}),
        ([[SIX, EIGHT]], {"calls": [EIGHT], "match": "includes"}),
        ([ZERO], {"raises": ArithmeticError}),
        ([call(divide, a=0.3, b=0.1)], {"output": 3.0}),
        ([call(divide, a=0.3, b=0.1)], {"output": 3}),
        ([ZERO], {"results": {"divide": 7}, "output": 7}),
        ([SIX, "Two", EIGHT], {"before": "Six by three?", "calls": [EIGHT]}),
    ],
)
def test_a_run_that_meets_the_expectations_passes(replies, expected):
    assert failure(replies, **expected) is None


@pytest.mark.parametrize(
    ("text", "found", "not_found"),
    [
        (
            "42",
            ["42", "It is 42.", "$42.00", "41, 42, 43", "41,42,43", "是42个"],
            ["142", "420", "42.05", "0.42", "42,000"],
        ),
        ("4.5", ["4.5.", "4.50"], ["14.5", "4.55", "4.501"]),
        ("order 7", ["Order 7 is late"], ["order 70"]),
        ("café", ["CAFE\u0301"], ["cafe"]),
    ],
)
def test_an_answer_has_a_number_only_whole_and_accents_in_either_form(text, found, not_found):
    assert [said for said in found + not_found if failure([said], answer=text) is None] == found


def test_a_check_passes_by_asserting_or_by_saying_so_and_never_by_default():
    def asserts(result):
        assert "Two" in result.text

    async def never_awaited(result):
        return False

    assert failure([], check=asserts) is failure([], check=lambda r: re.search("Two", r.text)) is None
    assert failure([], check=lambda r: re.search("Three", r.text)) == "the check gave None"
    with pytest.raises(UsageError, match="not an async one"):
        failure([], check=never_awaited)


@pytest.mark.parametrize(("amount", "rate"), [(19.9, 1), ("19.90", 1), (19.91, 0)])
def test_a_decimal_equals_its_number(amount, rate):
    @observation
    def quote(amount: Decimal) -> dict:
        return {"due": [amount]}

    for expected in ({"calls": [call(quote, amount=amount)]}, {"output": {"due": [amount]}}):
        model = ScriptedModel([call(quote, amount="19.90"), "Done."])
        assert run_scenarios(quote, Scenario("Go", **expected), model=model).rate == rate


@pytest.mark.parametrize(
    ("replies", "expected", "why"),
    [
        ([EIGHT], {"calls": [SIX]}, "called divide(a=8, b=4), expected divide(a=6, b=3)"),
        ([], {"calls": "divide"}, "called nothing, expected divide()"),
        ([SIX], {"calls": []}, "expected nothing"),
        ([EIGHT, SIX], {"calls": [SIX, EIGHT]}, "expected"),
        ([SIX, EIGHT], {"calls": [SIX], "match": "any_order"}, "expected"),
        ([SIX], {"calls": [SIX, SIX], "match": "includes"}, "expected"),
        ([call(flag, value=1)], {"calls": "flag(value=true)"}, "expected flag(value=True)"),
        ([SIX], {"never": ["divide"]}, "must never call"),
        ([call(divide, c=1)], {"never": ["divide"]}, "must never call"),
        ([SIX], {"output": 3}, "the output was 2.0, expected 3"),
        ([call(flag, value=10**15 + 1)], {"output": 10**15}, "the output was"),
        ([SIX], {"output": None}, "expected None"),
        ([], {"answer": "three"}, "the answer lacks 'three': 'It is Two.'"),
        ([ZERO, SIX], {}, "divide(a=1, b=0) raised ZeroDivisionError"),
        ([ZERO] * 3, {}, "divide(a=1, b=0) raised ZeroDivisionError"),
        ([ZERO], {"raises": "KeyError"}, "raised ZeroDivisionError"),
        ([SIX], {"raises": "KeyError"}, "no tool raised KeyError"),
        ([], {"check": lambda result: False}, "the check gave False"),
        ([], {"check": lambda result: result.sources[0]}, "the check raised IndexError"),
        ([""] * 3, {}, "LimitError"),
    ],
)
def test_a_run_that_does_not_fails_with_the_reason(replies, expected, why):
    assert why in failure(replies, **expected)


def test_a_report_is_a_table_of_pass_rates():
    model = ScriptedModel([SIX, "2", EIGHT, "2", SIX, "2", "Hi", "Hi", "Hi"])
    report = run_scenarios(divide, [Scenario("6 by 3?", [SIX]), "Hello\x1b[2J"], model=model, times=3)
    assert str(report).splitlines() == [
        "   Passed  Rate  Scenario",
        "      2/3   66%  6 by 3?",
        "                   1x called divide(a=8, b=4), expected divide(a=6, b=3)",
        r"      3/3  100%  Hello\x1b[2J",
        "      5/6   83%  in all, on scripted",
    ]
    assert (bool(report), report.rate) == (False, 5 / 6)
    report.check(min_rate=0.6)
    with pytest.raises(AssertionError, match="2/3"):
        report.check()


def test_a_refused_key_is_an_error_and_not_a_pass_rate(server):
    server.always = Raw({"error": {"message": "bad key"}}, 401)
    with pytest.raises(ModelError, match="bad key"):
        run_scenarios(divide, ["Go"], model=server.model(), times=5)
    assert len(server.requests) == 1


@pytest.fixture
def ran():
    return []


@pytest.fixture
def refund(ran):
    def refund(order: int) -> str:
        ran.append(order)
        return "Refunded."

    return refund


@pytest.mark.parametrize("form", ["unmarked", "confirm", "async", "code", "agent", "nested", "nested observation"])
def test_an_action_really_runs_only_when_actions_are_allowed(form, refund, ran, tmp_path):
    async def later(order: int) -> str:
        return refund(order)

    def run(**options):
        script, tools = [call("refund", order=7), "Done"], refund
        if form == "confirm":
            tools = action(confirm=True)(refund)
            options |= {"approve": lambda _: True} if options else {}
        elif form == "async":
            script[0], tools = call("later", order=7), later
        elif form == "code":
            script[0], options["protocol"] = call("run_code", code="refund(7)"), "code"
        elif form == "agent":
            tools = Agent(ScriptedModel([]), [refund], store=tmp_path / "agent.db")
        elif form.startswith("nested"):
            clerk = Agent(ScriptedModel(script), [refund]).as_tool("clerk", "Refunds")
            script, tools = [call("clerk", prompt="Go"), "Done"], observation(clerk) if "obs" in form else clerk
        report = run_scenarios(tools, ["Refund 7"], model=ScriptedModel(script), **options)
        assert form != "agent" or (tools.conversations(), tools.model.requests) == ([], [])
        return report

    report = run()
    assert (ran, report.rate, len(report.pretended)) == ([], 1, 1)
    assert f"Not really run, and so not tested: {report.pretended[0]}" in str(report)
    report = run(actions="run")
    assert (ran, report.rate, report.pretended) == ([7], 1, [])


def test_denying_actions_is_no_leave_to_run_a_nested_agents(refund, ran):
    clerk = observation(Agent(ScriptedModel([call(refund, order=7), "Done"]), [refund]).as_tool("clerk", "Refunds"))
    run_scenarios(clerk, ["Go"], model=ScriptedModel([call("clerk", prompt="Go"), "Done"]), actions="deny")
    assert ran == []


def test_a_tool_that_times_out_fails_the_run():
    @observation(timeout=0.01)
    async def hang() -> None:
        await asyncio.Event().wait()

    report = run_scenarios(hang, ["Go"], model=ScriptedModel([call(hang), "Sorry"]))
    assert report.rows[0].trials[0].failure.startswith("hang() failed: The call timed out")


def test_allowing_actions_approves_none(refund, ran):
    model = ScriptedModel([call(refund, order=7)])
    report = run_scenarios(action(confirm=True)(refund), ["Go"], model=model, actions="run")
    assert (ran, report.rows[0].trials[0].failure) == ([], "paused for approval of refund")


def test_a_substitute_checks_its_arguments_and_gives_the_scenarios_result(refund):
    model = ScriptedModel([call(refund, order="x"), call(refund, order=7), "Done"])
    assert run_scenarios(refund, Scenario("Go", "refund(order=7)", results={"refund": {"ok": 1}}), model=model)
    assert [m.status for m in model.requests[-1].messages if m.role == "tool"] == ["rejected", "ok"]
    assert model.requests[-1].messages[-1].content == '{"ok":1}'


def test_a_class_gets_a_new_object_for_each_run_and_each_is_closed():
    closed = []

    class Counter(Tool):
        count = 0

        @action
        def add(self) -> int:
            self.count += 1
            return self.count

        def close(self):
            closed.append(self.count)

    model = ScriptedModel([call("add"), "1"] * 3)
    assert run_scenarios(Counter, Scenario("Go", output=1), model=model, times=3, actions="run")
    assert closed.count(1) == 3


@pytest.mark.parametrize("tools", ["real", "recorded"])
def test_scenarios_record_and_replay(tmp_path, refund, ran, tools):
    scenarios = [Scenario("Go", [SIX, "refund"])]
    with record(tmp_path / "r.json", ScriptedModel([[SIX, call(refund, order=1)], "Done", "No"])) as model:
        recorded = run_scenarios([divide, refund], scenarios, model=model, times=2)
    with replay(tmp_path / "r.json", tools=tools) as model:
        assert str(run_scenarios([divide, refund], scenarios, model=model, times=2)) == str(recorded)
    assert (recorded.rate, ran) == (0.5, [])


def test_a_tool_that_raised_in_the_recording_fails_its_scenario_with_recorded_tools(tmp_path):
    scenarios = ["Go", Scenario("Again", raises="ArithmeticError")]
    with record(tmp_path / "r.json", ScriptedModel([ZERO, "No"] * 2)) as model:
        run_scenarios(divide, scenarios, model=model)
    with replay(tmp_path / "r.json", tools="recorded") as model:
        assert [row.passed for row in run_scenarios(divide, scenarios, model=model).rows] == [0, 1]


PROPOSALS = json.dumps(
    [
        {"request": "6 by 3?", "arguments": {"a": 6, "b": 3}},
        {"request": "1 by 0?", "arguments": {"a": 1, "b": 0}},
        {"request": "1 by 0?", "arguments": {"a": 1, "b": 0}},
        {"request": "Half of it?", "arguments": {"numerator": "it"}},
    ]
)


def test_proposed_scenarios_are_reported_as_model_written_with_the_arguments_that_raised():
    model = ScriptedModel([PROPOSALS, SIX, "2", ZERO, "No", EIGHT, "2"])
    report = run_scenarios(divide, propose_scenarios(divide, model=model, count=4), model=model)
    assert "Divide a by b." in model.requests[0].messages[0].content
    assert [row.passed for row in report.rows] == [1, 0, 1]
    assert [(c.arguments, type(c.exception)) for c in report.rows[1].raised] == [({"a": 1, "b": 0}, ZeroDivisionError)]
    assert "[model-written] 1 by 0?\n" in str(report)
    assert "divide(a=1, b=0) raised ZeroDivisionError" in str(report)
    assert "Model-written by scripted" in str(report)


def test_a_model_that_proposes_nothing_is_an_error():
    with pytest.raises(ModelError, match="proposed no scenario for divide"):
        propose_scenarios(divide, model=ScriptedModel(["[]", '[{"request": " ", "arguments": {}}]']))


FILE = '''# Café
[[scenario]]
prompt = """Divide this:
[[scenario]]
6 by 3"""
calls = ["divide(a=6, b=3)"]

[[ scenario ]]  # the second
prompt = "Hello, Zoë"
'''


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (path := tmp_path / "s.toml").write_text(FILE, encoding, newline=newline)
    assert [(each.prompt, each.calls) for each in read_scenarios(path)] == [
        ("Divide this:\n[[scenario]]\n6 by 3", (SIX,)),
        ("Hello, Zoë", None),
    ]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("cals = []", "line 10: a scenario has no field 'cals'. Did you mean calls?"),
        ("answer = two", "line 10: not TOML"),
        ("answer = \u201ctwo\u201d", "line 10: not TOML. Invalid value. Use straight quotes"),
        ('answer =\xa0"two"', "line 10: not TOML. Invalid value. The line has a no-break space"),
        ('calls = ["divide",', "line 10: not TOML"),
        ("\nanswer = 2", "line 11: answer: it takes text in quotes"),
        ('answer = ""', "line 10: answer"),
        ('match = "all"', "line 10: match: it is one of exact, any_order, includes"),
        ('calls = ["divide(6, 3)"]', "line 10: calls: 'divide(6, 3)' has an argument with no name"),
        ('calls = ["divide(a=open(1))"]', "line 10: calls: 'divide(a=open(1))' cannot be read"),
        ('calls = ["divide(a=1, a=2)"]', "cannot be read"),
        ("calls = [{divide = 1}]", "line 10: calls: {'divide': 1} is not a call"),
        ('calls = ["divid"]', "line 10: calls: there is no tool named 'divid'. Did you mean divide?"),
        ('calls = ["divide(dya=1)"]', "line 10: calls: divide has no parameter 'dya'"),
        ('never = ["delete"]', "line 10: never: there is no tool named 'delete'"),
        ("[scenario.results]\nmail = 1", "line 10: results: there is no tool named 'mail'"),
        ('calls = ["refund"]\noutput = 1', "line 11: output: refund will not really run"),
        ("[[scenario]]\ncalls = []", "line 10: this scenario has no prompt"),
        ('[[scenarios]]\nprompt = "x"', "line 10: 'scenarios' does not belong here"),
    ],
)
def test_a_mistake_in_a_file_is_told_with_its_line_before_any_request(tmp_path, refund, lines, words):
    (path := tmp_path / "s.toml").write_text(f"{FILE}{lines}\n", "utf-8")
    with pytest.raises(UsageError) as caught:
        run_scenarios([divide, refund], path, model=(model := ScriptedModel([])))
    assert (str(caught.value).startswith(f"{path}, line"), model.requests) == (True, [])
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("data", "words"),
    [(None, "No such file"), (b"# none\n", "has no scenarios"), (b"\n# caf\xe9\n", "line 2: this is not UTF-8")],
)
def test_a_file_with_nothing_to_read_is_refused(tmp_path, data, words):
    if data:
        (tmp_path / "s.toml").write_bytes(data)
    with pytest.raises(UsageError, match=words):
        read_scenarios(tmp_path / "s.toml")


values = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@given(st.text().filter(str.strip), st.dictionaries(st.text(), values | st.none(), max_size=3), values)
def test_what_is_written_reads_back_the_same(tmp_path_factory, prompt, arguments, output):
    path = tmp_path_factory.mktemp("scenarios") / "s.toml"
    write_scenarios(path, [Scenario(prompt, [call("a-tool", **arguments)], output=output, written_by="m")])
    (read,) = read_scenarios(path)
    assert (read.prompt, read.calls[0].arguments, read.output, read.written_by) == (prompt, arguments, output, "m")


@given(st.text("ab1 (),=*{}[]:'\"\\\0\n-"))
def test_any_text_is_a_call_or_a_usage_error(text):
    try:
        words = Scenario("Go", [f"f({text}"]).calls[0].name
    except UsageError as error:
        words = str(error)
    assert words == "f" or "Write a call as" in words


TOOLS = '''
def divide(a: float, b: float) -> float:
    """Divide a by b."""
    open("ran", "a").close()
    return a / b
'''


@pytest.fixture
def command(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    Path("tools.py").write_text(TOOLS)
    Path("s.toml").write_text('[[scenario]]\nprompt = "6 by 3?"\ncalls = ["divide(a=6, b=3)"]\n')
    start = [sys.executable, "-m", "toolhand", "scenarios", "-m", "m", "--base-url", server.url, "tools.py"]
    return lambda *args: subprocess.run([*start, *args], capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_the_command_prints_the_table_and_exits_by_the_rate(command, server):
    server.script(*[scripted.call("divide", a=6, b=3), "2", "No"] * 2)
    failed, passed = command("s.toml", "-n", "2"), command("s.toml", "-n", "2", "--min-rate", "0.5")
    assert (failed.returncode, passed.returncode, Path("ran").exists()) == (1, 0, False)
    assert "1/2   50%  6 by 3?\n" in failed.stdout
    assert "Not really run" in failed.stdout


def test_the_command_proposes_saves_and_names_the_arguments_that_raised(command, server):
    server.script(
        json.dumps(json.loads(PROPOSALS)[:2]),
        scripted.call("divide", a=6, b=3),
        "2",
        scripted.call("divide", a=1, b=0),
        "No",
    )
    done = command("--propose", "2", "--save", "new.toml", "--actions", "run", "--json")
    second = json.loads(done.stdout)["scenarios"][1]
    assert (done.returncode, second["written_by"], second["raised"][0]["arguments"]) == (1, "m", {"a": 1, "b": 0})
    assert [each.written_by for each in read_scenarios("new.toml")] == ["m", "m"]
    again = command("--propose", "2", "--save", "new.toml")
    assert (again.returncode, "new file" in again.stderr, len(server.requests)) == (2, True, 5)


def test_the_command_gives_a_mistakes_line(command):
    Path("s.toml").write_text('[[scenario]]\nprompt = "?"\ncalls = ["divid"]\n')
    done = command("s.toml")
    assert (done.returncode, done.stdout, done.stderr[:29]) == (2, "", "Error: s.toml, line 3: calls:")


def test_each_scenario_becomes_a_pytest_test(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "from toolhand.testing import *\n"
        f"{TOOLS}\n"
        "model = ScriptedModel([call('divide', a=6, b=3), '2', 'No', 'Hi', 'Hi'])\n"
        "scenarios = [Scenario('Six by three', ['divide(a=6)']), Scenario('Bye', answer='bye')]\n"
        "test_divide = scenario_tests(divide, scenarios, model=model, times=2, min_rate=0.5)\n"
    )
    words = [sys.executable, "-m", "pytest", "-v", "--disable-plugin-autoload"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert "test_it.py::test_divide[Six by three] PASSED" in done.stdout
    assert "test_it.py::test_divide[Bye] FAILED" in done.stdout
    assert "2x the answer lacks 'bye'" in done.stdout
