"""Tools behind the SDK's low-level server. It knows a client only by the name that the transport gives it."""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Any
from weakref import WeakValueDictionary

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.server.lowlevel import Server

from toolhand.drivers import sync
from toolhand.errors import ArgumentError, Conflict, UsageError
from toolhand.mcp.server import objects
from toolhand.mcp.server.calls import Lane, Listener, ServedCall
from toolhand.mcp.server.consent import Consent
from toolhand.mcp.server.content import failure, text_block
from toolhand.messages import Json
from toolhand.serving.sharing import check_stateless, closing, flat, making
from toolhand.tools.function import Function
from toolhand.tools.tool import Tool, is_tool_class
from toolhand.tools.toolset import Toolset

Context = ServerRequestContext[Any]
Client = tuple[str, bool]  # a name, and whether it is this client's alone
HANDLE = "toolhand_handle"
_HANDLE_SCHEMA = {
    "type": "string",
    "description": "The handle that an earlier result gave, to go on with the same state. Leave it out to start anew.",
}
_CHATTY = ("debug", "info")


class Service:
    """`sdk` is the server to run. With `workspaces`, each client gets its own object of each `Tool` class."""

    def __init__(
        self,
        tools: Iterable[Any],
        name: str,
        identify: Callable[[Context], Client],
        workspaces: objects.Workspaces | None = None,
    ) -> None:
        self._identify, self._workspaces = identify, workspaces
        self._kinds: dict[str, type[Tool]] = {}
        self._tools, self._common = self._gather([*flat(tools)])
        self._lanes: WeakValueDictionary[str, Lane] = WeakValueDictionary()
        self._consent = Consent()
        self._logging: dict[str, None] = {}
        self.sdk: Server[Any] = Server(name, version=version("toolhand"), get_tool_input_schema=self._header_schema)
        self.sdk.add_request_handler("tools/list", types.PaginatedRequestParams, self._list)
        self.sdk.add_request_handler("tools/call", types.CallToolRequestParams, self._call)
        self.sdk.add_request_handler("logging/setLevel", types.SetLevelRequestParams, self._set_level)
        functions = self._tools.functions.items()
        self._mirrored = {key: each.parameters for key, each in functions if "x-mcp-header" in str(each.parameters)}

    async def close(self) -> None:
        if self._workspaces:
            await self._workspaces.close()
        await objects.close(self._common)

    def _gather(self, offers: list[Any]) -> tuple[Toolset, Toolset]:
        """All the tools, and those that clients have in common. A class is described by an object of it."""
        common = Toolset([each for each in offers if not is_tool_class(each)])
        if self._workspaces:
            check_stateless(common)
        with making(offers) as made:
            tools = Toolset(made)
        if not self._workspaces:
            return tools, tools
        samples = [tool for offer, tool in zip(offers, made, strict=True) if is_tool_class(offer)]
        sync.perform(closing(Toolset(samples)))
        owners = {id(tool): type(tool) for tool in samples}
        self._kinds = {key: owners[id(each.owner)] for key, each in tools.functions.items() if id(each.owner) in owners}
        return tools, common

    def _header_schema(self, name: str) -> Json | None:
        """The SDK looks through this on every call, for arguments that a header must repeat."""
        return self._mirrored.get(name)

    async def _list(self, context: Context, params: types.PaginatedRequestParams) -> Json:
        by_handle = () if self._identify(context)[1] else self._kinds
        tools = [_declared(key, each, key in by_handle) for key, each in self._tools.functions.items()]
        return {"tools": tools, "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}

    async def _set_level(self, context: Context, params: types.SetLevelRequestParams) -> Json:
        self._logging.pop(client := self._identify(context)[0], None)
        if params.level in _CHATTY:
            objects.remember(self._logging, client)
        return {}

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> Json:
        if (name := params.name) not in self._tools.functions:  # no repair: a gateway allows a call by its exact name
            raise MCPError(types.INVALID_PARAMS, self._tools.unknown(name))
        try:
            result = await self._answer(context, params, name)
        except (ArgumentError, Conflict, UsageError) as error:
            result = failure(f"Not run: {error}")
        return {"resultType": "complete", **result}

    async def _answer(self, context: Context, params: types.CallToolRequestParams, name: str) -> Json:
        client, distinct = self._identify(context)
        arguments = dict(params.arguments or {})
        if handle := arguments.pop(HANDLE, None) if name in self._kinds else None:
            client, distinct = f"handle {handle}", True
        call = ServedCall(self._tools.functions[name], arguments, context)
        if call.function.mark.confirm and (held := await self._consent.withheld(context, params, client, arguments)):
            return held
        if distinct or name not in self._kinds:
            return await self._run(call, name, client, may_open=not handle)
        return await self._run_anew(call, name)

    async def _run_anew(self, call: ServedCall, name: str) -> Json:
        """A call from a client that cannot be told from others. Its result gives the only way back to its objects."""
        assert self._workspaces
        handle, kept = secrets.token_urlsafe(16), False
        try:
            result = await self._run(call, name, f"handle {handle}", may_open=True)
            kept = result.get("isError") is False
        finally:
            if not kept:
                self._workspaces.end(f"handle {handle}")
        note = f"This call had no {HANDLE}, so it ran on a new {self._kinds[name].__name__}. "
        if kept:
            note += f'To go on with it, pass {HANDLE}="{handle}" in later calls.'
            result["_meta"] = {**result.get("_meta", {}), HANDLE: handle}
        else:
            note += "To go on with an earlier one, pass the handle that its first result gave."
        result.get("content", []).append(text_block(note))
        return result

    async def _run(self, call: ServedCall, name: str, client: str, *, may_open: bool) -> Json:
        lane = self._lanes.get(client) or self._lanes.setdefault(client, Lane())
        workspaces = self._workspaces if name in self._kinds else None
        workspace = workspaces.take(client, may_open=may_open) if workspaces else None
        try:
            await call.queue(lane)
            if workspace:
                call.redirect(await workspace.function(self._kinds[name], call.function.name))
            return await call.run(self._listener(call.data, client))
        finally:
            if not call.began:
                call.leave()
            if workspaces and workspace:
                workspaces.give_back(workspace)

    def _listener(self, context: Context, client: str) -> Listener | None:
        """Reports go out as progress or, to a client that asked only for logs, as log messages."""
        meta: Any = context.meta or {}
        if meta.get("progress_token") is not None:
            count = itertools.count(1)
            return lambda text: context.session.report_progress(next(count), None, text)
        if client in self._logging or meta.get(types.LOG_LEVEL_META_KEY) in _CHATTY:
            return lambda text: context.session.send_notification(
                types.LoggingMessageNotification(
                    params=types.LoggingMessageNotificationParams(level="info", data=text)
                ),
                context.request_id,
            )
        return None


def _declared(name: str, function: Function, by_handle: bool) -> Json:
    mark, schema = function.mark, function.parameters
    if by_handle:
        schema = {**schema, "properties": {**schema.get("properties", {}), HANDLE: _HANDLE_SCHEMA}}
    hints = {
        "readOnlyHint": mark.reads,
        "destructiveHint": not mark.reads,
        "idempotentHint": mark.reads or mark.idempotent,
    }
    return {"name": name, "description": function.description, "inputSchema": schema, "annotations": hints}
