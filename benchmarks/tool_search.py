"""How often the right tool is among the first ten shown, out of 1,000 real ones.

    pip download --no-deps bfcl-eval==2026.3.23
    python -m benchmarks.tool_search bfcl_eval-*.whl

The tools and questions are the Berkeley Function Calling Leaderboard's (Apache-2.0), by the Gorilla project.
"""

import json
import random
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

from toolhand import Agent, Function, Model

SETS = ("simple_python", "multiple", "parallel", "parallel_multiple", "live_simple", "live_multiple")
TUNED_ON = {"simple_python": 60, "multiple": 42, "parallel": 42}  # the last so many of each set, once shuffled
TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}')

    def log_message(self, *_):
        pass


def read(wheel: str, name: str, folder: str = "") -> list[dict]:
    with zipfile.ZipFile(wheel) as archive:
        return [*map(json.loads, archive.read(f"bfcl_eval/data/{folder}BFCL_v4_{name}.json").splitlines())]


def schema(part: dict) -> dict:
    inner = {"items": schema(part["items"])} if "items" in part else {}
    if "properties" in part:
        inner["properties"] = {name: schema(each) for name, each in part["properties"].items()}
    return {**part, "type": TYPES.get(part["type"], part["type"]), **inner}


def main(wheel: str) -> None:
    specs = {}
    for spec in [spec for name in SETS for case in read(wheel, name) for spec in case["function"]]:
        if len(specs) < 1000:
            specs.setdefault(spec["name"].replace(".", "_"), spec)
    tools = [
        Function(lambda **_: None, name=name, description=spec["description"], parameters=schema(spec["parameters"]))
        for name, spec in specs.items()
    ]
    server = HTTPServer(("127.0.0.1", 0), Recorder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    agent = Agent(Model("any", base_url=f"http://127.0.0.1:{server.server_port}"), tools)
    hits, sizes = [], []
    for name, tuned in TUNED_ON.items():
        truth = {row["id"]: next(iter(row["ground_truth"][0])) for row in read(wheel, name, "possible_answer/")}
        cases = read(wheel, name)
        random.Random(0).shuffle(cases)
        for case in cases[:-tuned]:
            agent.run(case["question"][0][-1]["content"])
            shown = [tool["function"]["name"] for tool in json.loads(server.body)["tools"]]
            hits.append(truth[case["id"]].replace(".", "_") in shown[:10])
            sizes.append(len(server.body))
    whole = len(json.dumps([(tool.name, tool.description, tool.parameters) for tool in tools], separators=(",", ":")))
    print(f"{sum(hits)} of {len(hits)} questions ({sum(hits) / len(hits):.1%}) had their tool among the first ten")
    print(f"the largest request had {max(sizes):,} bytes; all {len(tools):,} tools have over {whole:,}")


if __name__ == "__main__":
    main(sys.argv[1])
