"""Run as `keeper.py FOLDER COMMAND...`: ends the command's processes and removes the folder once stdin speaks or ends.

Stdin ends however the program dies, so even SIGKILL leaves nothing behind. Only the standard library is at hand.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress


def keep(folder: str, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER: orphans come to us, so we can wait for them
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)
        try:
            os.close(1)  # the program then sees the driver's output end if the driver does
            os.read(0, 1)
        finally:
            _end(child.pid)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _end(leader: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True)
        return
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
    deadline = time.monotonic() + 5
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.005)


if __name__ == "__main__":
    keep(sys.argv[1], sys.argv[2:])
