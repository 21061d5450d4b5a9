import subprocess
import sys
from datetime import date

import pytest

from toolhand import Agent, ModelError, UsageError
from toolhand.testing import Diverged, ScriptedModel, call


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@pytest.mark.parametrize("protocol", ["auto", "react"])
def test_a_script_calls_the_real_tool_and_answers(go, protocol):
    model = ScriptedModel([call("add", a=1, b=2), "It is 3."])
    result = go(Agent(model, tools=[add], protocol=protocol), "1 + 2?")
    assert (result.text, result.output, result.usage.requests, model.remaining) == ("It is 3.", 3, 2, 0)


def test_a_list_is_one_reply_and_each_request_is_kept_as_it_was():
    model = ScriptedModel([["Adding.", call(add, a=1, b=2), call(add, a=3, b=4)], "Done"])
    assert [each.output for each in Agent(model, [add], system_prompt="Be brief.").run("Go").sources] == [3, 7]
    first, second = model.requests
    assert (first.system, [*first.tools], [m.content for m in first.messages]) == ("Be brief.", ["add"], ["Go"])
    assert [m.content for m in second.messages] == ["Go", "Adding.", "3", "7"]


def test_a_function_replies_from_the_request_and_text_streams_by_words():
    model = ScriptedModel([lambda request: f"You said  {request.messages[-1].content}\n"])
    assert list(Agent(model).stream("hi")) == ["You", " said", "  hi", "\n"]


def test_arguments_arrive_as_a_models_would():
    def weekday(day: date) -> int:
        return day.weekday()

    source = Agent(ScriptedModel([call(weekday, day=date(2024, 1, 2)), "Tuesday"]), [weekday]).run("?").sources[0]
    assert (source.arguments, source.output) == ({"day": "2024-01-02"}, 1)


def test_an_error_in_the_script_is_raised_with_the_work_so_far():
    with pytest.raises(ModelError, match="down") as caught:
        Agent(ScriptedModel([call(add, a=1, b=2), ModelError("down")]), [add]).run("Go")
    assert caught.value.result.output == 3


def test_a_script_that_runs_out_says_what_was_asked():
    with pytest.raises(Diverged, match=r"no reply for request 2.*tool message: '3'"):
        Agent(ScriptedModel([call(add, a=1, b=2)]), [add]).run("Go")


@pytest.mark.parametrize("replies", ["hello", [3], [{"a": 1}], call("add"), [[["x"]]]])
def test_a_script_of_the_wrong_shape_is_refused_at_once(replies):
    with pytest.raises(UsageError, match="call"):
        ScriptedModel(replies)


def test_a_scripted_run_loads_neither_pytest_nor_an_http_client():
    code = (
        "import sys; from toolhand import Agent; from toolhand.testing import *; Agent(ScriptedModel(['a'])).run('b'); "
        "print({'pytest', 'urllib3', 'aiohttp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
