"""The tools that the official conformance suite calls by name."""

import base64
import io
import time
import wave

from mcp import MCPError, types

from toolhand import Function, Image, action, current_call, observation

PIXEL = Image(
    base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==")
)


@observation
def test_simple_text():
    """Give text."""
    return "This is a simple text response for testing."


@observation
def test_image_content():
    """Give an image."""
    return PIXEL


@observation
def test_audio_content():
    """Give a moment of silence."""
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(b"\x80" * 8)
    return types.AudioContent(data=base64.b64encode(file.getvalue()).decode(), mime_type="audio/wav")


@observation
def test_embedded_resource():
    """Give a resource."""
    note = types.TextResourceContents(uri="test://embedded-resource", mime_type="text/plain", text="A note.")
    return types.EmbeddedResource(resource=note)


@observation
def test_multiple_content_types():
    """Give text, an image and a resource."""
    return ["Three kinds:", PIXEL, test_embedded_resource()]


@observation
def test_error_handling():
    """Fail."""
    raise ValueError("This always fails.")


@observation
def test_tool_with_progress():
    """Report three steps."""
    for step in ("started", "half way", "done"):
        current_call().report(step)
        time.sleep(0.05)
    return "Done."


@action(confirm=True)
def test_streaming_elicitation():
    """Run once approved."""
    return "Approved."


@observation
async def test_sampling(prompt: str):
    """Ask the client's model."""
    call = current_call().data
    message = types.SamplingMessage(role="user", content=types.TextContent(text=prompt))
    reply = await call.session.create_message([message], max_tokens=100, related_request_id=call.request_id)
    return reply.content.text


@observation
async def test_elicitation(message: str):
    """Ask the client's user."""
    call = current_call().data
    fields = {"username": {"type": "string"}, "email": {"type": "string"}}
    form = {"type": "object", "properties": fields, "required": list(fields)}
    return (await call.session.elicit_form(message, form, call.request_id)).content


@observation
def test_missing_capability():
    """Need sampling."""
    if current_call().data.session.client_capabilities.sampling is None:
        needs = {"requiredCapabilities": {"sampling": {}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "This needs sampling.", needs)
    return "It is there."


async def _fill(fields):
    call = current_call().data
    answer = await call.session.elicit_form("Fill this in.", {"type": "object", "properties": fields}, call.request_id)
    return answer.content


@observation
async def test_elicitation_sep1034_defaults():
    """Ask with a default of each type."""
    defaults = [("name", "string", "John Doe"), ("age", "integer", 30), ("score", "number", 95.5)]
    fields = {name: {"type": kind, "default": default} for name, kind, default in defaults}
    status = {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"}
    return await _fill({**fields, "status": status, "verified": {"type": "boolean", "default": True}})


@observation
async def test_elicitation_sep1330_enums():
    """Ask with each form of choice."""
    plain = {"type": "string", "enum": ["option1", "option2"]}
    titled = [{"const": "value1", "title": "One"}, {"const": "value2", "title": "Two"}]
    single = {"untitledSingle": plain, "titledSingle": {"type": "string", "oneOf": titled}}
    several = {"untitledMulti": plain, "titledMulti": {"anyOf": titled}}
    arrays = {name: {"type": "array", "items": items} for name, items in several.items()}
    return await _fill({**single, **arrays, "legacyEnum": {**plain, "enumNames": ["One", "Two"]}})


def _form(field, kind="string"):
    schema = {"type": "object", "properties": {field: {"type": kind}}, "required": [field]}
    return {"method": "elicitation/create", "params": {"message": f"{field}?", "requestedSchema": schema}}


_HELLO = [{"role": "user", "content": {"type": "text", "text": "Hello"}}]
_SAMPLE = {"method": "sampling/createMessage", "params": {"messages": _HELLO, "maxTokens": 50}}
_ROOTS = {"method": "roots/list", "params": {}}


def _asking(name, *rounds):
    """A tool that puts each round of questions to the client, and gives back the last answers."""

    def tool():
        params = current_call().data.params
        turn, answers = int(params.get("requestState", 0)), params.get("inputResponses") or {}
        turn += answers.keys() >= rounds[turn].keys()
        if turn == len(rounds):
            return f"state-ok {answers}"
        return types.InputRequiredResult(input_requests=rounds[turn], request_state=str(turn))

    return observation(Function(tool, name=f"test_input_required_result_{name}", description="Ask the client."))


test_input_required_result_elicitation = _asking("elicitation", {"user_name": _form("name")})
test_input_required_result_sampling = _asking("sampling", {"capital_question": _SAMPLE})
test_input_required_result_list_roots = _asking("list_roots", {"client_roots": _ROOTS})
test_input_required_result_request_state = _asking("request_state", {"confirm": _form("ok", "boolean")})
test_input_required_result_multi_round = _asking("multi_round", {"step1": _form("name")}, {"step2": _form("color")})
test_input_required_result_multiple_inputs = _asking(
    "multiple_inputs", {"user_name": _form("name"), "greeting": _SAMPLE, "client_roots": _ROOTS}
)


@observation
def test_input_required_result_capabilities():
    """Ask only in the ways that the client has."""
    has = current_call().data.session.client_capabilities
    ways = {"sampling": _SAMPLE, "elicitation": _form("name")}
    return types.InputRequiredResult(input_requests={way: ask for way, ask in ways.items() if getattr(has, way)})


@action(confirm=True)
def test_input_required_result_tampered_state():
    """Run once approved. The state is the server's own."""
    return "Approved."


def _echo(**arguments):
    """Give the arguments back."""
    return arguments


test_tool_with_logging = Function(test_tool_with_progress, name="test_tool_with_logging")
test_logging_tool = Function(test_tool_with_progress, name="test_logging_tool")
test_custom_headers = Function(
    _echo,
    name="test_custom_headers",
    parameters={"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}},
)
json_schema_2020_12_tool = Function(
    _echo,
    name="json_schema_2020_12_tool",
    parameters={
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": {"type": "string"}}}},
        "properties": {
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "phone": {"type": "string"},
            "email": {"type": "string"},
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
)
