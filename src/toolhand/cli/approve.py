"""`toolhand approve`: answer a stored run's pending calls, and go on with it."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, TextIO

import click

from toolhand.cli.command import EXIT_HELP, Command
from toolhand.cli.options import agent_options, json_option, quiet_option, store_option

if TYPE_CHECKING:
    from toolhand import Conversation, Result, Stream

_EPILOG = f"""\b
Examples:
  toolhand approve tools.py ada call_1 -m local --store agent.db
  toolhand approve tools.py ada --deny call_1 -m local --store agent.db
  toolhand approve tools.py ada --result call_1:1 '"Refunded"' -m local --store agent.db

{EXIT_HELP}"""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("source")
@click.argument("conversation")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--deny", metavar="ID", multiple=True, help="A call not to run.")
@click.option("--result", "results", metavar="ID JSON", nargs=2, multiple=True, help="A result in place of running it.")
@agent_options
@store_option
@json_option
@quiet_option
@click.pass_obj
def approve(
    stdout: TextIO, /, ids: tuple[str, ...], deny: tuple[str, ...], results: tuple[tuple[str, str], ...], **options: Any
) -> None:
    """Run a paused CONVERSATION's calls with these IDs, and go on.

    With no answers it goes on with a run that was interrupted, and on a terminal asks about each call.
    """
    from toolhand.cli.running import run
    from toolhand.cli.show import find

    def start(chat: Conversation, stream: bool) -> Result | Stream:
        given = {id: read_result(text) for id, text in results}
        return (chat.resume_stream if stream else chat.resume)(approve=ids, deny=deny, results=given)

    find(options["store"], options["conversation"])
    run(stdout, start, **options)


def read_result(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
