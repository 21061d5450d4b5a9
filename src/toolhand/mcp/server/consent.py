"""Asking a client's user before a `confirm=True` action runs."""

from __future__ import annotations

import hashlib
import json
import secrets
from time import monotonic
from typing import Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolhand.mcp.server.content import failure
from toolhand.messages import Json
from toolhand.terminal import visible

PATIENCE = 1800.0  # seconds for which a question can be answered
MAX_QUESTIONS = 10_000
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run it"}},
    "required": ["approve"],
}
_CAN_ASK = types.ClientCapabilities(elicitation=types.ElicitationCapability(form=types.FormElicitationCapability()))


class Consent:
    """Open questions are kept here and not signed for the client to hold, since each may be answered only once."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[bytes, float]] = {}

    async def withheld(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams, client: str, arguments: Json
    ) -> Json | None:
        """The result to give in place of running the call: a question or a refusal. None once it is approved."""
        sessionless = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        if not context.session.check_client_capability(_CAN_ASK):
            refusal = f"Not run: {params.name} needs a person's approval. Use a client that supports elicitation."
            if not sessionless:
                return failure(refusal)
            needs: Json = {"requiredCapabilities": {"elicitation": {"form": {}}}}
            raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, refusal, needs)
        question = visible(f"Run {params.name} with {json.dumps(arguments, ensure_ascii=False)}?")
        answer: object
        if sessionless:
            subject = hashlib.sha256(json.dumps([client, params.name, arguments], sort_keys=True).encode()).digest()
            if params.request_state is None:
                return self._ask(question, subject)
            asked, expires = self._open.pop(params.request_state, (b"", 0))
            if asked != subject or monotonic() > expires:
                raise MCPError(
                    types.INVALID_PARAMS,
                    "Not run: this approval has been used, has expired or is for another call. "
                    "Call again without requestState to be asked anew.",
                )
            if (answer := (params.input_responses or {}).get("approval")) is None:
                return self._ask(question, subject)
        else:
            try:
                answer = await context.session.elicit_form(question, _FORM, context.request_id)
            except (MCPError, ValueError) as error:
                return failure(f"Not run: the client could not ask for approval ({error}).")
        accepted = answer.content if isinstance(answer, types.ElicitResult) and answer.action == "accept" else None
        return None if accepted and accepted.get("approve") is True else failure("Not run: it was not approved.")

    def _ask(self, question: str, subject: bytes) -> Json:
        if len(self._open) >= MAX_QUESTIONS:
            del self._open[next(iter(self._open))]
        state = secrets.token_urlsafe(24)
        self._open[state] = subject, monotonic() + PATIENCE
        form = {"mode": "form", "message": question, "requestedSchema": _FORM}
        requests = {"approval": {"method": "elicitation/create", "params": form}}
        return {"resultType": "input_required", "inputRequests": requests, "requestState": state}
