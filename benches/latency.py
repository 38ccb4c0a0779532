"""What a person who reads a stream notices: the wait for its first token, and its pauses."""

import itertools
import statistics
import threading
import time
from collections.abc import Mapping

import inferna

from . import peer
from .workloads import Writer, user


def _once(server: peer.Server, writer: Writer) -> tuple[float, float]:
    long = threading.Thread(target=server.ask, args=(user(writer.text(1300)), 1))
    prompt, began, times = user(f"{writer.sentence()} Write a long story."), time.perf_counter(), []
    for _ in server.stream(prompt, 96):
        times.append(time.perf_counter())
        if len(times) == 8:
            long.start()
    long.join()
    return times[0] - began, max(b - a for a, b in itertools.pairwise(times))


def report(llm: inferna.LLM, servers: Mapping[str, peer.Server], rounds: int) -> None:
    """A prompt of 1,300 tokens arrives while a reply is being streamed."""
    for name, server in servers.items():
        runs = [_once(server, Writer(llm, f"latency {index}")) for index in range(rounds)]
        first, gap = map(statistics.median, zip(*runs, strict=True))
        print(f"latency: {name:8} first token after {first:.2f} s, longest gap {gap:.2f} s")
