"""Run the official MCP conformance suite against `toolhand serve`. docs/serving.md says how to install it.

python tests/mcp_server/conformance.py PATH/TO/conformance
"""

import re
import subprocess
import sys
from pathlib import Path

REVISIONS = ("2025-11-25", "2026-07-28")
APPLIES = r"server-|ping|logging-|tools-|json-schema|dns-|http-|input-required-result-(unsupported|validate)"


def main(suite):
    tools = Path(__file__).with_name("conformance_tools.py")
    listing = subprocess.run([suite, "list", "--server"], capture_output=True, text=True, check=True).stdout
    scenarios = [each for each in re.findall(r"- (\S+) \[(.*)\]", listing) if re.match(APPLIES, each[0])]
    runs = [(name, revision) for revision in REVISIONS for name, revisions in scenarios if revision in revisions]
    failed = 0
    command = [sys.executable, "-m", "toolhand", "serve", tools, "--http", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline())[0]
            for name, revision in runs:
                options = ["--url", url, "--scenario", name, "--spec-version", revision]
                done = subprocess.run([suite, "server", *options], capture_output=True, text=True)
                print(revision, name, *re.findall(r"Passed: .*", done.stdout), flush=True)
                if done.returncode:
                    failed += 1
                    print(done.stdout, done.stderr)
        finally:
            server.terminate()
    print(f"{len(runs) - failed} of {len(runs)} passed.")
    return bool(failed or not runs)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
