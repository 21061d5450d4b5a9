"""Asks a running llama.cpp server to continue a prompt. Knows nothing of tools or conversations."""

from __future__ import annotations

import json
import math
import os
import re
import sys
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tqdm import tqdm

from toolhand.errors import ModelError
from toolhand.messages import Json, Usage
from toolhand.models.local.process import Process
from toolhand.models.local.template import BREAK
from toolhand.models.request import Settings
from toolhand.protocols.grammar.steps import Completion, Written

DEFAULT_WINDOW = 8192
_MAX_TOKENS = 2048  # a small model that starts to repeat itself would otherwise fill the window
_LOOP = 80  # characters
_NUMBER = re.compile(r"\d+")
_FAVOUR = 1.0  # added to the logit of a favoured token
_LONGEST_TOKEN = 64  # characters; a generous average, to refuse a huge prompt without tokenising it


class Engine:
    """The completions of one reply, which share its token limit and add up to its `usage`."""

    def __init__(self, process: Process, settings: Settings) -> None:
        self._process = process
        self._settings = settings
        self._left = settings.max_tokens or _MAX_TOKENS
        self._window = min(process.facts["window"], settings.context_window or DEFAULT_WINDOW)
        self._read = 0
        self.usage = Usage(requests=1)  # its input is the longest prompt, since the others mostly begin that one

    def complete(
        self, step: Completion, progress: Callable[[int], object] | None = None
    ) -> Generator[str, None, Written]:
        """Yield the text as it is made, if it is to be shown, and heartbeats otherwise.

        `progress` is told how many of the prompt's tokens have been read.
        """
        if step.keep:
            yield from self._keep(step.prompt)
            return Written("")
        tokens = self._tokenise(step.prompt)
        room = min(step.limit or self._left, self._left, self._window - len(tokens))
        if room <= 0:
            return Written("", cut_off=True)
        body = {
            "temperature": self._settings.temperature or 0.0,
            "logit_bias": [[token, _FAVOUR] for token in set(self._tokens(step.favoured, opened=False))],
            **self._settings.extra,
            "prompt": tokens,
            "grammar": step.grammar,
            "n_predict": 1 if step.peek else room,
            "n_probs": 40 if step.peek else 0,
            "preserved_tokens": step.spelt,
            "stop": [step.stop] if step.stop else [],
            "stream": True,
            "return_progress": True,
        }
        pieces, odds, cached, looped = [], {}, None, False
        with self._post("/completion", body) as response:
            for line in response:
                if not line.startswith(b"data: "):
                    yield ""
                    continue
                event = _checked(line[6:])
                if reading := event.get("prompt_progress"):
                    cached = reading["cache"] if cached is None else cached
                    if progress:
                        progress(reading["processed"])
                for token in event.get("completion_probabilities", ()):
                    odds = {top["token"]: math.exp(top["logprob"]) for top in reversed(token["top_logprobs"])}
                pieces.append(event["content"])
                yield event["content"] if step.shown else ""
                if event["stop"] or (looped := step.shown and _loops("".join(pieces), step.prompt)):
                    break
            else:
                raise ConnectionError
        written = 0 if step.peek else event["tokens_predicted"]
        self._left -= written
        longest = max(self.usage.input_tokens, len(tokens))
        self._read += len(tokens) - (cached or 0)
        self.usage = Usage(1, longest, self.usage.output_tokens + written, max(0, longest - self._read))
        text = "".join(pieces)
        cut_off = looped or (not step.peek and event["stop_type"] == "limit")
        if cut_off and step.shown and not self._settings.max_tokens:
            # A loop may number its rounds. Only one that never ended can be told from a table or a list.
            looped = looped or _loops(_NUMBER.sub("0", text), _NUMBER.sub("0", step.prompt))
        return Written(text, cut_off, not cut_off and event["stop_type"] == "word", odds, looped)

    def _keep(self, opening: str) -> Generator[str, None, None]:
        """Once a process, load the state of having read `opening` from disk, or else read it and save the state."""
        if opening in self._process.kept:
            return
        self._process.kept.add(opening)
        path = Path(f"{self._process.facts['stem']}-{zlib.crc32(opening.encode()):08x}.state")
        with suppress(ModelError):  # absent, damaged or from another version of the engine
            self._slot("restore", path)
            return
        reader = Engine(self._process, Settings())
        total = len(reader._tokenise(opening))
        with tqdm(desc="Reading the examples, once", total=total, unit=" tokens", disable=not sys.stderr) as bar:
            yield from reader.complete(Completion(opening, peek=True), lambda count: bar.update(count - bar.n))
        partial = path.with_suffix(f".{os.getpid()}.partial")
        try:
            with suppress(ModelError, OSError):  # a full disk costs only time
                if self._slot("save", partial)["n_saved"] == reader.usage.input_tokens:  # no other run came between
                    partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _slot(self, action: str, path: Path) -> Any:
        with self._post(f"/slots/0?action={action}", {"filename": path.name}) as response:
            return _checked(response.read())

    def _tokenise(self, prompt: str) -> list[int]:
        tokens: list[int] = []
        if len(prompt) <= self._window * _LONGEST_TOKEN:
            tokens = self._tokens(prompt.split(BREAK), opened=True)
            if tokens[:1] == tokens[1:2]:
                del tokens[:1]  # both the template and the tokeniser wrote the opening token
        if not 0 < len(tokens) < self._window:
            size = f"{len(tokens)} tokens" if tokens else f"{len(prompt)} characters"
            raise ModelError(
                f"The prompt ({size}) does not fit the model's window of {self._window} tokens. Shorten it, offer "
                "fewer tools, or raise context_window if the model allows more.",
                kind="context",
            )
        return tokens

    def _tokens(self, texts: Sequence[str], *, opened: bool) -> list[int]:
        """The tokens of each text in turn; if `opened`, after the token that opens a prompt, where there is one."""
        if not texts:
            return []
        with self._post("/tokenize", {"content": texts, "add_special": opened}) as response:
            tokens: list[int] = _checked(response.read())["tokens"]
        return tokens

    @contextmanager
    def _post(self, path: str, body: Json) -> Iterator[HTTPResponse]:
        """Each request has its own connection, because closing it is what cancels the work."""
        address = urlsplit(self._process.facts["address"]).netloc
        data = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        try:
            with closing(HTTPConnection(address)) as connection:
                connection.request("POST", path, data, {"Authorization": f"Bearer {self._process.key}"})
                with connection.getresponse() as response:
                    if response.status != 200:
                        _checked(response.read())
                    yield response
        except (OSError, HTTPException) as error:
            raise ModelError(
                "The local engine stopped, perhaps for lack of memory. The next run starts it again.", kind="connection"
            ) from error


def _loops(text: str, prompt: str) -> bool:
    """At temperature 0 a model that has gone round four times never gets out. Copying from the prompt is no loop."""
    tail, end = text[-_LOOP:], len(text)
    for _ in range(4):
        if (end := text.rfind(tail, 0, end) + _LOOP - 1) < _LOOP - 1:
            return False
    return len(tail) == _LOOP and tail not in prompt


def _checked(data: bytes) -> Any:
    """llama.cpp returns its errors as values."""
    event = json.loads(data)
    if error := event.get("error"):
        message = f"The local engine refused the request: {error['message']}"
        raise ModelError(message, kind="request" if error["code"] == 400 else "server")
    return event
