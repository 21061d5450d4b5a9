"""Where an MCP server is: a URL, a command, or an entry of an `mcpServers` file. Opens no connection."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from toolhand.errors import UsageError, masked

Where = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_SECRET = re.compile(r"(?i)key|token|secret|passw|auth")


class Target:
    """One server. Its `label` leaves out arguments and a URL's path, where keys are often put."""

    def __init__(
        self,
        where: Where,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        token: str | None = None,
    ) -> None:
        self.env, self.headers = _texts("env", env), _texts("headers", headers)
        self.url, self.name = "", ""
        self.command: list[str] = []
        self.cwd = os.path.abspath(os.path.expanduser(cwd or "."))  # a later start must not follow a chdir
        self.secrets: set[str] = set()
        if isinstance(where, str) and re.match(r"\s*[A-Za-z][\w+.-]*://", where):
            if env or cwd:
                raise UsageError("env and cwd are for a command. A URL takes headers or token.")
            self._at_url(where.strip(), token)
        elif headers or token is not None:
            raise UsageError("headers and token are for an http(s) URL. Give a command its keys in env.")
        else:
            self._by_command(where)

    def _at_url(self, url: str, token: str | None) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise UsageError("An MCP server's URL looks like http://HOST:PORT/mcp or https://HOST/mcp.")
        if token is not None:
            if not (isinstance(token, str) and token.strip()) or "authorization" in map(str.lower, self.headers):
                raise UsageError("token is text that is not empty, and takes the place of an Authorization header.")
            self.headers["Authorization"] = f"Bearer {token.strip()}"
        for name, value in self.headers.items():
            if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
                raise UsageError("A header's name or value, or the token, has a line break or a character past ASCII.")
            self.headers[name] = value.strip()
            self.note(name, (value.split() or [""])[-1])
        self.note("password", parts.password or parts.username or "")
        for name, _, value in (piece.partition("=") for piece in [*parts.query.split("&"), *parts.path.split("/")]):
            self.note(name, value or name)
        self.url, self.label = url, f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    def _by_command(self, where: Where) -> None:
        try:
            if isinstance(where, str) and not os.path.isfile(where):
                words = shlex.split(where.replace("\\", "\\\\") if os.name == "nt" else where)
            else:
                words = [os.fspath(word) for word in ([where] if isinstance(where, str | os.PathLike) else where)]
        except (TypeError, ValueError) as error:
            raise UsageError(f"The command cannot be read: {error}. Give a URL, or a list of words.") from None
        if not (words and words[0]):
            raise UsageError('The command is empty. Give a URL, or a command such as "mcp-server-time".')
        if re.match(r"\w+=", words[0]):
            raise UsageError("A command is not run by a shell, so it cannot start with NAME=VALUE. Use env.")
        for name, value in self.env.items():
            self.note(name, value)
        for before, word in zip(["", *words], words, strict=False):
            name, value = word.split("=", 1) if "=" in word else (before, word)
            if name.startswith("-") and _SECRET.search(name):
                self.note(name, value)
            self.secrets.update(re.findall(r"://[^/:@]*:([^/@]+)@", word))
        self.command, self.label = [os.path.expanduser(words[0]), *words[1:]], os.path.basename(words[0])

    def note(self, name: str, value: str) -> None:
        """Have `hide` take out a value that may be a key."""
        if len(value) >= (4 if _SECRET.search(name) else 12) and not os.path.exists(value):
            self.secrets |= {value, unquote(value)}

    def hide(self, text: str) -> str:
        """`text` without the keys that this server was given."""
        return masked(text, self.secrets)


def _texts(option: str, given: Mapping[str, str] | None) -> dict[str, str]:
    if given is None:
        return {}
    if not (isinstance(given, Mapping) and all(isinstance(each, str) for pair in given.items() for each in pair)):
        raise UsageError(f"{option} must be a dict whose names and values are text.")
    return dict(given)


class _Entry(msgspec.Struct):
    command: str = ""
    args: list[str | int | float] = []
    env: dict[str, str | int | float | bool] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    type: str = ""


def is_server_file(where: Where) -> bool:
    """A command may end in the name of a JSON file too."""
    path = os.fspath(where) if isinstance(where, str | os.PathLike) else ""
    if not path.lower().endswith(".json") or "://" in path:
        return False
    return isinstance(where, os.PathLike) or len(path.split()) == 1 or os.path.isfile(os.path.expanduser(path))


def read_servers(path: str) -> list[Target]:
    """The servers of an `mcpServers` file that are not disabled."""
    try:
        document = json.loads(Path(path).expanduser().read_bytes())  # as bytes, so that a BOM is understood
    except OSError as error:
        raise UsageError(f"Could not read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from None
    servers = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    if not isinstance(servers, dict):
        raise UsageError(f'{path} must look like {{"mcpServers": {{"NAME": {{"command": "...", "args": []}}}}}}.')
    targets = []
    for name, entry in servers.items():
        if isinstance(entry, dict) and (entry.get("disabled") or entry.get("enabled") is False):
            continue
        try:
            target = _target(msgspec.convert(entry, _Entry))
        except (UsageError, msgspec.ValidationError, UnicodeError) as error:
            raise UsageError(f"The server {name!r} in {path}: {error}") from None
        target.name = target.label = name
        targets.append(target)
    if not targets:
        raise UsageError(f"{path} has no server that is not disabled.")
    return targets


def _target(entry: _Entry) -> Target:
    used: dict[str, str] = {}

    def variable(found: re.Match[str]) -> str:
        name, has_default, default = found[1].removeprefix("env:").partition(":-")
        if name not in os.environ and not has_default:
            raise UsageError(f"it needs the environment variable {name}, which is not set.")
        used[name] = os.environ.get(name) or default
        return used[name]

    def filled(value: Any) -> str:
        return re.sub(r"\$\{([^{}]+)\}", variable, value) if isinstance(value, str) else json.dumps(value)

    if bool(entry.command) == bool(entry.url):
        raise UsageError('it needs either "command" or "url".')
    if entry.type == "sse":
        raise UsageError('the retired "sse" transport is not supported. Use its Streamable HTTP URL, often /mcp.')
    if entry.url:
        if "://" not in (url := filled(entry.url)):
            raise UsageError('its "url" must start with http:// or https://.')
        target = Target(url, headers={name: filled(value) for name, value in entry.headers.items()})
    else:
        command = filled(entry.command)
        words = [command, *map(filled, entry.args)] if entry.args else command
        target = Target(words, {name: filled(value) for name, value in entry.env.items()}, filled(entry.cwd))
    for name, value in used.items():
        target.note(name, value)
    return target
