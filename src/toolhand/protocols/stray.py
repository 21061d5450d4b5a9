"""Calls that a server left in a reply's text, in the markup of the model's chat template.

They count only as the whole reply. With prose before or after, a call is a quotation.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from toolhand.errors import ModelError
from toolhand.messages import Assistant, Json
from toolhand.models.request import Brief
from toolhand.protocols.calls import TOO_DEEP, read_calls
from toolhand.tools.arguments import explain
from toolhand.tools.literals import CUT_OFF, Reader, TooDeep, Unreadable, compiled, read_value
from toolhand.tools.toolset import bare_name

_TAGS = (
    *("<tool_call>", "<tool_calls>", "<function_call>", "<function_calls>", "<TOOLCALL>", "<minimax:tool_call>"),
    *("<function=", "<invoke name=", "[TOOL_CALLS]", "[TOOL_REQUEST]", "<|python_tag|>", "<|tool_call"),
    *("<\uff5ctool\u2581call", "<|tool\u2581call", "<|channel|>commentary to=", "<|start|>assistant to="),
    *("<|start|>assistant<|channel|>commentary to=", "to=functions."),
    *("<function name=", "<\uff5cDSML\uff5c", "<|DSML|", "<seed:tool_call>"),
)
_LABELS = ('"name":"', '"type":"', '"id":"')
_BODIES = ('"arguments":', '"parameters":', '"function":{', '"tool_calls":[')
_FENCES = ("```json", "```tool_call", "```")
_FIRST = "<[{`t"

_THOUGHT = r"(?s)<think>.*?</think>\s*|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>.*?<\|end\|>\s*"
_TOKEN = r"<[|\uff5c][^<>\s]{1,40}[|\uff5c]>"
_SPACE = r"(?:minimax:|seed:|[|\uff5c]DSML[|\uff5c])?"  # a vendor's prefix to the usual tags
_MARKUP = (  # what opens, parts and closes calls
    rf"(?:[\s,;]+|</?{_SPACE}(?:tool_calls?|function_calls?|TOOLCALL|s)>|</{_SPACE}(?:function|invoke)>"
    rf"|\[(?:TOOL_CALLS|(?:END_)?TOOL_REQUEST)\]|<\|start\|>assistant|```(?:json|tool_call)?|{_TOKEN})*+"
)
_OPENERS = (*_TAGS, "begin|>", "begin\uff5c>", "<|start|>assistant", "<|channel|>")
_NAME = r"([\w.:/-]{1,200}+)"
_HEADS = (  # what names the tool, where the JSON does not
    rf"<{_SPACE}(?:function=|(?:function|invoke) name=)[\"']?{_NAME}[\"']?>",  # Llama 3, Qwen3-Coder, DSML
    rf"(?:commentary )?to={_NAME}(?:\s|{_TOKEN}|commentary|json|code)*+(?=\{{)",  # gpt-oss
    rf"function{_TOKEN}{_NAME}\s*```(?:json)?",  # DeepSeek V3
    rf"{_NAME}\s*{_TOKEN}(?=\s*\{{)",  # DeepSeek V3.1, Kimi
    rf"{_NAME}(?:\[CALL_ID\]\w+)?\[ARGS\]",  # Mistral
    rf"{_NAME}(?=\s*(?:\{{|<arg_key>|</tool_call>)|\()",  # GLM, Mistral without its tokens, Python
)
_PARAMETER = (  # a name, and a value as text; only the first form puts the value on lines of its own
    r"(?s)\s*<parameter=([^<>]+)>(?:\n(.*?)\n?|(.*?))</parameter>",
    rf'(?s)\s*<{_SPACE}parameter name="([^<>"]+)"[^<>]*>(.*?)</{_SPACE}parameter>',
    r"(?s)\s*<arg_key>([^<>]+)</arg_key>\s*<arg_value>(.*?)</arg_value>",
)
_UNCLOSED = rf"<{_SPACE}parameter(?:=| name=)|<arg_key>"
_END = rf"\s*</{_SPACE}(?:function|invoke|tool_call)>"


def may_be_call(start: str) -> bool:
    """Whether a reply that begins so might still turn out to be a call."""
    start = start.lstrip()[:200]
    if start[:1] not in _FIRST:
        return False
    if any(start.startswith(tag) or tag.startswith(start) for tag in _TAGS):
        return True
    start = "".join(start.split()).replace("'", '"')
    if any(fence.startswith(start) for fence in _FENCES):
        return True
    start = start.removeprefix(next((fence for fence in _FENCES if start.startswith(fence)), "")).removeprefix("[")
    if not start.startswith("{"):
        return not start
    start = start[1:]
    while start.startswith(_LABELS):
        start = start.partition(':"')[2].partition('"')[2].removeprefix(",")
    return start.startswith(_BODIES) or any(key.startswith(start) for key in _LABELS + _BODIES)


def recover(reply: Assistant, brief: Brief) -> Assistant:
    """The reply with the calls that its text spells, or as "invalid" if it tries to spell some; else the same one."""
    if reply.calls or not brief.tools or reply.finish not in ("stop", "length"):
        return reply
    reader = Reader(reply.content.strip())
    if reader.text.startswith(("<think>", "<|")):
        reader.take(_THOUGHT)
    start = reader.text[reader.at : reader.at + 200]
    if not start or not may_be_call(start):
        return reply
    schemas = {tool.name: tool.parameters for tool in brief.tools}
    tagged = start.startswith(_TAGS)
    try:
        written = _read(reader, schemas, tagged=tagged)
    except Unreadable as error:
        if not tagged:
            return reply
        if isinstance(error, TooDeep):
            raise ModelError(TOO_DEEP, kind="too_large") from None
        problem = f"Your tool call could not be read, so nothing ran: {explain(error, reader.text)}. Send it again."
        return replace(reply, finish="invalid", problem=problem, native=None)
    if not tagged and (_may_be_answer(brief.output_schema) or any(bare_name(n) not in schemas for n, _ in written)):
        return reply
    calls = [call for name, arguments in written for call in read_calls("", name, arguments)]
    return replace(reply, content="", calls=tuple(calls), native=None) if calls else reply


def _read(reader: Reader, schemas: dict[str, Json], *, tagged: bool) -> list[tuple[str, Any]]:
    """The name and arguments of each call, or none if there is prose as well."""
    written: list[tuple[str, Any]] = []
    while reader.take(_MARKUP) and reader.at < len(reader.text):
        start = reader.at
        head = next(filter(None, map(reader.take, _HEADS)), None) if tagged else None
        if head:
            written.append((head[1], _arguments(reader, schemas.get(bare_name(head[1]), {}))))
        elif tagged and reader.take(rf"\[(?={_NAME}\()"):
            while call := reader.take(rf"[\s,]*{_NAME}(?=\()"):
                written.append((call[1], reader.keywords()))
            if not reader.take(r"\s*\]"):
                raise Unreadable("']' is expected", reader.at)
        elif reader.text[start] in "{[":
            written += _described(reader.value(), start, tagged=tagged)
            reader.take(r"[\s}]*" if tagged else "")
        elif _is_prose(reader, after_call=bool(written)):
            return []
        else:
            raise Unreadable("a tool's name and arguments are expected", start)
    if not written or reader.text.endswith(_OPENERS):
        raise Unreadable(CUT_OFF, reader.at)
    return written


def _is_prose(reader: Reader, *, after_call: bool) -> bool:
    """Whether words follow, rather than markup that is broken or cut off."""
    before = reader.text[: reader.at].rstrip()
    if after_call:
        return reader.text[reader.at] not in "<`" and not before.endswith(_OPENERS)
    return not before.endswith("<|python_tag|>") and bool(reader.take(r"(?:[\w']+,? ){2}")) and len(before) < 20


def _arguments(reader: Reader, schema: Json) -> Any:
    if reader.text.startswith("(", reader.at):
        return reader.keywords()
    if reader.take(r"\s*(?=[{\"])"):
        return reader.value()
    arguments: Json = {}
    for pattern in _PARAMETER:
        while pair := reader.take(pattern):
            key, text = pair[1].strip(), pair[pair.lastindex or 0]
            value = _typed(text, schema.get("properties", {}).get(key))
            if compiled(_UNCLOSED).search(text) or arguments.setdefault(key, value) != value:
                raise Unreadable(f"{key[:60]!r} is not closed, or is given twice", pair.start())
    if not reader.take(_END):
        raise Unreadable("a whole parameter or the closing tag is expected", reader.at)
    return arguments


def _typed(text: str, schema: object) -> Any:
    """Markup has only text, so the schema says what else it is."""
    if isinstance(schema, dict) and schema.get("type") in ("integer", "number", "boolean", "array", "object"):
        with suppress(Unreadable):
            return read_value(text)
    return text


def _described(value: Any, at: int, *, tagged: bool) -> list[tuple[str, Any]]:
    """Calls as JSON objects that hold a name, arguments and nothing else."""
    if isinstance(value, dict) and list(value) == ["tool_calls"]:
        value = value["tool_calls"]
    written = []
    for item in value if isinstance(value, list) else [value]:
        call = dict(item) if isinstance(item, dict) else {}
        call.pop("id", None)
        if call.get("type") == "function":
            del call["type"]
        if list(call) == ["function"] and isinstance(call["function"], dict):
            call = dict(call["function"])
        name = call.pop("name", None)
        keys = list(call)
        fits = keys in (["arguments"], ["parameters"]) or (tagged and keys in ([], ["args"], ["input"]))
        if not isinstance(name, str) or not fits:
            raise Unreadable('a call is an object with just "name" and "arguments"', at)
        arguments = call[keys[0]] if keys else {}
        if not tagged and isinstance(arguments, dict) and arguments.get("type") == "object":
            raise Unreadable("this is a tool's definition", at)
        written.append((name, arguments))
    return written


def _may_be_answer(schema: Json | None) -> bool:
    """Whether the answer's type has room for the keys of a call: it names them, or takes any."""
    if schema is None:
        return False
    text = msgspec.json.encode(schema)
    named = any(key in text for key in (b'"arguments"', b'"parameters"'))
    return named or _is_open(schema)


def _is_open(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return schema is True
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return any(map(_is_open, branches))
    if schema.get("type") == "array":
        return _is_open(schema.get("items", True))
    may_be_object = schema.get("type", "object") == "object" and "enum" not in schema
    needs_others = not set(schema.get("required", ())) <= {"name", "type", "id"}
    return may_be_object and not needs_others and schema.get("additionalProperties") is not False
