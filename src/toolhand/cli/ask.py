"""`toolhand ask`: one run over a source's tools."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, TextIO

import click

from toolhand.cli.command import FORMATS, SOURCE_HELP, Command, Interrupted
from toolhand.errors import ModelError, ToolhandError, UsageError

if TYPE_CHECKING:
    from toolhand import Model
    from toolhand.models.vendors import Format

_EPILOG = f"""{SOURCE_HELP}

\b
Examples:
  toolhand ask tools.py "What is (121 * 3) + 42?" -m local
  toolhand ask tools.py:search "Find the March invoice" -m local --json
  toolhand ask tools.py "Hello" -m MODEL --base-url http://localhost:8080/v1

Exit codes: 0 answered, 2 usage error, 3 the model failed, 4 a limit was reached, 130 interrupted."""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("source")
@click.argument("text")
@click.option(
    "-m",
    "--model",
    metavar="MODEL",
    envvar="TOOLHAND_MODEL",
    show_envvar=True,
    help='"local" (needs no key), "local:REPO", "local:PATH", "VENDOR:NAME", or a name at --base-url.',
)
@click.option("--base-url", metavar="URL", help="Your own server. Its key is read from TOOLHAND_API_KEY.")
@click.option("--system", metavar="TEXT", help="A system prompt.")
@click.option(
    "--format",
    type=click.Choice(FORMATS),
    help="What the server speaks. At --base-url the default is openai-chat.",
)
@click.option("--protocol", type=click.Choice(["auto", "native", "react"]), help="How the model calls tools.")
@click.option("--max-calls", metavar="N", type=click.IntRange(min=0), help="The most tool calls in the run.")
@click.option("--max-attempts", metavar="N", type=click.IntRange(min=1), help="The most failed tries in a row.")
@click.option("--json", "as_json", is_flag=True, help="Print the result, or the failure, as one JSON object.")
@click.option("-q", "--quiet", is_flag=True, help="Do not show the steps.")
@click.pass_obj
def ask(
    stdout: TextIO,
    /,
    source: str,
    text: str,
    model: str | None,
    base_url: str | None,
    format: Format | None,
    system: str | None,
    as_json: bool,
    quiet: bool,
    **options: object,
) -> None:
    """Have a model answer TEXT by calling SOURCE's functions.

    The answer goes to stdout, and the steps to stderr.
    """
    from toolhand import Agent
    from toolhand.cli.display import Display
    from toolhand.cli.report import describe, write_json
    from toolhand.cli.source import load_tools

    tools = [*click.get_current_context().with_resource(load_tools(source)).functions.values()]
    display = Display(stdout, quiet=quiet)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    try:
        agent = Agent(_model(model, base_url, format), tools, system_prompt=system, on_event=display, **given)
        if as_json:
            write_json(stdout, describe(agent.run(text)))
        elif stdout.isatty():
            for _ in agent.stream(text):
                pass  # the display has had each piece as an event
        else:
            display.write(agent.run(text).text)
    except KeyboardInterrupt:
        raise Interrupted(display.so_far()) from None
    except SystemExit as reason:  # its code, which may be 0, is not the command's
        stopped = ToolhandError(f"A tool ended the run by calling sys.exit({reason.code!r}). Have it return or raise.")
        stopped.result = display.so_far()
        raise stopped from None
    except ModelError as error:
        if base_url and error.kind == "auth":
            error.add_note("The key for --base-url is read from the environment variable TOOLHAND_API_KEY.")
        raise
    finally:
        display.end_line()


def _model(name: str | None, base_url: str | None, format: Format | None) -> Model:
    from toolhand import Model
    from toolhand.models.vendors import default_model

    if base_url is None:
        return Model(default_model() if name is None else name, format=format)
    if not name:
        raise UsageError("--base-url needs the name of a model on that server. Add -m NAME, or set TOOLHAND_MODEL.")
    return Model(name, base_url=base_url, format=format, api_key=os.environ.get("TOOLHAND_API_KEY") or None)
