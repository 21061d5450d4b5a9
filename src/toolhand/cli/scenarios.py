"""`toolhand scenarios`: how often a model does with a source's tools what is expected."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any, TextIO

import click

from toolhand.cli.command import SOURCE_HELP, Command
from toolhand.cli.options import agent_keywords, agent_options, json_option, quiet_option
from toolhand.errors import ToolhandError, UsageError

if TYPE_CHECKING:
    from toolhand.messages import Json
    from toolhand.testing.report import Report, Row

_EPILOG = f"""{SOURCE_HELP}

\b
FILE is TOML, with a table like this for each scenario:
  [[scenario]]
  prompt = "What is 19 + 23?"
  calls = ["add(a=19, b=23)"]

\b
Examples:
  toolhand scenarios tools.py scenarios.toml -m local --times 5
  toolhand scenarios tools.py:divide --propose 5 --save proposed.toml -m local --actions run

Exit codes: 0 passed, 1 a scenario failed, 2 usage error, 3 the model's server failed, 130 interrupted."""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("source")
@click.argument("file", required=False)
@click.option("-n", "--times", metavar="N", type=click.IntRange(min=1), default=1, help="Runs of each scenario.")
@click.option(
    "--min-rate", metavar="SHARE", type=click.FloatRange(0, 1), default=1.0, help="Of its runs, that each must pass."
)
@click.option("--propose", metavar="N", type=click.IntRange(min=1), help="Have the model write N for each tool.")
@click.option("--save", metavar="PATH", help="A new file for the proposed scenarios.")
@agent_options
@json_option
@quiet_option
@click.pass_obj
def scenarios(
    stdout: TextIO,
    /,
    source: str,
    file: str | None,
    times: int,
    min_rate: float,
    propose: int | None,
    save: str | None,
    as_json: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Run FILE's scenarios against SOURCE, and print their pass rates.

    Actions, which include all unmarked functions, do not really run unless you add --actions run.
    """
    from toolhand import testing
    from toolhand.cli.report import write_json
    from toolhand.cli.running import ask_person, can_ask
    from toolhand.testing.report import check_rate

    check_rate(min_rate)
    if file is None and not propose:
        raise UsageError("Give a FILE of scenarios, or have the model write some with --propose 5.")
    if save is not None and (not propose or os.path.lexists(save) or not os.path.isdir(os.path.dirname(save) or ".")):
        raise UsageError("--save needs --propose, and the name of a new file in a folder that exists.")
    listed = [] if file is None else testing.read_scenarios(file)
    tools, options = _tools(source), agent_keywords(**options)
    if "actions" in options and can_ask():
        options["approve"] = ask_person
    if propose:
        proposed = testing.propose_scenarios(tools, model=options["model"], count=propose)
        listed += proposed
        if save:
            testing.write_scenarios(save, proposed)
    try:
        report = testing.run_scenarios(tools, listed, times=times, on_row=None if quiet else _progress, **options)
    except SystemExit as reason:  # its code, which may be 0, is not the command's
        raise ToolhandError(f"A tool ended the run by calling sys.exit({reason.code!r}).") from None
    if as_json:
        write_json(stdout, _describe(report))
    else:
        stdout.write(f"{report}\n")
    if any(row.rate < min_rate for row in report.rows):
        sys.exit(1)


def _tools(source: str) -> list[Any]:
    """A `Tool` class stays a class, so that each run gets a new object. The others close with the command."""
    from toolhand.cli.source import find_offers, offered_tools

    offers, context = find_offers(source), click.get_current_context()
    with offered_tools([offer for offer in offers if isinstance(offer, type)]):
        pass  # one that cannot be made is reported with the way out
    context.with_resource(offered_tools([offer for offer in offers if not isinstance(offer, type)]))
    return offers


def _progress(row: Row) -> None:
    from toolhand.terminal import visible
    from toolhand.testing.report import title

    click.echo(visible(f"{row.passed}/{len(row.trials)} {title(row.scenario)}"), err=True)


def _describe(report: Report) -> Json:
    rows = [
        {
            "name": row.scenario.title,
            "prompt": row.scenario.prompt,
            "written_by": row.scenario.written_by,
            "passed": row.passed,
            "runs": len(row.trials),
            "failures": [trial.failure for trial in row.trials if trial.failure],
            "raised": [{"name": each.name, "arguments": each.arguments, "error": each.error} for each in row.raised],
        }
        for row in report.rows
    ]
    return {"model": report.model, "rate": report.rate, "pretended": report.pretended, "scenarios": rows}
