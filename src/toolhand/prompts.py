"""What a program hands in, as messages: a prompt, or a starting history."""

from __future__ import annotations

import binascii
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from toolhand.errors import ModelError, UsageError
from toolhand.messages import Assistant, Call, Image, Message, System, ToolResult, User
from toolhand.protocols.calls import read_calls
from toolhand.tools.results import encodable

Prompt = str | Sequence[str | Image | os.PathLike[str]]


def read_prompt(prompt: Prompt) -> User:
    text, images = (encodable(prompt), ()) if isinstance(prompt, str) else _joined(prompt)
    if not text.strip():
        raise UsageError("The prompt is empty. Say what the model should do.")
    return User(text, images)


def _joined(parts: object) -> tuple[str, tuple[Image, ...]]:
    """Images are sent apart from the text, so where their place could matter, the text marks it."""
    texts: list[str] = []
    images: list[Image] = []
    marked: list[str] = []
    for part in parts if isinstance(parts, list | tuple) else [parts]:
        if isinstance(part, str):
            texts.append(part)
            marked.append(part)
        elif isinstance(part, Image | os.PathLike):
            images.append(part if isinstance(part, Image) else Image.open(part))
            marked.append(f"[image {len(images)}]")
        else:
            raise UsageError(f"A prompt is text, or a list of text, Image and paths, not {type(part).__name__}.")
    return encodable("\n".join(marked if len(images) > 1 or not "".join(texts).strip() else texts)), tuple(images)


def read_history(messages: Iterable[Message | Mapping[str, Any]]) -> tuple[Message, ...]:
    """Messages in which each call has an id of its own, and its result right after it."""
    if isinstance(messages, str | Mapping) or not isinstance(messages, Iterable):
        raise UsageError("`messages` is a list: another conversation's messages, or Chat Completions dicts.")
    history: list[Message] = []
    calls: list[tuple[str, Call]] = []  # the open turn's calls, each with the id that it came with
    results: dict[str, ToolResult] = {}
    used: set[str] = set()

    def close_turn() -> None:
        unknown = "No result was recorded for this call. It may or may not have run."
        history.extend(results.get(c.id) or ToolResult(c.id, c.name, unknown, "cut_off") for _, c in calls)
        calls.clear()

    for index, given in enumerate(messages):
        message = given if isinstance(given, Message) else _from_dict(given, index)
        if isinstance(message, ToolResult):
            call = next((c for id, c in calls if id == message.call_id and c.id not in results), None)
            if call is None:
                raise UsageError(
                    f"messages[{index}] is the result of a call {message.call_id!r} that the message before it does "
                    "not make. Keep each assistant message with its results when you trim a history."
                )
            results[call.id] = replace(message, call_id=call.id, name=call.name, handles=())
            continue
        close_turn()
        if isinstance(message, Assistant):
            for call in message.calls:
                id = call.id or "call"
                while id in used:
                    id = f"{id}_{len(used)}"
                used.add(id)
                calls.append((call.id, replace(call, id=id)))
            message = replace(message, calls=tuple(call for _, call in calls))
        if message.content or getattr(message, "calls", None) or getattr(message, "images", None):
            history.append(message)
    close_turn()
    return tuple(history)


def _from_dict(given: Any, index: int) -> Message:
    try:
        data = given.model_dump() if hasattr(given, "model_dump") else given
        role, (text, images) = data["role"], _content(data.get("content"))
        if role in ("system", "developer"):
            return System(text)
        if role == "user":
            return User(text, images)
        if role == "tool":
            return ToolResult(data["tool_call_id"], "", text, images=images)
        if role == "assistant":
            written = [(c.get("id") or "", c["function"]) for c in data.get("tool_calls") or ()]
            calls = (read_calls(id, f["name"], f.get("arguments") or "")[0] for id, f in written)  # one result each
            return Assistant(text, tuple(calls))
        problem = f"its role {role!r} is not system, developer, user, assistant or tool"
    except KeyError as error:
        problem = f"it lacks {error}"
    except (TypeError, AttributeError, ValueError, ModelError) as error:
        problem = str(error)
    raise UsageError(f"messages[{index}] is not a Chat Completions message: {problem}.")


def _content(content: Any) -> tuple[str, tuple[Image, ...]]:
    if content is None or isinstance(content, str):
        return encodable(content or ""), ()
    return _joined([_image(part["image_url"]["url"]) if "image_url" in part else part["text"] for part in content])


def _image(url: str) -> Image:
    head, found, data = url.partition(";base64,")
    if not (found and head.startswith("data:")):
        raise ValueError("its image is not a base64 data URL, and toolhand fetches nothing")
    return Image(binascii.a2b_base64(data), head.removeprefix("data:"))
