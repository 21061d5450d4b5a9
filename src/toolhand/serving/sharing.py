"""Which tools a server's clients may have in common, and how each gets objects of its own. It needs no extra."""

from __future__ import annotations

import inspect
import logging
from asyncio import AbstractEventLoop
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from toolhand.agent import Agent
from toolhand.drivers import sync
from toolhand.effects import Flow
from toolhand.errors import UsageError
from toolhand.terminal import visible
from toolhand.toolbox.files import Files
from toolhand.tools.gate import gate_of
from toolhand.tools.results import describe
from toolhand.tools.threads import Workers
from toolhand.tools.tool import Tool, is_tool_class
from toolhand.tools.toolset import Toolset


def flat(offers: Iterable[Any]) -> Iterator[Any]:
    for offer in offers:
        yield from flat(offer) if isinstance(offer, list | tuple) else [offer]


def check_stateless(tools: Toolset) -> None:
    for function in tools.functions.values():
        # Files remembers nothing of a client, and one object for all keeps their edits apart.
        if function.owner is not None and type(function.owner) is not Files:
            kind = type(function.owner).__name__
            raise UsageError(
                f"Every client would use the same {kind} object, and see what the others did with it. "
                f"Give the class, or a subclass whose __init__ needs no arguments, and each client gets its own. "
                f"To share this one, pass --shared (in Python, shared=True)."
            )


def make(kind: type[Tool]) -> Flow[Tool]:
    """An object that is made on the thread where its methods will run, so that it can hold a sqlite3 connection."""
    name = kind.__name__
    try:
        inspect.signature(kind).bind()
    except TypeError as error:
        raise UsageError(f"{name}() cannot be made: {error}. Subclass it with an __init__ that needs none.") from None
    home = Workers(limit=1)
    ((made, failure),) = yield home.deliver(kind)
    if failure is not None:
        home.stop()
        raise failure if isinstance(failure, UsageError) else UsageError(f"{name}() raised {describe(failure)}")
    gate = gate_of(made)
    gate.thread.stop()
    gate.thread, gate.on_callers_thread = home, False
    assert isinstance(made, Tool)
    return made


def closing(tools: Toolset, loop: AbstractEventLoop | None = None) -> Flow[None]:
    """A failure is only logged: a server has nobody to raise it to."""
    try:
        yield from tools.close(loop)
    except (Exception, SystemExit) as error:
        logging.getLogger("toolhand.serving").error("A tool failed to close: %s", visible(describe(error)))


@contextmanager
def making(offers: Sequence[Any]) -> Iterator[list[Any]]:
    """The offers, with an object in place of each class. The new objects are closed only if this fails."""
    with ExitStack() as undo:
        tools = [*offers]
        for place, offer in enumerate(offers):
            if is_tool_class(offer):
                tools[place] = made = sync.perform(make(offer))
                undo.callback(sync.perform, made._toolhand_close(None))
        yield tools
        undo.pop_all()


@contextmanager
def agents(offers: Iterable[Any], *, shared: bool, **keywords: Any) -> Iterator[Agent | Callable[[], Agent]]:
    """One agent for all clients or, if each must have its own objects, a function that makes an agent with new ones.

    Whoever calls that function closes its agent. What clients have in common is closed when this ends.
    """
    offers = [*flat(offers)]
    kinds = [] if shared else [*filter(is_tool_class, offers)]
    with making([each for each in offers if each not in kinds]) as tools:
        common = Toolset(tools)

    def anew() -> Agent:
        with making(kinds) as own:  # an agent closes only the objects that it is given whole
            return Agent(tools=[*common.functions.values(), *own], **keywords)

    try:
        if not shared:
            check_stateless(common)
        if kinds:
            anew().close()  # so that a class that cannot be made fails now, and not at each request
        yield anew if kinds else anew()
    finally:
        sync.perform(closing(common))
