"""What a wheel says of itself, read without running any of it."""

from __future__ import annotations

import configparser
import io
import re
import zipfile
import zlib
from dataclasses import dataclass
from email.parser import HeaderParser

from toolhand.errors import UsageError
from toolhand.hub.names import GROUP, Version, normal, package_name

MAX_WHEEL = 100 * 2**20
MAX_UNPACKED = 2**30
MAX_TEXT = 4 * 2**20
FILE_NAME = re.compile(r"([\w.]+)-([\w.!+]+)(-[\w.]+){3,4}\.whl", re.ASCII)


@dataclass(frozen=True)
class Wheel:
    file: str
    data: bytes
    name: str
    version: str
    description: str
    source: str  # `module` or `module:name`
    paths: list[str]
    scripts: list[str]


def read_wheel(file: str, data: bytes) -> Wheel:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _read(file, data, archive)
    except (UsageError, zipfile.BadZipFile, zlib.error, configparser.Error, ValueError, RuntimeError, EOFError) as why:
        raise UsageError(f"{file} is not a usable wheel of tools: {why}") from None


def required_name(requirement: str) -> str:
    return normal(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])


def _read(file: str, data: bytes, archive: zipfile.ZipFile) -> Wheel:
    if len(data) > MAX_WHEEL or sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED:
        raise ValueError("it is over 100 MiB, or 1 GiB unpacked.")
    paths = [path for path in archive.namelist() if not path.endswith("/")]
    for path in paths:
        if {"", ".", ".."} & set(path.split("/")) or re.search(r"[\\:]", path):
            raise ValueError(f"the path {path!r} may lead out of the package.")
    tops = {path.split("/")[0] for path in paths}
    infos = [top for top in tops if top.lower().endswith((".dist-info", ".egg-info"))]
    if len(infos) != 1 or len(set(paths)) != len(paths):
        raise ValueError("it must hold one .dist-info folder, and each file once.")
    metadata = HeaderParser().parsestr(_text(archive, f"{infos[0]}/METADATA"))
    name, version = package_name(metadata.get("Name", "")), metadata.get("Version", "")
    identity = name, Version.parse(version)
    for label in file, infos[0].removesuffix(".dist-info"):
        parts = label.split("-")
        if len(parts) < 2 or (normal(parts[0]), Version.parse(parts[1])) != identity or not FILE_NAME.fullmatch(file):
            raise ValueError(f"its metadata says {name} {version}, but it is labelled {label}.")
    for requirement in metadata.get_all("Requires-Dist", []):
        if "@" in requirement.partition(";")[0]:
            raise ValueError(f"it needs {required_name(requirement)} from a URL. Depend on a name and a version.")
    groups = _entry_points(_text(archive, f"{infos[0]}/entry_points.txt"))
    sources = groups.get(GROUP, {})
    source = next(iter(sources.values()), "")
    if [*map(normal, sources)] != [name] or not re.fullmatch(r"\w[\w.]*(:[\w.]+)?", source):
        raise ValueError(
            f'it needs one entry point with its own name. In pyproject.toml, under [project.entry-points."{GROUP}"], '
            f'write: {name} = "module"'
        )
    scripts = [*groups.get("console_scripts", ()), *groups.get("gui_scripts", ())]
    if not all(re.fullmatch(r"\w[\w.+-]*", script) for script in scripts):
        raise ValueError("a script's name is not a plain file name.")
    return Wheel(file, data, name, version, str(metadata.get("Summary", "")), source, paths, scripts)


def _text(archive: zipfile.ZipFile, path: str) -> str:
    if path not in archive.namelist():
        return ""
    if archive.getinfo(path).file_size > MAX_TEXT:
        raise ValueError(f"{path} is over 4 MiB.")
    return archive.read(path).decode()


def _entry_points(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(delimiters="=", interpolation=None)
    parser.optionxform = str  # type: ignore[method-assign,assignment]  # names keep their case
    parser.read_string(text)
    return {group: dict(parser[group]) for group in parser.sections()}
