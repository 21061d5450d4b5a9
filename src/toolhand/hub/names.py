"""Packages' names and versions, in the forms that are safe as parts of a path."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field

from toolhand.errors import UsageError

GROUP = "toolhand.tools"

_VERSION = re.compile(
    r"(?:(\d+)!)?(\d+(?:\.\d+)*)(?:(a|b|rc)(\d+))?(?:\.post(\d+))?(?:\.dev(\d+))?",
    re.ASCII,
)


def normal(name: str) -> str:
    """The spelling by which installers compare names."""
    return re.sub(r"[-_.]+", "-", name).lower()


def package_name(text: str) -> str:
    if len(text) > 64 or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_.][A-Za-z0-9]+)*", text):
        raise UsageError(
            f"{text[:80]!r} is not a package's name. Use up to 64 letters, digits and single hyphens, "
            "starting with a letter, such as unit-converter."
        )
    if normal(text) == "toolhand":
        raise UsageError("The name toolhand is toolhand's own. A package of tools needs another.")
    return normal(text)


@dataclass(frozen=True, order=True)
class Version:
    """A public version in PEP 440's normal form, and in its order."""

    rank: tuple[int, tuple[int, ...], tuple[str, int], int, float]
    folder: str = field(compare=False)  # one spelling for equal versions, such as 1.0 and 1.0.0
    final: bool = field(compare=False)

    @classmethod
    def parse(cls, text: str) -> Version:
        if len(text) > 64 or not (match := _VERSION.fullmatch(text)):
            raise UsageError(f"{text[:80]!r} is not a version. Write one such as 1.2.0 or 2.0rc1, with no +local part.")
        epoch, numbers, stage, count, post, dev = match.groups()
        release = [*map(int, numbers.split(".")), 0, 0]
        while len(release) > 3 and not release[-1]:
            release.pop()
        pre = (stage, int(count)) if stage else ("" if dev and not post else "z", 0)
        rank = int(epoch or 0), tuple(release), pre, int(post or -1), int(dev) if dev else math.inf
        folder = (f"{rank[0]}!" if rank[0] else "") + ".".join(map(str, release))
        for mark, number in (stage, count), (".post", post), (".dev", dev):
            folder += f"{mark}{int(number)}" if number else ""
        return cls(rank, folder, final=not (stage or dev))
