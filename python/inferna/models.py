"""Finding, fetching, converting and removing models."""

import json
import os
import shutil
from pathlib import Path
from typing import Any, TypedDict

from . import _native
from ._arguments import ModelName
from ._files import replacing
from ._progress import ProgressBar
from .errors import FileError

__all__ = [
    "DEFAULT_MODEL",
    "CachedModel",
    "HubFiles",
    "ModelInfo",
    "convert_model",
    "download_model",
    "get_hf_file",
    "list_cached_models",
    "list_external_models",
    "model_info",
    "remove_model",
    "resolve_model",
    "short_names",
]

DEFAULT_MODEL = _native.default_model()
"""The model that is used when none is named."""


class CachedModel(TypedDict):
    """A model that is ready to load without the network."""

    name: str
    """A name that loads it, such as `owner/name:Q8_0`."""
    path: str
    """Its GGUF file, or the first of its shards."""
    size: int
    """Its size in bytes."""


class HubFiles(TypedDict):
    """The files that a hub name leads to."""

    repo: str
    """The repository's id, with any `@revision`."""
    gguf_file: str | None
    """The model's file or first shard. None for safetensors, which would be converted."""
    mmproj_file: str | None
    """The projector of a model that sees or hears."""


class ModelInfo(TypedDict):
    """What a GGUF file says about its model."""

    path: str
    architecture: str
    parameters: int
    size: int
    file_type: str | None
    context_length: int | None
    chat_template: str | None
    tool_format: str | None
    """An example of a call, or `generic` if the model is taught a format."""
    reasoning_format: str | None
    """The markup around reasoning, such as `<think>...</think>`."""
    metadata: dict[str, Any]
    """Every key in the file. An array is given as `{"length": n}`."""


def resolve_model(model: ModelName) -> Path:
    """The GGUF file for a name, fetched and converted only if it is not in the cache."""
    with ProgressBar() as progress:
        return _native.resolve(model, False, progress)


def download_model(
    hf_repo: str, hf_file: str | None = None, model_path: ModelName | None = None
) -> Path:
    """Fetches the newest revision of a model into the cache, and returns its GGUF file.

    Args:
        hf_repo: A hub id or short name, which may have an `@revision` and a type such as `:Q8_0`.
        hf_file: One file of the repository, in place of the one that the type picks.
        model_path: A file or existing folder to copy the model to. Shards keep their numbers.
    """
    with ProgressBar() as progress:
        if hf_file is None:
            cached = _native.resolve(hf_repo, True, progress)
        else:
            cached = _native.download_file(hf_repo, hf_file, True, progress)
    if model_path is None:
        return cached
    try:
        return _copy(_native.shards(cached), Path(model_path).expanduser())
    except OSError as error:
        raise FileError(f"cannot write {os.fspath(model_path)}: {error}") from error


def _copy(shards: list[Path], target: Path) -> Path:
    if target.is_dir():
        targets = [target / shard.name for shard in shards]
    elif len(shards) == 1:
        targets = [target]
    else:
        numbers = (f"{i:05}-of-{len(shards):05}" for i in range(1, len(shards) + 1))
        targets = [target.with_name(f"{target.stem}-{number}.gguf") for number in numbers]
    for shard, path in zip(shards, targets, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            shutil.copyfile(shard, draft)
    return targets[0]


def get_hf_file(hf_repo: str) -> HubFiles:
    """Asks the hub which files a name leads to, and downloads nothing."""
    with ProgressBar() as progress:
        files: HubFiles = json.loads(_native.hub_files(hf_repo, progress))
    return files


def list_cached_models() -> list[CachedModel]:
    """Every GGUF model in the cache, downloaded or converted."""
    return _listed(external=False)


def list_external_models() -> list[CachedModel]:
    """Every GGUF model that Ollama or LM Studio has downloaded."""
    return _listed(external=True)


def _listed(external: bool) -> list[CachedModel]:
    models = _native.cached_models(external)
    return [CachedModel(name=name, path=str(path), size=size) for name, path, size in models]


def remove_model(model: ModelName) -> int:
    """Removes one type or revision of a model from the cache or, with neither, all of it.

    Returns the bytes freed. Files outside the cache are never removed.
    """
    return _native.remove(model)


def convert_model(model: ModelName, output: ModelName, file_type: str | None = None) -> None:
    """Writes safetensors, or an unquantized GGUF file, as GGUF of a type (by default Q8_0)."""
    with ProgressBar() as progress:
        _native.convert(model, output, file_type, progress)


def model_info(model: ModelName) -> ModelInfo:
    """Describes a model without loading its weights."""
    file = resolve_model(model)
    formats, facts = json.loads(_native.model_info(file))
    info: ModelInfo = facts | formats | {"path": str(file)}
    return info


def short_names() -> dict[str, str]:
    """Every short name, with the hub id that it stands for."""
    return dict(_native.short_names())
