import click


@click.command()
def new() -> None:
    pass


@click.command()
def publish() -> None:
    pass


@click.command()
def search() -> None:
    pass


@click.command()
def install() -> None:
    pass
