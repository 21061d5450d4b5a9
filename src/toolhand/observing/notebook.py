"""A result as HTML. All text is escaped, and is in elements that a notebook does not typeset."""

from __future__ import annotations

from html import escape

from toolhand.messages import Image, Json, base64_of, image_type
from toolhand.result import Result, Source
from toolhand.tools.results import encodable

_STEPS = 100
_LONGEST = 4000
_TEXT = "white-space:pre-wrap;overflow-wrap:anywhere;margin:.3em 0;padding:0;background:none;color:inherit"
_EDGE = "border-left:3px solid {};padding:.1em .7em;margin:.3em 0"


def as_html(result: Result) -> str:
    sources, usage = result.sources, result.usage
    parts = [*map(_step, sources[-_STEPS:])]
    if len(sources) > _STEPS:
        parts.insert(0, _note(f"{len(sources) - _STEPS:,} earlier calls are in sources."))
    for each in result.pending:
        state = "needs approval" if each.reason == "approval" else "may or may not have taken effect"
        words = _text(f"{_call(each.name, each.arguments)} {state}")  # whole, since it is what a person agrees to
        parts.append(f'<div style="{_EDGE.format("#d99a06")}">{words}</div>')
    if result.status != "paused":
        parts.append(_text(result.text, "font:inherit;font-size:1.05em"))
    counts = f"requests: {usage.requests:,} · tokens: {usage.input_tokens:,} in, {usage.output_tokens:,} out"
    parts.append(_note(f"{result.status} · {counts}"))
    return encodable(f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>')


def _step(source: Source) -> str:
    call, outcome = _call(source.name, source.arguments), source.error or source.content
    colour, sign = ("#2e9e5b", "→") if source.error is None else ("#d64545", "✗")
    head = escape(f"{_clip(call, 100)} {sign} {_clip(' '.join(outcome[:400].split()), 80)}")
    body = _text(_clip(call, _LONGEST)) + _text(_clip(outcome, _LONGEST))
    for image in source.output[:10] if type(source.output) is list else [source.output]:
        if isinstance(image, Image) and (kind := image_type(image.data)):
            body += f'<img alt="" style="max-width:100%" src="data:{kind};base64,{base64_of(image)}">'
    summary = f'<summary style="cursor:pointer;display:list-item"><code>{head}</code></summary>'
    return f'<details style="{_EDGE.format(colour)}">{summary}{body}</details>'


def _call(name: str, arguments: Json) -> str:
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def _clip(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def _text(text: str, style: str = "") -> str:
    return f'<pre style="{_TEXT};{style}">{escape(text)}</pre>'


def _note(text: str) -> str:
    return f'<div style="opacity:.65;font-size:.85em">{escape(text)}</div>'
