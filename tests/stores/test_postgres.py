"""What is particular to Postgres: lost connections, restarts, shared connections, forks and URLs."""

import asyncio
import gc
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from programs import Postgres, free_port, until
from scripted import call, calls

from toolhand import Agent, action
from toolhand.errors import Conflict, StoreError, UsageError
from toolhand.stores import Summary, open_store

OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'toolhand'"
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def cut(url):
    sql(url, f"SELECT pg_terminate_backend(pid, 5000) {OTHERS}")


def elsewhere(url):
    """A store with connections of its own, as another process would have."""
    return open_store(f"{url}?application_name=elsewhere")


def add(claim, start, *rows, title=""):
    claim.append("nonce", start, [*rows], Summary("c", "open", title, 1.0))


def soon(condition):
    until(condition, 10)


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_run_that_loses_its_connection_starts_no_more_actions(server, postgres_url, go, idempotent):
    done = []

    @action
    def pay() -> str:
        done.append("pay")
        cut(postgres_url)
        return "Paid"

    @action(idempotent=idempotent)
    def mail() -> str:
        done.append("mail")
        return "Sent"

    server.script(calls(call("pay"), call("mail")), "Done.")
    conversation = server.agent([pay, mail], store=postgres_url).conversation("c")
    with pytest.raises(StoreError, match="was lost"):
        go(conversation, "Pay and mail")
    assert done == ["pay"]
    (pending,) = conversation.resume().pending
    assert (pending.name, pending.reason) == ("pay", "unknown_outcome")
    assert conversation.resume(results={pending.id: "Paid"}).text == "Done."
    assert done == ["pay", "mail"]


def test_a_connection_lost_while_the_model_thinks_stops_its_action(server, postgres_url):
    done = []

    @action
    def pay() -> None:
        done.append("pay")

    server.script(lambda request: cut(postgres_url) or call("pay"))
    with pytest.raises(StoreError, match="was lost"):
        server.agent([pay], store=postgres_url).run("Pay")
    assert not done


@pytest.mark.parametrize("opener", [open_store, elsewhere])
def test_a_lost_claim_cannot_write_or_disturb_the_one_that_took_over(postgres_url, opener):
    store = open_store(postgres_url)
    lost = store.claim("c")
    add(lost, 0, b"first")
    cut(postgres_url)
    assert not store.is_held("c")  # and so its connection has come back
    taken = opener(postgres_url).claim("c")
    for attempt in lambda: add(lost, 1, b"late"), lost.delete:
        with pytest.raises(StoreError, match="was lost"):
            attempt()
    lost.release()
    assert store.is_held("c")
    add(taken, 1, b"second")
    taken.release()
    with pytest.raises(StoreError, match="was lost"):
        add(lost, 2, b"late")
    assert store.read("c", "", 0) == ("nonce", [b"first", b"second"])


def test_claims_that_share_a_connection_exclude_and_spare_each_other(postgres_url):
    store = open_store(postgres_url)
    claims = [store.claim(f"c{number}") for number in range(12)]
    for number in range(12):
        with pytest.raises(Conflict):
            store.claim(f"c{number}")
    add(claims[0], 0, b"row", title="a NUL \0 and half a pair \ud83d")
    for start in 0, 2:
        with pytest.raises(StoreError, match="was changed"):
            add(claims[0], start, b"row")
    store.close()
    claims[0].release()
    assert [store.is_held(f"c{number}") for number in range(12)] == [False] + [True] * 11
    assert store.summaries()[0].title == "a NUL \0 and half a pair \ud83d"
    for claim in claims:
        claim.release()
    store.close()
    soon(lambda: not sql(postgres_url, f"SELECT 1 {OTHERS}"))
    assert store.read("c0", "", 0) == ("nonce", [b"row"])


def test_200_agents_hold_their_conversations_at_once_on_four_connections(server, postgres_url):
    server.always = lambda request: "Done." if request["messages"][-1]["role"] == "tool" else call("meet")

    async def main():
        everyone, seen = asyncio.Barrier(200), []

        async def meet() -> None:
            if await everyone.wait() == 0:
                seen.extend(sql(postgres_url, f"SELECT count(*) {OTHERS}"))
                seen.extend(sql(postgres_url, f"SELECT count(*) FROM pg_locks WHERE pid IN (SELECT pid {OTHERS})"))
            await everyone.wait()

        results = await asyncio.gather(*(server.agent([meet], store=postgres_url).arun("Go") for _ in range(200)))
        assert [result.text for result in results] == ["Done."] * 200
        assert seen == [(4,), (200,)]

    asyncio.run(main())
    assert [summary.status for summary in open_store(postgres_url).summaries()] == ["done"] * 200


def test_a_claim_released_by_the_collector_in_mid_statement_is_freed(postgres_url):
    store = open_store(postgres_url)
    claims = [store.claim(f"c{number}") for number in range(40)]

    def collected(phase, info):
        if claims:
            claims.pop().release()

    thresholds = gc.get_threshold()
    gc.callbacks.append(collected)
    gc.set_threshold(5)
    try:
        while claims:
            store.summaries()
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(collected)
    assert not any(store.is_held(f"c{number}") for number in range(40))


def test_an_agent_outlasts_a_restart_of_the_server(server):
    server.always = "Hello."
    with Postgres() as postgres:
        conversation = server.agent(store=postgres.url()).conversation("c")
        conversation.run("One")
        postgres.stop("immediate")
        postgres.start()
        conversation.run("Two")
        postgres.stop()
        with pytest.raises(StoreError, match="Could not connect"):
            conversation.run("Never")
        postgres.start()
        conversation.run("Three")
    assert [m["content"] for m in server.requests[-1]["messages"] if m["role"] == "user"] == ["One", "Two", "Three"]


