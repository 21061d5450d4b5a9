"""An index's layout and rules, whatever holds its files. Nothing in it is trusted, and nothing in it is run."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import msgspec

from toolhand.errors import Conflict, ToolhandError, UsageError
from toolhand.hub.names import Version, package_name
from toolhand.hub.wheel import FILE_NAME, MAX_TEXT, MAX_WHEEL, Wheel, read_wheel

FORMAT = 1
MARKER = "toolhand-index.json"
ENTRY = "entry.json"
_TRIES = 50
T = TypeVar("T")


class Files(Protocol):
    def names(self, folder: str) -> list[str]: ...

    def read(self, file: str, limit: int) -> bytes | None: ...

    def add(self, folder: str, files: dict[str, bytes], at_root: dict[str, bytes]) -> bool:
        """Add a whole folder or nothing. False means that another publisher came first."""


class Marker(msgspec.Struct):
    format: int


class Action(msgspec.Struct):
    name: str
    description: str = ""
    parameters: dict[str, Any] = {}


class Entry(msgspec.Struct):
    name: str
    version: str
    description: str
    actions: list[Action]
    wheel: str
    sha256: str

    @property
    def folder(self) -> str:
        return f"packages/{self.name}/{Version.parse(self.version).folder}"


class Index:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._is_marked()

    def publish(self, wheel: Wheel, actions: list[Action]) -> bool:
        """False if this very wheel is there already."""
        digest = hashlib.sha256(wheel.data).hexdigest()
        entry = Entry(wheel.name, wheel.version, wheel.description, actions, wheel.file, digest)
        files = {ENTRY: _encode(entry), wheel.file: wheel.data}
        if len(files[ENTRY]) > MAX_TEXT:
            raise UsageError(f"The schemas of {entry.name} are over 4 MiB. Split it into several packages.")
        for _ in range(_TRIES):
            at_root = {} if self._is_marked() else {MARKER: _encode(Marker(FORMAT))}
            if self._files.names(entry.folder):
                if self.wheel(self._entry(entry.folder)).data == wheel.data:
                    return False
                raise Conflict(
                    f"{entry.name} {entry.version} is in the index with other contents, and a published version "
                    "never changes. Raise the version in pyproject.toml."
                )
            if self._files.add(entry.folder, files, at_root):
                return True
        raise Conflict(f"{entry.folder} could not be added in {_TRIES} tries: the index is busy, locked or damaged.")

    def find(self, name: str, version: Version | None = None) -> Entry:
        """By default the newest version, which is a pre-release only if there is nothing else."""
        versions = []
        for folder in self._files.names(f"packages/{name}"):
            with suppress(UsageError):  # such as a README
                versions.append(Version.parse(folder))
        if not versions:
            raise UsageError(f"The index has no package named {name}. `toolhand search` lists what it has.")
        if version and version not in versions:
            known = ", ".join(each.folder for each in sorted(versions)[-20:])
            raise UsageError(f"The index has no {name} {version.folder}. It has {known}.")
        version = version or max(versions, key=lambda each: (each.final, each))
        return self._entry(f"packages/{name}/{version.folder}")

    def search(self, words: list[str], warn: Callable[[str], None]) -> list[Entry]:
        """The packages that have every word, with matches in the name first, then in the description."""
        found = []
        for name in self._files.names("packages"):
            try:
                if name.startswith(".") or not self._files.names(f"packages/{name}"):
                    continue
                entry = self.find(package_name(name))
            except (ToolhandError, OSError) as error:
                warn(f"{name} is left out: {error}")
                continue
            actions = " ".join(f"{action.name} {action.description}" for action in entry.actions)
            texts = [_plain(text) for text in (entry.name, entry.description, actions)]
            places = [next((i for i, text in enumerate(texts) if _plain(word) in text), -1) for word in words]
            if -1 not in places:
                found.append((sum(places), entry))
        return [entry for _, entry in sorted(found, key=lambda pair: pair[0])]

    def wheel(self, entry: Entry) -> Wheel:
        """The entry's wheel, once it is shown to be what the entry says."""
        path = f"{entry.folder}/{entry.wheel}"
        data = self._files.read(path, MAX_WHEEL)
        if data is None:
            raise _damaged(path, "it is missing")
        if hashlib.sha256(data).hexdigest() != entry.sha256:
            raise _damaged(path, "its SHA-256 is not the one that was published")
        wheel = read_wheel(entry.wheel, data)
        if (wheel.name, Version.parse(wheel.version)) != (entry.name, Version.parse(entry.version)):
            raise _damaged(path, f"it is {wheel.name} {wheel.version}, not {entry.name} {entry.version}")
        return wheel

    def _entry(self, folder: str) -> Entry:
        path = f"{folder}/{ENTRY}"
        entry = self._decode(path, Entry)
        if entry is None:
            raise _damaged(path, "it is missing")
        if not FILE_NAME.fullmatch(entry.wheel):
            raise _damaged(path, "its wheel is not a plain file name")
        with suppress(UsageError):
            if entry.folder == folder:
                return entry
        raise _damaged(path, "it names another package or version")

    def _is_marked(self) -> bool:
        has_packages = self._files.names("packages")  # read first: a new index gains its marker before any package
        marker = self._decode(MARKER, Marker)
        if marker is None and has_packages:
            raise UsageError(f"This is not a toolhand index: it has a packages folder, but no {MARKER}.")
        if marker and marker.format != FORMAT:
            raise UsageError(f"The index is in format {marker.format}, and this toolhand reads {FORMAT}. Upgrade it.")
        return marker is not None

    def _decode(self, path: str, kind: type[T]) -> T | None:
        data = self._files.read(path, MAX_TEXT)
        try:
            return None if data is None else msgspec.json.decode(data, type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise _damaged(path, str(error)) from None


def _encode(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _plain(text: str) -> str:
    return text.casefold().replace("_", "-")


def _damaged(path: str, why: str) -> ToolhandError:
    return ToolhandError(f"{path} in the index is damaged: {why}. Ask the index's keeper to restore it.")
