"""Gemini's generateContent for the scripted server. It refuses what the vendor, or its SDK's types, would refuse."""

import json
import re
from base64 import b64decode, b64encode
from contextlib import suppress

from google.genai import types
from scripted import pieces

SIGNED = b"\xfb\xff\xfe signed "  # in base64 this has both + and /, so a change of alphabet shows
SKIP = b64encode(b"skip_thought_signature_validator").decode()
FINISHES = {None: "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
USAGE = {
    "promptTokenCount": 10,
    "cachedContentTokenCount": 2,
    "candidatesTokenCount": 3,
    "thoughtsTokenCount": 2,
    "totalTokenCount": 15,
}
FIELDS = {
    "contents": types.Content,
    "systemInstruction": types.Content,
    "tools": types.Tool,
    "toolConfig": types.ToolConfig,
    "generationConfig": types.GenerationConfig,
    "safetySettings": types.SafetySetting,
}
LISTS = ("contents", "tools", "safetySettings")


def event(value):
    return f"data: {json.dumps(value)}\r\n\r\n".encode()


def chunk(*parts, finish=None, **fields):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "index": 0}
    return {"candidates": [candidate | ({"finishReason": finish} if finish else {})], **fields}


def signature(request):
    return b64encode(SIGNED + b"%d" % len(request["contents"])).decode()


class GeminiFormat:
    name = "gemini"

    def __init__(self, ids=False):
        self.ids = ids  # only some models give their calls ids

    def streamed(self, path, request):
        return ":streamGenerateContent?alt=sse" in path

    def check(self, request):
        for key, value in request.items():
            assert key in FIELDS, f"{key} is an unknown field"
            assert isinstance(value, list) == (key in LISTS), f"{key} has the wrong type"
            for one in value if key in LISTS else [value]:
                FIELDS[key].model_validate_json(json.dumps(one))
        for tool in request.get("tools", ()):
            for declaration in tool.get("functionDeclarations", ()):
                assert re.fullmatch(r"[A-Za-z_][\w.:-]{0,127}", declaration["name"], re.ASCII), "a tool's name is bad"
                assert declaration.get("parametersJsonSchema", {"type": "object"})["type"] == "object"
        assert request["contents"], "there are no contents"
        waiting, before = [], None
        for content in request["contents"]:
            role, parts = content["role"], content["parts"]
            assert role in ("user", "model"), "a role is unknown"
            assert parts, "a turn is empty"
            for part in parts:
                self._check_part(part, role)
            answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
            assert [(a["name"], a.get("id")) for a in answers] == waiting, "responses do not match the calls before"
            asked = [part for part in parts if "functionCall" in part]
            if asked:
                assert before == "user", "a turn with calls must follow a user's turn or responses"
                assert "thoughtSignature" in asked[0], "a call is missing its thought signature"
            waiting, before = [(p["functionCall"]["name"], p["functionCall"].get("id")) for p in asked], role
        assert before == "user", "the last turn is the model's"

    def _check_part(self, part, role):
        kinds = part.keys() - {"thought", "thoughtSignature"}
        assert len(kinds) == 1, "a part must hold one kind of data"
        assert part.get("text") != "" or "thoughtSignature" in part, "a text is empty"
        assert ("functionResponse" if role == "model" else "functionCall") not in kinds, "a part has the wrong role"
        if (signed := part.get("thoughtSignature", SKIP)) != SKIP:
            assert b64decode(signed, validate=True).startswith(SIGNED), "a thought signature is corrupted"
        if "functionCall" in part:
            assert part["functionCall"]["name"], "a call has no name"
            assert part["functionCall"].get("id", "fc_").startswith("fc_"), "a call's id is not one that was given"
        if "functionResponse" in part:
            assert isinstance(part["functionResponse"]["response"], dict)
            for media in part["functionResponse"].get("parts", ()):
                assert media["inlineData"]["mimeType"] in ("image/png", "image/jpeg", "image/webp", "application/pdf")

    def body(self, say, request):
        parts = ([{"text": say.text}] if say.text else []) + self._calls(say, request)
        if parts and not say.calls:
            parts[-1]["thoughtSignature"] = signature(request)
        return chunk(*parts, finish=FINISHES.get(say.finish, say.finish), usageMetadata=USAGE)

    def events(self, say, request):
        parts = [{"text": piece} for piece in pieces(say.text)] + self._calls(say, request)
        last = {"text": ""} | ({"thoughtSignature": signature(request)} if parts and not say.calls else {})
        chunks = [chunk(part, usageMetadata={"promptTokenCount": 10, "totalTokenCount": 10}) for part in parts]
        chunks.append(chunk(last, finish=FINISHES.get(say.finish, say.finish), usageMetadata=USAGE))
        return [event(one) for one in chunks]

    def results(self, request):
        parts = [part for content in request["contents"] for part in content["parts"]]
        responses = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
        return [response["output"] if "output" in response else response["error"] for response in responses]

    def error_event(self, message):
        return event({"error": {"code": 503, "message": message, "status": "UNAVAILABLE"}})

    def _calls(self, say, request):
        parts = []
        for index, (name, given) in enumerate(say.calls):
            if isinstance(given, str):
                with suppress(ValueError, RecursionError):
                    given = json.loads(given)
            id = {"id": f"fc_{len(request['contents'])}_{index}"} if self.ids else {}
            signed = {} if index else {"thoughtSignature": signature(request)}
            parts.append({"functionCall": {"name": name, "args": given, **id}, **signed})
        return parts
