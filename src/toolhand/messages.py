"""What is said in a conversation, as plain values that belong to no vendor."""

from __future__ import annotations

import binascii
import os
from typing import Any, ClassVar, Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from toolhand.errors import UsageError

Json = dict[str, Any]
Finish = Literal[
    "stop",
    "length",  # the token limit cut it off
    "refusal",
    "invalid",  # the model meant to call a tool, but wrote nothing usable
    "cancelled",  # the reader left in mid-stream
]
Status = Literal[
    "ok",
    "failed",  # the tool ran and raised
    "rejected",  # the call was malformed, so the tool never ran
    "skipped",  # the call never ran, through no fault of its own
    "denied",  # the call never ran, because a person or the program's rules refused it
    "blocked",  # the call never ran, because an earlier one that was cut off stood in its way
    "cut_off",  # the tool started, and the run stopped waiting for it
]


MAX_IMAGE_BYTES = 32 * 2**20
_SIGNATURES = {"png": b"\x89PNG", "jpeg": b"\xff\xd8\xff", "gif": b"GIF8", "webp": b"WEBPVP8"}


def image_type(data: bytes) -> str | None:
    """The media type of a picture in one of the four formats that models read."""
    start = 8 if data[:4] == b"RIFF" else 0
    return next((f"image/{name}" for name, signs in _SIGNATURES.items() if data.startswith(signs, start)), None)


class Image(Struct, frozen=True):
    """A picture in a prompt or a tool's result. Its `media_type` is read from the bytes, unless it is given."""

    data: bytes
    media_type: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise UsageError(f"Image takes bytes, not {type(self.data).__name__}. For a file, use Image.open(path).")
        if not (media_type := self.media_type or image_type(self.data)):
            raise UsageError("These bytes are not a PNG, JPEG, GIF or WebP image. For another kind, give media_type.")
        force_setattr(self, "media_type", media_type)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Image:
        """The picture in a PNG, JPEG, GIF or WebP file."""
        try:
            with open(path, "rb") as file:
                data = file.read(MAX_IMAGE_BYTES + 1)
        except OSError as error:
            raise UsageError(f"Could not read the image {os.fspath(path)!r}: {error.strerror}.") from None
        if not image_type(data):
            raise UsageError(f"{os.fspath(path)!r} is not a PNG, JPEG, GIF or WebP image. Give other files as text.")
        if len(data) > MAX_IMAGE_BYTES:
            raise UsageError(f"{os.fspath(path)!r} is over the limit of {MAX_IMAGE_BYTES >> 20} MB. Scale it down.")
        return cls(data)

    def __repr__(self) -> str:
        return f"Image({len(self.data)} bytes, {self.media_type!r})"


def base64_of(image: Image) -> str:
    return binascii.b2a_base64(image.data, newline=False).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"


class Usage(Struct, frozen=True, gc=False):
    """What was spent. `input_tokens` includes `cached_tokens`; `output_tokens` includes reasoning."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
        )


class Call(Struct, frozen=True, gc=False):
    """A model's request to run a tool. With a `problem` it could not be read, and never runs."""

    id: str
    name: str
    arguments: Json
    problem: str | None = None
    native: Json | None = None  # the vendor's own fields on this call, such as a signature
    known: bool = True  # `name` is a tool's


class Native(Struct, frozen=True, gc=False):
    """A vendor's own record of a reply, replayed untouched to that vendor and shown to no other."""

    origin: str  # the format and host that wrote it
    payload: Any
    binding: int | None = None  # checksum of the system prompt and tools; None once earlier history has changed


class System(Struct, frozen=True, tag="system"):
    """Instructions that came with a starting history."""

    role: ClassVar[str] = "system"
    content: str


class User(Struct, frozen=True, gc=False, tag="user"):
    """A prompt or, with `correction`, toolhand's own word to the model on a reply that was of no use."""

    role: ClassVar[str] = "user"
    content: str
    images: tuple[Image, ...] = ()
    correction: bool = False


class Assistant(Struct, frozen=True, gc=False, tag="assistant"):
    """One reply of the model."""

    role: ClassVar[str] = "assistant"
    content: str = ""
    calls: tuple[Call, ...] = ()
    finish: Finish = "stop"
    usage: Usage = Usage()
    native: Native | None = None
    problem: str | None = None  # why the reply is "invalid", in words for the model


class ToolResult(Struct, frozen=True, gc=False, tag="tool"):
    """How a call ended, as the model sees it."""

    role: ClassVar[str] = "tool"
    call_id: str
    name: str
    content: str
    status: Status = "ok"
    images: tuple[Image, ...] = ()
    handles: tuple[str, ...] = ()  # for values that `content` only describes; the first is the whole result's


Message = System | User | Assistant | ToolResult
