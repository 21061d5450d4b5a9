"""`connect`: the tools of MCP servers as one `Tool`."""

from __future__ import annotations

import asyncio
import os
import warnings
import weakref
from collections import Counter
from collections.abc import Collection, Mapping
from concurrent.futures import as_completed
from typing import Any

from toolhand.bounds import is_seconds
from toolhand.errors import UsageError, missing_extra
from toolhand.mcp.client.targets import Target, Where, is_server_file, read_servers
from toolhand.messages import Json
from toolhand.tools.function import Function
from toolhand.tools.job import RUNNING
from toolhand.tools.marks import Mark
from toolhand.tools.tool import Tool
from toolhand.tools.toolset import Toolset

try:
    import mcp_types as types

    from toolhand.mcp.client.link import Link, close_all
    from toolhand.mcp.client.results import ToolError, value_of
    from toolhand.mcp.client.session import Elicit, ServerError, Session
except ModuleNotFoundError as error:
    raise missing_extra("mcp", "Using an MCP server") from error

__all__ = ["RemoteTool", "ServerError", "ToolError", "connect"]


def connect(
    url_or_command: Where,
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
    token: str | None = None,
    timeout: float | None = 120,
    connect_timeout: float = 60,
    confirm: bool | Collection[str] = False,
    trust_hints: bool = False,
    on_elicit: Elicit | None = None,
) -> RemoteTool:
    """Connect to an MCP server, and wait for its list of tools.

    Args:
        url_or_command: An http(s) URL, a command as text or a list (no shell runs it), or an `mcpServers` JSON file.
        env: Variables for a command, which inherits only a few, such as PATH and HOME.
        cwd: A command's folder.
        headers: Sent to a URL with each request.
        token: A bearer token for a URL.
        timeout: Seconds to wait for one call, or None.
        connect_timeout: Seconds to wait for the server to start and list its tools.
        confirm: Ask for approval before each call to any tool, or to the tools of these names.
        trust_hints: Believe the server about which tools only read, and which are safe to repeat.
        on_elicit: Given a server's question and the schema of its answer, returns a dict, or None to decline.
    """
    for option, seconds in ("timeout", 1 if timeout is None else timeout), ("connect_timeout", connect_timeout):
        if not is_seconds(seconds):
            raise UsageError(f"{option} must be a positive number of seconds, not {seconds!r}.")
    if isinstance(confirm, str) or not isinstance(confirm, bool | Collection):
        raise UsageError(f"confirm must be True, False or a list of tools' names, not {confirm!r}.")
    if not isinstance(trust_hints, bool) or not (on_elicit is None or callable(on_elicit)):
        raise UsageError("trust_hints must be True or False, and on_elicit a function or None.")
    if not is_server_file(url_or_command):
        targets = [Target(url_or_command, env, cwd, headers, token)]
    elif env or cwd or headers or token:
        raise UsageError(
            "With a file of servers, give env, cwd and headers in the file, for each server that needs them."
        )
    else:
        assert isinstance(url_or_command, str | os.PathLike)
        targets = read_servers(os.fspath(url_or_command))
    links = [Link(target, timeout, connect_timeout, on_elicit) for target in targets]
    try:
        opening = [link.submit(link.open) for link in links]
        for future in as_completed(opening):
            future.result()
        functions = _functions({link: each.result() for link, each in zip(links, opening, strict=True)}, trust_hints)
        _require_approval(functions, confirm)
    except BaseException:
        close_all(links)
        raise
    return RemoteTool(links, functions)


class RemoteTool(Tool):
    """What `connect` gives. Its tools are those that were listed then."""

    def __init__(self, links: list[Link], functions: list[Function]) -> None:
        self._links, self._functions = links, functions
        weakref.finalize(self, close_all, links, 0).atexit = False

    def _toolhand_functions(self) -> list[Function]:
        functions = [Function(each) for each in self._functions]  # copies, so that no cycle keeps a server running
        for function in functions:
            function.belong_to(self)
        return functions

    def close(self) -> None:
        """End the connections, and wait until the servers' processes are gone."""
        close_all(self._links)

    def __repr__(self) -> str:
        return f"RemoteTool({', '.join(repr(link.target.label) for link in self._links)})"


def _functions(sessions: dict[Link, Session], trust_hints: bool) -> list[Function]:
    counts = Counter(name for session in sessions.values() for name in session.schemas)
    functions: dict[str, Function] = {}
    for link, session in sessions.items():
        for name in session.schemas.keys() - {tool.name for tool in session.tools}:
            _warn(link, name, "is left out, as the protocol demands: its x-mcp-header is not valid.")
        for tool in session.tools:
            name = tool.name
            if counts[name] > 1:
                name = f"{link.target.name}_{name}"
                while name in counts:
                    name += "_"
            if name in functions or not name.strip():
                _warn(link, tool.name, "is left out: its name is empty or taken.")
            else:
                functions[name] = _function(link, tool, name, session.schemas[tool.name], trust_hints)
    if not functions:
        raise ServerError(f"There are no tools on {', '.join(link.target.label for link in sessions)}.")
    return list(functions.values())


def _function(link: Link, tool: types.Tool, name: str, schema: Any, trust_hints: bool) -> Function:
    hints = tool.annotations if trust_hints and tool.annotations else types.ToolAnnotations()
    mark = Mark(reads=bool(hints.read_only_hint), idempotent=bool(hints.read_only_hint or hints.idempotent_hint))

    async def call(**arguments: Any) -> Any:
        report = job.report if (job := RUNNING.get()) else lambda text: None
        result = await asyncio.wrap_future(link.submit(link.call, tool.name, arguments, report, mark.idempotent))
        return value_of(result, tool.output_schema, link.target)

    description = tool.description or tool.title or ""
    try:
        function = Function(call, name=name, description=description, parameters=schema or {})
    except Exception as error:
        _warn(link, tool.name, f"has an unusable schema, so only the server checks its arguments. {error}")
        function = Function(call, name=name, description=description, parameters=_outline(schema))
    function.mark = mark
    return function


def _outline(schema: Any) -> Json:
    """What can be kept of a broken schema: the parameters' names, descriptions and plain types."""
    listed = schema.get("properties") if isinstance(schema, dict) else None
    properties: Json = {}
    for name, part in listed.items() if isinstance(listed, dict) else ():
        given = part if isinstance(part, dict) else {}
        properties[name] = {"description": str(given["description"])} if "description" in given else {}
        if given.get("type") in ("string", "integer", "number", "boolean"):
            properties[name]["type"] = given["type"]
    return {"type": "object", "properties": properties, "additionalProperties": True}


def _warn(link: Link, name: str, problem: str) -> None:
    warnings.warn(link.target.hide(f"The tool {name[:100]!r} of {link.target.label} {problem}"), stacklevel=2)


def _require_approval(functions: list[Function], confirm: bool | Collection[str]) -> None:
    tools = Toolset(functions)
    for name in (tools.functions if confirm else ()) if isinstance(confirm, bool) else confirm:
        if (found := tools.resolve(str(name))) is None:
            raise UsageError(f"confirm: {tools.unknown(str(name))}")
        function = tools.functions[found]
        function.mark = Mark(confirm=True, idempotent=function.mark.idempotent)
