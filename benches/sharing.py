"""What requests that share a server do to each other: a wait behind a batch, and a common start."""

import json
import socket
import statistics
import time
from pathlib import Path

import inferna

from . import peer
from .workloads import Writer, user


def behind_a_batch(file: Path, threads: int, rounds: int) -> str:
    """A short request arrives at various times while another client's 256 prompts run."""
    waits = []
    with inferna.LLM(file) as llm, peer.Server(peer.OURS, file, threads, []) as server:
        writer = Writer(llm, "batch")
        server.ask(user("Hello"), 1)
        for index in range(rounds):
            prompts = [writer.text(100) for _ in range(256)]
            body = json.dumps({"prompts": prompts, "max_tokens": 200, "ignore_eos": True}).encode()
            head = f"POST /v1/batch HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
            with socket.create_connection(("127.0.0.1", server.port)) as other:
                other.sendall(f"{head}\r\n".encode() + body)
                time.sleep(0.1 + 0.3 * index)
                began = time.perf_counter()
                server.ask(user(writer.sentence()), 1)
                waits.append(time.perf_counter() - began)
    usual = statistics.median(waits)
    return f"the first token came after {usual:.2f} s, and {max(waits):.2f} s at worst"


def scoring(file: Path, threads: int, rounds: int) -> str:
    """Scores one ending of a new text of 500 tokens, and four endings of another."""
    seconds: dict[int, list[float]] = {1: [], 4: []}
    with inferna.LLM(file) as llm, peer.Server(peer.OURS, file, threads, []) as server:
        writer = Writer(llm, "scoring")
        server.ask(user("Hello"), 1)
        for _ in range(rounds):
            for count, taken in seconds.items():
                text = writer.text(500)
                prompts = [f"{text} {writer.text(8)}" for _ in range(count)]
                body = json.dumps({"prompt": prompts, "echo": True, "logprobs": 1, "max_tokens": 0})
                began = time.perf_counter()
                status, answer = server.request("POST", "/v1/completions", body)
                taken.append(time.perf_counter() - began)
                if status != 200:
                    raise RuntimeError(f"the server answered {answer[:300]!r}")
    one, four = map(statistics.median, seconds.values())
    return f"one ending takes {one:.2f} s, and four {four:.2f} s: {four / one:.2f} times as long"
