"""`toolhand chat`: a conversation over a source's tools.

`session` has the rules, and shows everything through a front end: `plain`, or `terminal` with the "chat" extra.
"""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TextIO

import click

from toolhand.cli.command import SOURCE_HELP, Command
from toolhand.cli.options import agent_options, check_kept, conversation_option, quiet_option, store_option
from toolhand.errors import missing_extra

if TYPE_CHECKING:
    from toolhand.cli.chat.plain import Plain

_EPILOG = f"""{SOURCE_HELP}

\b
Examples:
  toolhand chat tools.py -m local
  toolhand chat tools.py -m local --store agent.db --conversation ada
  toolhand chat tools.py -m local < prompts.txt"""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("source")
@agent_options
@store_option
@conversation_option
@click.option("--no-history", is_flag=True, help="Do not keep what you type for later chats.")
@quiet_option
@click.pass_obj
def chat(
    stdout: TextIO, /, source: str, conversation: str | None, no_history: bool, quiet: bool, **options: Any
) -> None:
    """Chat with a model that can call SOURCE's functions.

    /help lists the commands. Ctrl-C stops a turn, and Ctrl-D ends the chat. From a pipe, each line is a message.
    """
    from toolhand.cli.chat.session import Session

    check_kept(conversation, options["store"])
    front = _front(stdout, quiet, history=not no_history)
    try:
        code = Session(front, source, conversation, options).run()
    finally:
        front.close()
    sys.exit(code)


def _front(stdout: TextIO, quiet: bool, history: bool) -> Plain:
    from toolhand.cli.chat.plain import Plain

    if os.isatty(0) and stdout.isatty() and os.name == "posix" and os.environ.get("TERM") != "dumb":
        if find_spec("rich") and find_spec("prompt_toolkit"):
            from toolhand.cli.chat.terminal import Terminal

            return Terminal(stdout, quiet, history)
        click.echo(missing_extra("chat", "A chat with markdown and line editing"), err=True)
    return Plain(stdout, quiet)
