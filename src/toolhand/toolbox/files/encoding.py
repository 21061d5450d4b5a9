"""Bytes to text and back, in the encoding that chardet names."""

from __future__ import annotations

import codecs
import io
import unicodedata
from typing import BinaryIO

import chardet
from msgspec import Struct

from toolhand.errors import UsageError

MAX_BYTES = 16 * 2**20  # the most that is examined, and so the largest file that can be changed
# Python's codecs of these names drop the mark, and write their own in this machine's byte order.
_MARKED = {"utf-8-sig": ["utf-8"], "utf-16": ["utf-16-le", "utf-16-be"], "utf-32": ["utf-32-le", "utf-32-be"]}
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
# Each rare encoding among the candidates makes more short files in the common ones come out wrong.
_COMMON = [
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "koi8-r"),
    *("iso8859-1", "iso8859-2", "iso8859-15"),
    *("cp932", "euc_jis_2004", "iso2022_jp_2", "gb18030", "big5hkscs", "cp949"),
]


class Encoding(Struct, frozen=True):
    codec: str = "utf-8"
    mark: bytes = b""
    sure: bool = True

    def doubt(self, data: bytes) -> str:
        """A word for the reader, if so few characters decided it that the commonest legacy encoding may be meant."""
        if self.sure or self.decode(data) == data.decode("cp1252", "replace"):
            return ""
        return (
            f"\n[This file is not valid UTF-8, and has too few accented characters to tell its encoding. They are "
            f"shown as {self.codec}, and may be wrong. Save it as UTF-8, or give Files a legacy_encoding.]"
        )

    def reader(self, file: BinaryIO) -> io.TextIOWrapper:
        file.seek(len(self.mark))
        return io.TextIOWrapper(file, self.codec, "replace", newline="")

    def decode(self, data: bytes) -> str:
        return data[len(self.mark) :].decode(self.codec, "replace")

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec, "replace")

    def fit(self, text: str) -> str:
        """`text` in a form that `encode` keeps whole."""
        for form in (text, unicodedata.normalize("NFC", text)):
            if self.decode(self.encode(form)) == form:
                return form
        lost = next((each for each in form if self.decode(self.encode(each)) != each), form[:20])
        raise ValueError(
            f"The file's encoding, {self.codec}, cannot hold {lost!r}, so nothing was written. "
            "Use other characters, or write a new file, which will be UTF-8."
        )


def candidates(legacy: str | None) -> list[str]:
    """The encodings that a file may be in: Unicode's, and `legacy` or else the common ones."""
    names = [*_UNICODE, *(_COMMON if legacy is None else [legacy])]
    try:
        chardet.detect(b"", include_encodings=names)
    except (ValueError, TypeError, AttributeError):
        raise UsageError(f"legacy_encoding must be a name that chardet knows, like 'cp1252', not {legacy!r}.") from None
    return names


def encoding_of(data: bytes, among: list[str]) -> Encoding | None:
    """None for binary data."""
    found = chardet.detect(
        data,
        max_bytes=MAX_BYTES,
        include_encodings=among,
        no_match_encoding="utf-8",
        prefer_superset=False,
        compat_names=False,
    )
    if (name := found["encoding"]) is None:
        return None
    name = codecs.lookup("utf-8" if name == "ascii" else name).name  # so that ASCII files can take any new text
    marked = (Encoding(codec, "\ufeff".encode(codec)) for codec in _MARKED.get(name, ()))
    return next((each for each in marked if data.startswith(each.mark)), Encoding(name, sure=found["confidence"] > 0.1))
