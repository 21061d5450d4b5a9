"""How recording-1.json was made: `PYTHONPATH=tests python tests/testing/make_recording_1.py NEW_FILE`.

That file stands for the recordings that people have, so it is never made again. A new format gets a file of its own.
"""

import sys

from scripted import Server, call, calls

from toolhand import Agent, Function, Image
from toolhand.testing import record

PNG = Image(b"\x89PNG\r\n\x1a\n" + bytes(range(32)))
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}}  # given, so that no derived schema is pinned


def program(model, look):
    tools = [Function(look, name="look", parameters=ORDER), Function(lambda order: PNG, name="scan", parameters=ORDER)]
    chat = Agent(model, tools, system_prompt="Be brief.").conversation()
    return chat.run("Is order 1 paid?"), chat.run(["And this one, café?", PNG])


def look(order):
    return {"order": order, "paid": True}


if __name__ == "__main__":
    server = Server()
    server.script(calls(call("look", order=1), call("scan", order=1)), "It is paid.", "That too.")
    with record(sys.argv[1], server.model()) as model:
        program(model, look)
