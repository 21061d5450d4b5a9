"""An index's files in a git repository. A version appears by one push, which is never forced.

The clone has no work tree, so the repository's links, attributes and filters have no effect.
"""

from __future__ import annotations

import os
import random
import sqlite3
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from toolhand.errors import Conflict, ToolhandError
from toolhand.hub.programs import run

_CHECKED_OUT = "--receive-pack=git -c receive.denyCurrentBranch=updateInstead receive-pack"

_STALLED = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}  # git would wait for ever


class Repository:
    """The default branch of `address`, cloned into `scratch`. `work_tree` is set for an ordinary local repository."""

    def __init__(self, address: str, scratch: Path, work_tree: Path | None) -> None:
        self._address, self._clone, self._work_tree = address, scratch / "index.git", work_tree
        # Inside a git hook, these name the user's own repository.
        local = run(["git", "rev-parse", "--local-env-vars"], "The index needs git.").decode().split()
        self._env = {name: value for name, value in os.environ.items() if name not in local or "CONFIG" in name}
        self._env = _STALLED | self._env | {"LC_ALL": "C"}
        clone = ["git", "clone", "--quiet", "--bare", "--no-local", "--", address, str(self._clone)]
        run(clone, f"The index {address} cannot be read.", env=self._env)
        self._branch = self._git("symbolic-ref", "HEAD")
        self._load()
        self._blobs = subprocess.Popen(
            ["git", f"--git-dir={self._clone}", "cat-file", "--batch"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._env,
        )

    def close(self) -> None:
        self._blobs.communicate()

    def names(self, folder: str) -> list[str]:
        self._refuse_links(folder)
        return sorted(self._children.get(folder, ()))

    def read(self, file: str, limit: int) -> bytes | None:
        self._refuse_links(file)
        if file not in self._items:
            return None
        _, kind, blob, size = self._items[file]
        if kind != "blob" or int(size) > limit:
            raise ToolhandError(f"{file} in the index is not a plain file of at most {limit:,} bytes.")
        assert self._blobs.stdin
        assert self._blobs.stdout
        self._blobs.stdin.write(f"{blob}\n".encode())
        self._blobs.stdin.flush()
        self._blobs.stdout.readline()
        return self._blobs.stdout.read(int(size) + 1)[:-1]

    def add(self, folder: str, files: dict[str, bytes], at_root: dict[str, bytes]) -> bool:
        """If the branch has moved, nothing is added, and this object then shows the branch as it is now."""
        self._refuse_links(folder)
        self._git("read-tree", self._tip or "--empty")
        for path, data in {**at_root, **{f"{folder}/{name}": data for name, data in files.items()}}.items():
            blob = self._git("hash-object", "-w", "--stdin", input=data)
            self._git("update-index", "--add", "--cacheinfo", f"100644,{blob},{path}")
        parent = ["-p", self._tip] if self._tip else []
        message = "Publish " + " ".join(folder.split("/")[1:])
        commit = self._git(*self._identity(), "commit-tree", *parent, "-m", message, self._git("write-tree"))
        try:
            with self._turn() as options:
                self._git("push", "--quiet", *options, "--", self._address, f"{commit}:{self._branch}")
        except ToolhandError as error:
            time.sleep(random.uniform(0, 0.3))  # so that the losers of a race do not meet again
            before = self._tip
            self._git("fetch", "--quiet", "--update-head-ok", "--", self._address, "+refs/heads/*:refs/heads/*")
            self._load()
            if self._tip == before and ".lock': File exists" not in str(error):
                raise
            return False
        return True

    @contextmanager
    def _turn(self) -> Iterator[list[str]]:
        """Git updates a work tree before it locks the branch, so pushes to one must take turns."""
        if not self._work_tree:
            yield []
            return
        command = ["git", "-C", str(self._work_tree), "rev-parse", "--absolute-git-dir"]
        folder = os.fsdecode(run(command, "The index cannot be read.", env=self._env).strip())
        try:  # SQLite's file lock is on every system, and ends with its process
            with closing(sqlite3.connect(Path(folder, "toolhand-turn"), timeout=60)) as lock:
                lock.execute("BEGIN EXCLUSIVE")
                yield [_CHECKED_OUT]
        except sqlite3.Error as error:
            raise Conflict(f"The index {self._address} cannot be locked: {error}.") from None

    def _identity(self) -> list[str]:
        with suppress(ToolhandError):
            self._git("var", "GIT_AUTHOR_IDENT")
            self._git("var", "GIT_COMMITTER_IDENT")
            return []
        return ["-c", "user.name=toolhand", "-c", "user.email=toolhand@localhost"]

    def _load(self) -> None:
        self._tip = self._git("for-each-ref", "--format=%(objectname)", self._branch)
        self._items: dict[str, list[str]] = {}
        self._children: dict[str, list[str]] = defaultdict(list)
        listing = self._git("ls-tree", "-r", "-t", "-l", "-z", self._tip) if self._tip else ""
        for line in listing.split("\0")[:-1]:
            facts, _, path = line.partition("\t")
            self._items[path] = facts.split()
            folder, _, name = path.rpartition("/")
            self._children[folder].append(name)

    def _refuse_links(self, path: str) -> None:
        while path:
            if self._items.get(path, [""])[0] == "120000":
                raise ToolhandError(f"{path} in the index is a symbolic link.")
            path = path.rpartition("/")[0]

    def _git(self, *arguments: str, input: bytes = b"") -> str:
        command = ["git", f"--git-dir={self._clone}", *arguments]
        failure = f"git failed on the index {self._address}."
        return os.fsdecode(run(command, failure, env=self._env, cwd=self._clone, input=input)).rstrip("\n")
