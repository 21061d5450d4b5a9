"""A result as text and as HTML. In HTML all text is escaped, and is in elements that a notebook does not typeset."""

from __future__ import annotations

from html import escape

from toolhand.messages import Image, Json, base64_of, image_type
from toolhand.result import Pending, Result, Source
from toolhand.terminal import visible
from toolhand.tools.results import encodable

_STEPS = 100
_LONGEST = 4000
_TEXT = "white-space:pre-wrap;overflow-wrap:anywhere;margin:.3em 0;padding:0;background:none;color:inherit"
_EDGE = "border-left:3px solid {};padding:.1em .7em;margin:.3em 0"


def as_text(result: Result) -> str:
    """For the terminal. A notebook's file keeps it too, where `repr` would put every object that a tool returned."""
    lines = [*map(_head, result.sources[-_STEPS:]), *map(_question, result.pending)]
    answer = [] if result.status == "paused" else [result.text]
    return visible("\n".join([*_earlier(result), *lines, *answer, _totals(result)]))


def as_html(result: Result) -> str:
    parts = [*map(_note, _earlier(result)), *map(_step, result.sources[-_STEPS:])]
    parts += [f'<div style="{_EDGE.format("#d99a06")}">{_text(_question(each))}</div>' for each in result.pending]
    if result.status != "paused":
        parts.append(_text(result.text, "font:inherit;font-size:1.05em"))
    parts.append(_note(_totals(result)))
    return encodable(f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>')


def _step(source: Source) -> str:
    call, outcome = _call(source.name, source.arguments), source.error or source.content
    colour, head = "#2e9e5b" if source.error is None else "#d64545", escape(_head(source))
    body = _text(_clip(call, _LONGEST)) + _text(_clip(outcome, _LONGEST))
    for image in source.output[:10] if type(source.output) is list else [source.output]:
        if isinstance(image, Image) and (kind := image_type(image.data)):
            body += f'<img alt="" style="max-width:100%" src="data:{kind};base64,{base64_of(image)}">'
    summary = f'<summary style="cursor:pointer;display:list-item"><code>{head}</code></summary>'
    return f'<details style="{_EDGE.format(colour)}">{summary}{body}</details>'


def _head(source: Source) -> str:
    outcome = " ".join((source.error or source.content)[:400].split())
    sign = "→" if source.error is None else "✗"
    return f"{_clip(_call(source.name, source.arguments), 100)} {sign} {_clip(outcome, 80)}"


def _earlier(result: Result) -> list[str]:
    return [f"{len(result.sources) - _STEPS:,} earlier calls are in sources."] * (len(result.sources) > _STEPS)


def _question(pending: Pending) -> str:
    """Whole, since it is what a person agrees to."""
    state = "needs approval" if pending.reason == "approval" else "may or may not have taken effect"
    return f"{_call(pending.name, pending.arguments)} {state}"


def _totals(result: Result) -> str:
    usage = result.usage
    tokens = f"{usage.input_tokens:,} in, {usage.output_tokens:,} out"
    return f"{result.status} · requests: {usage.requests:,} · tokens: {tokens}"


def _call(name: str, arguments: Json) -> str:
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def _clip(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def _text(text: str, style: str = "") -> str:
    return f'<pre style="{_TEXT};{style}">{escape(text)}</pre>'


def _note(text: str) -> str:
    return f'<div style="opacity:.65;font-size:.85em">{escape(text)}</div>'
