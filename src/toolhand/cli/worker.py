"""`toolhand worker`: do a queue's runs on Temporal."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from toolhand.cli.command import SOURCE_HELP, Command
from toolhand.cli.options import agent_options, first_typed, make_agent
from toolhand.errors import UsageError

if TYPE_CHECKING:
    from toolhand import Agent

_EPILOG = f"""{SOURCE_HELP}
  app.py:agent      an Agent, with its own model and settings

\b
Examples:
  toolhand worker tools.py -m local
  toolhand worker app.py:agent --address temporal.internal:7233 --queue support"""


@click.command(cls=Command, epilog=_EPILOG)
@click.argument("source")
@agent_options
@click.option("--address", metavar="HOST:PORT", help="Temporal's server. Default: TEMPORAL_ADDRESS, or localhost:7233.")
@click.option("--namespace", metavar="NAME", help='Default: TEMPORAL_NAMESPACE, or "default".')
@click.option("--queue", metavar="NAME", default="toolhand", show_default=True, help="One for each kind of agent.")
def worker(source: str, address: str | None, namespace: str | None, queue: str, **options: Any) -> None:
    """Do runs that programs start on Temporal, with SOURCE's functions.

    Ctrl-C or SIGTERM gives the steps under way 30 s to end.
    """
    import asyncio
    import signal

    from toolhand.temporal import connect, make_worker

    async def serve(agent: Agent) -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        async with make_worker(await connect(address, namespace=namespace), agent, queue=queue):
            for number in signal.SIGINT, signal.SIGTERM:
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
            click.echo(f"Waiting for runs on the queue {queue!r}.", err=True)
            await stop.wait()

    asyncio.run(serve(_agent(source, options)))


def _agent(source: str, options: dict[str, Any]) -> Agent:
    from toolhand import Agent
    from toolhand.cli.source import load_module, split

    target, name = split(os.path.expanduser(source))
    if not name:
        return make_agent(source, **options)
    module = load_module(target)
    named: object = module
    for part in name.split("."):
        named = getattr(named, part, None)
    if not isinstance(named, Agent):
        return make_agent(f"{module.__name__}:{name}", **options)  # by that name, the file is not run again
    if typed := first_typed(options):
        raise UsageError(f"{source} is an Agent, with its own settings. Leave out {typed}.")
    return click.get_current_context().with_resource(named)
