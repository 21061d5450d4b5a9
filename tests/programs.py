"""Programs that some tests need, waiting for them, and a real Postgres server on loopback."""

import glob
import itertools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

POSTGRES = ("initdb", "pg_ctl", "postgres", "psql")


def need(name):
    """The path of a program. Without it the test is skipped, or fails if TOOLHAND_TEST_ALL=1."""
    folders = os.get_exec_path()
    if name in POSTGRES:  # Debian keeps these off PATH
        folders += sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
    if path := shutil.which(name, path=os.pathsep.join(folders)):
        return path
    missing = f"needs the program {name} on PATH; .ci/run shows how to install it"
    if os.environ.get("TOOLHAND_TEST_ALL") == "1":
        pytest.fail(missing, pytrace=False)
    pytest.skip(missing)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(check, seconds=60):
    """Wait for something to be true, and give it."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return found


@contextmanager
def listening(command, port, **options):
    """A server's process, from when it takes connections. It is killed afterwards."""

    def is_up():
        assert process.poll() is None, f"{command[0]} did not start"
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with subprocess.Popen(command, **options) as process:
        try:
            until(is_up, 120)
            yield
        finally:
            process.kill()


@contextmanager
def served(*arguments, cwd=None, **variables):
    """The URL and the process of `toolhand serve`, which must end cleanly."""
    command, env = [sys.executable, "-m", "toolhand", "serve", *map(str, arguments)], {**os.environ, **variables}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env, cwd=cwd) as process:
        try:
            line = next((line for line in process.stderr if line != "printed on import\n"), "")
            assert line.startswith("Serving at "), line
            yield line.split()[-1], process
        finally:
            process.terminate()
            said = process.communicate(timeout=60)[1]
    assert (process.returncode, "Traceback" in said) == (0, False), said


class Postgres:
    """A server with its data in a temporary folder. Use it in a `with` block."""

    password = "sesame-4f9c"

    def __init__(self):
        self.programs = Path(need("initdb")).resolve().parent
        self.port = free_port()
        self.numbers = itertools.count()

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="toolhand-postgres-"))  # pytest's folders are private to their user
        (self.folder / "password").write_text(self.password)
        self.user = {}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            import pwd

            nobody = pwd.getpwnam("nobody")
            self.user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in self.folder, self.folder / "password":
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        try:
            login = "--username=toolhand", "--auth=scram-sha-256", "--pwfile=password"
            self.run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
            with (self.folder / "data" / "postgresql.conf").open("a") as settings:
                settings.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n")
            self.start()
        except BaseException:
            shutil.rmtree(self.folder)
            raise
        return self

    def __exit__(self, *error):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def run(self, name, *arguments):
        command = [self.programs / name, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self.user)
        log = self.folder / "log"
        assert not done.returncode, done.stdout + done.stderr + (log.read_text()[-2000:] if log.exists() else "")

    def start(self):
        self.run("pg_ctl", "--log", "log", "--wait", "start")

    def stop(self, mode="fast"):
        self.run("pg_ctl", "--mode", mode, "--wait", "stop")

    def url(self, database="postgres"):
        return f"postgresql://toolhand:{self.password}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def create_database(self):
        name = f"test_{next(self.numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return name

    def drop_database(self, name):
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")
