"""Converts Llama-family safetensors to one GGUF file with 8-bit weights, a tensor at a time."""

from __future__ import annotations

import json
import math
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from toolhand.errors import UsageError
from toolhand.messages import Json
from toolhand.models.local.vocabulary import add_vocabulary

Array = NDArray[Any]
_STORED = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}  # numpy has no bfloat16
_Q8 = gguf.GGMLQuantizationType.Q8_0
_WAY_OUT = "Name a GGUF file or repository of this model instead."


def read_config(path: Path, name: str) -> Json:
    """A model's `config.json`, refused unless converting it would be faithful."""
    config: Json = json.loads(path.read_bytes())
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    config["rope"] = rope | {"rope_type": rope.get("rope_type") or rope.get("type") or "default"}
    if config.get("model_type") not in ("llama", "mistral"):
        problem = f"is a {config.get('model_type')!r} model, and only Llama-family safetensors are converted"
    elif config.get("quantization_config"):
        problem = "is already quantised in another format"
    elif config["rope"]["rope_type"] not in ("default", "linear", "llama3"):
        problem = f"scales positions by {config['rope']['rope_type']!r}, which is not converted"
    else:
        return config
    raise UsageError(f"{name} {problem}. {_WAY_OUT}")


def convert(shards: list[Path], target: Path, name: str) -> None:
    """Write the model whose weights are `shards`, with its settings in the same folder, to `target`."""
    folder = shards[0].parent
    try:
        with closing(gguf.GGUFWriter(target, "llama")) as writer:
            config = read_config(folder / "config.json", name)
            tensors = _renamed({key: data for shard in shards for key, data in _read(shard).items()}, config, name)
            tensors |= _add_shape(writer, config)
            add_vocabulary(writer, folder, config["vocab_size"])
            _write(writer, tensors, config, name)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(
            f"The model in {folder} is damaged or incomplete ({type(error).__name__}: {error}). Download it again."
        ) from error


def _read(shard: Path) -> dict[str, Array]:
    """A file's tensors, mapped and not loaded. The safetensors package cannot give bfloat16 without torch."""
    content = np.memmap(shard, mode="r")
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    if start > min(len(content), 100_000_000):
        raise ValueError(f"{shard.name} is not a safetensors file")
    header = json.loads(content[8:start].tobytes())
    header.pop("__metadata__", None)
    tensors: dict[str, Array] = {}
    for key, about in header.items():
        begin, end = about["data_offsets"]
        if start + end > len(content):
            raise ValueError(f"{shard.name} is cut short")
        if about["dtype"] not in _STORED:
            raise UsageError(f"{shard} holds {about['dtype']} weights, which are not converted. {_WAY_OUT}")
        tensors[key] = content[start + begin : start + end].view(_STORED[about["dtype"]]).reshape(about["shape"])
    return tensors


def _renamed(tensors: dict[str, Array], config: Json, name: str) -> dict[str, Array]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    renamed = {}
    for key, data in tensors.items():
        if new := names.get_name(key, try_suffixes=(".weight", ".bias")):
            renamed[new] = data
        elif not key.endswith("rotary_emb.inv_freq"):
            raise UsageError(f"{name} has a tensor, {key}, that Llama models do not. {_WAY_OUT}")
    # Nine a layer, the embeddings and the last norm. Without its own output layer llama.cpp would reuse the former.
    untied = not config.get("tie_word_embeddings", False)
    if len(renamed) < 9 * config["num_hidden_layers"] + 2 or (untied and "output.weight" not in renamed):
        raise ValueError("some weights are missing")
    return renamed


def _add_shape(writer: gguf.GGUFWriter, config: Json) -> dict[str, Array]:
    """Record the architecture's sizes. Returns the tensors that llama.cpp wants in place of settings."""
    heads, rope = config["num_attention_heads"], config["rope"]
    width = config.get("head_dim") or config["hidden_size"] // heads
    base = float(rope.get("rope_theta") or config.get("rope_theta") or 10_000)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(width)
    writer.add_value_length(width)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(width)
    writer.add_rope_freq_base(base)
    if rope["rope_type"] == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    if rope["rope_type"] != "llama3":
        return {}
    # Llama 3 slows the long wavelengths by `factor`, keeps the short ones, and blends those between.
    turns = rope["original_max_position_embeddings"] / (2 * math.pi * base ** (np.arange(0, width, 2) / width))
    kept = np.clip((turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"]), 0, 1)
    return {"rope_freqs.weight": (1 / ((1 - kept) / rope["factor"] + kept)).astype(np.float32)}


def _write(writer: gguf.GGUFWriter, tensors: dict[str, Array], config: Json, name: str) -> None:
    quantised = {key for key, data in tensors.items() if data.ndim == 2 and data.shape[1] % 32 == 0}
    for key, data in tensors.items():
        if key in quantised:
            shape = gguf.quant_shape_to_byte_shape(data.shape, _Q8)
            writer.add_tensor_info(key, shape, np.dtype(np.uint8), math.prod(shape), _Q8)
        else:
            writer.add_tensor_info(key, data.shape, np.dtype(np.float32), data.size * 4)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    heads = config["num_attention_heads"]
    rotated = {"attn_q": heads, "attn_k": config.get("num_key_value_heads") or heads}
    total = sum(data.nbytes for data in tensors.values())
    with tqdm(desc=f"Converting {name}", total=total, unit="B", unit_scale=True) as bar:
        for key, stored in tensors.items():
            data = (stored.astype(np.uint32) << 16).view(np.float32) if stored.dtype == np.uint16 else stored
            if count := rotated.get(key.split(".")[-2]):
                # Hugging Face rotates the two halves of a head; llama.cpp rotates adjacent pairs.
                data = data.reshape(count, 2, -1, *data.shape[1:]).swapaxes(1, 2).reshape(data.shape)
            data = np.ascontiguousarray(data, np.float32)
            writer.write_tensor_data(gguf.quantize(data, _Q8) if key in quantised else data)
            bar.update(stored.nbytes)
