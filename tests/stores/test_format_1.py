"""A store that the first release wrote must open in every later one."""

import shutil
from pathlib import Path

from stores.make_format_1 import PNG, program


def test_a_store_of_format_1_opens_and_its_runs_go_on(server, tmp_path):
    done = []
    store = shutil.copy(Path(__file__).with_name("format-1.db"), tmp_path)
    with program(server, store, done.append) as agent:
        listed = [(each.id, each.status) for each in agent.conversations()]
        assert listed == [("crashed", "open"), ("nested", "paused"), ("paused", "paused"), ("done", "done")]

        result = agent.conversation("done").resume()
        assert (result.text, result.output, server.requests) == ("It is paid.", {"order": 1, "paid": True}, [])
        system, user, *_ = agent.conversation("done").messages
        assert (system.content, user.images) == ("Be brief.", (PNG,))

        server.always = "Finished"
        for id in "paused", "nested":
            chat = agent.conversation(id)
            assert chat.resume(approve=chat.pending).text == "Finished"

        [pending] = agent.conversation("crashed").resume().pending
        assert (pending.name, pending.arguments, pending.reason) == ("mail", {"to": "ann"}, "unknown_outcome")
        result = agent.conversation("crashed").resume(results={pending.id: "Sent"})
        assert [source.output for source in result.sources] == [{"order": 4, "paid": True}, "Sent"]
    assert done == ["refund 2", "refund 3"]
