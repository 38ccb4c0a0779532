"""Runs inferna's transcription beside faster-whisper and pywhispercpp, and prints the ratios."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import inferna
import jiwer
import numpy as np
from inferna.models import resolve_model
from inferna.whisper import SAMPLE_RATE, load_audio

from .peer import environment

_DATA = Path(__file__).parents[1] / "tests" / "data"
_SENTENCES = (_DATA / "sentences.txt").read_text().splitlines()
_CLIP = (
    "And so my fellow Americans ask not what your country can do for you "
    "ask what you can do for your country"
)
_VOICES = ["en_US-ljspeech-medium", "en_US-john-medium"]

Engine = Callable[[Path], str]


def _error_rate(wanted: str, found: str) -> float:
    plain = [" ".join(re.findall(r"[\w']+", text.lower())) for text in (wanted, found)]
    return jiwer.wer(plain[0], plain[1])


@contextmanager
def _peer(name: str, model: str, threads: int) -> Iterator[Engine]:
    python = environment("speech", ["faster-whisper", "pywhispercpp"])
    command = [
        str(python),
        "-P",
        str(Path(__file__).with_name("speech_peer.py")),
        name,
        model,
        str(threads),
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
    ) as process:

        def transcribe(path: Path) -> str:
            assert process.stdin and process.stdout
            print(path, file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                raise RuntimeError(f"{name} failed; run {' '.join(command)}")
            return line

        yield transcribe


def _talk(path: Path, spoken: list[tuple[str, inferna.Audio]], minutes: int) -> str:
    """Writes the sentences in a seeded order, and returns their text."""
    rng, texts, pieces, seconds = np.random.default_rng(0), [], [], 0.0
    while seconds < 60 * minutes:
        for index in rng.permutation(len(spoken)):
            if seconds < 60 * minutes:
                text, audio = spoken[index]
                texts.append(text)
                pieces.append(audio.samples)
                seconds += audio.duration
    inferna.Audio(np.concatenate(pieces), SAMPLE_RATE).save(path)
    return " ".join(texts)


def _race(name: str, path: Path, text: str, engines: dict[str, Engine], rounds: int) -> None:
    seconds, errors, order = defaultdict(list), {}, list(engines)
    for _ in range(rounds):
        for engine in order:
            time.sleep(0.3)
            began = time.perf_counter()
            errors[engine] = _error_rate(text, engines[engine](path))
            seconds[engine].append(time.perf_counter() - began)
        order.append(order.pop(0))
    ours = statistics.median(seconds["inferna"])
    for engine, times in seconds.items():
        median = statistics.median(times)
        print(
            f"{name:6}{engine:22}{median:7.2f} s {median / ours:5.2f}x  "
            f"word errors {errors[engine]:.1%}",
            flush=True,
        )


def _peak_memory(model: str, path: Path, threads: int) -> float:
    """In MB. A child's `ru_maxrss` would start from this process's."""
    code = "import sys, inferna; inferna.transcribe(*sys.argv[1:3], n_threads=int(sys.argv[3])); "
    code += "print(open('/proc/self/status').read())"
    status = subprocess.check_output(
        [sys.executable, "-c", code, path, model, str(threads)], text=True
    )
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def main() -> None:
    workloads = ["clip", "talk", "window", "memory"]
    parser = argparse.ArgumentParser(prog="python -m benches.speech", description=__doc__)
    parser.add_argument("-m", "--model", default="openai/whisper-base")
    parser.add_argument(
        "--faster-whisper", default="base", help="its name or folder for the same model"
    )
    parser.add_argument("-t", "--threads", type=int, default=os.cpu_count())
    parser.add_argument("-r", "--rounds", type=int, default=5)
    parser.add_argument("-w", "--workloads", nargs="+", choices=workloads, default=workloads)
    args = parser.parse_args()

    spoken = [
        (text, inferna.Audio(load_audio(audio), SAMPLE_RATE))
        for voice in (_VOICES if args.workloads != ["clip"] else [])
        for text, audio in zip(
            _SENTENCES, inferna.speak(" ".join(_SENTENCES), voice, stream=True), strict=True
        )
    ]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clip, talk = folder / "clip.wav", folder / "talk.wav"
        inferna.Audio(load_audio(_DATA / "jfk.mp3"), SAMPLE_RATE).save(clip)
        ears = stack.enter_context(
            inferna.Transcriber(args.model, n_threads=args.threads, language="en")
        )
        engines: dict[str, Engine] = {
            "inferna": lambda path: ears.transcribe(path).text,
            "inferna, full window": lambda path: ears.transcribe(path, full_window=True).text,
        }
        if {"clip", "talk"} & set(args.workloads):
            models = {
                "faster-whisper": args.faster_whisper,
                "pywhispercpp": str(resolve_model(f"{args.model}:F16")),
            }
            engines |= {
                name: stack.enter_context(_peer(name, model, args.threads))
                for name, model in models.items()
            }
            for engine in engines.values():
                engine(clip)
        if "clip" in args.workloads:
            _race("clip", clip, _CLIP, engines, args.rounds)
        if "talk" in args.workloads:
            del engines["inferna, full window"]
            _race("talk", talk, _talk(talk, spoken, 5), engines, 1 + args.rounds // 4)
        for full in (False, True) if "window" in args.workloads else ():
            heard = " ".join(ears.transcribe(audio, full_window=full).text for _, audio in spoken)
            rate = _error_rate(" ".join(text for text, _ in spoken), heard)
            print(
                f"window: {rate:.1%} errors in {len(spoken)} sentences, full_window={full}",
                flush=True,
            )
        for minutes in (5, 50) if "memory" in args.workloads else ():
            _talk(talk, spoken, minutes)
            peak = _peak_memory(args.model, talk, args.threads)
            print(
                f"memory: {peak:.0f} MB for {minutes} minutes",
                flush=True,
            )


if __name__ == "__main__":
    main()
