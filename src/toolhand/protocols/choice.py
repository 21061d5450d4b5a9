"""Which protocol carries a request, and the fall back from one to the other."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from toolhand.effects import Flow
from toolhand.errors import ModelError
from toolhand.events import Waiting
from toolhand.messages import Assistant, Usage
from toolhand.models.request import Hear, Part, Request, Restart
from toolhand.protocols import native

if TYPE_CHECKING:
    from toolhand.models.model import Model

Protocol = Literal["auto", "native", "react", "code"]


def ask(protocol: Protocol, model: Model, request: Request, hear: Hear) -> Flow[Assistant]:
    refused = 0
    if protocol == "native" or (protocol != "react" and model.takes_tools):
        try:
            return (yield from native.ask(model, request, hear))
        except ModelError as error:
            if error.kind != "no_tools" or protocol == "native" or not request.brief.tools:
                raise
            model.takes_tools, refused = False, 1
            news: list[Part] = [Restart(error), Waiting(0, f"changing to ReAct. {error}")]
        yield from hear(news)
    from toolhand.protocols import react

    reply: Assistant = yield from react.ask(model, request, hear)
    return replace(reply, usage=reply.usage + Usage(refused)) if refused else reply
