"""Every way in which a file is stored. Each writer takes a path, and which of two versions."""

import ctypes
import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import inferna
import numpy as np
from inferna import models, sd, tts, whisper
from inferna.cli import main
from inferna.llama.llama_cpp import GGUFContext
from inferna.rag import Embedder, HybridStore

from . import tiny
from .checkpoints import write_checkpoint


class Writers:
    """Their own inputs are in `folder`."""

    WHOLE = ("state.bin", "a.png", "a.wav", "a.srt", "converted.gguf", "small.gguf", "edited.gguf")

    def __init__(self, folder):
        self.folder = Path(folder)
        self.model = tiny.random_model(self.folder / "model.gguf")
        self.llm = inferna.LLM(self.model, n_threads=1)
        self.embedder = cache(lambda: Embedder(self.model, n_threads=1))
        self.checkpoint = cache(lambda: write_checkpoint(self.folder / "checkpoint", "qwen2"))

    def write(self, path, version):
        match path.name.partition(".")[0], path.suffix:
            case "state", _:
                self.llm.save_state(path, "secret" * (1 + version))
            case _, ".png":
                sd.SDImage([[0, version]]).save(path)
            case _, ".wav":
                tts.Audio(np.zeros(9000 + version, np.float32), 16_000).save(path)
            case _, ".srt":
                segment = whisper.Segment(start=0, end=1, text=f"take {version}")
                whisper.Transcript(text="", language="en", duration=1, segments=[segment]).save(
                    path
                )
            case "converted", _:
                models.convert_model(self.checkpoint(), path, ["F16", "F32"][version])
            case "small", _:
                models.convert_model(self.model, path, ["F16", "Q8_0"][version])
            case "edited", _:
                file = GGUFContext.from_file(self.model)
                file.set_value("general.name", f"take {version}")
                file.write_to_file(path)
            case "index", _:
                with HybridStore(path, self.embedder()) as store:
                    store.add_texts([f"take {version}"])
            case "rows", _:
                source = self.folder / "rows.jsonl"
                rows = [{"prompt": "a"}, {"prompt": "b", "top_p": 7}, {"prompt": "c"}]
                source.write_text("".join(json.dumps(row) + "\n" for row in rows[: 2 + version]))
                flags = ["-m", self.model, "-n", "2", "--temp", "0", "-t", "1", "--retry-failed"]
                if main(list(map(str, ["batch", source, "-o", path, *flags]))):
                    raise OSError

    def read(self, path):
        """What a file holds, in a form that is the same whenever it was written."""
        if path.name == "state.bin":
            return self.llm.load_state(path)
        if path.suffix == ".db":
            with HybridStore(path, self.embedder()) as store:
                return sorted(hit.text for hit in store.search("take"))
        return path.read_bytes().splitlines() if path.suffix == ".jsonl" else path.read_bytes()


def fail_each_call(inputs, folder, name):
    """Run with `faults.c` preloaded. Returns how many calls were made to fail."""
    writers, path = Writers(inputs), Path(folder, name)
    fail_at = ctypes.CDLL(os.environ["LD_PRELOAD"]).fail_at

    def start():
        for file in path.parent.iterdir():
            file.unlink()
        writers.write(path, 0)
        return writers.read(path)

    old, names = start(), set(path.parent.iterdir())
    writers.write(path, 1)
    new = writers.read(path)
    assert old != new
    for nth in range(1, 1000):
        start()
        fail_at(os.fsencode(folder), nth)
        failed = True
        with suppress(inferna.InfernaError, OSError):
            writers.write(path, 1)
            failed = False
        untouched = fail_at(b"", 0)
        allowed = [new] if not failed else [old] if name in Writers.WHOLE else [old, new]
        assert writers.read(path) in allowed, f"{name}, call {nth}"
        assert set(path.parent.iterdir()) == names, f"{name}, call {nth}"
        if untouched:
            return nth - 1
    raise AssertionError("the writer never ends")
