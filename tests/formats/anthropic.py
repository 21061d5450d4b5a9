"""Anthropic's Messages format for the scripted server. It refuses what the vendor refuses."""

import json
import re
import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Literal, Required, Union, get_args, get_origin, get_type_hints

from scripted import pieces
from typing_extensions import is_typeddict

THINKING = ("thinking", "redacted_thinking")
SAMPLING = ("temperature", "top_p", "top_k")  # in version 2023-06-01, but not in the SDK's types
STOP_REASONS = {"length": "max_tokens", "stop": "end_turn"}
UNBOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


class AnthropicFormat:
    """With `thinking`, each reply opens with two signed blocks that are bound to all that came before them."""

    name = "anthropic"

    def __init__(self, thinking=False):
        self.thinking = thinking

    def streamed(self, path, request):
        return bool(request.get("stream"))

    def check(self, request):
        from anthropic.types import MessageCreateParams

        fault = misfit({key: value for key, value in request.items() if key not in SAMPLING}, MessageCreateParams)
        assert not fault, f"request{fault}"
        assert 0 < request["max_tokens"] <= 64_000, "max_tokens is more than some current model allows"
        if budget := request.get("thinking", {}).get("budget_tokens"):
            assert 1024 <= budget < request["max_tokens"], "the budget does not fit"
        tools, messages = request.get("tools", []), request["messages"]
        assert len({tool["name"] for tool in tools}) == len(tools), "a tool's name is repeated"
        for tool in tools:
            assert re.fullmatch(r"[\w-]{1,128}", tool["name"], re.ASCII), "a tool's name is not allowed"
            assert tool["input_schema"].get("type") == "object", "input_schema is not an object"
            assert not tool["input_schema"].keys() & {"oneOf", "anyOf", "allOf"}, "input_schema is a union"
        assert messages, "there are no messages"
        assert messages[0]["role"] == messages[-1]["role"] == "user", "the user must speak first and last"
        self._check_turns(messages, tools)
        self._check_text(blocks(request.get("system", [])))
        if self.thinking:
            self._check_binding(request)

    def results(self, request):
        found = [b for message in request["messages"] for b in blocks(message["content"]) if b["type"] == "tool_result"]
        return ["".join(part.get("text", "") for part in blocks(result.get("content", []))) for result in found]

    def error_event(self, message):
        return event("error", error={"type": "overloaded_error", "message": message})

    def body(self, say, request):
        content = [{**b, "input": _parsed(b["input"])} if "input" in b else b for b in self._content(say, request)]
        return self._message(request, content, self._reason(say), 5)

    def events(self, say, request):
        chunks = [event("message_start", message=self._message(request, [], None, 1)), event("ping")]
        for index, block in enumerate(self._content(say, request)):
            empty, deltas = _streamed(block)
            chunks.append(event("content_block_start", index=index, content_block={**block, **empty}))
            chunks += [event("content_block_delta", index=index, delta=delta) for delta in deltas]
            chunks.append(event("content_block_stop", index=index))
        delta = {"stop_reason": self._reason(say), "stop_sequence": None}
        return [*chunks, event("message_delta", delta=delta, usage={"output_tokens": 5}), event("message_stop")]

    def _check_turns(self, messages, tools):
        waiting, seen = [], set()
        for message in messages:
            content = blocks(message["content"])
            assert content, "a message is empty"
            assert content[-1]["type"] not in THINKING, "a message ends in thinking"
            self._check_text(content)
            results = [block for block in content if block["type"] == "tool_result"]
            assert content[: len(results)] == results, "a result comes after other content"
            assert sorted(result["tool_use_id"] for result in results) == sorted(waiting), "calls and results differ"
            for result in results:
                assert result.get("content") or not result.get("is_error"), "an error has no content"
                if isinstance(result.get("content"), list):
                    self._check_text(result["content"])
            waiting = [block["id"] for block in content if block["type"] == "tool_use"]
            for id in waiting:
                assert tools, "a request with tool blocks must define tools"
                assert re.fullmatch(r"[\w-]+", id, re.ASCII), "a call's id is not allowed"
                assert id not in seen, "a call's id is repeated"
                seen.add(id)

    def _check_text(self, content):
        for block in content:
            if block["type"] == "text":
                assert block["text"].encode().strip(), "a text block is empty"

    def _check_binding(self, request):
        """Blocks may leave from the oldest end, but each of the others names the one before it."""
        last = None
        for index, message in enumerate(request["messages"]):
            for block in blocks(message["content"]):
                if block["type"] in THINKING:
                    before, own = _seal(block).split(".")
                    assert own == _digest(request, index, block.get("thinking")), UNBOUND
                    assert last in (None, before), UNBOUND
                    last = own

    def _content(self, say, request):
        content, turn = [], len(request["messages"])
        if self.thinking:
            earlier = thinking_in(request)
            last = _seal(earlier[-1]).split(".")[1] if earlier else ""
            first, second = _digest(request, turn, "Let me think."), _digest(request, turn, None)
            content.append({"type": "thinking", "thinking": "Let me think.", "signature": f"{last}.{first}"})
            content.append({"type": "redacted_thinking", "data": f"{first}.{second}"})
        if say.text:
            content.append({"type": "text", "text": say.text})
        for index, (name, given) in enumerate(say.calls):
            call = {"type": "tool_use", "id": f"toolu_{turn}_{index}", "name": name, "caller": {"type": "direct"}}
            content.append({**call, "input": given if isinstance(given, str) else json.dumps(given)})
        return content

    def _reason(self, say):
        return STOP_REASONS.get(say.finish, say.finish) or ("tool_use" if say.calls else "end_turn")

    def _message(self, request, content, reason, output):
        usage = {"input_tokens": 5, "cache_creation_input_tokens": 3, "cache_read_input_tokens": 2}
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], "content": content}
        return {**head, "stop_reason": reason, "stop_sequence": None, "usage": {**usage, "output_tokens": output}}


