"""`toolhand schema`: print what a model is told about a source's tools."""

from __future__ import annotations

from typing import TextIO

import click

from toolhand.cli.command import SOURCE_HELP, Command


@click.command(cls=Command, epilog=SOURCE_HELP)
@click.argument("source")
@click.option("--json", "as_json", is_flag=True, help="Print a failure as JSON too.")
@click.pass_obj
def schema(stdout: TextIO, source: str, as_json: bool) -> None:
    """Print the JSON Schema of SOURCE's tools.

    The list fits the "tools" field of a Chat Completions request. No model is needed.
    """
    from toolhand.cli.report import write_json
    from toolhand.cli.source import load_tools

    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in load_tools(source)
    ]
    write_json(stdout, [{"type": "function", "function": function} for function in functions])
