"""The SQLite store's files and locks."""

import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from scripted import call
from stores.processes import FORK, child, in_child

from toolhand import Agent, Conflict, StoreError, UsageError, action, current_call
from toolhand.stores import Summary
from toolhand.stores.sqlite import SqliteStore


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.db"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def start(agent, id, text="Hi"):
    return agent.conversation(id, messages=[{"role": "user", "content": text}])


def test_the_files_are_private_and_hold_no_key_and_no_data(server, path):
    def look():
        assert current_call().data == "data-7731"
        return {oct(file.stat().st_mode & 0o777) for file in path.parent.rglob("*")}, contents(path.parent)

    def run():
        os.umask(0)
        modes, files = Agent(server.model(api_key="key-7731"), [look], store=path).run("Look", data="data-7731").output
        return modes, len(files), b"".join(files.values())

    path.touch(0o644)
    server.script(call("look"), "Seen")
    modes, count, written = in_child(run)
    assert (modes, count) == ({"0o600", "0o700"}, 5)
    assert b"Look" in written
    assert b"-7731" not in written + b"".join(contents(path.parent).values())


def test_home_relative_and_linked_paths_are_one_store(server, path, monkeypatch):
    monkeypatch.setenv("HOME", str(path.parent))
    monkeypatch.chdir(path.parent)
    Path("link.db").symlink_to(path)
    stores = [SqliteStore(name) for name in ("link.db", "~/agent.db", "agent.db")]
    monkeypatch.chdir("/")
    stores[2].close()
    start(server.agent(store=stores[2]), "c")
    claim = stores[0].claim("c")
    assert [(store.is_held("c"), len(store.summaries())) for store in stores] == [(True, 1)] * 3
    claim.release()


@pytest.mark.parametrize(
    ("name", "words"), [("no/agent.db", "no folder"), (".", "not a file"), (":memory:", "leave store out")]
)
def test_a_path_that_cannot_be_a_store_is_refused(server, tmp_path, monkeypatch, name, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=words):
        server.agent(store=name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("store", [Path("postgresql://ada:sesame@db/shop"), "host=db user=ada password=sesame"])
def test_a_postgres_address_in_another_form_is_neither_a_files_name_nor_quoted(server, tmp_path, monkeypatch, store):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="postgresql://") as caught:
        server.agent(store=store)
    assert ("sesame" in str(caught.value), list(tmp_path.iterdir())) == (False, [])


def test_without_create_no_file_is_made_or_filled(path):
    with pytest.raises(UsageError, match="no store at"):
        SqliteStore(path, create=False)
    assert not list(path.parent.iterdir())
    path.touch()
    with pytest.raises(UsageError, match="not a toolhand store"):
        SqliteStore(path, create=False)
    assert contents(path.parent) == {path: b""}


def crashed_database(path):
    def write():
        db = sqlite3.connect(path)
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE orders (id)")
        os._exit(0)

    with child(write) as process:
        process.join()


@pytest.mark.parametrize(
    "make", [lambda path: path.write_text("notes"), lambda path: sql(path, "CREATE TABLE t (a)"), crashed_database]
)
def test_another_programs_file_is_refused_and_untouched(server, path, make):
    make(path)
    before = contents(path.parent)
    with pytest.raises(UsageError, match="not a toolhand store"):
        server.agent(store=path)
    assert contents(path.parent) == before


@pytest.mark.parametrize(
    ("spoil", "error", "words"),
    [
        (lambda path: sql(path, "PRAGMA user_version = 2"), UsageError, "format 2.*Upgrade"),
        (lambda path: os.truncate(path, 50), StoreError, "damaged"),
        (lambda path: os.truncate(path, 9000), StoreError, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:4096] + b"\xff" * 20480), StoreError, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b'"order":7', b'"order":8')), StoreError, "damaged"),
        (lambda path: sql(path, "DELETE FROM entries WHERE number = 3"), StoreError, "damaged"),
        (lambda path: sql(path, "DROP TABLE entries"), StoreError, "damaged"),
    ],
)
def test_a_newer_or_damaged_store_is_refused_and_untouched(server, path, spoil, error, words):
    @action(confirm=True)
    def refund(order: int):
        done.append(order)

    done = []
    server.script(call("refund", order=7))
    with server.agent([refund], store=path) as agent:
        paused = agent.conversation("c").run("Refund")
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(error, match=words), server.agent([refund], store=path) as agent:
        agent.conversation("c").resume(approve=paused.pending)
    assert (path.read_bytes(), done) == (before, [])


def test_a_read_only_store_is_refused_and_untouched():
    def open_it():
        if not os.geteuid():  # root may write anything
            os.setuid(65534)
        SqliteStore(path)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "agent.db")
        SqliteStore(path).close()
        path.chmod(0o444)
        path.parent.chmod(0o755)
        before, error = contents(path.parent), in_child(open_it)
        assert (type(error), contents(path.parent)) == (StoreError, before)
        assert "Permission denied" in str(error)