def event(type, **fields):
    return f"event: {type}\ndata: {json.dumps({'type': type, **fields})}  \n\n".encode()


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def thinking_in(request):
    return [b for message in request["messages"] for b in blocks(message["content"]) if b["type"] in THINKING]


def _streamed(block):
    """What a block's start leaves empty, and the deltas that fill it."""
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
    if block["type"] == "tool_use":
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in ["", *pieces(block["input"])]]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
        signed = {"type": "signature_delta", "signature": block["signature"]}
        return {"thinking": "", "signature": ""}, [*deltas, signed]
    return {}, []


def _parsed(text):
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, dict) else text


def _seal(block):
    return block.get("signature") or block["data"]


def _digest(request, turn, thought):
    def bound(content):
        return [{**block, "cache_control": None} for block in blocks(content) if block.get("type") not in THINKING]

    earlier = [(message["role"], bound(message["content"])) for message in request["messages"][:turn]]
    prefix = [bound(request.get("system", [])), bound(request.get("tools", [])), earlier, thought]
    return f"{zlib.crc32(json.dumps(prefix, sort_keys=True).encode()):08x}"


def misfit(value, hint):
    """Where a JSON value departs from an SDK type, or "". Pydantic would leave `Iterable` fields unchecked."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Required, Annotated):
        return misfit(value, arguments[0])
    if origin in (Union, UnionType):
        faults = []
        for option in arguments:
            faults.append(misfit(value, option))
            if not faults[-1]:
                return ""
        return max(faults, key=lambda fault: (fault.count("."), not fault.endswith(".type is not allowed")))
    if origin is Literal:
        return "" if any(type(value) is type(one) and value == one for one in arguments) else " is not allowed"
    if is_typeddict(hint) and isinstance(value, dict):
        fields = _fields(hint)
        for key in sorted(value, key=lambda key: key not in ("type", "role")):
            if fault := misfit(value[key], fields[key]) if key in fields else " is unknown":
                return f".{key}{fault}"
        missing = (key for key, field in fields.items() if get_origin(field) is Required and key not in value)
        return next((f".{key} is missing" for key in missing), "")
    if origin in (dict, Mapping) and isinstance(value, dict):
        return next((f".{key}{fault}" for key in value if (fault := misfit(value[key], arguments[1]))), "")
    if origin and issubclass(origin, Iterable) and origin not in (dict, Mapping) and isinstance(value, list):
        return next((f".{i}{fault}" for i, item in enumerate(value) if (fault := misfit(item, arguments[0]))), "")
    return "" if hint in (object, type(value)) or (hint, type(value)) == (float, int) else " has the wrong type"


@cache
def _fields(hint):
    return get_type_hints(hint, include_extras=True)
