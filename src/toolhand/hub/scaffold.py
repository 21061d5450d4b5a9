"""The files of a new package."""

from __future__ import annotations

import json
import keyword
import re
import shutil
import sys
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from toolhand import toolbox
from toolhand.errors import UsageError
from toolhand.hub.names import GROUP, package_name

NO_OWNER = "<YOUR-GITHUB-NAME>"  # not a valid name, so the registry refuses it until it is replaced
DESCRIPTION = "Count the words in a text."

PYPROJECT = """\
[project]
name = "{name}"
version = "0.1.0"
description = "{description}"
readme = "README.md"
requires-python = ">=3.11"
# Leave toolhand out. It is not on PyPI, so an installer could fetch a stranger's package of that name.
dependencies = []

[project.entry-points."{group}"]
{name} = "{module}"

[project.scripts]
{name}-mcp = "{module}.server:main"

[build-system]
requires = ["hatchling>=1.27"]
build-backend = "hatchling.build"

[tool.hatch.build.targets.wheel]
packages = ["src/{module}"]

[tool.pytest.ini_options]
pythonpath = ["src"]
"""

TOOL = '''\
"""The tools of {name}. Mark what only reads with @observation, and what changes the world with @action."""

from toolhand import observation


@observation
def count_words(text: str) -> int:
    """{description}

    Args:
        text: The text, with spaces between its words.
    """
    return len(text.split())
'''

SERVER = '''\
"""`{name}-mcp`: these tools as an MCP server on stdio."""

import sys

from toolhand import cli


def main() -> None:
    cli.main(["serve", "{module}", *sys.argv[1:]])
'''

TEST = """\
from toolhand import Function

from {module} import count_words


def test_it_counts_the_words_that_a_model_sends():
    assert Function(count_words).call('{{"text": "one two three"}}') == 3
"""

README = """\
# {name}

{description}

<!-- mcp-name: {server} -->

In an environment that has toolhand and pytest:

```sh
python -m pytest
toolhand publish --index INDEX      # a git repository or a folder
toolhand install {name} --index INDEX
toolhand ask {name} "How many words are in 'to be or not to be'?" -m local
```

`{name}-mcp` serves the tools over MCP, and needs toolhand's `mcp` extra.

`server.json` describes the package to the public MCP registry. Before you submit it with `mcp-publisher`, put the package on PyPI, and check the owner and the version there and the `mcp-name` comment in this file. A client that starts the server must supply toolhand itself, as in `uvx --with PATH_TO_ITS_WHEEL`: toolhand is not on PyPI.
"""  # noqa: E501


def create(given: str, owner: str | None) -> Path:
    name = package_name(given)
    module = name.replace("-", "_")
    if _is_taken(name, module):
        raise UsageError(f"Python, toolhand or an installed package has the name {module}. Try {name}-tools.")
    if owner is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]{0,38}", owner):
        raise UsageError(f"--owner must be the name of a GitHub user or organisation, not {owner!r}.")
    server = f"io.github.{owner or NO_OWNER}/{name}"
    templates = {
        "pyproject.toml": PYPROJECT,
        "README.md": README,
        ".gitignore": "__pycache__/\n.venv/\ndist/\n",
        f"src/{module}/__init__.py": TOOL,
        f"src/{module}/server.py": SERVER,
        f"tests/test_{module}.py": TEST,
    }
    values = {"name": name, "module": module, "server": server, "description": DESCRIPTION, "group": GROUP}
    files = {path: text.format_map(values) for path, text in templates.items()}
    files["server.json"] = json.dumps(_listing(name, server), indent=2) + "\n"
    folder = Path(name)
    try:
        folder.mkdir()
    except FileExistsError:
        raise UsageError(f"{folder.absolute()} exists already. Choose another name, or move it away.") from None
    try:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, "utf-8")
    except BaseException:
        shutil.rmtree(folder)
        raise
    return folder


def _is_taken(name: str, module: str) -> bool:
    reserved = {*keyword.kwlist, *sys.stdlib_module_names, "pytest", "conftest", "src", "tests"}
    if module in reserved or name.replace("-", "") in map(str.lower, toolbox.__all__):
        return True
    spec = find_spec(module)
    return bool(spec and spec.origin and not entry_points(group=GROUP, name=name))


def _listing(name: str, server: str) -> dict[str, object]:
    """It stands for `uvx --from NAME NAME-mcp`. A script called just NAME could hide a program such as git."""
    package = {
        "registryType": "pypi",
        "identifier": name,
        "version": "0.1.0",
        "transport": {"type": "stdio"},
        "runtimeHint": "uvx",
        "runtimeArguments": [{"type": "positional", "value": "--from"}],
        "packageArguments": [{"type": "positional", "value": f"{name}-mcp"}],
    }
    return {
        "$schema": "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
        "name": server,
        "description": DESCRIPTION,
        "version": "0.1.0",
        "packages": [package],
    }
