"""Read a call's arguments, as a model or a program gives them, into a dict."""

from __future__ import annotations

import math
from typing import Any

from toolhand.errors import ArgumentError
from toolhand.messages import Json
from toolhand.tools.faults import show
from toolhand.tools.literals import (
    MAX_DEPTH,
    TooDeep,
    Unreadable,
    check_depth,
    fingerprint,
    read_value,
    read_values,
    whole_characters,
)

TOO_DEEP = f"The arguments are nested too deeply: the limit is {MAX_DEPTH} levels. Send a flatter JSON object."
WRAPPERS = ("arguments", "parameters", "args", "input", "properties", "params", "kwargs")
_ENCODINGS = 4


def read_arguments(raw: object) -> Json:
    """One call's arguments, from text or from a dict, which may hold a program's own objects."""
    try:
        if isinstance(raw, dict):
            check_depth(raw)
            return raw
        first, *others = read_objects(raw)
    except TooDeep:
        raise ArgumentError(TOO_DEEP) from None
    if others:
        raise ArgumentError("The arguments are several JSON objects. Send one for each call.")
    return first


def read_objects(raw: object) -> list[Json]:
    """The arguments of each call that `raw` stands for, as plain JSON values. Raises `ArgumentError` or `TooDeep`."""
    text = ""
    try:
        value = raw if isinstance(raw, str) else raw.decode() if isinstance(raw, bytes) else _plain(raw, MAX_DEPTH)
        for _ in range(_ENCODINGS + 1):
            if type(value) is list and len(value) == 1 and type(value[0]) is dict:
                value = value[0]
            if type(value) is dict:
                return [value]
            if value is None or value == [] or (isinstance(value, str) and value.strip() in ("", "undefined")):
                return [{}]
            if not isinstance(value, str):
                break
            values = read_values(text := value)
            if len(values) > 1:
                return _separate(values)
            value = values[0]
    except TooDeep:
        raise
    except (Unreadable, UnicodeError) as error:
        where = explain(error, text) if isinstance(error, Unreadable) else "they are not UTF-8"
        raise ArgumentError(f"The arguments are not valid JSON: {where}. Send one whole JSON object.") from None
    sent = f" You sent: {_excerpt(text, 0)}" if text else ""
    raise ArgumentError(f"The arguments must be a JSON object of names and values, not {show(value)}.{sent}")


def unwrap(arguments: Json, name: str, schema: Json) -> Json:
    """The arguments inside `{"arguments": ...}` and the like, where the wrapper cannot be what the tool takes."""
    if len(arguments) > 2 or arguments.keys().isdisjoint(WRAPPERS):
        return arguments
    keys = [key for key, value in arguments.items() if (key, value) not in (("name", name), ("type", "object"))]
    if len(keys) != 1 or keys[0] in schema.get("properties", ()) or keys[0] in schema.get("required", ()):
        return arguments
    closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    if not closed and all(key in arguments for key in schema.get("required", ())):
        return arguments
    inner = arguments[keys[0]]
    try:
        inner = read_value(inner) if isinstance(inner, str) else inner
    except Unreadable:
        return arguments
    return inner if isinstance(inner, dict) else arguments


def explain(error: Unreadable, text: str) -> str:
    """The reason, with the place quoted: the model's view of its own call shows no unreadable text."""
    return f"{error}, in `{_excerpt(text, error.at)}`" if text else str(error)


def _excerpt(text: str, at: int) -> str:
    start, end = max(at - 80, 0), at + 80
    part = text[start:end].encode(errors="replace").decode()
    return ("..." if start else "") + part + ("..." if end < len(text) else "")


def _separate(objects: list[Json]) -> list[Json]:
    """Objects end to end. Servers send `{}` ahead of the arguments, send them twice, and join parallel calls."""
    objects = [each for each in objects if each] or [{}]
    if len({fingerprint(each) for each in objects}) == 1:
        return objects[:1]
    # Halves of one call, or a draft and its fuller form, do not differ in a name that they share.
    shared = set(objects[0]).intersection(*objects)
    if len({fingerprint({key: each[key] for key in shared}) for each in objects}) < len(objects):
        raise Unreadable(f"{len(objects)} objects are joined, and it is unclear which calls they stand for")
    return objects


def _plain(value: Any, room: int) -> Any:
    """A copy of a decoded value that holds only what JSON can carry."""
    if isinstance(value, str):
        return whole_characters(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if not room:
        raise TooDeep
    if isinstance(value, list | tuple):
        return [_plain(item, room - 1) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {whole_characters(key): _plain(item, room - 1) for key, item in value.items()}
    raise Unreadable(f"JSON has no form for {show(value)}")
