"""Finding, fetching and converting models, with a tiny Llama of random weights and a hub on loopback."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import numpy as np
import pytest

from toolhand import Agent, Model, UsageError
from toolhand.models.local.fetch import choose

ROPE = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
CONFIG = {
    "model_type": "llama",
    "vocab_size": 264,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "rope_scaling": {"rope_type": "llama3", **ROPE},
    "bos_token_id": 1,
    "eos_token_id": 2,
}
SHAPES = {
    "model.embed_tokens": (264, 64),
    "lm_head": (264, 64),
    "model.norm": (64,),
    **{f"model.layers.0.{norm}_layernorm": (64,) for norm in ("input", "post_attention")},
    **{f"model.layers.0.self_attn.{part}_proj": (32 if part in "kv" else 64, 64) for part in "qkvo"},
    **{f"model.layers.0.mlp.{part}_proj": (64, 64) for part in ("gate", "up", "down")},
}
PROGRAM = """
import signal, sys, toolhand
signal.signal(signal.SIGINT, signal.default_int_handler)
print(toolhand.Agent(sys.argv[1], output_type=bool).run("Hi").output)
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLHAND_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "models"


@pytest.fixture
def folder(tmp_path):
    """The tiny model, in two shards, with a SentencePiece vocabulary."""
    folder = tmp_path / "tiny model"
    folder.mkdir()
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "H", "i", "Hi"]
    tokenizer = {
        "model": {"byte_fallback": True, "vocab": {t: i for i, t in enumerate(tokens)}, "merges": ["H i"]},
        "added_tokens": [{"id": i, "content": t, "special": True} for i, t in enumerate(tokens[:3])],
    }
    template = {"chat_template": "{{ bos_token }}{{ messages[-1].content }}"}
    for name, content in {"config": CONFIG, "tokenizer": tokenizer, "tokenizer_config": template}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    for shard in (0, 1):
        header, data = {}, b""
        for name, shape in list(SHAPES.items())[shard::2]:
            weights = np.random.default_rng(0).normal(0, 0.1, shape).astype("<f2").tobytes()
            offsets = [len(data), len(data) + len(weights)]
            header[f"{name}.weight"] = {"dtype": "F16", "shape": shape, "data_offsets": offsets}
            data += weights
        head = json.dumps(header).encode()
        file = folder / f"model-0000{shard + 1}-of-00002.safetensors"
        file.write_bytes(len(head).to_bytes(8, "little") + head + data)
    return folder


def answer(source):
    return Agent(f"local:{source}", output_type=bool).run("Hi").output


@pytest.fixture
def model_file(folder, cache):
    answer(folder)
    (file,) = cache.glob("*.gguf")
    return file


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves `hub.files` as the repository me/tiny. Weights wait for `hub.flowing`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.asked.append((self.command, self.path))
            name = self.path.rpartition("/")[2]
            if self.path.startswith("/api/models/me/tiny?"):
                siblings = [{"rfilename": name, "size": len(data)} for name, data in hub.files.items()]
                body = json.dumps({"id": "me/tiny", "sha": "a" * 40, "siblings": siblings}).encode()
            elif (body := hub.files.get(name)) is None:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()
            if self.command == "GET":
                if name.endswith(".safetensors"):
                    hub.reached.set()
                    hub.flowing.wait()
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    hub = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    hub.files, hub.asked, hub.reached, hub.flowing = {}, [], threading.Event(), threading.Event()
    hub.handle_error = lambda *_: None  # an interrupted client hangs up
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    yield hub
    hub.flowing.set()
    hub.shutdown()
    hub.server_close()


def start(model):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", PROGRAM, model], **pipes)


