"""Real processes, forked so that they start warm, and a store that lets a test act at each commit."""

import json
import multiprocessing
from contextlib import contextmanager

from toolhand.stores import Claim, Store, open_store

FORK = multiprocessing.get_context("fork")


@contextmanager
def child(function, *arguments):
    process = FORK.Process(target=function, args=arguments)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def in_child(function):
    """What `function` returns or raises in another process."""
    ours, theirs = FORK.Pipe()

    def work():
        try:
            theirs.send(function())
        except Exception as error:
            theirs.send(error)

    with ours, theirs, child(work):
        assert ours.poll(60)
        return ours.recv()


class Watched(Store):
    """A real store. `hook("before" or "after", the entries' types)` is called around each commit."""

    def __init__(self, where, hook):
        self.store, self.hook = open_store(where), hook

    def claim(self, id, root=None):
        return WatchedClaim(self.store.claim(id, root), self.hook)

    def is_held(self, id):
        return self.store.is_held(id)

    def read(self, *where):
        return self.store.read(*where)

    def summaries(self, limit=None):
        return self.store.summaries(limit)

    def close(self):
        self.store.close()


class WatchedClaim(Claim):
    def __init__(self, claim, hook):
        self.claim, self.hook = claim, hook

    def append(self, nonce, start, rows, summary):
        types = [json.loads(row)["type"] for row in rows]
        self.hook("before", types)
        self.claim.append(nonce, start, rows, summary)
        self.hook("after", types)

    def delete(self):
        self.claim.delete()

    def release(self):
        self.claim.release()
