"""Makes one reply: picks the dialect that suits the model, and has the engine do what that asks."""

from __future__ import annotations

from collections.abc import Generator
from functools import lru_cache

from msgspec.structs import replace

from toolhand.messages import Assistant
from toolhand.models.local.engine import DEFAULT_WINDOW, Engine
from toolhand.models.local.process import Process, started
from toolhand.models.local.template import Template
from toolhand.models.request import Request, Settings
from toolhand.protocols.grammar.exchanges import exchanges
from toolhand.protocols.grammar.own_format import OwnFormat, learn
from toolhand.protocols.grammar.planner import Planner


def generate(source: str, settings: Settings, request: Request) -> Generator[str | Assistant, None, None]:
    history = exchanges(request.messages)  # first, so that a prompt that cannot work costs no download
    process = yield from started(source, max(settings.context_window or 0, DEFAULT_WINDOW))
    template, own = _formats(process)
    if own and request.brief.tools:
        steps = own.reply(template, request.brief, history)
    else:
        steps = Planner(template, process.facts["parameters"], request, history).reply()
    engine = Engine(process, settings)
    shown = False
    try:
        step = next(steps)
        while True:
            shown |= step.shown
            step = steps.send((yield from engine.complete(step)))
    except StopIteration as done:
        reply: Assistant = done.value
    if not shown:
        yield reply.content
    yield replace(reply, usage=engine.usage)


@lru_cache(maxsize=16)
def _formats(process: Process) -> tuple[Template, OwnFormat | None]:
    template = Template(process.source, **process.facts["markers"])
    return template, learn(template)
