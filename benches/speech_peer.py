"""Runs in the peers' own environment: transcribes each request on stdin, and prints the result."""

import json
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

# Each segment's text, and each word with its start and end.
Heard = tuple[list[str], list[tuple[str, float, float]]]


def _faster_whisper(folder: str, threads: int) -> Callable[..., Heard]:
    library = import_module("faster_whisper")
    # Its fallback to a higher temperature samples.
    import_module("ctranslate2").set_random_seed(0)
    model = library.WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=threads)
    batcher = library.BatchedInferencePipeline(model)

    def transcribe(path: str, batched: bool = False, **options: Any) -> Heard:
        found, _ = (batcher if batched else model).transcribe(path, beam_size=1, **options)
        segments = list(found)
        words = [(it.word, it.start, it.end) for segment in segments for it in segment.words or []]
        return [segment.text for segment in segments], words

    return transcribe


def _pywhispercpp(file: str, threads: int) -> Callable[..., Heard]:
    model = import_module("pywhispercpp.model").Model(file, n_threads=threads)

    def transcribe(path: str, language: str) -> Heard:
        return [segment.text for segment in model.transcribe(path, language=language)], []

    return transcribe


def main(peer: str, model: str, threads: str) -> None:
    load = {"faster-whisper": _faster_whisper, "pywhispercpp": _pywhispercpp}[peer]
    transcribe = load(model, int(threads))
    for request in map(json.loads, sys.stdin):
        print(json.dumps(transcribe(**request)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
