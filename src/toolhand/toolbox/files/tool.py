"""The five methods that a model sees."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from time import monotonic

from toolhand.messages import MAX_IMAGE_BYTES, Image, image_type
from toolhand.toolbox.files import edits, lines
from toolhand.toolbox.files.encoding import MAX_BYTES, Encoding, candidates, encoding_of
from toolhand.toolbox.files.folder import Folder
from toolhand.tools.gate import gate_of
from toolhand.tools.marks import action, observation
from toolhand.tools.tool import Tool

MAX_ENTRIES = 300
MAX_MATCHES = 100
MAX_SECONDS = 20  # for one listing or search


class Files(Tool):
    """The files under `root`, a folder that exists. Nothing outside it can be reached.

    `legacy_encoding` is that of the files that are not Unicode. Without it, each one's is guessed.
    """

    def __init__(self, root: str | os.PathLike[str], *, legacy_encoding: str | None = None) -> None:
        self._legacy, self._encodings = legacy_encoding, candidates(legacy_encoding)
        self._folder = Folder(root)
        self.root = self._folder.root

    @observation(parallel=True)
    def list_files(self, path: str = ".", pattern: str = "") -> str:
        """List the files in a folder.

        Args:
            pattern: Find names like *.txt, in subfolders too.
        """
        with self._at(path) as start:
            found = _gather(self._entries(start, pattern), MAX_ENTRIES, "Give a subfolder or a narrower pattern.")
        return found or (f"No names match {pattern!r}." if pattern else "The folder is empty.")

    @observation(parallel=True)
    def read_file(
        self, path: str, start_line: int = 1, end_line: int | None = None, start_column: int = 1
    ) -> str | Image:
        """Read a text file or an image. Give only the path to read from the start."""
        if min(start_line, start_column) < 1 or (end_line is not None and end_line < start_line):
            raise ValueError("Lines and columns count from 1, and end_line cannot be before start_line.")
        with self._at(path) as real, self._folder.open(real) as file:
            data = file.read(MAX_BYTES + 1)
            if encoding := encoding_of(data, self._encodings):
                with encoding.reader(file) as reader:
                    page = lines.page(reader, start_line, end_line, start_column)
                return page if self._legacy else page + encoding.doubt(data)
            name = self._folder.name(real)
            if not image_type(data):
                raise ValueError(f"{name!r} is a binary file. Only text and PNG, JPEG, GIF or WebP images can be read.")
            if len(data := data + file.read(MAX_IMAGE_BYTES)) > MAX_IMAGE_BYTES:
                raise ValueError(f"{name!r} is over the limit of {MAX_IMAGE_BYTES >> 20} MB for an image.")
            return Image(data)

    @observation(parallel=True)
    def search_files(self, text: str, path: str = ".", pattern: str = "") -> str:
        """Find the lines that contain some text, in all files.

        Args:
            text: Plain text, not a regex. Case is ignored.
            pattern: Search only names like *.txt.
        """
        if not (text := text.strip("\r\n")) or "\n" in edits.fold(text) or len(text) > 1000:
            raise ValueError("Give one line of text to search for, of 1 to 1,000 characters.")
        with self._at(path) as start:
            found = _gather(self._matches(start, text, pattern), MAX_MATCHES, "Give a path, pattern or longer text.")
        return found or f"No lines contain {text!r}."

    @action(idempotent=True)
    def write_file(self, path: str, content: str) -> str:
        """Make a text file, or replace all of its content."""
        with self._at(path, new=True) as real:
            if os.fspath(path).endswith(("/", os.sep)):
                raise IsADirectoryError("The path ends in a slash. Name a file; its folders are made as needed.")
            data, encoding = self._load(real) if real.exists() else (b"", Encoding())
            content = content.removeprefix("\ufeff") if encoding.mark else content
            self._folder.save(real, encoding.encode(edits.rewrite(encoding.decode(data), content, encoding.fit)))
            return f"Wrote {self._folder.name(real)}."

    @action
    def edit_file(self, path: str, old_text: str, new_text: str) -> str:
        """Replace one piece of text in a file.

        Args:
            old_text: The exact text to replace. It must be in the file only once.
        """
        with self._at(path) as real:
            name, (data, encoding) = self._folder.name(real), self._load(real)
            if encoding.encode(text := encoding.decode(data)) != data:
                raise ValueError(
                    f"{name!r} has bytes that would not survive an edit as {encoding.codec}, so it was left alone. "
                    "To replace all of it, use write_file."
                )
            if (edited := edits.replace(text, old_text, new_text, encoding.fit)) == text:
                return f"{name} is unchanged: old_text and new_text are the same."
            self._folder.save(real, encoding.encode(edited))
            return f"Edited {name}."

    def _at(self, path: str, *, new: bool = False) -> contextlib.AbstractContextManager[Path]:
        gate_of(self).check_open()
        return self._folder.at(path, new=new)

    def _load(self, path: Path) -> tuple[bytes, Encoding]:
        with self._folder.open(path) as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) <= MAX_BYTES and (encoding := encoding_of(data, self._encodings)):
            return data, encoding
        cause = f"over the limit of {MAX_BYTES >> 20} MB" if len(data) > MAX_BYTES else "a binary file"
        raise ValueError(f"{self._folder.name(path)!r} is {cause}, so it cannot be changed. Write to another file.")

    def _entries(self, start: Path, pattern: str) -> Iterator[str | None]:
        for path, real in self._folder.walk(start, deep=bool(pattern)) if start.is_dir() else [(start, start)]:
            wanted = not pattern or self._folder.matches(path, start, pattern)
            yield self._folder.name(path) + "/" * os.path.isdir(real) if wanted else None

    def _matches(self, start: Path, text: str, pattern: str) -> Iterator[str | None]:
        alone = not start.is_dir()
        for path, real in [(start, start)] if alone else self._folder.walk(start):
            yield None
            if pattern and not self._folder.matches(path, start, pattern):
                continue
            with contextlib.suppress(*[] if alone else [OSError]), self._folder.open(real) as file:
                if encoding := encoding_of(file.read(MAX_BYTES + 1), self._encodings):
                    with encoding.reader(file) as reader:
                        for match in lines.matches(reader, text):
                            yield match and f"{self._folder.name(path)}:{match[0]}: {match[1]}"
                elif alone:
                    raise ValueError(f"{self._folder.name(path)!r} is a binary file. Only text can be searched.")


def _gather(results: Iterator[str | None], limit: int, advice: str) -> str:
    """The results, one to a line, up to the limits. A None is only a chance to look at the clock."""
    found: list[str] = []
    deadline, size = monotonic() + MAX_SECONDS, 0
    for result in results:
        if result and (len(found) == limit or size > lines.PAGE):
            return "\n".join([*found, f"[Only the first {len(found)} are shown. {advice}]"])
        if result:
            found.append(result)
            size += len(result)
        if monotonic() > deadline:
            return "\n".join([*found, f"[Stopped after {MAX_SECONDS} seconds, so there may be more. {advice}]"])
    return "\n".join(found)
