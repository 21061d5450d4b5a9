"""Build a project's wheel, and learn its actions from the wheel itself."""

from __future__ import annotations

import codecs
import os
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

import msgspec

from toolhand.errors import UsageError
from toolhand.hub.index import Action
from toolhand.hub.programs import PYTHON, installer_environment, run, uses_pip
from toolhand.hub.wheel import Wheel, read_wheel, required_name


class _Listed(msgspec.Struct):
    function: Action


class _BuildSystem(msgspec.Struct):
    requires: list[str] = []


def build(project: Path) -> tuple[Wheel, list[Action]]:
    project = project.absolute()
    _check(project / "pyproject.toml")
    with tempfile.TemporaryDirectory(prefix="toolhand-") as folder:
        scratch = Path(folder)
        if uses_pip():
            command = [*PYTHON, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir"]
        else:
            command = ["uv", "build", "--wheel", "--python", sys.executable, "--out-dir"]
        failure = f"{project} failed to build, so nothing was published."
        run([*command, scratch / "dist", project], failure, env=installer_environment(scratch, building=True))
        (file,) = scratch.glob("dist/*.whl")
        wheel = read_wheel(file.name, file.read_bytes())
        with zipfile.ZipFile(file) as archive:
            archive.extractall(scratch / "unpacked")
        return wheel, _actions(wheel, scratch / "unpacked")


def _check(settings: Path) -> None:
    if not settings.is_file():
        raise UsageError(f"{settings.parent} has no pyproject.toml. Name a package's folder, or run toolhand new NAME.")
    if settings.read_bytes().startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE)):
        raise UsageError(f"{settings} starts with a byte order mark, which build tools refuse. Save it as plain UTF-8.")
    try:
        system = msgspec.convert(tomllib.loads(settings.read_text("utf-8")).get("build-system", {}), _BuildSystem)
    except (ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"{settings} is not valid: {error}") from None
    if "toolhand" in map(required_name, system.requires):
        raise UsageError(f"Take toolhand out of build-system.requires in {settings}: no registry has it.")


def _actions(wheel: Wheel, unpacked: Path) -> list[Action]:
    """The wheel's modules come before those of an installed version."""
    path = os.pathsep.join(filter(None, [str(unpacked), os.environ.get("PYTHONPATH")]))
    listed = run(
        [*PYTHON, "-m", "toolhand", "schema", wheel.source],
        f"The tools of {wheel.file} failed to load, so nothing was published. Its dependencies must be installed here.",
        env={**os.environ, "PYTHONPATH": path},
        cwd=unpacked,
    )
    return [each.function for each in msgspec.json.decode(listed, type=list[_Listed])]
