"""Measure what toolhand itself costs, at a usual size and at ten times that."""

import argparse
import json
import os
import pkgutil
import resource
import subprocess
import sys
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

from benchmarks import rows
from benchmarks.row import Row
from benchmarks.server import Server
from benchmarks.worker import WARM_UP

HERE = Path(__file__).parent
SECONDS = 0.1  # for which a short trial is repeated
QUICK_SIZE = 5
COLUMNS = f"{'size':>7}{'CPU ms':>9}{'us/step':>9}{'net':>9}{'MB':>6}"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help='the start of a name, or a pattern such as "*/react"')
    parser.add_argument("--quick", action="store_true", help="one tiny size, to see that the rows work")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the figures there too")
    options = parser.parse_args()
    found = _find()
    for name in options.names:
        if not any(fnmatch(row.name, f"{name}*") for _, row in found):
            parser.error(f"No row matches {name!r}. The rows are {', '.join(row.name for _, row in found)}.")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 20_000 if hard == resource.RLIM_INFINITY else min(hard, 20_000)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    _python("-c", "import aiohttp, toolhand, urllib3")  # compiling these would count as the first row's memory
    server, results = Server(), {}
    print(f"{'row':<32}{'step':<9}{COLUMNS} |{COLUMNS} | growth")
    for module, row in found:
        if any(fnmatch(row.name, f"{name}*") for name in options.names or [""]):
            sizes, seconds = ((QUICK_SIZE,), 0) if options.quick else (row.sizes, SECONDS)
            results[row.name] = [_measure(server, module, row, size, seconds) for size in sizes]
            print(_line(row, results[row.name]), flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    return any("failed" in outcome for outcomes in results.values() for outcome in outcomes)


def _find() -> list[tuple[str, Row]]:
    modules = [module.name for module in pkgutil.iter_modules(rows.__path__, f"{rows.__name__}.")]
    return [(module, row) for module in modules for row in import_module(module).ROWS]


def _python(*arguments: str) -> subprocess.CompletedProcess:
    """Run Python with a bytecode cache, as an installed package has, and with no proxy before the server."""
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(HERE / "__pycache__" / "children")}
    return subprocess.run([sys.executable, *arguments], cwd=HERE.parent, env=env, capture_output=True, text=True)


def _measure(server: Server, module: str, row: Row, size: int, seconds: float) -> dict:
    server.load(b"warm", row, WARM_UP)
    server.load(b"timed", row, size)
    child = _python("-m", "benchmarks.worker", json.dumps([module, row.name, size, server.site, seconds]))
    if child.returncode:
        print(child.stderr[-3000:], file=sys.stderr)
        return {"size": size, "failed": child.stderr.strip().rpartition("\n")[2] or f"exit code {child.returncode}"}
    outcome = {"size": size, **json.loads(child.stdout.splitlines()[-1])}
    if "skipped" not in outcome:
        bodies = server.sizes[b"timed"]
        bodies = bodies[: len(bodies) // outcome["trials"]]
        outcome |= {"sent": sum(bodies), "net": outcome["cpu"] - server.cost_of_bytes(bodies)}
    return outcome


def _line(row: Row, outcomes: list[dict]) -> str:
    line, notes = f"{row.name:<32}{row.step:<9}", {}
    for outcome in outcomes:
        if problem := next((kind for kind in ("skipped", "failed") if kind in outcome), None):
            return f"{line} {problem} at {outcome['size']}: {outcome[problem]}"
        cpu, net = (outcome[key] / outcome["steps"] * 1e6 for key in ("cpu", "net"))
        line += f"{outcome['size']:>7}{outcome['cpu'] * 1e3:>9.1f}{cpu:>9.1f}{net:>9.1f}{outcome['peak'] / 1e6:>6.0f} |"
        for label, value in outcome["notes"].items():
            notes.setdefault(label, []).append(f"{value:,.0f}" if value >= 100 else f"{value:.3g}")
    if len(outcomes) > 1:
        first, last = (outcome["net"] / outcome["steps"] for outcome in (outcomes[0], outcomes[-1]))
        line += f"{last / first:>7.2f}"
    return line + "".join(f"  {label}: {' | '.join(values)}" for label, values in notes.items())


if __name__ == "__main__":
    sys.exit(main())
