"""OpenAI's Responses format for the scripted server. Like a reasoning model, it opens each reply with reasoning."""

import json
import re
from collections.abc import Iterator
from functools import cache

from scripted import pieces

REASONS = {"length": "max_output_tokens", "refusal": "content_filter"}
USAGE = {
    "input_tokens": 10,
    "input_tokens_details": {"cached_tokens": 2, "cache_write_tokens": 0},
    "output_tokens": 5,
    "output_tokens_details": {"reasoning_tokens": 1},
    "total_tokens": 15,
}


@cache
def _sdk_type():
    from openai.types.responses.response_create_params import ResponseCreateParams
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(ResponseCreateParams, config=ConfigDict(extra="forbid", strict=True))


def _exhaust(value):
    """Pydantic checks a field typed `Iterable` only as it is read."""
    if isinstance(value, dict | list | Iterator):
        for inner in value.values() if isinstance(value, dict) else value:
            _exhaust(inner)


def frames(events):
    """Each event as the bytes of a stream."""
    numbered = [{**event, "sequence_number": number} for number, event in enumerate(events)]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in numbered]


class ResponsesFormat:
    name = "openai-responses"

    def streamed(self, path, request):
        return bool(request.get("stream"))

    def check(self, request):
        _exhaust(_sdk_type().validate_python(request))
        assert request["model"], "no model is named"
        assert request["input"], "there is no input"
        assert request["store"] is False, "the conversation would be stored"
        for tool in request.get("tools", ()):
            assert tool["strict"] is False, "optional arguments would become mandatory"
            assert re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII), "a tool's name is not allowed"
        self._check_calls(request["input"])
        self._check_reasoning(request["input"])

    def _check_calls(self, items):
        waiting, seen = [], {""}
        for item in items:
            if item.get("type") == "function_call":
                assert item["call_id"] not in seen, "a call's id is empty or repeated"
                assert len(item["call_id"]) <= 64, "a call's id is too long"
                assert re.fullmatch(r"[\w-]+", item["name"], re.ASCII), "a call's name is not allowed"
                assert isinstance(json.loads(item["arguments"]), dict)
                seen.add(item["call_id"])
                waiting.append(item["call_id"])
            elif item.get("type") == "function_call_output":
                assert item["call_id"] in waiting, "a result answers no call"
                waiting.remove(item["call_id"])
            elif "role" in item:
                assert item["content"], "a message is empty"
                assert item["role"] == "assistant" or not waiting, "a call has no result"
        assert not waiting, "a call has no result"

    def _check_reasoning(self, items):
        """Our ids are KIND_TURN_PLACE, so they tell which items were written together."""
        ids = [item.get("id", "") for item in items]
        assert len(set(ids) - {""}) == len(ids) - ids.count(""), "an item's id is repeated"
        for item, id, following in zip(items, ids, [*ids[1:], ""], strict=True):
            if item.get("type") == "reasoning":
                assert item.get("encrypted_content"), "reasoning was not stored, and is not given"
                assert following, "reasoning lacks the item that followed it"
            if ours := re.fullmatch(r"(rs|msg|fc)_(\d+)_\d+", id):
                assert f"rs_{ours[2]}_0" in ids, "an item lacks the reasoning that led to it"
                if ours[1] == "rs":
                    assert item["encrypted_content"] == f"sealed {id}", "reasoning was changed"
                    assert following.endswith(f"_{ours[2]}_1"), "reasoning lacks the item that followed it"

    def results(self, request):
        outputs = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
        return [o if isinstance(o, str) else "".join(part.get("text", "") for part in o) for o in outputs]

    def error_event(self, message):
        return frames([{"type": "error", "code": "server_error", "message": message, "param": None}])[0]

    def body(self, say, request):
        reason = REASONS.get(say.finish)
        output = self._output(say, self._turn(request["input"]))
        if reason and len(output) > 1:
            output[-1]["status"] = "incomplete"
        return {
            "id": f"resp_{len(request['input'])}",
            "object": "response",
            "created_at": 1,
            "model": request["model"],
            "status": "incomplete" if reason else "completed",
            "error": None,
            "incomplete_details": {"reason": reason} if reason else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": request.get("tools", []),
            "usage": USAGE,
        }

    def events(self, say, request):
        return frames(self.story(self.body(say, request)))

    def story(self, body):
        """The events that tell a response."""
        begun = {**body, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
        events = [{"type": "created", "response": begun}, {"type": "in_progress", "response": begun}]
        for index, item in enumerate(body["output"]):
            blank, steps = getattr(self, f"_tell_{item['type']}")(item)
            events.append({"type": "output_item.added", "output_index": index, "item": {**item, **blank}})
            events += [{**step, "output_index": index, "item_id": item["id"]} for step in steps]
            events.append({"type": "output_item.done", "output_index": index, "item": item})
        events.append({"type": body["status"], "response": body})
        return [{**event, "type": f"response.{event['type']}"} for event in events]

    def _turn(self, items):
        """A number for new ids, which no item has even if the history has been shortened."""
        found = re.findall(r"\b(?:rs|msg|fc)_(\d+)_", " ".join(item.get("id", "") for item in items))
        return max([len(items), *(int(number) + 1 for number in found)])

    def _output(self, say, turn):
        output = [
            {"type": "reasoning", "id": f"rs_{turn}_0", "summary": [], "encrypted_content": f"sealed rs_{turn}_0"}
        ]
        if say.text:
            content = [{"type": "output_text", "text": say.text, "annotations": [], "logprobs": []}]
            message = {"type": "message", "id": f"msg_{turn}_1", "role": "assistant", "status": "completed"}
            output.append({**message, "content": content, "phase": "commentary" if say.calls else "final_answer"})
        for index, (name, given) in enumerate(say.calls):
            ids = {"id": f"fc_{turn}_{len(output)}", "call_id": f"call_{turn}_{index}"}
            arguments = given if isinstance(given, str) else json.dumps(given)
            output.append({"type": "function_call", **ids, "name": name, "arguments": arguments, "status": "completed"})
        return output

    def _tell_reasoning(self, item):
        steps = []
        for index, part in enumerate(item["summary"]):
            told = [
                {"type": "reasoning_summary_part.added", "part": {**part, "text": ""}},
                *({"type": "reasoning_summary_text.delta", "delta": piece} for piece in pieces(part["text"])),
                {"type": "reasoning_summary_text.done", "text": part["text"]},
                {"type": "reasoning_summary_part.done", "part": part},
            ]
            steps += [{**step, "summary_index": index} for step in told]
        return {"summary": [], "encrypted_content": "partial"}, steps

    def _tell_message(self, item):
        steps = []
        for index, part in enumerate(item["content"]):
            kind = part["type"]
            key, more = ("refusal", {}) if kind == "refusal" else ("text", {"logprobs": []})
            told = [
                {"type": "content_part.added", "part": {**part, key: ""}},
                *({"type": f"{kind}.delta", "delta": piece, **more} for piece in pieces(part[key])),
                {"type": f"{kind}.done", key: part[key], **more},
                {"type": "content_part.done", "part": part},
            ]
            steps += [{**step, "content_index": index} for step in told]
        return {"content": [], "status": "in_progress"}, steps

    def _tell_function_call(self, item):
        steps = [{"type": "function_call_arguments.delta", "delta": piece} for piece in pieces(item["arguments"])]
        steps.append({"type": "function_call_arguments.done", "arguments": item["arguments"]})
        return {"arguments": "", "status": "in_progress"}, steps