@pytest.mark.parametrize("limit", range(0, 130_000, 16_000))
def test_on_a_full_disk_no_action_runs_without_its_record(server, path, limit):
    def pay():
        paid.append(current_call().key)

    def run():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        with pytest.raises(StoreError, match="disk has space"):
            server.agent([pay], store=path).conversation("c").run("Pay")
        return paid

    paid, server.always = [], call("pay")
    count = len(in_child(run))
    with server.agent([pay], store=path) as agent:
        chat = agent.conversation("c")
        assert sum(m.role == "tool" and m.status == "ok" for m in chat.messages) + len(chat.pending) == count


def test_no_action_runs_once_the_file_has_been_removed(server, path):
    def reply(_):
        path.unlink()
        return call("pay")

    def pay():
        paid.append(1)

    paid = []
    server.script(reply)
    with server.agent([pay], store=path) as agent, pytest.raises(StoreError, match="removed"):
        agent.run("Pay")
    assert not paid


def test_many_processes_make_it_at_once(server, tmp_path):
    barrier = FORK.Barrier(8)

    def work(id):
        for number in range(5):
            barrier.wait(30)
            with server.agent(store=tmp_path / f"{number}.db") as agent:
                start(agent, id)

    with ExitStack() as stack:
        for process in [stack.enter_context(child(work, str(id))) for id in range(8)]:
            process.join(60)
            assert process.exitcode == 0
    assert [len(SqliteStore(tmp_path / f"{number}.db").summaries()) for number in range(5)] == [8] * 5


def test_threads_share_an_agent_while_it_forks_and_leave_no_lock_files(server, path):
    server.always = "Hi"
    with server.agent(store=path) as agent, ThreadPoolExecutor(8) as pool:
        results = pool.map(agent.run, map(str, range(60)))
        assert [in_child(lambda: agent.run("Child").text) for _ in range(3)] == ["Hi"] * 3
        assert len({result.conversation for result in results}) == 60
        assert [each.status for each in agent.conversations()] == ["done"] * 63
    assert os.listdir(f"{path}-locks") == ["gate"]


def test_a_dead_holders_claim_is_free_at_once_though_its_children_live(path):
    ours, theirs = FORK.Pipe()
    hold, let_go = os.pipe()

    def holder():
        os.close(let_go)
        store = SqliteStore(path)
        claims = store.claim("c"), store.claim("forgotten")
        subprocess.Popen(["cat"], stdin=hold, close_fds=False)
        if not os.fork():
            claims[0].release()  # not the child's to give up
            theirs.send("forked")
            os.read(hold, 1)
            os._exit(0)
        signal.pause()

    store = SqliteStore(path)
    try:
        with child(holder):
            assert ours.poll(30)
            with pytest.raises(Conflict):
                store.claim("c")
        store.claim("c").release()
        store.close()
        assert (store.summaries(), os.listdir(f"{path}-locks")) == ([], ["gate"])
    finally:
        os.close(let_go)
        os.close(hold)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere SQLite's own locks can be dropped")
def test_a_tool_that_reads_the_stores_files_costs_neither_the_claim_nor_a_commit(server, path, tmp_path_factory):
    def elsewhere(code):
        opening = f"import sqlite3; db = sqlite3.connect({str(path)!r}); "
        command = [sys.executable, "-S", "-c", f"{opening}print(db.execute({code!r}).fetchone()[0]); db.close()"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    def back_up():
        shutil.copytree(path.parent, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
        return [elsewhere("SELECT status FROM conversations"), SqliteStore(path).is_held("c")]

    server.script(call("back_up"), "Done")
    with server.agent([back_up], store=path) as agent:
        assert agent.conversation("c").run("Back up").output == ["open", True]
        assert elsewhere("SELECT status FROM conversations") == "done"


def test_asking_whether_it_is_held_never_makes_a_claim_fail(path):
    store, stop = SqliteStore(path), threading.Event()

    def ask():
        while not stop.is_set():
            store.is_held("c")

    with child(ask), ThreadPoolExecutor(1) as pool:
        pool.submit(ask)
        try:
            for _ in range(500):
                claim = store.claim("c")
                assert store.is_held("c")
                claim.release()
        finally:
            stop.set()


def test_the_file_grows_in_line_with_the_conversation(server, path):
    sizes, server.always = [], "a" * 1000
    for _ in range(3):
        with server.agent(store=path) as agent:
            for _ in range(20):
                agent.conversation("c").run("q" * 1000)
        sizes.append(path.stat().st_size)
    assert max(sizes[1] - sizes[0], sizes[2] - sizes[1]) < 2 * 20 * 2000


def test_deleted_text_is_in_none_of_the_files_though_its_rows_were_moved_about(path):
    store, dice, words = SqliteStore(path), random.Random(0), [f"<word {number}>" for number in range(100)]
    claims = {word: store.claim(word) for word in words}
    for number in range(8):
        for word in dice.sample(words, len(words)):
            claims[word].append("n", number, [word.encode() * dice.randrange(2, 70)], Summary(word, "done", word, 0))
    for word in dice.sample(words, len(words)):
        assert word.encode() in b"".join(contents(path.parent).values())
        claims[word].delete()
        claims[word].release()
        assert word.encode() not in b"".join(contents(path.parent).values())
