"""Run git, pip and uv."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from toolhand.errors import ToolhandError, UsageError

PYTHON = [sys.executable, "-P"]  # the current folder's pip.py is not pip
NO_TOOLHAND = "toolhand<0"  # no release fits: whatever a registry holds under this name is not ours


def run(
    command: Sequence[str | Path],
    failure: str,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    input: bytes = b"",
) -> bytes:
    """The program's output. If it fails, the error is `failure` and the end of what it said."""
    try:
        done = subprocess.run(command, input=input, capture_output=True, env=env, cwd=cwd)
    except FileNotFoundError:
        raise UsageError(f"{failure} The program {command[0]} is not on PATH.") from None
    if done.returncode:
        said = (done.stdout[-2000:] + done.stderr[-4000:]).decode(errors="replace").strip()
        raise ToolhandError(f"{failure}\n{said}")
    return done.stdout


def uses_pip() -> bool:
    """Whether this environment has pip. One that uv made has none."""
    if find_spec("pip"):
        return True
    if shutil.which("uv"):
        return False
    raise UsageError(f"This needs pip or uv. Put uv on PATH, or run: {sys.executable} -m ensurepip")


def installer_environment(scratch: Path, *, building: bool = False) -> dict[str, str]:
    """The user's settings, less those that would fetch toolhand or install again what is there."""
    constraints = scratch / "build-constraints.txt"
    constraints.write_text(NO_TOOLHAND)
    names = ["PIP_BUILD_CONSTRAINT", "UV_BUILD_CONSTRAINT"]
    if building:  # all that pip before 25.3 reads, but it binds an install too
        names.append("PIP_CONSTRAINT")
    added = {name: f"{os.environ.get(name, '')} {constraints.as_uri()}".strip() for name in names}
    off = dict.fromkeys(["PIP_UPGRADE", "PIP_FORCE_REINSTALL", "PIP_IGNORE_INSTALLED"], "0")
    return {**os.environ, **added, **off}
