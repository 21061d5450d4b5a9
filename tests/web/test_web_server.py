"""The command and what it tells the page, with no browser."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3
from scripted import Raw, call, calls

from toolhand import Agent, observation


def test_a_port_in_use_is_a_clear_error(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run([*command, "--port", str(port)], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr == f"Error: 127.0.0.1:{port} is in use. Choose another port, or 0 for any free one.\n"


def test_the_api_needs_the_token_and_the_servers_own_host_and_origin(web):
    served = web()
    bearer = {"Authorization": f"Bearer {served.token}"}
    wrong = [
        {},
        {"Authorization": "Bearer x"},
        {**bearer, "Origin": "http://127.0.0.1:1"},
        {**bearer, "Host": "a.test"},
    ]
    refused = [served.post("attempt", headers, name="clean", arguments="{}").status for headers in wrong]
    assert (refused, served.calls()) == ([401, 401, 403, 403], [])
    assert urllib3.request("GET", served.origin, headers={"Host": "a.test"}).status == 403
    index = urllib3.request("GET", served.origin)
    assert "default-src 'none'" in index.headers["content-security-policy"]
    assert served.token not in index.data.decode()


def test_bad_requests_are_refused_with_the_reason(web):
    served = web()
    for path, body, words in [
        ("say", {"conversation": "c"}, "text"),
        ("say", {"conversation": "c", "text": " "}, "empty"),
        ("say", {"conversation": "", "text": "Hi"}, "1 to 500"),
        ("resume", {"conversation": "c"}, "no run to resume"),
        ("attempt", {"name": "refnud", "arguments": "{}"}, "refund"),
        ("image", {"conversation": "c", "number": -1}, "no such image"),
    ]:
        reply = served.post(path, **body)
        assert reply.status == 400
        assert words in reply.json()["error"]["message"]


def test_approvals_from_many_tabs_run_the_call_once(server, web):
    server.script(call("refund", order=7, note="x" * 30_000 + "\u202e"), "Done.")
    (served := web()).post("say", conversation="c", text="Refund 7")
    (pending,) = served.reaches("paused")["pending"]
    assert pending["arguments"][1] == ["note", '"' + "x" * 30_000 + '\\u202e"']

    def approve(_):
        return served.post("answer", conversation="c", id=pending["id"], verdict="approve").status

    with ThreadPoolExecutor(4) as tabs:
        assert sorted(tabs.map(approve, range(4))) == [200, 409, 409, 409]
    served.reaches("done")
    assert (approve(0), served.calls()) == (409, ["refund 7"])


def test_a_try_waits_its_turn_behind_a_models_call(server, web):
    server.script(call("bake"), "Done.")
    (served := web()).post("say", conversation="c", text="Bake")
    served.until(served.calls)
    assert served.post("say", conversation="c", text="Again").status == 409
    for stopped in (True, False):
        served.post("attempt", name="clean", arguments="{}")
        served.until(lambda: "running" in [item["state"] for item in served.items("call", None)])
        if stopped:
            served.post("stop")
    served.release()
    served.reaches("done", None)
    assert served.calls() == ["bake", "baked", "clean"]
    assert [item["state"] for item in served.items("call", None)] == ["skipped", "ok"]


@pytest.mark.parametrize(("actions", "state"), [("deny", "denied"), ("confirm", "asking")])
def test_a_try_keeps_to_the_rule_for_actions(web, actions, state):
    served = web("--actions", actions)
    served.post("attempt", name="clean", arguments="{}")
    served.until(lambda: [item["state"] for item in served.items("call", None)] == [state])
    assert served.calls() == []


def test_a_stopped_action_is_cut_off_and_its_true_end_shows_later(server, web):
    server.script(call("bake"))
    (served := web()).post("say", conversation="c", text="Bake")
    served.until(served.calls)
    served.post("stop", conversation="c")
    assert served.items("call")[0]["state"] == "cut_off"
    served.release()
    served.until(lambda: served.items("call")[0]["state"] == "ok")
    assert "bread" in served.items("call")[0]["result"]["text"]


def test_failures_are_shown_and_the_server_goes_on(server, web):
    server.script(Raw({"error": {"message": "Bad key"}}, 401), call("leave"), "Fine.")
    served = web()
    for status in ("unfinished", "unfinished", "done"):
        served.post("say", conversation="c", text="Hi")
        served.reaches(status)
    first, second = (note["text"] for note in served.items("note"))
    assert "Bad key" in first
    assert "sys.exit(3)" in second


def test_large_results_are_bounded(server, web):
    pytest.importorskip("pandas")
    server.script(calls(call("frame", rows=100_000), call("echo", text="ab", times=5_000_000)), "Large.")
    (served := web()).post("say", conversation="c", text="Go")
    served.reaches("done")
    shown = served.items("call")
    table = shown[0]["result"]["table"]
    assert (table["height"], len(table["rows"])) == (100_000, 100)
    assert (table["columns"], table["rows"][1]) == (["", "n", "half"], ["2", "1", "0.5"])
    assert len(json.dumps(shown)) < 30_000


def test_a_programs_calls_are_shown_inside_it(server, web):
    pytest.importorskip("pydantic_monty")
    server.script(call("run_code", code="print(echo(text='a'))\nrefund(order=7)"), "Done.")
    (served := web("--protocol", "code")).post("say", conversation="c", text="Go")
    (pending,) = served.reaches("paused")["pending"]
    served.post("answer", conversation="c", id=pending["id"], verdict="approve")
    served.reaches("done")
    program, *steps = served.items("call")
    assert [(step["name"], step["parent"]) for step in steps] == [("echo", program["id"]), ("refund", program["id"])]
    assert {item["state"] for item in (program, *steps)} == {"ok"}


def test_a_nested_agents_calls_are_shown_inside_it(server, web, command, tmp_path):
    (tmp_path / "team.py").write_text(
        "from toolhand import Agent, Model\n"
        "def double(n: int) -> int: return 2 * n\n"
        f"helper = Agent(Model('m', base_url={server.url!r}), [double]).as_tool('helper', 'Doubles.')\n"
    )
    command[2] = "team.py"
    server.script(call("helper", prompt="Double 4"), call("double", n=4), "8", "It is 8.")
    (served := web()).post("say", conversation="c", text="Go")
    served.reaches("done")
    outer, inner = served.items("call")
    assert (inner["name"], inner["parent"], inner["result"]["text"]) == ("double", outer["id"], "8")
    assert sum(item["tokens"]["input"] for item in served.items("request")) == 40


def test_a_compacted_conversation_reopens_whole_and_follows_another_process(server, web, tmp_path):
    server.always = "Noted."
    served = web("--store", "agent.db")
    seen = []

    @observation
    def peek():
        seen.append(served.reaches("elsewhere"))

    with Agent(server.model(context_window=1000), [peek], store=tmp_path / "agent.db") as agent:
        chat, prompts = agent.conversation("c"), [f"Fact {n}: " + "word " * 150 for n in range(8)]
        server.script(call("peek"))
        for prompt in prompts:
            chat.run(prompt)
        assert len(chat.messages) < 16
    served.reaches("done")
    assert seen
    assert [item["text"] for item in served.items("user")] == prompts
    assert "summarised" in served.items("note")[-1]["text"]


def test_a_signal_ends_the_runs_and_closes_the_tools_on_their_own_thread(server, web, tmp_path):
    server.script(call("meet", name="a", other="never"))
    (served := web("--store", "agent.db")).post("say", conversation="c", text="Go")
    served.until((tmp_path / "a").exists)
    assert (served.end(), served.process.returncode, served.calls()) == ("", 0, ["closed"])
    assert web("--store", "agent.db").items("call")[0]["state"] == "cut_off"


def test_a_tool_that_raises_shows_its_own_traceback(web):
    served = web()
    served.post("attempt", name="query", arguments='{"sql": "select nothing from"}')
    served.reaches("done", None)
    lines = served.items("call", None)[0]["result"]["traceback"].splitlines()
    assert "shop_tools.py" in lines[1]
    assert lines[-1].startswith("sqlite3.OperationalError")
    assert "syntax error" in lines[-1]
