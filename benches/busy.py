"""Speed beside other programs: busy processes, and a second inferna."""

import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import inferna
from inferna.rag import Embedder

from . import peer
from .workloads import Writer, single, user

# A fixed count that is this many times as slow as the default is not run again.
_HOPELESS = 2
_CLIP = Path(__file__).parents[1] / "tests" / "data" / "jfk.mp3"

# Takes a seed, does the work, and returns how much of it there was.
Work = Callable[[str], int]


@contextmanager
def _busy(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            child = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", "while True: pass"])
            )
            stack.callback(child.kill)
        yield


def _decode(llm: inferna.LLM, seed: str) -> int:
    """`single`, cut short after 15 s."""
    prompt, end, count = f"{Writer(llm, seed).sentence()} Write a story.", time.monotonic() + 15, 0
    with llm(prompt, stream=True, max_tokens=128, temperature=0, ignore_eos=True) as stream:
        for _ in stream:
            count += 1
            if time.monotonic() > end:
                return count
        return stream.response().stats.generated_tokens


def _load(job: str, file: Path, writer: inferna.LLM, stack: ExitStack, **options: Any) -> Work:
    if job == "embed":
        embedder = stack.enter_context(Embedder(**options))
        return lambda seed: len(
            embedder.embed_batch([Writer(writer, f"{seed} {i}").sentence() for i in range(128)])
        )
    if job == "transcribe":
        transcriber = stack.enter_context(inferna.Transcriber("whisper:base", **options))
        return lambda _: bool(transcriber.transcribe(_CLIP, language="en").text)
    llm = stack.enter_context(inferna.LLM(file, **options))
    if job == "prefill":
        return lambda seed: llm(Writer(llm, seed).text(400), max_tokens=1).stats.prompt_tokens
    return lambda seed: _decode(llm, seed)


JOBS = ["decode", "prefill", "embed", "transcribe"]


def beside_busy_processes(job: str, file: Path, threads: int, rounds: int) -> Iterator[str]:
    """The default's speed against each fixed count's. Models are loaded anew for each load."""
    counts = sorted({1, threads, *(2**power for power in range(threads.bit_length()))})
    settings = {"default": {"n_threads": threads}}
    settings |= {f"{n} fixed": {"n_threads": n, "adaptive_threads": False} for n in counts}
    for busy in (1, 4, 10):
        rates = defaultdict(list)
        with ExitStack() as stack:
            writer = stack.enter_context(inferna.LLM(file, n_threads=1))
            works = {
                name: _load(job, file, writer, stack, **each) for name, each in settings.items()
            }
            order = list(works)
            stack.enter_context(_busy(busy))
            for index in range(rounds):
                for name in order:
                    began = time.perf_counter()
                    rates[name].append(works[name](str(index)) / (time.perf_counter() - began))
                hopeless = max(rates["default"]) / _HOPELESS
                order = [name for name in order[1:] + order[:1] if max(rates[name]) > hopeless]
        medians = {name: statistics.median(each) for name, each in rates.items()}
        best = max(rate for name, rate in medians.items() if name != "default")
        figures = ", ".join(f"{name} {rate:.3g}/s" for name, rate in medians.items())
        yield f"{job} beside {busy}: {figures}: {medians['default'] / best:.2f}x the best"


def two_processes(file: Path, threads: int, rounds: int) -> str:
    """The speed of each of two servers that are busy at once, as a share of its speed alone."""
    with (
        inferna.LLM(file, n_threads=1) as llm,
        peer.Server(peer.OURS, file, threads, []) as a,
        peer.Server(peer.OURS, file, threads, []) as b,
    ):

        def timed(server: peer.Server, seed: str) -> float:
            job, began = single(Writer(llm, seed)), time.perf_counter()
            job(server.ask)
            return time.perf_counter() - began

        shares = []
        for index in range(rounds):
            # It has a second to notice that the machine is free again.
            a.ask(user("Hello"), 128)
            alone = timed(a, f"alone {index}")
            with ThreadPoolExecutor(2) as pool:
                shares.append(alone / max(pool.map(timed, (a, b), [f"both {index}"] * 2)))
    return f"the slower of two busy processes runs at {statistics.median(shares):.2f} of its speed"
