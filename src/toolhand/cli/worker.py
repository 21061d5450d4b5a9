"""`toolhand worker`."""

import click


@click.command()
def worker() -> None:
    """Run SOURCE's agent for Temporal."""
