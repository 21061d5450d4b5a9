"""The options that describe an agent, which several commands share, and the agent that they make."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from toolhand.cli.command import FORMATS
from toolhand.errors import UsageError

if TYPE_CHECKING:
    from toolhand import Agent, Model

F = TypeVar("F", bound=Callable[..., Any])

store_option = click.option(
    "--store",
    metavar="PATH|URL",
    envvar="TOOLHAND_STORE",
    show_envvar=True,
    help="A SQLite file or a postgresql:// URL.",
)
conversation_option = click.option(
    "--conversation", metavar="ID", help="The conversation in --store to begin or go on with."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result, or the failure, as JSON.")
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Do not show the steps.")
_AGENT_OPTIONS = [
    click.option(
        "-m",
        "--model",
        metavar="MODEL",
        envvar="TOOLHAND_MODEL",
        show_envvar=True,
        help='"local" (needs no key), "local:REPO", "local:PATH", "VENDOR:NAME", or a name at --base-url.',
    ),
    click.option("--base-url", metavar="URL", help="Your own server. Its key is read from TOOLHAND_API_KEY."),
    click.option(
        "--format", type=click.Choice(FORMATS), help="What it speaks. At --base-url the default is openai-chat."
    ),
    click.option("--system", metavar="TEXT", help="A system prompt."),
    click.option(
        "--protocol", type=click.Choice(["auto", "native", "react", "code"]), help="How the model calls tools."
    ),
    click.option("--actions", type=click.Choice(["run", "confirm", "deny"]), help="What is done with every action."),
    click.option("--max-calls", metavar="N", type=click.IntRange(min=0), help="The most tool calls in a run."),
    click.option("--max-attempts", metavar="N", type=click.IntRange(min=1), help="The most failed tries in a row."),
    click.option("--max-tokens", metavar="N", type=click.IntRange(min=1), help="The most tokens that a run may use."),
]


def agent_options(command: F) -> F:
    for option in reversed(_AGENT_OPTIONS):
        command = option(command)
    return command


def check_kept(conversation: str | None, store: str | None) -> None:
    if conversation is not None and not store:
        raise UsageError("--conversation needs a place to keep it. Add --store agent.db.")


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def first_typed(names: Iterable[str]) -> str | None:
    """The first of these options that is on the command line."""
    source = click.get_current_context().get_parameter_source
    return next((flag(name) for name in names if source(name) is click.core.ParameterSource.COMMANDLINE), None)


def make_agent(source: str, **options: Any) -> Agent:
    """An agent over SOURCE's tools, which are closed when the command ends. Other keywords are `Agent`'s."""
    from toolhand import Agent
    from toolhand.cli.source import load_tools

    tools = [*click.get_current_context().with_resource(load_tools(source)).functions.values()]
    return Agent(tools=tools, **agent_keywords(**options))


def agent_keywords(
    model: str | None, base_url: str | None, format: Any, system: str | None, **options: Any
) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    return {"model": _model(model, base_url, format), "system_prompt": system, **given}


def _model(name: str | None, base_url: str | None, format: Any) -> Model:
    from toolhand import Model
    from toolhand.models.vendors import default_model

    if base_url is None:
        return Model(default_model() if name is None else name, format=format)
    if not name:
        raise UsageError("--base-url needs the name of a model on that server. Add -m NAME, or set TOOLHAND_MODEL.")
    return Model(name, base_url=base_url, format=format, api_key=os.environ.get("TOOLHAND_API_KEY") or None)
