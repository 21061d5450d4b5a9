"""One run as OpenTelemetry spans, by the GenAI conventions 0.1."""

from __future__ import annotations

import os
from collections.abc import Iterable
from time import perf_counter
from typing import TYPE_CHECKING, Any

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

import toolhand.events as events
from toolhand.messages import Assistant, Json, Message, ToolResult, Usage, User
from toolhand.result import Source
from toolhand.tools.job import RUNNING
from toolhand.tools.results import dumps

if TYPE_CHECKING:
    from toolhand.drivers.audience import Audience
    from toolhand.drivers.job import CallJob
    from toolhand.drivers.plan import Plan
    from toolhand.stores.journal import Journal

_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_PROVIDERS = {"gemini": "gcp.gemini", "mistral": "mistral_ai", "xai": "x_ai"}  # where the conventions' names differ


class Spans:
    """The run's own thread may be inside any span of the caller's between two events, so each parent is named."""

    def __init__(self, plan: Plan, journal: Journal, audience: Audience) -> None:
        self._plan, self._journal, self._audience = plan, journal, audience
        self._tracer = trace.get_tracer("toolhand")
        self._content = os.environ.get(_CONTENT, "").lower() in ("true", "span_only", "span_and_event")
        self._agent: Span | None = None
        self._request: Span | None = None
        self._program: tuple[str, Span] | None = None
        self._asked = 0.0  # when, until the first piece of the reply
        self._usage = Usage()  # this span's own, which a resumed run's total is not

    def hear(self, event: events.Event) -> None:
        if event.depth:  # a nested run has spans of its own
            return
        match event:
            case events.TextDelta() | events.Thought() if self._asked and self._request:
                if self._audience.reader:
                    self._request.set_attribute("gen_ai.response.time_to_first_chunk", perf_counter() - self._asked)
                self._asked = 0.0
            case events.RunStarted():
                self._start_agent(event.prompt)
            case events.RequestStarted():
                self._start_request()
            case events.Waiting() if self._request:
                self._request.add_event("toolhand.waiting", {"seconds": event.seconds})
            case events.ReplyReceived(reply=reply) if self._request:
                self._usage += reply.usage
                reason = "tool_call" if reply.calls and reply.finish == "stop" else reply.finish
                self._request.set_attributes({"gen_ai.response.finish_reasons": [reason], **_tokens(reply.usage)})
                self._say(self._request, "gen_ai.output.messages", [{**_message(reply), "finish_reason": reason}])
                self._request.end()
                self._request = None
            case events.CallStarted() if self._plan.writes_code and event.name == self._plan.runner:
                self._program = event.id, self._start_tool(event.id, event.name, "", event.arguments)
            case events.CallFinished() if self._program and self._program[0] == event.id:
                self.end_tool(self._program[1], event.source)
                self._program = None
            case events.CallFinished(source=source) if source.error and not event.seconds and self._agent:
                self._agent.add_event("toolhand.call_not_run", {"gen_ai.tool.name": source.name})
            case events.RunFinished(result=result) if self._agent:
                self._agent.set_attribute("toolhand.status", result.status)
                if result.status == "done":
                    answer = {**_message(Assistant(result.text)), "finish_reason": "stop"}
                    self._say(self._agent, "gen_ai.output.messages", [answer])
                self._end(None)
            case events.RunFailed():
                self._end(event.error)

    def enter_tool(self, job: CallJob) -> Span:
        """In the call's own copy of the context, so that what the tool does is inside its span."""
        span = self._start_tool(job.call.id, job.function.name, job.function.description, job.call.arguments)
        context.attach(trace.set_span_in_context(span))
        return span

    def end_tool(self, span: Span, source: Source, *, timed_out: bool = False, paused: bool = False) -> None:
        if paused:
            span.set_attribute("toolhand.status", "paused")
        elif timed_out or source.error is not None:
            kind = "timeout" if timed_out else type(source.exception).__name__ if source.exception else "_OTHER"
            self._fail(span, kind, source.error or "")
        elif self._content:
            span.set_attribute("gen_ai.tool.call.result", source.content)
        span.end()

    def _start(self, operation: str, subject: str, attributes: Json, kind: SpanKind = SpanKind.INTERNAL) -> Span:
        parent = self._program[1] if self._program else self._agent
        known = {key: value for key, value in attributes.items() if value is not None and value != ""}
        return self._tracer.start_span(
            f"{operation} {subject}".strip(),
            None if parent is None else trace.set_span_in_context(parent),
            kind,
            {"gen_ai.operation.name": operation, **known},
        )

    def _about_model(self) -> Json:
        model, journal = self._plan.setup.model, self._journal
        return {
            "gen_ai.provider.name": _PROVIDERS.get(model.provider, model.provider),
            "gen_ai.request.model": model.name.removeprefix(f"{model.provider}:"),
            "gen_ai.conversation.id": journal.root or journal.id,
        }

    def _start_agent(self, prompt: str) -> None:
        name = job.function.name if (job := RUNNING.get()) and job.function.nests else ""
        self._agent = self._start("invoke_agent", name, {"gen_ai.agent.name": name, **self._about_model()})
        self._say(self._agent, "gen_ai.input.messages", [_message(User(prompt))])

    def _start_request(self) -> None:
        about, settings, state = self._about_model(), self._plan.setup.model.settings, self._journal.state
        about["gen_ai.request.stream"] = self._audience.reader is not None
        about["gen_ai.request.max_tokens"] = settings.max_tokens
        about["gen_ai.request.temperature"] = settings.temperature
        self._request = span = self._start("chat", about["gen_ai.request.model"], about, SpanKind.CLIENT)
        self._asked = perf_counter()
        self._say(span, "gen_ai.input.messages", map(_message, state.view))
        if system := self._plan.brief(state.system).system:
            self._say(span, "gen_ai.system_instructions", [{"type": "text", "content": system}])

    def _start_tool(self, id: str, name: str, description: str, arguments: Json) -> Span:
        about = {"name": name, "call.id": id, "type": "function", "description": description}
        if self._content:
            about["call.arguments"] = dumps(arguments).decode()
        return self._start("execute_tool", name, {f"gen_ai.tool.{key}": value for key, value in about.items()})

    def _say(self, span: Span, key: str, content: Iterable[Json]) -> None:
        if self._content:
            span.set_attribute(key, dumps([*content]).decode())

    def _fail(self, span: Span, kind: str, words: str) -> None:
        """An error's words often quote what was said."""
        span.set_attribute("error.type", kind)
        span.set_status(StatusCode.ERROR, words if self._content else None)

    def _end(self, error: BaseException | None) -> None:
        if self._agent:
            self._agent.set_attributes(_tokens(self._usage))
        for span in filter(None, (self._request, self._program and self._program[1], self._agent)):
            if error is not None:
                self._fail(span, type(error).__name__, str(error))
            span.end()
        self._agent = self._request = self._program = None


def _tokens(usage: Usage) -> Json:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
    }


def _message(message: Message) -> Json:
    parts: list[dict[str, Any]] = [{"type": "text", "content": message.content}] if message.content else []
    if isinstance(message, ToolResult):
        parts = [{"type": "tool_call_response", "id": message.call_id, "response": message.content}]
    elif isinstance(message, Assistant):
        parts += [{"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in message.calls]
    return {"role": message.role, "parts": parts}
