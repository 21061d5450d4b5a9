"""Turns a path or a Hugging Face repository into a GGUF file on this machine."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from toolhand.errors import UsageError
from toolhand.models.local.cache import entry, make_once

_SETTINGS_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_QUANTISATIONS = ("Q4_K_M", "Q5_K_M", "Q4_K_S", "Q4_0", "Q6_K", "Q8_0", "F16", "BF16")
_SMALL = 2_500_000_000  # bytes; small models lose the most to coarse weights, and cost little at 8 bits


def model_file(source: str) -> Path:
    """The GGUF file for a source from `identify`, downloaded and converted if this is its first use."""
    if not os.path.isabs(source):
        return _from_repository(source)
    path = Path(source)
    if path.is_dir():
        return _from_folder(path, path.name)
    return _from_folder(path.parent, path.parent.name) if path.suffix == ".safetensors" else path


def choose(sizes: Mapping[str, int], wanted: str, where: str) -> list[str]:
    """The files of one model among those at `where`: a GGUF file and its further parts, or else safetensors."""
    models: dict[str, list[str]] = {}
    for name in sorted(sizes):
        if name.endswith(".gguf") and "mmproj" not in name.lower():
            models.setdefault(_PART.sub("", name), []).append(name)

    def matching(word: str) -> list[list[str]]:
        pattern = re.compile(rf"(^|[-_./]){re.escape(_PART.sub('', word))}($|[-./])", re.IGNORECASE)
        return [models[name] for name in sorted(models, key=len) if pattern.search(name)]

    if wanted:
        if found := matching(wanted):
            return found[0]
        raise UsageError(f"{where} has no GGUF file for {wanted!r}. It has: {', '.join(models) or 'none'}.")
    if models:
        small = [parts for parts in matching("Q8_0") if sum(sizes[part] for part in parts) <= _SMALL]
        return [*small, *(parts for word in _QUANTISATIONS for parts in matching(word)), *models.values()][0]
    weights = sorted(name for name in sizes if _WEIGHTS.fullmatch(name))
    if not weights or not {"config.json", "tokenizer.json"} <= sizes.keys():
        raise UsageError(
            f"{where} holds no model that can run here. It needs a GGUF file, or model.safetensors with "
            "config.json and tokenizer.json."
        )
    return [name for name in _SETTINGS_FILES if name in sizes] + weights


def _from_folder(folder: Path, name: str) -> Path:
    sizes = {path.name: path.stat().st_size for path in folder.iterdir() if path.is_file()}
    return _as_gguf([folder / file for file in choose(sizes, "", str(folder))], name)


def _as_gguf(files: list[Path], name: str) -> Path:
    if files[0].suffix == ".gguf":
        return files[0]

    def write(target: Path) -> None:
        from toolhand.models.local.convert import convert

        convert([file for file in files if file.suffix == ".safetensors"], target, name)

    return make_once(entry(name, ".gguf", files), write, f"Waiting for another process to convert {name}.")


def _from_repository(source: str) -> Path:
    """A note in the cache names the finished file, so that later starts ask the network nothing."""
    note = entry(source, ".path")
    if note.exists() and not os.path.exists(note.read_text("utf-8")):
        note.unlink(missing_ok=True)

    def write(target: Path) -> None:
        target.write_text(str(_as_gguf(_download(source), source)), "utf-8")

    return Path(make_once(note, write, f"Waiting for another process to fetch {source}.").read_text("utf-8"))


def _download(source: str) -> list[Path]:
    import huggingface_hub as hub
    from huggingface_hub import errors
    from tqdm import tqdm

    repository, _, wanted = source.partition(":")
    try:
        info = hub.model_info(repository, files_metadata=True)
        files = choose({file.rfilename: file.size or 0 for file in info.siblings or ()}, wanted, repository)
        paths = []
        for name in files:
            # The client's own bar hides when stderr is a pipe, as it is here.
            path = hub.hf_hub_download(repository, name, revision=info.sha, tqdm_class=tqdm)
            paths.append(Path(path).absolute())
            if name == "config.json":
                from toolhand.models.local.convert import read_config

                read_config(paths[-1], repository)  # refuse before the weights are downloaded
        return paths
    except UsageError:
        raise
    except errors.GatedRepoError as error:
        raise UsageError(f"{repository} is gated. Accept its terms on Hugging Face, then set HF_TOKEN.") from error
    except Exception as error:  # the client lets its HTTP library's own errors through
        refused = isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404)
        if refused or isinstance(error, errors.HFValidationError):
            raise UsageError(
                f"{repository!r} is neither a path here nor a repository that Hugging Face lets you read. "
                "Check the name, or set HF_TOKEN if it is private."
            ) from error
        raise UsageError(
            f"Could not download {repository}: {error}. Its first use needs the network and room on disk; "
            "or name a file that you have, as local:PATH."
        ) from error
