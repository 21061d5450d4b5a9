"""`toolhand web`: a page for a source's tools."""

from __future__ import annotations

import secrets
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any

import click

from toolhand.cli.command import SOURCE_HELP, Command
from toolhand.cli.options import agent_keywords, agent_options, store_option
from toolhand.errors import UsageError, missing_extra

PORT = 8642
_EPILOG = f"""{SOURCE_HELP}

\b
Examples:
  toolhand web tools.py -m local
  toolhand web tools.py -m local --store agent.db --port 8000

Only this machine can reach the page, and only by the address that is printed, which holds a new token each time."""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("source")
@click.option("--port", metavar="N", type=click.IntRange(0, 65535), help=f"By default {PORT}, or else any free one.")
@agent_options
@store_option
def web(source: str, port: int | None, **options: Any) -> None:
    """Chat with SOURCE's tools in a browser, see each step, and try a tool by hand."""
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise missing_extra("web", "toolhand web")
    from toolhand import Agent
    from toolhand.cli.source import load_tools
    from toolhand.serving.runner import run
    from toolhand.web.app import app
    from toolhand.web.home import at_home

    address, keywords, token = _free(port), agent_keywords(**options), secrets.token_urlsafe(24)
    with at_home(lambda: load_tools(source)) as tools:
        title = "MCP server" if "://" in source else PurePath(source).name  # a URL may hold a key
        # A fragment is sent to no server, and so is in no log.
        run(app(Agent(tools=tools, **keywords), token=token, title=title), address, path=f"/#token={token}")


def _free(port: int | None) -> str:
    """Asked before SOURCE is loaded, which may take long."""
    from toolhand.serving.runner import listen

    address = str(PORT if port is None else port)
    try:
        listen(address).close()
    except UsageError:
        if port is not None:
            raise
        return "0"
    return address
