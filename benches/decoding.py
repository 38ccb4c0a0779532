"""The speed of single steps, without speculation: deep in a context, and against memory's own."""

import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import inferna
import numpy as np

from . import peer
from .workloads import Writer, user

_TOKENS = 64


def depth(file: Path, program: Path, threads: int, rounds: int) -> str:
    """Each engine reads a prompt of 4,096 tokens once, and is timed on replies to it."""
    with inferna.LLM(file) as llm:
        prompt = user(Writer(llm, "depth").text(4096))
    one = ["-np", "1", "-c", "8192", "-fa"]
    with ExitStack() as stack:
        servers = {
            "inferna": peer.Server(peer.OURS, file, threads, ["--no-speculate"]),
            **{
                f"-fa {on}": peer.Server(program, file, threads, [*one, on]) for on in ("on", "off")
            },
        }
        for server in servers.values():
            stack.enter_context(server).ask(prompt, 1)
        rates = defaultdict(list)
        for _ in range(rounds):
            for name, server in servers.items():
                time.sleep(0.3)
                began = time.perf_counter()
                server.ask(prompt, _TOKENS)
                rates[name].append(_TOKENS / (time.perf_counter() - began))
    ours, *theirs = medians = [statistics.median(rates[name]) for name in servers]
    each = ", ".join(f"{name} {rate:.1f}" for name, rate in zip(servers, medians, strict=True))
    return f"{each} tokens/s: {ours / max(theirs):.2f}x"


def bandwidth(file: Path, threads: int, rounds: int) -> str:
    """A step reads the whole file. Memory's speed is numpy's best at scanning 2 GiB."""
    arrays = [np.ones((1 << 29) // threads, np.float32) for _ in range(threads)]
    scans, steps = [], []
    with (
        inferna.LLM(file, n_threads=threads, speculate=False) as llm,
        ThreadPoolExecutor(threads) as pool,
    ):
        for _ in range(rounds):
            began = time.perf_counter()
            list(pool.map(np.max, arrays))
            scans.append((1 << 31) / (time.perf_counter() - began))
            llm("Write a story.", max_tokens=1)
            began = time.perf_counter()
            llm("Write a story.", max_tokens=_TOKENS, ignore_eos=True)
            steps.append(file.stat().st_size * _TOKENS / (time.perf_counter() - began))
            time.sleep(0.3)
    ours, most = statistics.median(steps) / 1e9, max(scans) / 1e9
    return f"decoding reads {ours:.1f} GB/s, and a scan {most:.1f} GB/s: {ours / most:.0%}"
