"""Reads what follows "local:" as a path or a repository, and says where the cache is. Uses no network."""

from __future__ import annotations

import os
import re
from pathlib import Path

from toolhand.errors import UsageError

RECOMMENDED = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.gguf)(:.+)?")


def identify(source: str) -> str:
    """One spelling for each model: an absolute path, or `owner/name` with an optional `:quantisation`."""
    if not source:
        return RECOMMENDED
    path = os.path.expanduser(source)
    if os.path.exists(path):
        return os.path.abspath(path)
    if _REPOSITORY.fullmatch(source):
        return source
    raise UsageError(
        f"There is no model file or folder at {source!r}. After 'local:', give a GGUF file, a folder of "
        f"safetensors, or a Hugging Face repository such as {RECOMMENDED}."
    )


def cache_folder() -> Path:
    """Where converted models are kept."""
    if chosen := os.environ.get("TOOLHAND_CACHE"):
        root = Path(chosen).expanduser()
    else:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "toolhand"
    return root.absolute() / "models"
