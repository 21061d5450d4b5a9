"""`toolhand schema`: print what a model is told about a source's tools."""

from __future__ import annotations

from typing import TYPE_CHECKING, TextIO

import click

from toolhand.cli.command import FORMATS, SOURCE_HELP, Command

if TYPE_CHECKING:
    from toolhand.models.vendors import Format


@click.command(cls=Command, epilog=SOURCE_HELP)
@click.argument("source")
@click.option("--format", type=click.Choice(FORMATS), default=FORMATS[0], help="Whose request the list must fit.")
@click.option("--json", "as_json", is_flag=True, help="Print a failure as JSON too.")
@click.pass_obj
def schema(stdout: TextIO, source: str, format: Format, as_json: bool) -> None:
    """Print the JSON Schema of SOURCE's tools.

    The list fits the "tools" field of a request, by default to Chat Completions. No model is needed.
    """
    from toolhand.cli.report import write_json
    from toolhand.cli.source import load_tools

    with load_tools(source) as tools:
        write_json(stdout, tools.json_schema(format))
