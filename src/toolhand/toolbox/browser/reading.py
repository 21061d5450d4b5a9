"""A page's compact reading, and the pieces of it that a model is shown."""

from __future__ import annotations

from dataclasses import dataclass

START = 2_000  # characters that an action returns
PART = 8_000


@dataclass(frozen=True)
class Reading:
    title: str
    url: str
    status: int
    text: str
    notes: list[str]

    def start(self) -> str:
        first, *rest = _split(self.text, START)
        return self._headed(first + ("\n(The page goes on. Use read_page.)" if rest else ""))

    def part(self, number: int, search: str) -> str:
        text = self._around(search) if search.strip() else self.text
        parts = _split(text, PART)
        if not 1 <= number <= len(parts):
            raise ValueError(f"part is from 1 to {len(parts)}.")
        return self._headed(parts[number - 1] + (f"\n(Part {number} of {len(parts)}.)" if len(parts) > 1 else ""))

    def _around(self, search: str) -> str:
        """The lines that hold all the words, each with its neighbours."""
        lines, words = self.text.split("\n"), search.casefold().split()
        hits = [at for at, line in enumerate(map(str.casefold, lines)) if all(word in line for word in words)]
        shown = {near for at in hits for near in range(max(at - 1, 0), min(at + 3, len(lines)))}
        found = (("...\n" if at and at - 1 not in shown else "") + lines[at] for at in sorted(shown))
        return "\n".join(found) or f"No line has {search[:200]!r}."

    def _headed(self, text: str) -> str:
        status = [f"HTTP status: {self.status}"] if self.status >= 400 else []
        head = [*self.notes, f"Title: {self.title[:300]}", f"URL: {self.url[:500]}", *status]
        return "\n".join([*head, "", text or "(The page shows no text.)"])


def _split(text: str, size: int) -> list[str]:
    """Pieces of at most `size`, which end at a line's end where one is near."""
    pieces, at = [], 0
    while len(text) - at > size:
        breaks = (text.rfind(mark, at + size // 2, at + size) + 1 for mark in "\n ")
        end = next(filter(None, breaks), at + size)
        pieces.append(text[at:end].rstrip("\n"))
        at = end
    return [*pieces, text[at:]]
