"""Runs in the peers' own environment: transcribes each file named on stdin, and prints the text."""

import sys
from importlib import import_module


def main(peer: str, model: str, threads: str) -> None:
    if peer == "faster-whisper":
        engine = import_module("faster_whisper").WhisperModel(
            model, device="cpu", compute_type="int8", cpu_threads=int(threads)
        )
    else:
        engine = import_module("pywhispercpp.model").Model(model, n_threads=int(threads))
    for line in sys.stdin:
        if peer == "faster-whisper":
            segments, _ = engine.transcribe(line.strip(), beam_size=1, language="en")
        else:
            segments = engine.transcribe(line.strip(), language="en")
        print(*(word for segment in segments for word in segment.text.split()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
