"""One connection to an MCP server, from its start to its end, and the words for what went wrong with it."""

from __future__ import annotations

import asyncio
import math
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import Context
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
import mcp_types as types
from mcp import Client, ConnectionClosedError, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import ValidationError

from toolhand.errors import ToolhandError
from toolhand.mcp.client.targets import Target
from toolhand.messages import Json
from toolhand.tools.threads import in_thread, run_coroutine

MAX_PAGES, MAX_TOOLS, MAX_EVENT_BYTES = 1000, 10_000, 64 << 20
MAX_JUNK_LINES = 1000  # while connecting; some servers print a banner
Elicit = Callable[[str, Json], Any]

HELD: set[Session] = set()


class ServerError(ToolhandError):
    """An MCP server could not be reached, died, or did not keep to the protocol."""


class Session:
    """Lives on one event loop. One task holds it open, as the SDK's contexts must end in the task that began them."""

    client: Client

    def __init__(self, target: Target, timeout: float, on_elicit: Elicit | None) -> None:
        self.target, self._on_elicit = target, on_elicit
        self.tools: list[types.Tool] = []
        self.schemas: dict[str, Any] = {}  # as the server gave them
        self.status = 0  # of the last POST
        self._junk, self._stderr, self._problem = 0, b"", ""
        self._reader: threading.Thread | None = None
        self._is_cut: Callable[[], bool] = lambda: False
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + timeout)
        self._task = asyncio.create_task(self._hold(timeout), context=Context())
        self.loop = self._task.get_loop()
        HELD.add(self)

    @property
    def is_over(self) -> bool:
        return self._task.done() or self._scope.cancel_called or (self._settled.is_set() and self._is_cut())

    async def ready(self) -> None:
        await self._settled.wait()
        if self._problem:
            raise ServerError(self.explain(f"Could not connect to the MCP server {self.target.label}: {self._problem}"))

    async def end(self) -> None:
        """Returns once the server's process is gone."""
        self._scope.cancel()
        await asyncio.wait([self._task])

    async def _hold(self, timeout: float) -> None:
        problem = f"it did not answer within {timeout:g} s. If it is slow to start, raise connect_timeout."
        try:
            with self._scope:
                async with Client(
                    self._over_http() if self.target.url else self._over_stdio(),
                    message_handler=self._hear,
                    middleware=[self._take_schemas],
                    elicitation_callback=self._elicit,
                    elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
                    validate_tool_results=False,  # the tool has run, and its caller must hear how it went
                    cache=None,
                ) as self.client:
                    await self._list()
                    self._scope.deadline = math.inf
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            problem = self.reason(error)
        finally:
            if self._reader:
                await in_thread(self._reader.join, 1)  # a process of the server's own may keep the pipe open
            if not self._settled.is_set():
                self._problem = "it is not an MCP server." if self._junk > MAX_JUNK_LINES else problem
            self._settled.set()
            HELD.discard(self)

    @asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        program, *words = self.target.command
        server = StdioServerParameters(command=program, args=words, env=self.target.env, cwd=self.target.cwd)
        source, sink = os.pipe()
        self._reader = threading.Thread(target=self._keep_stderr, args=[source], name="toolhand-stderr", daemon=True)
        self._reader.start()
        with os.fdopen(sink, "w") as errlog:
            async with stdio_client(server, errlog) as streams:
                to_server: Any = streams[1]  # the SDK closes it when the server's output ends
                self._is_cut = lambda: not to_server.statistics().open_send_streams
                yield streams

    def _keep_stderr(self, source: int) -> None:
        while chunk := os.read(source, 65536):
            self._stderr = (self._stderr + chunk)[-32768:]
        os.close(source)

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self.status = response.status_code
                if self.status == 400 and "mcp-session-id" in response.request.headers:
                    self._is_cut = lambda: True  # how some servers say that they have forgotten the session

        url = self.target.url
        async with (
            httpx2.AsyncClient(
                headers=self.target.headers,
                timeout=None,
                event_hooks={"response": [note]},
                trust_env=urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"),  # no proxy gets its token
            ) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def _list(self) -> None:
        cursor = None
        for _ in range(MAX_PAGES):
            try:
                page = await self.client.list_tools(cursor=cursor)
            except MCPError as error:
                if error.code == types.METHOD_NOT_FOUND and cursor is None:  # it has only prompts or resources
                    return
                raise
            self.tools += page.tools
            if len(self.tools) > MAX_TOOLS or (cursor and page.next_cursor == cursor):
                break
            if not (cursor := page.next_cursor):
                return
        raise ServerError(f"its list of tools repeats, or goes past {MAX_TOOLS:,} tools or {MAX_PAGES:,} pages")

    async def _take_schemas(self, message: Any, send: Any) -> Any:
        """The SDK refuses a whole list for one schema that is not an object's, so it is shown a blank one."""
        result = await send(message)
        if message.method == "tools/list" and isinstance(tools := result.get("tools"), list):
            for tool in tools:
                if isinstance(tool, dict) and isinstance(tool.get("name"), str):
                    self.schemas.setdefault(tool["name"], tool.get("inputSchema"))
                    if not _is_object_schema(tool.get("inputSchema")):
                        tool["inputSchema"] = {"type": "object"}
                    if not _is_object_schema(tool.get("outputSchema")):
                        tool.pop("outputSchema", None)
        return result

    async def _hear(self, message: object) -> None:
        self._junk += isinstance(message, Exception)
        if self._junk > MAX_JUNK_LINES and not self._settled.is_set():
            self._scope.cancel()

    async def _elicit(self, context: object, params: Any) -> types.ElicitResult:
        answer = await in_thread(self._on_elicit, params.message, params.requested_schema) if self._on_elicit else None
        if hasattr(answer, "__await__"):
            answer = await in_thread(run_coroutine, answer)  # not here, where it could block every connection
        if isinstance(answer, dict):
            return types.ElicitResult(action="accept", content=answer)
        return types.ElicitResult(action="decline")

    def reason(self, error: BaseException) -> str:
        """Why a request failed, as the end of a sentence."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, OSError) and self.target.command:
            if not os.path.isdir(self.target.cwd):
                return f"its cwd, {self.target.cwd}, is not a folder."
            return f"{self.target.command[0]} cannot be started ({error.strerror}). Check that it is installed."
        if isinstance(error, ValidationError):  # its text quotes pieces of the input, which could be part of a key
            fault = error.errors()[0]
            return f"its answer is not valid MCP ({'.'.join(map(str, fault['loc']))}: {fault['msg']})."
        if isinstance(error, MCPError) and error.code == types.PARSE_ERROR:
            return "its answer is not valid MCP."
        if isinstance(error, ConnectionClosedError):
            if self.target.command:
                return "it exited, or closed its output."
            return f"the connection failed ({str(error.__cause__ or '') or error})."
        words = self.target.hide(str(error) or type(error).__name__)[:2000].rstrip(".")
        advice = {401: " Check the token.", 403: " Check the token.", 404: " Check the URL's path, often /mcp."}
        return f"{words} (HTTP {self.status}).{advice.get(self.status, '')}" if self.status >= 400 else f"{words}."

    def explain(self, text: str) -> str:
        """`text`, then what the server has let slip, without its keys."""
        if self._junk:
            text += " It wrote lines to stdout that are not MCP messages."
        if stderr := self.target.hide(self._stderr.decode(errors="replace")).strip()[-1500:]:
            text += f"\nThe end of its stderr:\n{stderr}"
        return self.target.hide(text)


def _is_object_schema(schema: Any) -> bool:
    match schema:
        case {"type": "object"}:
            properties, required = schema.get("properties", {}), schema.get("required", [])
            return (
                isinstance(properties, dict)
                and isinstance(required, list)
                and all(isinstance(part, dict | bool) for part in properties.values())
                and all(isinstance(text, str) for text in [*required, schema.get("$schema", "")])
            )
    return False
