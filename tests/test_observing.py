"""Spans in the real OpenTelemetry SDK, log records, and a notebook's view."""

import asyncio
import json
import logging
import subprocess
import sys
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from scripted import Raw, call, calls

from toolhand import Agent, Function, Image, Model, ModelError, action, observation

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@pytest.fixture
def spans(monkeypatch):
    """OpenTelemetry lets a process set its provider once, and the other tests must run with none."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    monkeypatch.delenv(CONTENT, raising=False)
    return lambda: sorted(exporter.get_finished_spans(), key=lambda span: span.start_time)


def tree(spans, parent=None):
    below = [span for span in spans if (span.parent and span.parent.span_id) == (parent and parent.context.span_id)]
    assert all(parent.start_time <= span.start_time <= span.end_time <= parent.end_time for span in below if parent)
    return [(span.name, inner) if (inner := tree(spans, span)) else span.name for span in below]


def own_span(name):
    return trace.get_tracer("program").start_as_current_span(name)


def add(a: int, b: int) -> int:
    """Add two integers."""
    with own_span("inside add"):
        return a + b


@observation
async def fetch() -> str:
    await asyncio.sleep(0)
    with own_span("inside fetch"):
        return "private result"


def test_spans_nest_under_the_callers_and_around_the_tools_own(server, go, spans):
    inner = server.agent([add]).as_tool("helper", "Helps.")
    server.script(calls(call("fetch"), call("helper", prompt="Add")), call("add", a=1, b=2), "3", "Done")
    with own_span("request"):
        go(server.agent([fetch, inner]), "Go")
    chat = "chat test-model"
    helper = ("invoke_agent helper", [chat, ("execute_tool add", ["inside add"]), chat])
    steps = [chat, ("execute_tool fetch", ["inside fetch"]), ("execute_tool helper", [helper]), chat]
    assert tree(spans()) == [("request", [("invoke_agent", steps)])]


def test_runs_at_once_keep_their_own_spans(server, spans):
    async def main():
        await asyncio.gather(*(server.agent([fetch]).arun("Go") for _ in range(5)))

    server.always = lambda request: "Done" if len(request["messages"]) > 1 else call("fetch")
    asyncio.run(main())
    steps = ["chat test-model", ("execute_tool fetch", ["inside fetch"]), "chat test-model"]
    assert tree(spans()) == [("invoke_agent", steps)] * 5


def test_spans_have_the_conventions_attributes_and_no_content(server, spans):
    def fail(text: str):
        raise ValueError(text)

    server.script(calls(call("fetch"), call("fail", text="private argument")), "private answer")
    model = Model("anthropic:big", base_url=server.url, format="openai-chat", api_key="private-key", max_tokens=9)
    list(Agent(model, [fetch, fail], system_prompt="private system").conversation("ada").stream("private prompt"))
    agent, first, _, _, failed, last = spans()
    assert dict(first.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.conversation.id": "ada",
        "gen_ai.request.model": "big",
        "gen_ai.request.max_tokens": 9,
        "gen_ai.request.stream": True,
        "gen_ai.response.finish_reasons": ("tool_call",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 2,
    }
    assert (first.kind.name, agent.kind.name, agent.attributes["gen_ai.usage.input_tokens"]) == (
        "CLIENT",
        "INTERNAL",
        20,
    )
    assert (failed.attributes["error.type"], failed.status.is_ok) == ("ValueError", False)
    assert last.attributes["gen_ai.response.time_to_first_chunk"] > 0
    assert "private" not in "".join(span.to_json() for span in spans())


def test_content_is_recorded_on_request(server, spans, monkeypatch):
    monkeypatch.setenv(CONTENT, "true")
    server.script(call("add", a=1, b=2), "Three")
    server.agent([add], system_prompt="Be brief.").run("Add")
    agent, _, tool, _, last = (span.attributes for span in spans())
    assert (tool["gen_ai.tool.call.arguments"], tool["gen_ai.tool.call.result"]) == ('{"a":1,"b":2}', "3")
    kinds = [each["parts"][0]["type"] for each in json.loads(last["gen_ai.input.messages"])]
    assert kinds == ["text", "tool_call", "tool_call_response"]
    assert ("Be brief." in last["gen_ai.system_instructions"], "Three" in agent["gen_ai.output.messages"]) == (
        True,
        True,
    )


def test_a_run_that_fails_is_left_or_pauses_ends_its_spans(server, spans):
    server.script(Raw({"error": "No"}, 400), "Some words to leave early", call("add", a=1, b=2))
    with pytest.raises(ModelError):
        server.agent().run("Go")
    with server.agent().stream("Go") as stream:
        next(stream)
    server.agent([action(add, confirm=True)]).run("Go")
    assert tree(spans()) == [("invoke_agent", ["chat test-model"])] * 3
    errors = [span.attributes.get("error.type") for span in spans()]
    assert errors == ["ModelError", "ModelError", "GeneratorExit", "GeneratorExit", None, None]


def test_a_programs_calls_are_inside_its_span(server, spans):
    server.script(call("run_code", code="add(1, 2)"), "Done")
    server.agent([add], protocol="code").run("Go")
    program = ("execute_tool run_code", [("execute_tool add", ["inside add"])])
    assert tree(spans()) == [("invoke_agent", ["chat test-model", program, "chat test-model"])]


def test_a_call_that_times_out_says_so(server, spans):
    @observation(timeout=0.01)
    async def slow():
        await asyncio.sleep(60)

    server.script(call("slow"), "Done")
    server.agent([slow]).run("Go")
    assert spans()[2].attributes["error.type"] == "timeout"


def test_a_program_that_set_nothing_up_imports_no_tracing_and_prints_nothing(server):
    server.script(Raw({}, 503, {"Retry-After": "0"}), call("nothing"), "Done")
    code = "import sys, toolhand as t; t.ask(len, 'Go', model=t.Model('m', base_url=sys.argv[1])); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, server.url], capture_output=True, text=True, check=True)
    assert (done.stderr, "opentelemetry" in done.stdout) == ("", False)


def test_log_records_tell_the_steps_and_nothing_that_was_said(server, caplog):
    caplog.set_level(logging.DEBUG, "toolhand")
    server.script(
        Raw({"error": "private"}, 503, {"Retry-After": "0"}), call("fetch"), call("add", a="private"), "private"
    )
    server.agent([fetch, add]).run("private")
    told = [record.getMessage() for record in caplog.records if record.levelno > logging.DEBUG]
    assert [words.split()[0] for words in told] == ["Waiting", "Call"]
    assert ("Call to fetch ended" in caplog.text, "private" in caplog.text) == (True, False)


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_a_notebook_shows_steps_and_answer_as_text(server):
    markup = "<script>alert(1)</script><img src=x onerror=alert(1)>"
    tools = [Function(lambda text: text, name="echo"), Function(lambda: Image(b"\x89PNG"), name="draw")]
    server.script(calls(call("echo", text=markup), call("draw"), call("echo")), f"Answer {markup}")
    page = Page(server.agent(tools).run("Go"))
    assert (page.tags.count("details"), page.tags.count("img"), "script" in page.tags) == (3, 1, False)
    assert all(words in page.text for words in (f"echo(text={markup!r})", f"Answer {markup}", "✗ Not run"))


def test_ipython_gets_short_plain_text_in_place_of_every_object(server):
    def shown(result):
        pieces = []
        result._repr_pretty_(SimpleNamespace(text=pieces.append), False)
        return "".join(pieces).split("\n")

    server.script(call("numbers"), "Many\x1b[2J", call("add", a=1, b=2))
    step, answer, totals = shown(server.agent([Function(lambda: [*range(100_000)], name="numbers")]).run("Go"))
    assert (step[:11], len(step) < 200, answer) == ("numbers() →", True, r"Many\x1b[2J")
    assert totals == "done · requests: 2 · tokens: 20 in, 10 out"
    assert shown(server.agent([add], actions="confirm").run("Go"))[0] == "add(a=1, b=2) needs approval"


def test_a_notebook_shows_what_a_paused_run_waits_for(server):
    server.script(call("add", a=1, b=2))
    assert "add(a=1, b=2) needs approval" in Page(server.agent([add], actions="confirm").run("Go")).text
