"""Renders a conversation with the model file's own chat template, in a sandbox, keeping text apart from structure."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from toolhand.errors import UsageError
from toolhand.messages import Json

BREAK = "\ufdd0"  # a noncharacter. A prompt is tokenised in pieces that end here, so no token can span it


class Template:
    """A model's chat format. `special` lists the tokens that mark structure."""

    def __init__(self, name: str, template: str | None, special: Sequence[str], bos: str, eos: str) -> None:
        if not template:
            raise UsageError(f"{name} has no chat template. Name the model's instruct or chat version.")
        self._name = name
        self._source = template
        self._ends = {"bos_token": bos, "eos_token": eos}
        self.special = [token for token in special if len(token.strip()) > 1]
        spellings = "|".join(map(re.escape, self.special)) or "(?!)"
        self._special_starts = re.compile(f"(?={spellings})(.)", re.DOTALL)

    def plain(self, value: Any) -> Any:
        """`value` with a break inside each spelling of a special token, so that it is read as text."""
        if isinstance(value, str):
            return self._special_starts.sub(rf"\1{BREAK}", value)
        if isinstance(value, dict):
            return {self.plain(key): self.plain(item) for key, item in value.items()}
        return [self.plain(item) for item in value] if isinstance(value, list | tuple) else value

    def render(self, turns: Sequence[Json], tools: Sequence[Json] = (), *, reply: bool = True) -> str:
        """The prompt for Chat Completions `turns`, ending where the model's `reply` begins."""
        if turns[0]["role"] == "system" and not self._has_system_role:
            system, first, *rest = turns
            turns = [first | {"content": f"{system['content']}\n\n{first['content']}"}, *rest]
        try:
            return self._render(self.plain(turns), self.plain(tools), reply)
        except Exception as error:  # a template is a program, and can fail in any way
            raise UsageError(f"The chat template of {self._name} failed: {error}. Try another model file.") from error

    @cached_property
    def _has_system_role(self) -> bool:
        try:
            return BREAK in self._render([{"role": "system", "content": BREAK}, {"role": "user", "content": "Hi"}])
        except Exception:
            return False

    @cached_property
    def _compiled(self) -> Any:
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        # What Hugging Face's renderer gives templates. Its `generation` tag only marks text for training.
        sandbox.filters["tojson"] = lambda value, **options: json.dumps(value, **options | {"ensure_ascii": False})
        sandbox.globals |= {"raise_exception": _refuse, "strftime_now": lambda form: datetime.now().strftime(form)}
        source = re.sub(r"(\{%-?\s*(?:end)?)generation\b", r"\1with", self._source)
        return sandbox.from_string(source)

    def _render(self, turns: Sequence[Json], tools: Sequence[Json] = (), reply: bool = True) -> str:
        offered = {"tools": tools} if tools else {}
        text: str = self._compiled.render(
            messages=turns, add_generation_prompt=reply, enable_thinking=False, **offered, **self._ends
        )
        return text


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
