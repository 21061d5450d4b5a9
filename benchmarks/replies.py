"""A script's reply as the bytes of an HTTP response, in each dialect.

Each dialect's function gives the plain body and the events of the stream.
"""

import json

from benchmarks.row import Call, Say

PIECE = 16  # characters of a call's arguments in each event


def response(reply: Say | Call, id: str, dialect: str, streamed: bool) -> bytes:
    body, events = _DIALECTS[dialect](reply, id)
    if not streamed:
        return plain(200, _json(body))
    frames = [_frame(event) for event in events]
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    return b"".join([head, *(b"%x\r\n%b\r\n" % (len(frame), frame) for frame in frames), b"0\r\n\r\n"])


def plain(status: int, body: str) -> bytes:
    head = b"HTTP/1.1 %d -\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return head % (status, len(body)) + body.encode()


_json = json.JSONEncoder(separators=(",", ":")).encode


def _frame(event: dict | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {_json(event)}\n\n".encode()


def _split(text: str) -> list[str]:
    return [text[at : at + PIECE] for at in range(0, len(text), PIECE)]


def _chat(reply, id):
    if isinstance(reply, Say):
        message, finish = {"content": "".join(reply.pieces)}, "stop"
        deltas = [{"content": piece} for piece in reply.pieces]
    else:
        arguments, finish = _json(reply.arguments), "tool_calls"
        call = {"id": id, "type": "function", "function": {"name": reply.name, "arguments": arguments}}
        message = {"content": None, "tool_calls": [call]}
        deltas = [{"tool_calls": [{**call, "index": 0, "function": {"name": reply.name, "arguments": ""}}]}]
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in _split(arguments)]
    usage = {"prompt_tokens": 9, "completion_tokens": 9}
    events = [{"id": id, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events += [{"id": id, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}, "[DONE]"]
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    return {"id": id, "choices": [choice], "usage": usage}, events


def _react(reply, id):
    if isinstance(reply, Say):
        return _chat(Say([*_split("Thought: I know it now.\nFinal Answer: "), *reply.pieces]), id)
    text = f"Thought: I need a tool.\nAction: {reply.name}\nAction Input: {_json(reply.arguments)}"
    return _chat(Say(_split(text)), id)


def _responses(reply, id):
    if isinstance(reply, Say):
        kind, key, pieces = "output_text", "text", reply.pieces
        begun = {"type": "message", "id": f"msg_{id}", "role": "assistant", "content": []}
        item = {**begun, "content": [{"type": "output_text", "text": "".join(pieces), "annotations": []}]}
    else:
        kind, key, pieces = "function_call_arguments", "arguments", _split(_json(reply.arguments))
        begun = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": reply.name, "arguments": ""}
        item = {**begun, "arguments": "".join(pieces)}
    item["status"], place = "completed", {"item_id": item["id"], "output_index": 0}
    body = {"id": id, "status": "completed", "output": [item], "usage": {"input_tokens": 9, "output_tokens": 9}}
    return body, [
        {"type": "response.created", "response": {"id": id, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": {**begun, "status": "in_progress"}},
        *({"type": f"response.{kind}.delta", **place, "delta": piece} for piece in pieces),
        {"type": f"response.{kind}.done", **place, key: "".join(pieces)},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": body},
    ]


def _anthropic(reply, id):
    if isinstance(reply, Say):
        begun, reason = {"type": "text", "text": ""}, "end_turn"
        block = {**begun, "text": "".join(reply.pieces)}
        deltas = [{"type": "text_delta", "text": piece} for piece in reply.pieces]
    else:
        begun, reason = {"type": "tool_use", "id": id, "name": reply.name, "input": {}}, "tool_use"
        block = {**begun, "input": reply.arguments}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _split(_json(reply.arguments))]
    message = {"id": id, "type": "message", "role": "assistant", "usage": {"input_tokens": 9, "output_tokens": 9}}
    return {**message, "content": [block], "stop_reason": reason}, [
        {"type": "message_start", "message": {**message, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": begun},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    ]


def _gemini(reply, id):
    """Gemini sends a call in one piece, however large."""

    def chunk(part, **end):
        candidate = {"content": {"role": "model", "parts": [part]}, "index": 0, **end}
        return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 9}}

    if isinstance(reply, Call):
        body = chunk({"functionCall": {"id": id, "name": reply.name, "args": reply.arguments}}, finishReason="STOP")
        return body, [body]
    events = [*(chunk({"text": piece}) for piece in reply.pieces), chunk({"text": ""}, finishReason="STOP")]
    return chunk({"text": "".join(reply.pieces)}, finishReason="STOP"), events


_DIALECTS = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "react": _react,
}