FORKS = """
import os, sys
from toolhand.errors import StoreError
from toolhand.stores import Summary, open_store

store, summary = open_store(sys.argv[1]), Summary("c", "open", "", 1.0)
claim = store.claim("c")
if not os.fork():
    try:
        claim.append("nonce", 0, [b"child"], summary)
    except StoreError:
        claim.release()
        store.close()
        sys.exit(not store.is_held("c"))
    sys.exit(2)
assert os.wait()[1] == 0
claim.append("nonce", 0, [b"parent"], summary)
if not os.fork():
    print("ready", flush=True)
sys.stdin.read()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_neither_uses_nor_ends_nor_prolongs_its_parents_claim(postgres_url):
    store, command = open_store(postgres_url), [sys.executable, "-c", FORKS, postgres_url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"ready\n"
        assert store.is_held("c")
        parent.send_signal(signal.SIGKILL)
        soon(lambda: not store.is_held("c"))
    assert store.read("c", "", 0) == ("nonce", [b"parent"])


def test_many_may_make_the_tables_at_once_beside_an_applications_own(postgres_url):
    sql(postgres_url, "CREATE TABLE orders (id integer)")
    together = threading.Barrier(8)

    def start(number):
        store = open_store(f"{postgres_url}?application_name=worker{number}")
        together.wait()
        return store.summaries()

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(start, range(8))) == [[]] * 8
    assert sql(postgres_url, "SELECT * FROM toolhand_format") == [(1,)]


def test_each_schema_is_a_store_of_its_own(postgres_url):
    sql(postgres_url, "CREATE SCHEMA other")
    held = open_store(postgres_url).claim("c")
    add(held, 0, b"row")
    other = open_store(f"{postgres_url}?options=-csearch_path%3Dother")
    other.claim("c").release()
    held.release()
    assert other.summaries() == []


@pytest.mark.parametrize(
    ("setup", "create", "message"),
    [
        ("CREATE TABLE toolhand_format AS SELECT 2 AS version", True, "format 2.*Upgrade"),
        ("CREATE TABLE toolhand_format AS SELECT 1 AS version", True, "not a toolhand store"),
        ("CREATE TABLE toolhand_format (other text)", True, "not a toolhand store"),
        ("CREATE TABLE toolhand_entries ()", True, "not a toolhand store"),
        ("CREATE TABLE orders ()", False, "no toolhand store"),
    ],
)
def test_newer_foreign_or_absent_tables_are_refused_untouched(postgres_url, setup, create, message):
    sql(postgres_url, setup)
    before = sql(postgres_url, TABLES)
    with pytest.raises(UsageError, match=message):
        open_store(postgres_url, create=create).claim("c")
    assert sql(postgres_url, TABLES) == before


def test_a_missing_entry_is_noticed(postgres_url):
    store = open_store(postgres_url)
    claim = store.claim("c")
    add(claim, 0, b"prompt", b"started")
    claim.release()
    sql(postgres_url, "DELETE FROM toolhand_entries WHERE number = 1")
    with pytest.raises(StoreError, match="are missing"):
        store.read("c", "", 0)


def test_a_servers_settings_neither_end_a_claim_nor_weaken_a_commit(postgres_url):
    store = open_store(f"{postgres_url}?options=-cidle_session_timeout%3D300%20-csynchronous_commit%3Doff")
    claim = store.claim("c")
    sql(postgres_url, "ALTER TABLE toolhand_entries ADD CHECK (current_setting('synchronous_commit') = 'on')")
    time.sleep(0.5)
    add(claim, 0, b"row")
    claim.release()
    assert store.read("c", "", 0) == ("nonce", [b"row"])


@pytest.mark.parametrize(
    ("url", "kind", "message"),
    [
        ("toolhand:hunter2@127.0.0.1:{port}/postgres", StoreError, "password authentication failed"),
        ("127.0.0.1:{port}/postgres?user=toolhand&password=hunter2@x", StoreError, "password authentication failed"),
        ("toolhand:{password}@127.0.0.1:{port}/absent", StoreError, '"absent" does not exist'),
        ("toolhand:hunter2@127.0.0.1:{closed}/postgres", StoreError, "refused"),
        ("toolhand:hunter2@127.0.0.1:{silent}/postgres?connect_timeout=2", StoreError, "timeout"),
        ("toolhand:hunter2@127.0.0.1:{port}/postgres?colour=red", UsageError, "not valid"),
        ("toolhand:hunter2%zz@127.0.0.1:{port}/postgres", UsageError, "%25"),
        ("toolhand:x@hunter2@127.0.0.1:{port}/postgres", UsageError, "%40"),
        ("127.0.0.1:{port}/hunter2@127.0.0.1/postgres", UsageError, "%2F"),
        ("127.0.0.1:hunter2/postgres", UsageError, "not valid"),
        ("toolhand:hunter2@[::1/postgres", UsageError, "not valid"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(server, postgres, caplog, url, kind, message):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "psycopg")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = {"port": postgres.port, "closed": free_port(), "silent": silent.getsockname()[1]}
        url = "postgresql://" + url.format(password=postgres.password, **ports)
        with pytest.raises(kind, match=message) as caught:
            Agent(server.model(), store=url).run("Hello")
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert "hunter2" not in shown
    assert postgres.password not in shown
    assert not server.requests


def test_a_missing_extra_is_named():
    code = "import sys, toolhand.stores as s; sys.modules['psycopg'] = None; s.open_store('postgresql://127.0.0.1/x')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'UsageError: A Postgres store needs the "postgres" extra' in done.stderr
