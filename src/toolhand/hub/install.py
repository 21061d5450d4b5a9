"""Install a checked wheel into this environment, leaving every other distribution as it is."""

from __future__ import annotations

import os
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from toolhand.errors import UsageError
from toolhand.hub.names import GROUP, normal
from toolhand.hub.programs import NO_TOOLHAND, PYTHON, installer_environment, run, uses_pip
from toolhand.hub.wheel import Wheel


def install(wheel: Wheel) -> str | None:
    """Returns the version that it replaced, if any."""
    # Of two with one name, the first on the path counts.
    installed = {normal(each.name): each for each in [*metadata.distributions()][::-1] if "Name" in each.metadata}
    earlier = installed.pop(wheel.name, None)
    _refuse_clashes(wheel, earlier)
    replaced = earlier.version if earlier else None
    pip = uses_pip()
    with tempfile.TemporaryDirectory(prefix="toolhand-") as folder:
        scratch = Path(folder)
        file, pins = scratch / wheel.file, scratch / "installed.txt"
        file.write_bytes(wheel.data)
        pins.write_text("\n".join(_pins(installed, pip)), "utf-8")
        if pip:
            command = [*PYTHON, "-m", "pip", "install"]
        else:
            command = ["uv", "pip", "install", "--python", sys.executable, "--no-upgrade", "--no-reinstall"]
        failure = (
            f"{wheel.name} {wheel.version} was not installed. Installed packages, toolhand too, are held at their "
            "versions: if it needs others, install those first."
        )
        env = installer_environment(scratch)
        run([*command, "--constraint", pins.as_uri(), file], failure, env=env)
        if pip and replaced == wheel.version:  # pip has kept what was there, which may not be this wheel
            run([*command, "--force-reinstall", "--no-deps", file], failure, env=env)
    return replaced


def _pins(installed: dict[str, metadata.Distribution], pip: bool) -> Iterator[str]:
    for name, each in installed.items():
        if name != "toolhand" and each.version[:1].isdigit():
            yield f"{name}=={each.version}"
    own = installed.get("toolhand")
    # uv sees only the environment's own folder, and would look in a registry for a toolhand that is elsewhere.
    seen = own and (pip or _real(own.locate_file("")) == _real(sysconfig.get_path("purelib")))
    yield f"toolhand==={own.version}" if own and seen else NO_TOOLHAND


def _refuse_clashes(wheel: Wheel, earlier: metadata.Distribution | None) -> None:
    refusal = f"{wheel.name} {wheel.version} was not installed:"
    way_out = "Uninstall that first, or use another environment."
    points = [point for point in metadata.entry_points(group=GROUP) if normal(point.name) == wheel.name]
    if earlier and not points:
        raise UsageError(f"{refusal} it would replace an unrelated {earlier.name} {earlier.version}. {way_out}")
    for point in points:
        if point.dist and normal(point.dist.name) != wheel.name:
            raise UsageError(f"{refusal} {point.dist.name} has a tool of that name. {way_out}")
    own_files = {_real(file.locate()) for file in (earlier and earlier.files) or ()}
    own_modules = {point.module.partition(".")[0] for point in points}  # an editable install lists no modules
    places = [*map(_place, wheel.paths), *(("scripts", name + end) for name in wheel.scripts for end in ("", ".exe"))]
    roots = {**sysconfig.get_paths(), "headers": os.path.join(sysconfig.get_path("include"), wheel.name)}
    for scheme, path in places:
        target = os.path.join(roots.get(scheme, roots["data"]), path)
        if os.path.lexists(target) and _real(target) not in own_files:
            raise UsageError(f"{refusal} it would overwrite {target}, which is not its own. {way_out}")
    modules = {path.split("/")[0].split(".")[0] for scheme, path in places if scheme in ("purelib", "platlib")}
    for module in sorted(modules - own_modules):
        spec = find_spec(module) if module.isidentifier() and module != "__main__" else None
        if spec and spec.origin and _real(spec.origin) not in own_files:  # a namespace has no origin, and is shared
            raise UsageError(f"{refusal} its module {module} clashes with {spec.origin}. {way_out}")


def _place(path: str) -> tuple[str, str]:
    """The scheme that an installer puts a wheel's file under, and its path there."""
    parts = path.split("/", 2)
    return (parts[1], parts[2]) if len(parts) == 3 and parts[0].endswith(".data") else ("purelib", path)


def _real(path: object) -> str:
    return os.path.normcase(os.path.realpath(str(path)))
