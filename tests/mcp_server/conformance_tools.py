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
