"""Loaded models: sharing them between copies, and finding out what they are."""

import io
import json
import os
import threading
import uuid
import wave
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from ... import _arguments, _native
from ...errors import InfernaError
from ...llm import LLM
from ...models import model_info, resolve_model

# Any other load option, also one that is added later, is taken to change replies.
_ONLY_RESOURCES = frozenset(
    {
        "adaptive_threads",
        "cache_file",
        "cache_size",
        "cache_ttl",
        "max_queue",
        "n_parallel",
        "n_threads",
        "prefix_cache_mb",
        "use_mmap",
    }
)


def canonical(options: Mapping[str, Any]) -> str:
    """Only the names are sorted, since the order within a schema is the order of the reply."""
    return json.dumps(sorted(_arguments.plain(options).items()), default=repr)


class Loader:
    """Gives a model and its copies one `LLM` for each name and set of load options in use."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loaded: WeakValueDictionary[tuple[str, str], LLM] = WeakValueDictionary()

    def load(self, name: str | Path, options: dict[str, Any]) -> LLM:
        key = os.fspath(name), canonical(options)
        # Calls on a model that is loaded do not wait for another to load.
        if (llm := self._loaded.get(key)) is None:
            with self._lock:
                if (llm := self._loaded.get(key)) is None:
                    llm = self._loaded[key] = LLM(name, **options)
        return llm


@dataclass(frozen=True)
class _Files:
    stamps: list[str]
    adapters: dict[str, str]
    projectors: list[Path]
    """Those that the model may use. The engine chooses among them."""
    unique: str
    """Stands for a file that cannot be found, so that no other model shares its replies."""


_files: WeakKeyDictionary[LLM, _Files] = WeakKeyDictionary()


def _stamp(path: str | Path) -> str:
    file = Path(path).expanduser().resolve()
    status = file.stat()
    # Some tools keep a file's time when they replace it, and the fingerprint only takes samples.
    return f"{file} {status.st_size} {status.st_mtime_ns} {_native.fingerprint(file)}"


def files_of(llm: LLM) -> _Files:
    """As they were at the first call, since a name may later lead to another file."""
    if llm not in _files:
        unique = uuid.uuid4().hex
        try:
            shards = _native.shards(resolve_model(llm._source))
            if named := llm._options.get("mmproj"):
                projectors = [Path(named).expanduser()]
            else:
                folders = shards[0].absolute().parents[: min(len(shards), 2)]
                found = (file for folder in folders for file in folder.glob("*.gguf"))
                projectors = sorted(file for file in found if "mmproj" in file.name.lower())
            stamps = [_stamp(file) for file in shards + projectors]
            if any(file.stat().st_ctime_ns > llm._loaded_at_ns for file in shards):
                stamps.append(unique)
            adapters = {Path(file).stem: _stamp(file) for file in llm._options.get("lora", ())}
            _files[llm] = _Files(stamps, adapters, projectors, unique)
        except (InfernaError, OSError):
            _files[llm] = _Files([unique], {}, [], unique)
    return _files[llm]


def identity(llm: LLM) -> dict[str, Any]:
    """All about a model that changes its replies, in a form that is the same in any process."""
    files = files_of(llm)
    adapters = files.adapters | llm._adapter_fingerprints
    return {
        "version": _native.version(),
        "name": llm._name,
        "files": files.stamps,
        "options": canonical({k: v for k, v in llm._options.items() if k not in _ONLY_RESOURCES}),
        "n_ctx": llm.n_ctx,
        "template": llm.get_chat_template(),
        "adapters": {
            name: [adapters.get(name, files.unique), scale] for name, scale in llm.adapters.items()
        },
    }


_capabilities: WeakKeyDictionary[LLM, frozenset[str]] = WeakKeyDictionary()


def capabilities(llm: LLM) -> frozenset[str]:
    """Those that the server would report, and `audio`."""
    if llm not in _capabilities:
        settings = _native.ServerSettings({}, [({"model": llm._name, "name": "it"}, llm._model)])
        with closing(_native.Server.in_process(settings)) as server:

            def post(path: str) -> Any:
                return json.loads(b"".join(iter(server.exchange(path, {"model": "it"}).next, None)))

            # Until this request to load it, the server describes the file's own template.
            post("/api/generate")
            found = post("/api/show")["capabilities"]
        _capabilities[llm] = frozenset([*found, "audio"] if _hears(llm) else found)
    return _capabilities[llm]


def _hears(llm: LLM) -> bool:
    # Trying a sound loads the projector, which one that only sees is spared.
    headers = (model_info(file)["metadata"] for file in files_of(llm).projectors)
    if not any(header.get("clip.has_audio_encoder") for header in headers):
        return False
    silence = io.BytesIO()
    with wave.open(silence, "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(32_000))
    sound = {"type": "audio", "audio": silence.getvalue()}
    try:
        llm.count_tokens([{"role": "user", "content": [sound]}])
    except InfernaError:
        return False
    return True
