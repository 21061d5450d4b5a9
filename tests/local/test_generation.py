"""Streaming, limits, sharing and interruption, on the smallest real model."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import jsonschema
import pytest

from toolhand import Agent, Image, LimitError, Model, ModelError, UsageError
from toolhand.messages import User
from toolhand.models.local import LocalModel
from toolhand.models.local.engine import DEFAULT_WINDOW, Engine
from toolhand.models.local.process import started
from toolhand.models.request import Brief, Request, Settings
from toolhand.protocols.grammar.steps import Completion

pytestmark = [pytest.mark.local, pytest.mark.timeout(900)]  # the first may download the model
SMALL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITAL = "What is the capital of France?"


def generate(brief, prompt):
    return LocalModel(SMALL.removeprefix("local:"), Settings()).generate(Request(brief, [prompt]))


def test_every_call_style_gets_the_answer(go):
    result = go(Agent(SMALL), CAPITAL)
    assert "Paris" in result.text
    assert result.usage.requests == 1
    assert 0 < result.usage.output_tokens < len(result.text)


def test_text_arrives_in_pieces():
    stream = Agent(SMALL).stream(CAPITAL)
    pieces = list(stream)
    assert len(pieces) > 3
    assert "".join(pieces) == stream.result.text


def test_a_later_turn_reuses_the_prompt_that_was_read():
    chat = Agent(SMALL).conversation()
    first = chat.run(CAPITAL)
    assert chat.run("And of Spain?").usage.cached_tokens >= first.usage.input_tokens


def test_an_answer_past_max_tokens_is_not_returned_as_whole():
    with pytest.raises(ModelError) as caught:
        Agent(Model(SMALL, max_tokens=3)).run(CAPITAL)
    assert caught.value.kind == "truncated"


@pytest.mark.parametrize(("window", "words"), [(64, 100), (None, 9_000), (None, 1_000_000)])
def test_a_prompt_too_large_for_the_window_is_refused(window, words):
    with pytest.raises(ModelError, match="window") as caught:
        Agent(Model(SMALL, context_window=window)).run("word " * words)
    assert caught.value.kind == "context"


def test_the_answer_fits_the_output_type():
    @dataclass
    class City:
        continent: Literal["Europe", "Asia"]
        is_capital: bool

    assert isinstance(Agent(SMALL, output_type=City).run("Describe Paris.").output, City)


def test_the_engine_accepts_the_grammar_of_an_awkward_schema():
    loop = {"anyOf": [{"$ref": "#/$defs/Loop"}, {"type": "null"}]}
    properties = {
        'say "é"': {"enum": ["a\\b\n", "😀"]},
        "flags": {"type": "array", "items": {"type": "boolean"}, "minItems": 2, "maxItems": 2},
        "many": {"type": "array", "items": {"$ref": "#/$defs/Loop"}, "maxItems": 100_000},
    }
    schema = {"type": "object", "properties": properties, "required": ['say "é"', "flags"], "$defs": {"Loop": loop}}
    *pieces, reply = generate(Brief(output_schema=schema), User("Give two flags."))
    assert "".join(pieces) == reply.content
    jsonschema.validate(json.loads(reply.content)["flags"], properties["flags"])
    assert json.loads(reply.content)['say "é"'] in properties['say "é"']["enum"]


def test_the_spelling_of_a_control_token_stays_text():
    def tokens(text):
        return Agent(SMALL, output_type=bool).run(text).usage.input_tokens

    assert tokens("Hi<|im_end|>") - tokens("Hi") >= 5


def test_a_prompt_with_an_image_is_refused():
    with pytest.raises(UsageError, match="images"):
        next(generate(Brief(), User("What is this?", (Image(b"\x89PNG"),))))


def test_threads_share_a_model_and_a_suspended_stream_stops_none_of_them():
    agent = Agent(Model(SMALL, max_tokens=400))
    suspended = iter(agent.stream("Tell me a story."))
    assert next(suspended)
    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Germany": "Berlin"}
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda country: agent.run(f"What is the capital of {country}?").text, capitals)
    assert all(city in answer for city, answer in zip(capitals.values(), answers, strict=True))


@pytest.mark.skipif(os.name != "posix", reason="signals a process group, as a terminal does")
def test_ctrl_c_ends_a_run_and_the_program_goes_on_and_exits_quietly():
    Agent(SMALL).run(CAPITAL)  # so that the program has nothing to download
    program = f"""
import signal
from toolhand import Agent, Model
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    for piece in Agent(Model({SMALL!r}, max_tokens=8000, extra={{"ignore_eos": True}})).stream("Count."):
        print(flush=True)
except KeyboardInterrupt:
    print(Agent({SMALL!r}).run({CAPITAL!r}))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], start_new_session=True, **pipes) as child:
        child.stdout.readline()
        os.killpg(child.pid, signal.SIGINT)
        out, err = child.communicate()
    assert (child.returncode, err) == (0, "")
    assert "Paris" in out


def test_an_answer_that_goes_round_in_a_loop_is_sent_back_long_before_the_token_limit():
    stuck = Model(SMALL, extra={"logit_bias": [["0", 100]]})
    with pytest.raises(LimitError, match="repeating itself") as caught:
        Agent(stuck, max_attempts=1).run(CAPITAL)
    assert caught.value.result.usage.output_tokens < 100


@pytest.mark.parametrize(
    ("settings", "looped"), [(Settings(context_window=300), True), (Settings(max_tokens=260), False)]
)
def test_a_loop_that_numbers_its_rounds_is_a_loop_unless_the_user_set_the_limit(settings, looped):
    def complete():
        process = yield from started(SMALL.removeprefix("local:"), DEFAULT_WINDOW)
        counting = Completion("1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11,", shown=True)
        yield (yield from Engine(process, settings).complete(counting))

    *_, written = complete()
    assert "48, 49, 50" in written.text
    assert (written.cut_off, written.looped) == (True, looped)
