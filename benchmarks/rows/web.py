"""What the page costs its server. The client, which asks for changes as the page does, is in the same process."""

import threading
import time
from contextlib import contextmanager
from importlib.util import find_spec

from benchmarks.row import Row, Say, Skip, Trial, cue


def pieces(size: int) -> list[str]:
    return [f"word{n}" + ("\n\n" if n % 50 == 49 else " ") for n in range(size)]


def words(nodes: list) -> list[str]:
    return [word for node in nodes for word in (node.split() if isinstance(node, str) else words(node[2]))]


def add(a: int, b: int) -> int:
    return a + b


@contextmanager
def served(trial: Trial):
    """Gives `act(path, **body)`, which starts a run and follows it to its end, for the items that changed."""
    if not find_spec("uvicorn"):
        raise Skip("needs the web extra")
    import urllib3
    import uvicorn

    from toolhand.serving.runner import listen
    from toolhand.web.app import app

    server = uvicorn.Server(uvicorn.Config(app(trial.agent([add]), token="bench", title=""), log_level="warning"))
    place = {}
    with listen("0") as listener:
        pool = urllib3.HTTPConnectionPool(*listener.getsockname(), headers={"Authorization": "Bearer bench"})

        def act(path: str, **body) -> dict:
            pool.request("POST", f"/api/{path}", json=body)
            items = {}
            while True:
                changes = pool.request("POST", "/api/changes", json={"conversation": body.get("conversation"), **place})
                changes = changes.json()
                place.update(epoch=changes["epoch"], version=changes["version"])
                items |= {item["kind"]: item for item in changes["items"]}
                if items["state"]["status"] != "running":
                    return items
                time.sleep(0.04 if path == "say" else 0)

        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            pool.request("GET", "/")
            yield act
        finally:
            server.should_exit = True
            thread.join()


def stream(trial: Trial) -> None:
    with served(trial) as act, trial.timed():
        shown = act("say", conversation="c", text=cue("story"))["text"]["prose"]["blocks"]
    trial.check(words(shown), "".join(pieces(trial.size)).split())


def redraw(trial: Trial) -> None:
    """A model so slow that the page asks for changes after every piece."""
    from toolhand.web.prose import Prose

    prose, shown = Prose(), []
    with trial.timed():
        for seen, piece in enumerate(pieces(trial.size)):
            prose.add(piece)
            change = prose.since(seen, seen + 1)
            shown[change["keep"] :] = change["blocks"] + change["tail"]
    trial.check(words(shown), "".join(pieces(trial.size)).split())


def tries(trial: Trial) -> None:
    with served(trial) as act, trial.timed():
        calls = [act("attempt", name="add", arguments=f'{{"a": {n}, "b": 1}}')["call"] for n in range(trial.size)]
    trial.check([call["result"]["text"] for call in calls], [str(n + 1) for n in range(trial.size)])


ROWS = [
    Row("web/stream", stream, (2000, 20_000), "piece", lambda size: {"story": Say(pieces(size))}, streamed=True),
    Row("web/redraw", redraw, (1000, 10_000), "piece"),
    Row("web/try", tries, (30, 300), "call"),
]
