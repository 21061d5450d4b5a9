"""Results and failures as JSON, for programs that read a command's output."""

from __future__ import annotations

import json
from typing import TextIO

from toolhand.errors import ModelError, ToolhandError
from toolhand.messages import Json, Usage
from toolhand.result import Result
from toolhand.tools.results import to_plain


def describe(result: Result) -> Json:
    sources = [
        {
            "name": source.name,
            "arguments": to_plain(source.arguments),
            "output": to_plain(source.output),
            "content": source.content,
            "error": source.error,
        }
        for source in result.sources
    ]
    paused = result.status == "paused"
    return {
        "status": result.status,
        "text": None if paused else result.text,
        "output": None if paused else to_plain(result.output),
        "sources": sources,
        "usage": to_plain(result.usage),
        "pending": to_plain(result.pending),
        "conversation": result.conversation,
    }


def describe_failure(error: ToolhandError, message: str) -> Json:
    """The same fields as a result, so that a reader sees which calls ran before the failure."""
    details: Json = {"type": type(error).__name__, "message": message}
    if isinstance(error, ModelError):
        details |= {"kind": error.kind, "http_status": error.status}
    so_far = error.result or Result("", None, [], Usage())
    return describe(so_far) | {"status": "failed", "text": None, "error": details}


def write_json(stdout: TextIO, value: object) -> None:
    """ASCII only, which suits every encoding and hides no control character."""
    stdout.write(json.dumps(value, indent=2) + "\n")
