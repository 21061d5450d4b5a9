"""Writes a Hugging Face `tokenizer.json` into a GGUF file, if llama.cpp would split text the same way."""

from __future__ import annotations

import json
import re
from pathlib import Path

import gguf

from toolhand.errors import UsageError
from toolhand.messages import Json


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    """Add the tokens, merges, special tokens and chat template found in `folder`."""
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    model = tokenizer["model"]
    pieces = bool(model.get("byte_fallback"))  # SentencePiece, as in Llama 2 and Mistral
    splitter = "default" if pieces else _splitter(tokenizer.get("pre_tokenizer") or {})
    if model.get("type", "BPE") != "BPE" or splitter is None:
        raise UsageError(
            f"The tokenizer in {folder} is of a kind that is not converted. "
            "Name a GGUF file or repository of this model instead."
        )
    tokens = [f"[PAD{index}]" for index in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, index in model["vocab"].items():
        is_byte = pieces and re.fullmatch(r"<0x[0-9A-F]{2}>", text)
        tokens[index], kinds[index] = text, gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL
    for added in tokenizer.get("added_tokens", ()):
        if added["id"] < size:
            tokens[added["id"]] = added["content"]
            kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("llama" if pieces else "gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    if pieces:
        # llama.cpp merges the pair with the best score first, so a token's score is its earliest merge.
        ranks: dict[str, int] = {}
        for rank, merge in enumerate(model["merges"]):
            ranks.setdefault("".join(merge.split(" ") if isinstance(merge, str) else merge), rank)
        writer.add_token_scores([-float(ranks.get(token, len(model["merges"]))) for token in tokens])
    gguf.SpecialVocab(folder, load_merges=not pieces, n_vocab=size).add_to_gguf(writer, quiet=True)


def _splitter(pre_tokenizer: Json) -> str | None:
    """llama.cpp's name for the way that text is cut before merging."""
    match pre_tokenizer.get("pretokenizers", [pre_tokenizer]):
        case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]:
            return "smollm"
        case [{"type": "Split", "pattern": {"Regex": str(regex)}}, {"type": "ByteLevel"}]:
            llama3 = regex.startswith("(?i:'s|'t|") and r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|" in regex
            return "llama-bpe" if llama3 else None
        case [{"type": "ByteLevel"}]:
            return "gpt-2"
    return None
