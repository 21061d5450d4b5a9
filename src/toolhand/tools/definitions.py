"""Assemble one JSON Schema from named parts: a part used once is inlined, the others go to `$defs`."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable

from toolhand.messages import Json


class Definitions:
    """The references handed out are patched in place by `close`, so add to them and never copy them."""

    def __init__(self) -> None:
        self._uses: dict[Hashable, list[Json]] = {}
        self._parts: list[tuple[Hashable, str, Json]] = []  # inner parts come first

    def reference(self, key: Hashable, name: str, build: Callable[[], Json], use: Json) -> Json:
        """Make `use` stand for the part, which is built on its first mention."""
        if key in self._uses:
            self._uses[key].append(use)
        else:
            self._uses[key] = [use]
            self._parts.append((key, name, build()))
        return use

    def close(self, root: Json) -> Json:
        shared: Json = {}
        for key, name, part in self._parts:
            uses = self._uses[key]
            if len(uses) > 1:
                label = stem = re.sub(r"[^A-Za-z0-9_]+", "_", name)
                number = 1
                while label in shared:
                    number += 1
                    label = f"{stem}{number}"
                shared[label] = part
            for use in uses:
                # Vendors want a type at the root, so even a recursive part is spelt out there.
                merged = (part if len(uses) == 1 or use is root else {"$ref": f"#/$defs/{label}"}) | use
                use.clear()
                use.update(merged)
        return root | {"$defs": shared} if shared else root
