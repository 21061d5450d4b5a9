"""`toolhand serve`: a source's tools for MCP clients, or an agent over them for chat clients."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import PurePath
from typing import Any, TextIO

import click

from toolhand.cli.command import SOURCE_HELP, Command
from toolhand.cli.options import agent_keywords, agent_options, first_typed
from toolhand.errors import UsageError, missing_extra

_EPILOG = f"""{SOURCE_HELP}

\b
Examples:
  toolhand serve tools.py
  toolhand serve browser --http 8000
  toolhand serve tools.py --openai 8000 -m local

With TOOLHAND_TOKEN set, clients must send it as a bearer token. Any HOST but loopback needs it."""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("source")
@click.option("--http", metavar="[HOST:]PORT", help="Serve MCP at /mcp, in place of stdio.")
@click.option("--openai", metavar="[HOST:]PORT", help="Serve an agent with these tools at /v1/chat/completions.")
@click.option("--shared", is_flag=True, help="Let all clients use the same Tool objects, and see each other's state.")
@click.option("--max-clients", metavar="N", type=click.IntRange(min=1), help="How many may hold objects (32).")
@click.option("--idle", metavar="SECONDS", type=float, help="When a client's unused objects are closed (900).")
@agent_options
@click.pass_obj
def serve(stdout: TextIO, /, source: str, http: str | None, openai: str | None, shared: bool, **options: Any) -> None:
    """Serve SOURCE's tools over MCP: on stdio, or with --http.

    With --openai and -m, serve an agent that uses them.
    """
    if http is not None and openai is not None:
        raise UsageError("--http and --openai are two servers. Run a command for each.")
    limits = {key: options.pop(key) for key in ("max_clients", "idle")}
    if http is None or shared:
        _refuse(limits, "--http, without --shared")
    name = PurePath(source).stem or "toolhand"
    if openai is not None:
        return _serve_agent(source, name, openai, shared, options)
    _refuse(options, "--openai")
    if not find_spec("mcp"):
        raise missing_extra("mcp", "toolhand serve")
    if http is None:
        return _serve_stdio(source, name, stdout)
    given = {key: value for key, value in limits.items() if value is not None}
    return _serve_http(source, http, name=name, shared=shared, **given)


def _refuse(options: dict[str, Any], needed: str) -> None:
    if typed := first_typed(options):
        raise UsageError(f"{typed} has a meaning only with {needed}.")


def _serve_stdio(source: str, name: str, stdout: TextIO) -> None:
    from toolhand.cli.source import find_offers
    from toolhand.mcp.server import stdio

    stdin = stdio.claim_stdin()  # before SOURCE's own code runs
    stdio.serve(find_offers(source), name, stdin, stdout.fileno())


def _serve_http(source: str, where: str, **options: Any) -> None:
    import asyncio

    from toolhand.cli.source import find_offers
    from toolhand.mcp.server.http import PATH, app
    from toolhand.serving.address import parse_address
    from toolhand.serving.runner import run

    address = parse_address(where)
    served = app(find_offers(source), hosts=address.names, **options)
    try:
        run(served, address, path=PATH)
    except UsageError:  # it never listened, so it had no lifespan
        asyncio.run(served.aclose())
        raise


def _serve_agent(source: str, name: str, where: str, shared: bool, options: dict[str, Any]) -> None:
    from toolhand.cli.source import find_offers
    from toolhand.serving.address import parse_address
    from toolhand.serving.openai import app
    from toolhand.serving.runner import run
    from toolhand.serving.sharing import agents

    address, keywords = parse_address(where), agent_keywords(**options)
    with agents(find_offers(source), shared=shared, **keywords) as agent:
        run(app(agent, name=name, hosts=address.names), address, path="/v1")
