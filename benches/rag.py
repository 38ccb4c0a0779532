"""Embedding beside its peers, search beside bare numpy, and how indexing scales."""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from subprocess import PIPE

import numpy as np
from inferna.models import resolve_model
from inferna.rag import DEFAULT_MODEL, Embedder, HybridStore

from . import peer

# Python's manual gives words with the frequencies of real text.
_WORDS = re.findall(r"[A-Za-z]+", " ".join(topics.values()))
_SETTINGS = {
    "default": [],
    "np8": ["-np", "8"],
    "np8-ub2048": ["-np", "8", "-ub", "2048", "-b", "2048"],
}

_TORCH = "sentence-transformers"
# It embeds the texts of each line on its stdin, and then prints a line.
_ENCODE = """
import json, sys, torch
from sentence_transformers import SentenceTransformer
torch.set_num_threads(int(sys.argv[2]))
model = SentenceTransformer(sys.argv[1], device="cpu")
for line in sys.stdin:
    print(len(model.encode(json.loads(line))), flush=True)
"""
_INDEX = """
import re, sys, time
from inferna.rag import RAG
folder, opened = sys.argv[1], []
with RAG(sys.argv[2], db_path=folder + ".db") as rag:
    began = time.perf_counter()
    rag.sync(folder)
    first = time.perf_counter()
    sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
    rag.sync(folder)
    again = time.perf_counter()
peak = int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0]) * 1024 / 1e6
read = sum(path.startswith(folder) for path in opened)
print(f"{first - began:.1f} s, peak {peak:.0f} MB; again {again - first:.3f} s, {read} files read")
"""


def _text(rng: random.Random, length: int) -> str:
    start = rng.randrange(len(_WORDS) - length)
    return " ".join(_WORDS[start : start + length])


def _medians(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    seconds, order = defaultdict(list), list(jobs)
    for _ in range(rounds):
        for name in order:
            time.sleep(0.3)
            began = time.perf_counter()
            jobs[name]()
            seconds[name].append(time.perf_counter() - began)
        order.append(order.pop(0))
    return {name: statistics.median(times) for name, times in seconds.items()}


def _embed(embedder: Embedder, threads: int, rounds: int) -> None:
    rng, program, file = random.Random(0), peer.build(), resolve_model(embedder.name)
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(peer.Server(program, file, threads, ["--embedding", *flags]))
            for name, flags in _SETTINGS.items()
        }
        command = [str(peer.environment("embeddings", [_TORCH])), "-c", _ENCODE, embedder.name]
        torch = stack.enter_context(
            subprocess.Popen([*command, str(threads)], stdin=PIPE, stdout=PIPE, text=True)
        )

        def encode(texts: list[str]) -> None:
            print(json.dumps(texts), file=torch.stdin, flush=True)
            if not torch.stdout or torch.stdout.readline() != f"{len(texts)}\n":
                raise RuntimeError(f"{_TORCH} failed")

        engines: dict[str, Callable[[list[str]], object]] = {
            "inferna": embedder.embed_batch,
            _TORCH: encode,
            **{name: server.embed for name, server in servers.items()},
        }
        for embed in engines.values():
            embed(["warm"])
        shapes = {"256 sentences": [(5, 25)] * 256, "60 passages": [(50, 200)] * 60}
        for shape, lengths in shapes.items():
            texts = [_text(rng, rng.randint(*bounds)) for bounds in lengths]
            seconds = _medians({k: partial(embed, texts) for k, embed in engines.items()}, rounds)
            ours = seconds.pop("inferna")
            theirs = ", ".join(
                f"{k} {time:.2f} s ({time / ours:.2f}x)" for k, time in seconds.items()
            )
            print(f"embed {shape}: inferna {ours:.2f} s; {theirs}", flush=True)


def _search(embedder: Embedder, rounds: int) -> None:
    rng = random.Random(0)
    vectors = np.random.default_rng(0).standard_normal((100_000, embedder.dimension), np.float32)
    queries = [_text(rng, 8) for _ in range(30)]
    with HybridStore(None, embedder) as store:
        store.add_texts([f"{n} {_text(rng, 100)}" for n in range(len(vectors))], vectors=vectors)
        store.search("warm")
        ready = embedder.embed_batch(queries)
        jobs: dict[str, Callable[[], object]] = {
            "hybrid": lambda: [store.search(query) for query in queries],
            "numpy": lambda: [np.argpartition(vectors @ vector, -5)[-5:] for vector in ready],
        }
        hybrid, bare = (
            1000 * value / len(queries) for value in map(_medians(jobs, rounds).__getitem__, jobs)
        )
    print(
        f"search 100,000 chunks: {hybrid:.1f} ms with the query's embedding, "
        f"numpy {bare:.1f} ms without; {hybrid / bare:.2f}x as long",
        flush=True,
    )


def _index(model: str) -> None:
    for count in (200, 2000):
        rng = random.Random(0)
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "docs")).mkdir()
            for n in range(count):
                (folder / f"{n}.md").write_text(
                    "\n".join(f"# Part {part}\n{_text(rng, 60)}" for part in range(2))
                )
            report = subprocess.check_output(
                [sys.executable, "-c", _INDEX, folder, model], text=True
            )
        print(f"index {count} files: {report.strip()}", flush=True)


def main() -> None:
    workloads = ["embed", "search", "index"]
    parser = argparse.ArgumentParser(prog="python -m benches.rag", description=__doc__)
    parser.add_argument("-m", "--model", default=DEFAULT_MODEL)
    parser.add_argument("-t", "--threads", type=int, default=os.cpu_count())
    parser.add_argument("-r", "--rounds", type=int, default=5)
    parser.add_argument("-w", "--workloads", nargs="+", choices=workloads, default=workloads)
    args = parser.parse_args()
    with Embedder(args.model, n_threads=args.threads) as embedder:
        if "embed" in args.workloads:
            _embed(embedder, args.threads, args.rounds)
        if "search" in args.workloads:
            _search(embedder, args.rounds)
    if "index" in args.workloads:
        _index(args.model)


if __name__ == "__main__":
    main()
