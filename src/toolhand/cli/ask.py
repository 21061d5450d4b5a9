"""`toolhand ask`: one run over a source's tools."""

from __future__ import annotations

from typing import Any, TextIO

import click

from toolhand.cli.command import EXIT_HELP, SOURCE_HELP, Command
from toolhand.cli.options import agent_options, check_kept, conversation_option, json_option, quiet_option, store_option

_EPILOG = f"""{SOURCE_HELP}

\b
Examples:
  toolhand ask tools.py "What is (121 * 3) + 42?" -m local
  toolhand ask tools.py:search "Find the March invoice" -m local --json
  toolhand ask tools.py "Hello" -m MODEL --base-url http://localhost:8080/v1
  toolhand ask tools.py "Refund order 7" -m local --store agent.db --conversation ada

{EXIT_HELP}"""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("source")
@click.argument("text")
@agent_options
@store_option
@conversation_option
@json_option
@quiet_option
@click.pass_obj
def ask(stdout: TextIO, /, text: str, **options: Any) -> None:
    """Have a model answer TEXT by calling SOURCE's functions.

    The answer goes to stdout, and the steps to stderr.
    """
    from toolhand.cli.running import run

    check_kept(options["conversation"], options["store"])
    run(stdout, lambda chat, stream: chat.stream(text) if stream else chat.run(text), **options)
