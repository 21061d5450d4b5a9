"""The `toolhand` command. A command's module imports the library only when it runs, so that help is quick."""

import click

from toolhand.cli.approve import approve
from toolhand.cli.ask import ask
from toolhand.cli.chat import chat
from toolhand.cli.hub import install, new, publish, search
from toolhand.cli.scenarios import scenarios
from toolhand.cli.schema import schema
from toolhand.cli.serve import serve
from toolhand.cli.show import show
from toolhand.cli.web import web
from toolhand.cli.worker import worker


@click.group(
    commands=[ask, chat, schema, scenarios, show, approve, serve, web, worker, new, publish, search, install],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="toolhand", message="toolhand %(version)s")
def main() -> None:
    """Hand Python functions to a language model as tools.

    \b
    With no API key, on a model that runs on this machine:
      toolhand ask tools.py "What is (121 * 3) + 42?" -m local
    """
