"""The speed of single steps, without speculation, deep in a context."""

import statistics
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import inferna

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
