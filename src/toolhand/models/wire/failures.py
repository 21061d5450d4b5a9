"""A server's complaint, in any vendor's shape, as a `ModelError` of the right kind."""

from __future__ import annotations

import json
import re
from typing import Any

from toolhand.errors import Kind, ModelError

# Vendors agree on neither status nor code, so these are searched for in the whole body. The first match wins.
SIGNS: tuple[tuple[Kind, str], ...] = (
    ("bad_call", r"tool_use_failed"),
    (
        "quota",
        r"insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)|exceeded_current_quota_error"
        r"|quotaId\W{1,9}[^\"]{0,200}PerDay|credit balance is too low",
    ),
    ("auth", r"API_KEY_INVALID|invalid_api_key|authentication_error|(incorrect|invalid) api key|api key not valid"),
    (
        "context",
        r"context[_ ](length|window|size)[_ ](has been )?(is )?exceed|prompt[_ ](is )?too[_ ]long|exceed_context_size"
        r"|max(imum)? (context|prompt) length|reduce the length of the messages|number of tokens allowed"
        r"|(exceeds?|(greater|longer) than) (the )?(available |model's |maximum )?(context|model length)"
        r"|input is too long|exceeded model token limit|prompt token count of \d+ exceeds|prompt exceeds max length"
        r"|range of input length|request_too_large|max_new_tokens` must be <=",
    ),
    (
        "no_tools",
        r"(not|n't) support (tools?|function)\b(?! choice| messages?| results?)|no endpoints found that support tool"
        r"|\b(tools?( use| calling| calls)?|function[ _]call(ing|s)?)\W* (is|are) (not (supported|enabled)|unsupported)"
        r"|tools param requires|requires --enable-auto-tool-choice|unsupported param(eter)?:? \W?tools\b",
    ),
    ("rate_limit", r"rate_limit|RESOURCE_EXHAUSTED"),
)
WAYS_OUT: dict[Kind, str] = {
    "auth": "Check the key.",
    "quota": "Check the account's plan and credit.",
    "context": "Shorten the prompt, or start a new conversation.",
}


def failure(status: int, body: bytes | Any) -> ModelError:
    """The error in a body or a stream's event, which is bytes or already decoded."""
    text = body.decode(errors="replace") if isinstance(body, bytes) else json.dumps(body, default=str)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        data = None
    data = data[0] if isinstance(data, list) and data else data
    detail = data.get("error") or data if isinstance(data, dict) else data
    fields = detail if isinstance(detail, dict) else {}
    code = next((c for key in ("code", "status_code") if type(c := fields.get(key)) is int and 400 <= c < 600), status)
    kind = _kind(text, code if status < 400 else status, is_json=data is not None)
    words = _words(detail) if data is not None else _page(text)
    way_out = WAYS_OUT.get(kind, "Check the model's name and base_url." if status == 404 else "")
    where = f"answered {status}" if status >= 400 else "reported an error"
    error = ModelError(f"The server {where}: {words or 'no reason given.'} {way_out}".strip(), kind=kind, status=status)
    if wait := re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', text):
        error.retry_after = float(wait[1])
    return error


def _kind(text: str, status: int, *, is_json: bool) -> Kind:
    if status == 413 or (status == 429 and "Request too large" in text):  # more than a minute's tokens: no wait helps
        return "context"
    if is_json or status < 500:
        for kind, sign in SIGNS:
            if re.search(sign, text[:20_000], re.IGNORECASE) and (status != 429 or kind in ("quota", "rate_limit")):
                return kind
    if status < 400:
        return "request" if "invalid_request" in text else "server" if is_json else "protocol"
    by_status: dict[int, Kind] = {
        401: "auth",
        402: "quota",
        403: "auth",
        408: "timeout",
        409: "server",
        429: "rate_limit",
    }
    return by_status.get(status, "server" if status >= 500 else "request")


def _words(detail: Any) -> str:
    if not isinstance(detail, dict):
        return detail if isinstance(detail, str) else json.dumps(detail)
    words = detail.get("message") or detail.get("detail") or detail
    text = words if isinstance(words, str) else json.dumps(words)
    upstream = meta.get("raw") if isinstance(meta := detail.get("metadata"), dict) else None
    written = detail.get("failed_generation")
    return text + (f" ({upstream})" if upstream else "") + (f" The model wrote: {written}" if written else "")


def _page(text: str) -> str:
    """The few words that matter in a body that is not JSON, such as a gateway's HTML page."""
    text = text[:20_000]
    if heading := re.search(r"(?is)<(title|h1)\b[^<>]*>([^<]+)", text):
        text = heading[2]
    elif text.lstrip().startswith("<"):
        return "an HTML page."
    words = text.split()
    return " ".join(words[:40]) + "…" * (len(words) > 40)
