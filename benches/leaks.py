"""Loads, uses and closes each engine ten times, and fails if memory or handles keep growing."""

import argparse
import gc
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import inferna
import psutil
from inferna import rag, sd

from .seeded import TESTS, seeded

# The first cycles fill caches and start shared threads.
_WARM_UP = 2
_ALLOWED = 0.05


def _text() -> None:
    with inferna.LLM("smollm2:135m") as llm:
        llm("Name a river.", max_tokens=16)
        llm("Is it wet?", choices=["yes", "no"])


def _embeddings() -> None:
    with rag.Embedder("sentence-transformers/all-MiniLM-L6-v2") as embedder:
        embedder.embed_batch(["A river", "A hill"])


def _speech() -> None:
    with inferna.Transcriber("whisper:tiny") as transcriber:
        transcriber.transcribe(TESTS / "data" / "jfk.mp3", word_timestamps=True)


def _images(model: Path) -> None:
    with sd.SDContext(model) as context:
        context.generate("a river", width=64, height=64)


def _is_flat(name: str, cycle: Callable[[], None], cycles: int) -> bool:
    process, sizes, handles = psutil.Process(), [], []
    for _ in range(_WARM_UP + cycles):
        cycle()
        gc.collect()
        sizes.append(process.memory_info().rss)
        handles.append((process.num_fds(), process.num_threads(), len(process.children())))
    growth, before = sizes[-1] / sizes[_WARM_UP - 1] - 1, handles[_WARM_UP - 1]
    megabytes = " ".join(f"{size / 1e6:.0f}" for size in sizes[_WARM_UP - 1 :])
    print(f"{name:11}{growth:+6.1%}  {megabytes} MB; files, threads, children {handles[-1]}")
    return growth < _ALLOWED and all(a <= b for a, b in zip(handles[-1], before, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benches.leaks", description=__doc__)
    parser.add_argument("--cycles", type=int, default=10)
    cycles = parser.parse_args().cycles
    with tempfile.TemporaryDirectory() as folder:
        model = seeded("sdxs", Path(folder, "sdxs.safetensors"))
        engines = {"text": _text, "embeddings": _embeddings, "speech": _speech}
        engines["images"] = lambda: _images(model)
        results = [_is_flat(name, cycle, cycles) for name, cycle in engines.items()]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
