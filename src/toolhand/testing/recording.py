"""A recording and its file. Users keep these, so every name here is part of the format."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import Any, TypedDict

import msgspec
from msgspec import UNSET, Struct, UnsetType

from toolhand.errors import Kind, UsageError
from toolhand.messages import Finish, Image, Json, Status, Usage

FORMAT = 1
_MARK = "toolhand_recording"
_AGAIN = "Restore it, or make it again with record()."


class Shown(TypedDict, total=False):
    """A request's system prompt and tools."""

    system: str
    tools: list[Json]
    output_schema: Json


class Named(TypedDict):
    name: str
    arguments: Json


class Said(TypedDict, total=False):
    """A message, with a checksum for each image."""

    role: str
    name: str
    status: str
    content: str
    calls: list[Named]
    images: list[str]


class Part(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A field at its default is left out of the file."""


class Wanted(Part):
    id: str
    name: str
    arguments: Json
    problem: str | None = None


class Reply(Part):
    text: str = ""
    calls: list[Wanted] = []
    thought: str = ""
    finish: Finish = "stop"
    problem: str | None = None
    usage: Usage = Usage()
    vendor_size: int = 0  # of the vendor's own record, which is left out, but counts towards a full window


class Refusal(Part):
    message: str
    kind: Kind
    status: int | None = None


class Exchange(Part):
    """A request, and its `reply`, its `error`, or neither if the run stopped listening.

    Its messages are those of the exchange that it `follows`, and then `messages`.
    """

    brief: int
    messages: list[Said]
    follows: int | None = None
    reply: Reply | None = None
    error: Refusal | None = None
    heard: list[list[str]] = []  # the text that had come, if there is no reply
    in_tool: bool = False  # a plain function's own agent asked it


class Outcome(Part):
    """How a call ended."""

    call: Wanted
    content: str
    status: Status = "ok"
    error: str | None = None
    raised: list[str] = []  # the names of the exception's class and of its bases
    output: Any | UnsetType = UNSET  # if it is JSON, and more than `content`
    images: list[Image] = []
    handles: list[str] = []
    usage: Usage | None = None  # of the agents inside it
    for_program: list[Any] = []  # the one value that a program got


class Chance(Part):
    """What a program was given that differs from run to run."""

    code: str
    clock: str
    seed: str


class Recording(Part):
    toolhand_recording: int
    model: str
    context_window: int | None = None
    max_tokens: int | None = None
    takes_tools: bool = True
    briefs: list[Shown] = []
    exchanges: list[Exchange] = []
    outcomes: list[Outcome] = []
    programs: list[Chance] = []


def load(path: Path) -> Recording:
    try:
        plain = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise UsageError(
            f"There is no recording at {path.absolute()}. Make it with `with record({str(path)!r}, model) as model:`."
        ) from None
    except OSError as error:
        raise UsageError(f"Could not read the recording {path}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno}: the recording is damaged ({error.msg}). {_AGAIN}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path} is not JSON in UTF-8, so it is damaged or is no recording. {_AGAIN}") from None
    format = plain.get(_MARK) if isinstance(plain, dict) else None
    if type(format) is not int or format < 1:
        raise UsageError(f"{path} is not a toolhand recording. Give a file that record() made.")
    if format > FORMAT:
        raise UsageError(
            f"{path} is a recording of format {format}, and this toolhand reads up to {FORMAT}. Upgrade it."
        )
    try:
        recording = msgspec.convert(plain, Recording)
        for index, exchange in enumerate(recording.exchanges):
            follows = exchange.follows
            if not (0 <= exchange.brief < len(recording.briefs) and (follows is None or 0 <= follows < index)):
                raise ValueError(f"`$.exchanges[{index}]` refers to a part that is not there")
    except (ValueError, UsageError) as error:
        raise UsageError(f"The recording {path} is damaged: {error}. {_AGAIN}") from None
    return recording


def make_way(path: Path) -> None:
    """Raise now, before a model is paid, if the recording could not be kept there or would destroy something else."""
    try:
        if path.exists() and (data := path.read_bytes()).strip() and _MARK.encode() not in data.replace(b"\0", b""):
            raise UsageError(
                f"{path} is not a toolhand recording, so it is not replaced. Delete it, or use another path."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot keep a recording at {path}: {error.strerror}.") from None
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"Cannot keep a recording at {path}: its folder is read-only.")


def save(path: Path, plain: Json) -> None:
    """The old file stays until the new one is whole."""
    data = f"{json.dumps(plain, indent=1, ensure_ascii=False)}\n".encode(errors="backslashreplace")
    path = path.resolve()
    temporary = path.with_name(f".toolhand-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            if path.exists():
                shutil.copymode(path, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise UsageError(f"Could not write the recording {path}: {error.strerror}.") from None
    finally:
        temporary.unlink(missing_ok=True)