def test_sharded_safetensors_become_a_file_that_runs(folder, model_file):
    assert answer(model_file) is answer(folder)
    factors = next(t.data for t in gguf.GGUFReader(model_file).tensors if t.name == "rope_freqs.weight")
    assert (factors[0], factors[-1]) == (1, 8)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: b"<html>", lambda data: data[:200], lambda data: data[:-5000]],
    ids=["empty", "not GGUF", "cut in the header", "cut in the weights"],
)
def test_a_damaged_gguf_file_is_one_quiet_error(model_file, tmp_path, capfd, damage):
    (tmp_path / "bad.gguf").write_bytes(damage(model_file.read_bytes()))
    capfd.readouterr()
    with pytest.raises(UsageError, match=r"bad\.gguf"):
        answer(tmp_path / "bad.gguf")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("model-00002-of-00002.safetensors", None, "weights are missing"),
        ("model-00002-of-00002.safetensors", "version https://git-lfs", "not a safetensors file"),
        ("config.json", json.dumps(CONFIG | {"model_type": "bert"}), "only Llama-family"),
        ("config.json", "{", "damaged"),
        ("tokenizer.json", None, "holds no model"),
        ("tokenizer_config.json", None, "no chat template"),
    ],
    ids=["shard missing", "shard a pointer", "not Llama", "bad config", "no tokenizer", "no template"],
)
def test_a_folder_that_cannot_run_says_why(folder, cache, name, content, words):
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)
    with pytest.raises(UsageError, match=words):
        answer(folder)
    assert not list(cache.glob("*.partial"))


@pytest.mark.parametrize("path", ["./nowhere", "models/nowhere.gguf", "~/no/such/folder"])
def test_a_missing_path_is_refused_at_once(path):
    with pytest.raises(UsageError, match="no model file"):
        Model(f"local:{path}")


def test_a_missing_extra_gives_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(UsageError, match=r"pip install .*\[local\]"):
        Model("local")


def test_an_unknown_repository_is_named(hub):
    with pytest.raises(UsageError, match="'me/other' is neither a path here nor a repository"):
        answer("me/other")


def test_a_gguf_repository_gives_only_the_quantisation_that_was_named(hub, model_file):
    hub.files = {"tiny-Q8_0.gguf": b"other", "tiny-Q4_K_M.gguf": model_file.read_bytes()}
    assert answer("me/tiny:q4_k_m") is answer(model_file)
    assert not any("Q8_0" in path for _, path in hub.asked)
    with pytest.raises(UsageError, match=r"It has: tiny-Q4_K_M\.gguf, tiny-Q8_0\.gguf"):
        answer("me/tiny:Q2_K")


def test_small_models_get_eight_bits_and_large_ones_four_with_all_their_parts():
    parts = ["m-Q4_K_M-00001-of-00002.gguf", "m-Q4_K_M-00002-of-00002.gguf"]
    names = ["mmproj-Q8_0.gguf", "m-F16.gguf", "m-Q8_0.gguf", *parts]
    assert choose(dict.fromkeys(names, 10**9), "", "m") == ["m-Q8_0.gguf"]
    assert choose(dict.fromkeys(names, 10**10), "", "m") == parts


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_a_download_survives_ctrl_c_and_two_processes_and_is_never_needed_again(hub, folder, cache):
    hub.files = {file.name: file.read_bytes() for file in folder.iterdir()}
    interrupted = start("local:me/tiny")
    assert hub.reached.wait(100)
    interrupted.send_signal(signal.SIGINT)
    assert interrupted.communicate()[1].endswith("KeyboardInterrupt\n")
    hub.flowing.set()
    outs, errs = zip(*(child.communicate() for child in [start("local:me/tiny"), start("local:me/tiny")]), strict=True)
    assert outs in (("True\n",) * 2, ("False\n",) * 2)
    assert sum("Converting me/tiny" in err and ".safetensors" in err for err in errs) == 1
    assert len(list(cache.glob("*.gguf"))) == 1
    hub.asked.clear()
    assert start("local:me/tiny").communicate() == (outs[0], "")
    assert not hub.asked
