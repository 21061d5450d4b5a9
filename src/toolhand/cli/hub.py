"""`toolhand new`, `publish`, `search` and `install`: share tools through an index."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import click

from toolhand.cli.command import Command
from toolhand.errors import ToolhandError

_index = click.option(
    "--index",
    "address",
    envvar="TOOLHAND_INDEX",
    metavar="URL_OR_PATH",
    help="A git repository or a folder. The default is TOOLHAND_INDEX.",
)


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolhandError(f"A file cannot be read or written: {error}") from error


@click.command(cls=Command)
@click.argument("name")
@click.option("--owner", help="Your name on GitHub, which the MCP registry's server.json needs.")
@click.pass_obj
@_file_errors()
def new(stdout: TextIO, name: str, owner: str | None) -> None:
    """Make a package of tools in the new folder NAME."""
    from toolhand.hub.scaffold import NO_OWNER, create

    folder = create(name, owner)
    print(f"Made {folder}. Test it with: cd {folder} && python -m pytest", file=stdout)
    if not owner:
        print(f"For the MCP registry, replace {NO_OWNER} in server.json and README.md.", file=stdout)


@click.command(cls=Command)
@click.argument("path", default=".")
@_index
@click.pass_obj
@_file_errors()
def publish(stdout: TextIO, path: str, address: str | None) -> None:
    """Build the package at PATH and add it to an index.

    PATH is the current folder by default. A published version never changes.
    """
    from pathlib import Path

    from toolhand.hub.address import open_index
    from toolhand.hub.build import build

    with open_index(address, create=True) as index:
        wheel, actions = build(Path(path))
        added = index.publish(wheel, actions)
    release = f"{wheel.name} {wheel.version}"
    print(f"Published {release}." if added else f"{release} is published already, with these contents.", file=stdout)


@click.command(cls=Command)
@click.argument("words", nargs=-1)
@_index
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, with each action's schema.")
@click.pass_obj
@_file_errors()
def search(stdout: TextIO, words: tuple[str, ...], address: str | None, as_json: bool) -> None:
    """Find packages by name, description and actions.

    Every word must match. With no WORDS, all are listed. None of a package's code runs.
    """
    import msgspec

    from toolhand.cli.report import write_json
    from toolhand.hub.address import open_index

    with open_index(address) as index:
        found = index.search(" ".join(words).split(), lambda text: click.echo(_line(f"Warning: {text}"), err=True))
    if as_json:
        write_json(stdout, msgspec.to_builtins(found))
        return
    for entry in found:
        print(_line(f"{entry.name} {entry.version}: {entry.description}"), file=stdout)
        print("  " + _line("actions: " + ", ".join(action.name for action in entry.actions)), file=stdout)
    if not found:
        click.echo("No package matches.", err=True)


@click.command(cls=Command)
@click.argument("requirement", metavar="NAME[==VERSION]")
@_index
@click.pass_obj
@_file_errors()
def install(stdout: TextIO, requirement: str, address: str | None) -> None:
    """Install a package from an index into this environment.

    Its name is then a SOURCE. The default is the newest version.
    """
    from toolhand.hub import install as installer
    from toolhand.hub.address import open_index
    from toolhand.hub.names import Version, package_name

    given, pinned, number = requirement.partition("==")
    name, version = package_name(given.strip()), Version.parse(number.strip()) if pinned else None
    with open_index(address) as index:
        wheel = index.wheel(index.find(name, version))
    replaced = installer.install(wheel)
    instead = f", in place of {replaced}" if replaced else ""
    print(_line(f"Installed {name} {wheel.version}{instead}. See its tools with: toolhand schema {name}"), file=stdout)


def _line(text: str) -> str:
    """One line, so that a package's text cannot pass for another package's."""
    from toolhand.terminal import visible

    line = " ".join(text.split())
    return visible(line if len(line) <= 500 else line[:499] + "…")
