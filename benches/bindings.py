"""Eight concurrent calls from Node.js and from Go, against the same from Python's threads."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import inferna
from inferna.models import resolve_model

from .workloads import HOT, Writer

ROOT = Path(__file__).resolve().parents[1]
CALLERS = Path(__file__).with_name("callers")
PREFIX = ROOT / "dist" / "c"
CALLS = 8
TARGET = 0.95

# Takes `prompts`, `options` and `stream`, and gives the seconds and the engine's steps.
Caller: TypeAlias = Callable[[dict[str, Any]], tuple[float, int]]


def _from_python(llm: inferna.LLM, job: dict[str, Any]) -> tuple[float, int]:
    def ask(prompt: str) -> object:
        if job["stream"]:
            return list(llm(prompt, stream=True, **job["options"]))
        return llm(prompt, **job["options"])

    before, began = llm.status().steps, time.perf_counter()
    with ThreadPoolExecutor(CALLS) as threads:
        list(threads.map(ask, job["prompts"]))
    return time.perf_counter() - began, llm.status().steps - before


@contextmanager
def _program(*command: str | Path) -> Iterator[Caller]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as child:

        def call(job: dict[str, Any]) -> tuple[float, int]:
            assert child.stdin and child.stdout
            print(json.dumps(job), file=child.stdin, flush=True)
            seconds, steps = child.stdout.readline().split()
            return float(seconds), int(steps)

        yield call


def _build() -> Path:
    """Returns the Go program's path."""
    for what in (["c", str(PREFIX)], ["node"]):
        subprocess.run([sys.executable, ROOT / "tools" / "build_bindings.py", *what], check=True)
    env = {"CC": "cc", **os.environ, "CGO_ENABLED": "1", "CGO_CFLAGS": f"-O2 '-I{PREFIX}/include'"}
    env["PKG_CONFIG_PATH"] = str(PREFIX / "lib" / "pkgconfig")
    program = PREFIX / "bin" / "callers"
    subprocess.run(["go", "build", "-o", program], cwd=CALLERS, env=env, check=True)
    return program


def _compare(callers: dict[str, Caller], jobs: list[dict[str, Any]], tokens: int) -> bool:
    """The first job only warms up. They take turns at going first."""
    names = list(callers)
    taken: dict[str, list[tuple[float, int]]] = {name: [] for name in names}
    for index, job in enumerate(jobs):
        for name in names[index % len(names) :] + names[: index % len(names)]:
            taken[name].append(callers[name](job))
    medians: list[float] = []
    for name in names:
        seconds, steps = zip(*taken[name][1:], strict=True)
        ratios = [base / own for (base, _), own in zip(taken["Python"][1:], seconds, strict=True)]
        medians.append(statistics.median(ratios))
        print(
            f"  {name}: {CALLS * tokens / statistics.median(seconds):.0f} tokens/s"
            f" in {statistics.median(steps):.0f} steps, {medians[-1]:.3f} of Python's speed"
            f" ({min(ratios):.3f} to {max(ratios):.3f})"
        )
    return min(medians) >= TARGET


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benches.bindings", description=__doc__)
    parser.add_argument("--model", default="smollm2:135m")
    parser.add_argument("--rounds", type=int, default=39)
    parser.add_argument("--tokens", type=int, default=48)
    given = parser.parse_args()
    file, go_program = resolve_model(given.model), _build()
    options = HOT | {"max_tokens": given.tokens, "ignore_eos": True}
    met = True
    with (
        inferna.LLM(file) as llm,
        _program("node", CALLERS / "calls.mjs", file) as node,
        _program(go_program, file) as go,
    ):
        python: Caller = partial(_from_python, llm)
        callers = {"Python": python, "Node.js": node, "Go": go}
        writer = Writer(llm, "bindings")
        for stream in (False, True):
            print(f"{CALLS} {'streams' if stream else 'calls'} of {given.tokens} tokens")
            prompts = [[writer.text(8) for _ in range(CALLS)] for _ in range(given.rounds + 1)]
            jobs = [{"prompts": each, "options": options, "stream": stream} for each in prompts]
            met &= _compare(callers, jobs, given.tokens)
    return not met


if __name__ == "__main__":
    sys.exit(main())
