import os
import subprocess
import sys
from contextlib import contextmanager

import openai
import pytest
from programs import served
from scripted import Say, call

pytestmark = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = """
import asyncio, sqlite3, sys
from toolhand import Tool, action

class Counter(Tool):
    def __init__(self):
        self.db = sqlite3.connect(":memory:")  # it works only on the thread that made it
        self.db.execute("create table bumps (n)")

    @action
    def bump(self) -> int:
        return self.db.execute("insert into bumps values (1)").lastrowid

    @action
    async def hang(self) -> None:
        print("hanging", file=sys.stderr, flush=True)
        await asyncio.Event().wait()

    def close(self):
        self.db.close()
        with open("closed", "a") as file:
            file.write("x")
"""


@pytest.fixture
def serve(server, tmp_path):
    @contextmanager
    def serve(*flags):
        (tmp_path / "counter.py").write_text(TOOLS)
        options = "--openai", "0", *flags, "-m", "test-model", "--base-url", server.url
        with (
            served("counter.py", *options, cwd=tmp_path, TOOLHAND_TOKEN="secret") as (url, process),
            openai.OpenAI(base_url=url, api_key="secret") as client,
        ):
            yield client, process

    return serve


@pytest.mark.parametrize(("flags", "counts", "closed"), [((), ["1", "1"], "xxx"), (("--shared",), ["1", "2"], "x")])
def test_objects_are_shared_only_when_asked(server, serve, tmp_path, flags, counts, closed):
    server.script(call("bump"), "Plain.", call("bump"), "Streamed.")
    with serve(*flags) as (client, _):
        assert client.chat.completions.create(model="any", messages=HELLO).choices[0].message.content == "Plain."
        chunks = client.chat.completions.create(model="any", messages=HELLO, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Streamed."
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").models.list()
    assert server.results(1) + server.results(3) == counts
    assert (tmp_path / "closed").read_text() == closed


def test_stopping_tells_a_waiting_client_and_closes_its_objects(server, serve, tmp_path):
    server.script(Say("Wait.", [("hang", {})]))
    with serve() as (client, process):
        chunks = client.chat.completions.create(model="any", messages=HELLO, stream=True)
        assert process.stderr.readline() == "hanging\n"
        process.terminate()
        with pytest.raises(openai.APIError, match=r"shutting down.*already started"):
            list(chunks)
        process.wait(60)
    assert (tmp_path / "closed").read_text() == "xx"  # the first was made at the start, as a check


@pytest.mark.parametrize("kind", [["--http", "0"], ["--openai", "0", "-m", "x", "--base-url", "http://127.0.0.1:1"]])
def test_a_class_that_cannot_be_made_stops_the_command_and_others_are_closed(tmp_path, kind):
    (tmp_path / "two.py").write_text(f"{TOOLS}\nclass Needy(Tool):\n    def __init__(self, key): ...")
    command = [sys.executable, "-m", "toolhand", "serve", "two.py", *kind]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "Needy() cannot be made" in done.stderr) == (2, True)
    assert (tmp_path / "closed").read_text() == "x"
