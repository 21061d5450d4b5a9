"""Open the index that a URL or a path stands for."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.request import url2pathname

from toolhand.errors import UsageError
from toolhand.hub.folder import Folder
from toolhand.hub.git import Repository
from toolhand.hub.index import Index

_URL = re.compile(r"(https?://|git://|ssh://(\w[\w.-]*@)?)(\w[\w.-]*|\[[\w.:]+\])(:\d+)?(/@?[^\s?#@/]*)+")
_SCP = re.compile(r"(\w[\w.-]*@)?\w[\w.-]+:(?![-:]|//)[^\s@]+")  # a host of one letter is a Windows drive


@contextmanager
def open_index(address: str | None, *, create: bool = False) -> Iterator[Index]:
    if not address or not address.strip():
        raise UsageError("No index is named. Give a git repository or a folder with --index or TOOLHAND_INDEX.")
    work_tree = None
    if path := _local(address):
        work_tree = path if (path / ".git").exists() else None
        if not (work_tree or ((path / "HEAD").is_file() and (path / "objects").is_dir())):
            if not path.is_dir() and (path.exists() or not create or path.suffix == ".git"):
                raise UsageError(f"There is no folder or repository at {path}. Make one with mkdir or git init --bare.")
            yield Index(Folder(path))
            return
        address = str(path)
    with (
        tempfile.TemporaryDirectory(prefix="toolhand-") as scratch,
        closing(Repository(address, Path(scratch), work_tree)) as repository,
    ):
        yield Index(repository)


def _local(address: str) -> Path | None:
    """The path, or None for a URL. A refused address is not repeated, since it may hold a secret."""
    if address.startswith("-"):
        raise UsageError("The index starts with a hyphen, as an option of git does. For a folder, put ./ before it.")
    if address.startswith("file:///"):
        return Path(url2pathname(address.removeprefix("file://")))
    if _URL.fullmatch(address) or _SCP.fullmatch(address):
        return None
    if not re.match(r"[^/\\]{2,}:", address) and "://" not in address:
        return Path(address).expanduser().absolute()
    if re.search(r"[@?]", address) and not re.search(r"(//|@|:)-", address):
        raise UsageError(
            "The index's URL seems to hold a password or a token, which other processes could read. "
            "Leave it out, and use git's credential helper or an SSH key."
        )
    raise UsageError("The index must be a path, USER@HOST:PATH, or an https, http, ssh, git or file URL with a path.")
