"""Read the manual's pages, and run their blocks as a reader would. As a program, it is a page's Python."""

import ast
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

SERVES = r"toolhand (serve|web|worker)\b|temporal server\b"
IS_UP = r'Serving at |Waiting for runs|Server: |"serverInfo"'
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "reader", "version": "1"}}
END = "\0end of block\n"


class Reader(ExitStack):
    """One folder, one shell's variables and one Python. Leaving it ends each process that it started."""

    def __init__(self, folder, env):
        super().__init__()
        self.env = {**env, "PWD": str(folder)}
        self.python, self.servers = None, []

    def start(self, *command, **streams):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **streams}
        options = {"cwd": self.env["PWD"], "env": self.env, "text": True, "start_new_session": True}
        process = self.enter_context(subprocess.Popen(command, **options, **streams))
        self.callback(kill, process)
        return process

    def run_python(self, code, page, line):
        self.python = self.python or self.start(sys.executable, "-P", __file__)
        print(json.dumps(["\n" * line + code, str(page)]), file=self.python.stdin, flush=True)
        said = ""
        for piece in self.python.stdout:
            said += piece
            if said.endswith(END):
                return print(said.removesuffix(END))
        raise AssertionError(f"The block at {page}:{line} failed:\n{said}")

    def run_command(self, line):
        """It must exit with 0, unless its comment says "exits with N"."""
        if re.search(SERVES, line.partition(" #")[0]):
            return self.serve(line)
        with tempfile.NamedTemporaryFile("r") as after:
            process = self.start("bash", "-o", "pipefail", "-c", f'trap "env -0 > {after.name}" EXIT\n{line}')
            said = process.communicate()[0]
            self.env = dict(each.split("=", 1) for each in after.read().split("\0")[:-1])
        stated = re.search(r"#.*exits with (\d+)", line)
        assert process.returncode == (int(stated[1]) if stated else 0), f"$ {line}\n{said}"
        return print(f"$ {line}\n{said}")

    def serve(self, line):
        """It stays up for the rest of the page. A server on stdio shows that it is up only when it is greeted."""
        log = Path(self.enter_context(tempfile.TemporaryDirectory())) / "log"
        with log.open("w") as file:
            process = self.start("bash", "-c", line, stdout=file)
        with suppress(BrokenPipeError):
            hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
            os.write(process.stdin.fileno(), json.dumps(hello).encode() + b"\n")
        while not re.search(IS_UP, log.read_text()):
            assert process.poll() is None, f"$ {line}\n{log.read_text()}"
            time.sleep(0.05)
        self.servers.append((process, line, log))

    def finish(self):
        if self.python:
            said = self.python.communicate()[0]
            assert self.python.returncode == 0, said
        for process, line, log in reversed(self.servers):
            assert process.poll() is None, f"$ {line}\n{log.read_text()}"
            process.terminate()
            assert process.wait() in (0, -signal.SIGTERM), f"$ {line}\n{log.read_text()}"
            assert "Traceback" not in log.read_text(), f"$ {line}\n{log.read_text()}"


def kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)


def commands(block):
    lines = block.replace("\\\n", "").splitlines()
    return [line for line in lines if line.strip() and not line.lstrip().startswith("#")]


def run_block(code, page, names):
    """A comment after `print(...)` says, up to its first ", ", how the output starts."""
    printed = {}

    def watched_print(*values, **options):
        printed[sys._getframe(1).f_lineno] = " ".join(map(str, values))
        print(*values, **options)

    names["print"] = watched_print
    exec(compile(code, page, "exec"), names)
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "print":
            rest = code.split("\n")[node.end_lineno - 1].encode()[node.end_col_offset :].decode()
            if stated := re.match(r"\s+# (.+?)(, |$)", rest):
                output = printed.get(node.lineno, "nothing")
                complaint = f"{page}:{node.lineno} says {stated[1]!r}, and prints {output!r}"
                assert re.match(rf"{re.escape(stated[1])}(?!\.?\w)", output), complaint


def main():
    module = sys.modules["__main__"] = type(sys)("__main__")
    sys.path.insert(0, os.getcwd())
    blocks, sys.stdin = sys.stdin, open(os.devnull)  # noqa: SIM115
    for block in blocks:
        run_block(*json.loads(block), vars(module))
        print(END, end="", flush=True)


if __name__ == "__main__":
    main()
