"""A server on the official SDK: over stdio, or over HTTP on a port, where it wants any token in PEER_TOKEN."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, ElicitationResult, Image, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("peer", log_level="ERROR")
READS = ToolAnnotations(read_only_hint=True)


class Verdict(BaseModel):
    result: str


@server.tool(name="math.add", annotations=READS)
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@server.tool()
def judge() -> Verdict:
    return Verdict(result="fair")


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def picture() -> Image:
    return Image(data=b"\x89PNG\r\n\x1a\n" + bytes(2_000_000), format="png")


@server.tool()
def refuse() -> str:
    raise ToolError("out of stock")


@server.tool()
async def work(seconds: float, context: Context) -> str:
    await context.report_progress(1, 2)
    await context.report_progress(2, 2, "nearly")
    await asyncio.sleep(seconds)
    return "done"


@server.tool(annotations=READS)
def crash(log: str) -> str:
    with Path(log).open("a") as file:
        file.write("ran\n")
    print("fatal: key", os.environ.get("PEER_TOKEN"), file=sys.stderr, flush=True)
    os._exit(1)


def question():
    return Elicit("Your verdict?", Verdict)


@server.tool()
def consult(answer: Annotated[ElicitationResult[Verdict], Resolve(question)]) -> str:
    return answer.data.result if answer.action == "accept" else answer.action


async def guarded(scope, receive, send):
    wanted = f"Bearer {os.environ['PEER_TOKEN']}".encode()
    headers = dict(scope.get("headers", ()))
    unknown = "old" in sys.argv and headers.get(b"mcp-method") == b"server/discover"
    if unknown or (headers and os.environ["PEER_TOKEN"] and headers.get(b"authorization") != wanted):
        await send({"type": "http.response.start", "status": 400 if unknown else 401})
        await send({"type": "http.response.body"})
    else:
        await app(scope, receive, send)


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        app = server.streamable_http_app()
        uvicorn.run(guarded, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
    else:
        server.run()
