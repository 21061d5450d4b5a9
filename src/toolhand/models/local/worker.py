"""The engine's own process: fetches a model, serves it on loopback, and ends when its parent does.

llama.cpp aborts on some damaged files, logs to the real stderr and cannot be interrupted while it loads. In a
process of its own, none of that reaches the user's program.

stdin brings one line of orders, and its end is the signal to stop. stderr carries progress until the file is there.
stdout carries llama.cpp's log, and one line that starts with `REPORT`.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

from toolhand.errors import UsageError
from toolhand.messages import Json
from toolhand.models.local.source import cache_folder

REPORT = "toolhand-report "


def main() -> None:
    from toolhand.models.local.cache import entry
    from toolhand.models.local.fetch import model_file

    orders = json.loads(sys.stdin.readline())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        path = model_file(orders["source"])
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # nothing is left to tidy
        os.dup2(1, 2)
        _report({"path": str(path)})
        server = _serve(path, orders["window"], orders["key"])
        _report({"address": server.listening_address, "stem": str(entry(path.name, "", [path])), **_details(path)})
        while True:
            time.sleep(3600)
    except UsageError as error:
        _report({"error": str(error)})
    except OSError as error:
        _report({"error": f"Could not prepare {orders['source']}: {error}. TOOLHAND_CACHE moves toolhand's cache."})
    except KeyboardInterrupt:
        os._exit(0)


def _report(facts: Json) -> None:
    print(f"\n{REPORT}{json.dumps(facts)}", flush=True)


def _follow_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGINT)  # lets a download or conversion remove its partial file
    time.sleep(2)
    os._exit(0)


def _serve(path: Path, window: int, key: str) -> Any:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise UsageError(f"{path} is not a GGUF file. Name a GGUF file, or a folder of safetensors.")
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.ui = params.endpoint_slots = params.warmup = False
    params.use_jinja, params.chat_template = False, "chatml"  # prompts arrive rendered; no template may stop the load
    params.verbosity = 1  # errors
    params.n_ctx = window
    params.slot_save_path = f"{cache_folder()}{os.sep}"
    if all(
        device["type"] == xllamacpp.ggml_backend_dev_type.GGML_BACKEND_DEVICE_TYPE_CPU
        for device in xllamacpp.get_device_info()
    ):
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED  # slower on a CPU
    params.n_batch = params.n_ubatch = 128  # a request can be cancelled only between batches
    params.cache_ram_mib = 2048  # for the prompts that are not in use
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _cores()
    return xllamacpp.Server(params)


def _cores() -> int:
    """The cores that this process may use. More threads than a container's quota would only wait on each other."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return count
    return max(1, min(count, quota // period))


def _details(path: Path) -> Json:
    """The model's size, largest window, chat template and special tokens. Reading them is slow, so they are kept."""
    from toolhand.models.local.cache import entry, make_once

    def write(target: Path) -> None:
        import gguf

        reader = gguf.GGUFReader(path)

        def read(name: str) -> Any:
            field = reader.fields.get(name)
            return field and field.contents()

        tokens, kinds = read("tokenizer.ggml.tokens"), read("tokenizer.ggml.token_type") or ()
        marks = (gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED, gguf.TokenType.UNKNOWN)
        ends = {end: read(f"tokenizer.ggml.{end}_token_id") for end in ("bos", "eos")}
        window = read(f"{read('general.architecture')}.context_length")
        markers = {
            "template": read("tokenizer.chat_template.tool_use") or read("tokenizer.chat_template"),
            "special": [token for token, kind in zip(tokens, kinds, strict=False) if kind in marks],
            **{end: "" if index is None else tokens[index] for end, index in ends.items()},
        }
        parameters = sum(int(tensor.n_elements) for tensor in reader.tensors) * (read("split.count") or 1)
        target.write_text(json.dumps({"parameters": parameters, "window": window, "markers": markers}))

    kept: Json = json.loads(make_once(entry(path.name, ".facts.json", [path]), write).read_bytes())
    return kept
