"""A model on this machine. Importing this loads no engine, and making a `LocalModel` downloads nothing."""

from __future__ import annotations

from collections.abc import Generator
from importlib.util import find_spec

from toolhand.errors import missing_extra
from toolhand.messages import Assistant
from toolhand.models.local.source import identify
from toolhand.models.request import Request, Settings

_PACKAGES = ("filelock", "gguf", "huggingface_hub", "jinja2", "numpy", "tqdm", "xllamacpp")


class LocalModel:
    """`source` is what follows "local:": a path, a repository, or nothing for the recommended model."""

    def __init__(self, source: str, settings: Settings) -> None:
        if not all(map(find_spec, _PACKAGES)):
            raise missing_extra("local", "Running a model on this machine")
        self._source = identify(source)
        self._settings = settings

    def generate(self, request: Request) -> Generator[str | Assistant, None, None]:
        """Yield the answer's text as it is made, with "" as a heartbeat, and then the whole reply.

        Each step blocks, and may be taken on any thread. Closing the generator stops the work.
        """
        from toolhand.models.local.generation import generate

        return generate(self._source, self._settings, request)
