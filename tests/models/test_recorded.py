"""Real vendors' replies, when the outside collection lies beside the checkout."""

import json
from pathlib import Path

import pytest

from toolhand import ModelError
from toolhand.models.wire import codec_for
from toolhand.models.wire.failures import failure
from toolhand.models.wire.sse import EventStream

FOLDER = Path(__file__).parents[3] / "shared" / "recorded"
CASES = json.loads((FOLDER / "index.json").read_bytes()) if FOLDER.exists() else []
KINDS = {"invalid_tool_call": "bad_call", "bad_request": "request", "context_overflow": "context"}

pytestmark = pytest.mark.skipif(not CASES, reason="needs ../shared/recorded")


def decode(case, pieces):
    if case["status"] >= 400:
        raise failure(case["status"], b"".join(pieces))
    reader = codec_for(case["format"]).READER("here", 0)
    events = EventStream()
    if case["stream"]:
        parts = [part for piece in [*pieces, b""] if (data := events.feed(piece)) for part in reader.events(data)]
    else:
        parts = reader.body(b"".join(pieces))
    reply = reader.reply(1)
    assert "".join(part for part in parts if isinstance(part, str)) == reply.content
    return reply


@pytest.mark.parametrize("case", CASES, ids=[case["file"] for case in CASES])
def test_a_recorded_body_decodes_as_its_vendors_sdk_read_it(case):
    data, expected = (FOLDER / case["file"]).read_bytes(), case["expected"]
    for size in (1, 2, 3, 7, 61, 509, len(data)):
        pieces = [data[at : at + size] for at in range(0, len(data), size)]
        if error := expected.get("error"):
            with pytest.raises(ModelError) as caught:
                decode(case, pieces)
            assert caught.value.kind == KINDS.get(error["kind"], error["kind"])
            assert error["message"] in str(caught.value)
            continue
        reply = decode(case, pieces)
        assert (reply.content, reply.finish) == (expected["text"], "stop")
        assert [(c.id, c.name, c.arguments) for c in reply.calls] == [
            (c["id"] or "", c["name"], c["arguments"]) for c in expected["tool_calls"]
        ]
        read, *written = expected["usage"].values()
        assert reply.usage.input_tokens == read
        assert reply.usage.output_tokens >= sum(written) > 0
