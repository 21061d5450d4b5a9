"""How format-1.db was made: `PYTHONPATH=tests python tests/stores/make_format_1.py NEW_FILE`.

That file stands for the stores that people have, so it is never made again. A new format gets a file of its own.
"""

import os
import signal
import sys

from scripted import Server, call, calls
from stores.processes import child

from toolhand import Image, action, observation

PNG = Image(b"\x89PNG\r\n\x1a\n" + bytes(range(32)))


def program(server, store, effect):
    @observation
    def look(order: int) -> dict:
        return {"order": order, "paid": True}

    @action(confirm=True)
    def refund(order: int) -> str:
        return effect(f"refund {order}")

    def mail(to: str) -> str:
        return effect(f"mail {to}")

    return server.agent([look, refund, mail, server.agent([refund]).as_tool("clerk", "Refunds")], store=store)


if __name__ == "__main__":
    server = Server()
    with program(server, sys.argv[1], lambda _: os.kill(os.getpid(), signal.SIGKILL)) as agent:
        server.script(call("look", order=1), "It is paid.")
        agent.conversation("done", messages=[{"role": "system", "content": "Be brief."}]).run(["Is this paid?", PNG])
        server.script(call("refund", order=2))
        agent.conversation("paused").run("Refund order 2")
        server.script(call("clerk", prompt="Refund order 3"), call("refund", order=3))
        agent.conversation("nested").run("Have order 3 refunded")
        server.script(calls(call("look", order=4), call("mail", to="ann")))
        with child(agent.conversation("crashed").run, "Mail Ann about order 4") as process:
            process.join()
        agent.conversations()  # so that closing folds the dead process's log into the file
