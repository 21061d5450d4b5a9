import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pytest
from scripted import Raw, Say, call, calls
from testing import make_recording_1

from toolhand import Agent, Image, LimitError, Model, ModelError, Tool, UsageError, action, observation
from toolhand.events import ViewCompacted
from toolhand.testing import Diverged, ScriptedModel, record, replay

both = pytest.mark.parametrize("tools", ["real", "recorded"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "recordings" / "run.json"


class Shop(Tool):
    def __init__(self, price=5):
        self.cost, self.ran = price, []

    @observation
    def price(self, item: str) -> dict:
        """What an item costs."""
        self.ran.append(item)
        return {"item": item, "price": self.cost}

    @action(confirm=True)
    def buy(self, item: str) -> str:
        self.ran.append(f"buy {item}")
        return "Bought."


@pytest.fixture
def good(server, path):
    """The bytes of a recording, at `path`."""
    server.script(call("price", item="tea"), "Tea is 5.")
    with record(path, server.model()) as model:
        Agent(model, [Shop()]).run("Tea?")
    return path.read_bytes()


def told(result):
    return result.text, result.usage, [(s.name, s.arguments, s.content, s.error) for s in result.sources]


def round_trip(server, path, tools, program, **settings):
    """Record `program(model)`, and check that its replay is the same and asks the server nothing."""
    with record(path, server.model(**settings)) as model:
        recorded = program(model)
    asked = len(server.requests)
    with replay(path, tools=tools) as model:
        replayed = program(model)
    assert (told(replayed), len(server.requests)) == (told(recorded), asked)
    return replayed


def test_a_run_in_any_format_and_style_replays_in_every_style(vendor, go, styles, path):
    vendor.script(Say("Looking.", [("price", {"item": "tea"}), ("price", '{"item": ')]), "Tea is 5 €.")
    with record(path, vendor.model()) as model:
        recorded = go(Agent(model, [Shop()]), "Tea?")
    for style in styles:
        for tools, ran in (("real", ["tea"]), ("recorded", [])):
            with replay(path, tools=tools) as model:
                result = style(Agent(model, [shop := Shop()]), "Tea?")
            assert (told(result), result.output, shop.ran) == (told(recorded), {"item": "tea", "price": 5}, ran)
    assert len(vendor.requests) == 2


def test_a_changed_result_fails_with_a_diff_and_leaves_the_file(good, path, go):
    with pytest.raises(Diverged) as caught, replay(path) as model:
        go(Agent(model, [Shop(price=6)]), "Tea?")
    lines = str(caught.value).splitlines()
    assert "request 2 of 2" in lines[0]
    assert [line for line in lines[3:] if line[0] in "+-"] == [
        '-tool price: {"item":"tea","price":5}',
        '+tool price: {"item":"tea","price":6}',
    ]
    assert path.read_bytes() == good


def test_a_changed_prompt_system_prompt_or_tool_is_in_the_diff(good, path):
    with pytest.raises(Diverged) as caught, replay(path) as model:
        Agent(model, [Shop().find_action("price")], system_prompt="Be \x1b[2Jbrief.").run("Coffee?")
    for line in ("-user: Tea?", "+user: Coffee?", r"+system: Be \x1b[2Jbrief.", '-tools:   "name": "buy",'):
        assert line in str(caught.value).splitlines()


def test_fewer_or_more_requests_diverge(good, path):
    with pytest.raises(Diverged, match="never made 2 of the 2"), replay(path):
        pass
    agent = Agent(replay(path), [Shop()])
    agent.run("Tea?")
    with pytest.raises(Diverged, match="more requests than the 2"):
        agent.run("Tea?")


def test_a_divergence_that_the_program_swallows_still_fails(good, path):
    with pytest.raises(Diverged, match="Coffee"), replay(path) as model, suppress(Exception):
        Agent(model, [Shop()]).run("Coffee?")


@both
@pytest.mark.parametrize("invented", ["", "\nObservation: " + "made up " * 600], ids=["plain", "hung up on"])
def test_the_fall_back_to_react_replays(server, path, tools, go, invented):
    def reply(request):
        if "tools" in request:
            return Raw({"error": {"message": "this model does not support tools"}}, 400)
        if "Observation: {" in request["messages"][-1]["content"]:
            return "Thought: I know\nFinal Answer: Five."
        return 'Thought: look\nAction: price\nAction Input: {"item": "tea"}' + invented

    server.always = reply
    result = round_trip(server, path, tools, lambda model: go(Agent(model, [Shop()]), "Tea?"))
    assert (result.text, result.output["price"]) == ("Five.", 5)


@both
def test_a_program_replays_with_its_clock_and_its_random_numbers(server, path, tools, go):
    code = "import random, datetime\nprint(price(str(random.random()))['price'] * 2, datetime.datetime.now())"
    server.script(call("run_code", code=code), "Ten.")
    result = round_trip(server, path, tools, lambda model: go(Agent(model, [Shop()], protocol="code"), "Go"))
    assert (server.results()[0][:5], result.output["price"]) == ("10 20", 5)


@both
@pytest.mark.parametrize("style", [0, 1], ids=["run", "arun"])
def test_a_pause_inside_a_nested_agent_replays(server, path, tools, styles, style):
    shops = []

    def program(model):
        shops.append(Shop())
        chat = Agent(model, [Agent(model, [shops[-1]]).as_tool("clerk", "Buys")]).conversation()
        paused = styles[style](chat, "Get tea")
        assert [each.name for each in paused.pending] == ["buy"]
        return chat.resume(approve=paused.pending)

    server.script(call("clerk", prompt="Buy tea"), call("buy", item="tea"), "Bought it.", "You have tea.")
    assert round_trip(server, path, tools, program).text == "You have tea."
    assert shops[1].ran == (["buy tea"] if tools == "real" else [])


@both
def test_an_agent_inside_a_plain_function_replays(server, path, tools):
    def program(model):
        def translate(text: str) -> str:
            return Agent(model).run(f"Translate {text}").text

        return Agent(model, [translate]).run("Go")

    server.script(call("translate", text="tea"), "thé", "It is thé.")
    assert round_trip(server, path, tools, program).output == "thé"


def test_a_replay_never_asks_the_real_model_of_a_nested_agent(server, path, go):
    def program(model):
        return go(Agent(model, [server.agent().as_tool("clerk", "Knows")]), "Go")

    server.script(call("clerk", prompt="Tea?"), "Five.", "It is five.")
    assert round_trip(server, path, "recorded", program).output == "Five."
    with pytest.raises(Diverged, match="real model test-model"), replay(path) as model:
        program(model)
    assert len(server.requests) == 3


@both
def test_compaction_replays_at_the_same_places(vendor, path, tools):
    compactions = []

    def program(model):
        compactions.append([])
        chat = Agent(model, [Shop()], on_event=lambda e: type(e) is ViewCompacted and compactions[-1].append(e))
        chat = chat.conversation()
        return [chat.run(f"Question {number}. " + "word " * 150) for number in range(10)][-1]

    vendor.always = "An answer. " * 60
    round_trip(vendor, path, tools, program, context_window=2000)
    assert compactions[0] == compactions[1] != []
    assert "Summarise" in path.read_text()


@both
def test_objects_images_and_large_results_replay_by_their_handles(server, path, tools):
    def table() -> pd.DataFrame:
        return pd.DataFrame({"n": range(500)})

    @action(confirm=True)
    def total(frame: pd.DataFrame) -> int:
        return int(frame.n.sum())

    def scan() -> list:
        return [Image(b"\x89PNG" + bytes(9)), "line\n" * 20_000]

    def fail() -> None:
        raise KeyError("no")

    server.script(
        calls(call("table"), call("scan")),
        calls(call("total", frame="handle://9"), call("fail")),
        calls(call("read_value", handle="handle://1", search="499"), call("total", frame="handle://1")),
        "Done.",
    )
    everything = [table, total, scan, fail]
    result = round_trip(server, path, tools, lambda model: Agent(model, everything, approve=lambda _: True).run("Go"))
    assert result.output == 124750


@both
def test_runs_that_overlap_replay_in_another_order(server, path, tools):
    def reply(request):
        last = request["messages"][-1]
        return call("price", item=last["content"]) if last["role"] == "user" else last["content"]

    async def program(model, items):
        agent = Agent(model, [Shop()])
        return {item: r.text for item, r in zip(items, await asyncio.gather(*map(agent.arun, items)), strict=True)}

    server.always = reply
    with record(path, server.model()) as model:
        recorded = asyncio.run(program(model, "abcdef"))
    with replay(path, tools=tools) as model:
        assert asyncio.run(program(model, "fedcba")) == recorded


def test_a_stream_that_was_left_replays_only_as_far(server, path):
    def program(model):
        chat = Agent(model).conversation()
        with chat.stream("A story") as stream:
            next(iter(stream))
        return chat.run("Go on")

    server.script("Once upon a time there was a shop.", "The end.")
    assert round_trip(server, path, "real", program).text == "The end."
    with pytest.raises(Diverged, match="unfinished"):
        Agent(replay(path)).run("A story")


def test_no_key_reaches_the_file_or_a_diff_and_a_replay_needs_none(server, path, monkeypatch):
    keys = {"model": "sk-model-1234567890", "header": "hdr-abcdefgh", "environment": 'tok-"quoted"-0123456789'}
    monkeypatch.setenv("SHOP_TOKEN", keys["environment"])

    def settings() -> dict:
        return keys

    server.script(call("settings"), f"The key is {keys['model']}.")
    real = Model("m", base_url=server.url, api_key=keys["model"], headers={"x-team": keys["header"]})
    with record(path, real) as model:
        assert keys["model"] in Agent(model, [settings]).run("Go").text
    assert not [part for part in ("sk-model", "hdr-", "tok-", "127.0.0.1") if part in path.read_text()]
    keys["model"] = "another-key"
    with replay(path) as model:
        assert Agent(model, [settings]).run("Go").text == "The key is [secret]."
    keys["more"] = 1
    with pytest.raises(Diverged, match="more") as caught:
        Agent(replay(path), [settings]).run("Go")
    assert "tok-" not in str(caught.value)


def test_a_block_that_raises_leaves_the_recording(good, path):
    def program():
        with record(path, ScriptedModel(["No."])) as model:
            assert Agent(model).run("Tea?").text == "Yes."

    with pytest.raises(AssertionError):
        program()
    assert (path.read_bytes(), [*path.parent.iterdir()]) == (good, [path])


def test_a_password_in_a_url_of_the_environment_stays_out_of_the_file(server, path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://ada:tea4two@db/shop")

    def connect():
        raise OSError(f"Cannot reach {os.environ['DATABASE_URL']}")

    server.script(call("connect"), "It is down.")
    with record(path, server.model()) as model:
        Agent(model, [connect]).run("Go")
    assert "tea4two" not in path.read_text()
    monkeypatch.setenv("DATABASE_URL", "postgresql://ci:other@db/shop")
    with replay(path) as model:
        assert Agent(model, [connect]).run("Go").text == "It is down."


def test_a_call_that_held_a_secret_says_how_to_replay_it(server, path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-0123456789")

    def log_in(token: str) -> bool:
        return token == "tok-0123456789"

    server.script(call("log_in", token="tok-0123456789"), "You are in.")
    with record(path, server.model()) as model:
        Agent(model, [log_in]).run("Go")
    with replay(path, tools="recorded") as model:
        assert Agent(model, [log_in]).run("Go").output is True
    with pytest.raises(Diverged, match="A call held a secret"), replay(path) as model:
        Agent(model, [log_in]).run("Go")


@pytest.mark.parametrize(
    ("now", "shown"), [("é b\r\n", r"b\r"), ("é b \n", "b '"), ("é\xa0b\n", r"\xa0"), ("e\u0301 b\n", r"\u0301")]
)
def test_a_diff_spells_out_a_change_that_cannot_be_seen(path, now, shown):
    with record(path, ScriptedModel(["Yes."])) as model:
        Agent(model).run("é b\n")
    with pytest.raises(Diverged) as caught, replay(path) as model:
        Agent(model).run(now)
    assert shown in str(caught.value)


def test_a_private_recording_stays_private_when_it_is_made_again(good, path):
    path.chmod(0o600)
    with record(path, ScriptedModel(["No."])) as model:
        Agent(model).run("Tea?")
    assert (path.read_bytes() != good, path.stat().st_mode & 0o777) == (True, 0o600)


IN_FIXTURES = """
import pytest
from toolhand import Agent
from toolhand.testing import ScriptedModel, record

@pytest.fixture
def model(name):
    with record(f"{name}.json", ScriptedModel(["No."])) as model:
        yield model

@pytest.fixture(scope="class")
def shared(request):
    with record(f"{request.cls.__name__}.json", ScriptedModel(["No."])) as model:
        yield model

class TestOneFails:
    def test_first(self, shared): assert Agent(shared).run("Tea?").text == "Yes."
    def test_last(self, shared): pass

class TestOneIsLeftOut:
    def test_first(self, shared): Agent(shared).run("Tea?")
    @pytest.mark.skip
    def test_last(self, shared): pass

@pytest.mark.parametrize("name", ["asserts", "fail", "raises", "skip", "xfail", "passes", "interrupt"])
def test(model, name):
    Agent(model).run("Tea?")
    assert name != "asserts"
    if name in ("fail", "skip", "xfail"):
        getattr(pytest, name)("No tea.")
    if name == "raises":
        with pytest.raises(ValueError): pass
    if name == "interrupt":
        raise KeyboardInterrupt
"""


def test_a_fixture_replaces_its_recording_only_if_its_tests_pass(good, path):
    kept, replaced = (
        {"asserts", "fail", "raises", "skip", "xfail", "interrupt", "TestOneFails"},
        {"passes", "TestOneIsLeftOut"},
    )
    for name in kept | replaced:
        path.with_stem(name).write_bytes(good)
    path.with_name("test_it.py").write_text(IN_FIXTURES)
    words = [sys.executable, "-m", "pytest", "--disable-plugin-autoload"]
    printed = subprocess.run(words, cwd=path.parent, capture_output=True, text=True).stdout
    assert "4 failed, 3 passed, 2 skipped, 1 xfailed in" in printed
    assert {name for name in kept | replaced if path.with_stem(name).read_bytes() == good} == kept


@both
def test_a_tool_that_changes_its_arguments_replays(server, path, tools):
    def drain(items: Any) -> int:
        return items.pop()

    server.script(call("drain", items=[1, 2]), "Two.")
    assert round_trip(server, path, tools, lambda model: Agent(model, [drain]).run("Go")).output == 2


def test_a_failure_that_was_caught_leaves_the_recording_but_may_be_a_new_one(server, good, path):
    server.always = Raw({"error": {"message": "bad key"}}, 401)
    with pytest.raises(UsageError, match="left as it was"), record(path, server.model()) as model, suppress(ModelError):
        Agent(model).run("Tea?")
    assert path.read_bytes() == good
    path.unlink()
    with record(path, server.model()) as model, suppress(ModelError):
        Agent(model).run("Tea?")
    with replay(path) as model, pytest.raises(ModelError, match="bad key") as caught:
        Agent(model).run("Tea?")
    assert (caught.value.kind, caught.value.status) == ("auth", 401)


def test_a_limit_or_an_unused_model_leaves_the_recording_and_a_good_run_replaces_it(good, path):
    with pytest.raises(UsageError, match="LimitError"), record(path, ScriptedModel([""])) as m, suppress(LimitError):
        Agent(m, max_attempts=1).run("Tea?")
    with pytest.raises(UsageError, match="Nothing was recorded"), record(path, ScriptedModel([])):
        pass
    with pytest.raises(UsageError, match="with record"):
        Agent(record(path, ScriptedModel(["Hi"]))).run("Tea?")
    assert path.read_bytes() == good
    with record(path, ScriptedModel(["Hi \ud800"])) as model:
        Agent(model).run("Tea?")
    assert Agent(replay(path)).run("Tea?").text == "Hi \ud800"


def test_recording_never_replaces_another_kind_of_file(tmp_path):
    (code := tmp_path / "tools.py").write_text("x = 1")
    for path, words in ((code, "not replaced"), (tmp_path, "Cannot keep"), (code / "run.json", "Cannot keep")):
        with pytest.raises(UsageError, match=words), record(path, ScriptedModel([])):
            pytest.fail("the block must not start")
    assert code.read_text() == "x = 1"


def test_a_missing_recording_says_how_to_make_it(path):
    with pytest.raises(UsageError, match=r"no recording at .*run.json. Make it with `with record"):
        replay(path)
    assert not path.parent.exists()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:300], r"line \d+: the recording is damaged"),
        (lambda data: b"", "line 1: the recording is damaged"),
        (lambda data: data.replace(b'\n "model"', b'\n<<<<<<< HEAD\n "model"'), "line 3: the recording is damaged"),
        (lambda data: b"\x80\x81" * 9, "not JSON"),
        (lambda data: b"[]", "not a toolhand recording"),
        (lambda data: data.replace(b'recording": 1', b'recording": 2'), "format 2.*up to 1. Upgrade"),
        (lambda data: data.replace(b'"Tea is 5."', b"5"), r"damaged.*exchanges\[1\].reply.text"),
        (lambda data: data.replace(b'"follows": 0', b'"follows": 1'), r"damaged.*exchanges\[1\]"),
        (lambda data: data.replace(b'"Tea?"', b"7"), r"damaged.*exchanges\[0\].messages\[0\].content"),
    ],
)
def test_a_recording_that_cannot_be_used_is_refused_with_the_cause(good, path, damage, words):
    path.write_bytes(damage(good))
    with pytest.raises(UsageError, match=words):
        replay(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@both
def test_a_recording_of_format_1_replays_however_it_was_saved(path, encoding, tools):
    path.parent.mkdir()
    path.write_text(Path(__file__).with_name("recording-1.json").read_text("utf-8"), encoding, newline="\r\n")
    with replay(path, tools=tools) as model:
        first, second = make_recording_1.program(model, make_recording_1.look if tools == "real" else lambda order: 0)
    assert (first.text, first.sources[0].output, second.text) == (
        "It is paid.",
        {"order": 1, "paid": True},
        "That too.",
    )


def test_a_temporal_worker_refuses_a_replay_since_it_would_run_the_tools(good, path):
    from toolhand.temporal import make_worker

    with pytest.raises(UsageError, match="do not work on Temporal"):
        make_worker(None, Agent(replay(path, tools="recorded"), [Shop()]))


def test_a_recording_holds_each_message_once(server, path):
    server.script(*[call("price", item=f"item {number}") for number in range(30)], "Done.")
    with record(path, server.model()) as model:
        Agent(model, [Shop()]).run("Go")
    assert sum(len(each["messages"]) for each in json.loads(path.read_text())["exchanges"]) == 61


@pytest.mark.local
@pytest.mark.timeout(1800)  # it may download the model
def test_a_run_on_the_real_local_model_replays_with_no_model_and_no_network(path, monkeypatch):
    def run(model, weather):
        def get_weather(city: str) -> str:
            """Get the current weather in a city."""
            return weather

        return Agent(model, [get_weather]).run("What is the weather in Oslo?")

    with record(path, "local:HuggingFaceTB/SmolLM2-360M-Instruct") as model:
        recorded = run(model, "3 C, snow")
    assert [(each.name, each.arguments) for each in recorded.sources] == [("get_weather", {"city": "Oslo"})]

    def refuse(*_, **__):
        pytest.fail("a replay opened a socket, or started a process")

    monkeypatch.setattr(socket.socket, "__init__", refuse)
    monkeypatch.setattr("subprocess.Popen.__init__", refuse)
    path.write_text(path.read_text().replace("HuggingFaceTB/SmolLM2-360M-Instruct", "/no/such/model.gguf"))
    with replay(path) as model:
        assert told(run(model, "3 C, snow")) == told(recorded)
    diff = r"-tool get_weather: 3 C, snow\n\+tool get_weather: 9 C, rain"
    with pytest.raises(Diverged, match=diff), replay(path) as model:
        run(model, "9 C, rain")
