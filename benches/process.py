"""What a whole process costs: starting, sharing the CPU, and converting."""

import mmap
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import inferna

from . import peer
from .workloads import Writer, ask_with, single, user

_INFERNA = [sys.executable, "-m", "inferna"]


def memory(pid: int, field: str) -> int:
    """Bytes, by Linux's account. A process that has ended has none."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(rf"{field}:\s*(\d+)", status)))


def _touch(size: int) -> None:
    """A virtual machine may give free pages back to its host, and then pay again for their use."""
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as pages:
        pages.madvise(mmap.MADV_HUGEPAGE)
        pages[:: mmap.PAGESIZE] = bytes(len(range(0, size, mmap.PAGESIZE)))


def start(
    name: str,
    file: Path,
    program: Path,
    threads: int,
    rounds: int,
    flags: list[str],
    touched: bool = False,
) -> str:
    """From starting the program to the first token, with the model given to us by name.

    With `touched`, each starts just after as much memory as it may need was used and freed.
    """
    size = 2 * file.stat().st_size if touched else mmap.PAGESIZE
    prompt = "What is the capital of France?"
    ours, theirs = [], []
    peaks = [0, 0]
    for _ in range(rounds):
        _touch(size)
        began = time.perf_counter()
        command = [*_INFERNA, "gen", "-m", name, "-t", str(threads), "-p", prompt, "-n", "9"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            assert child.stdout is not None
            child.stdout.read(1)
            ours.append(time.perf_counter() - began)
            peaks[0] = memory(child.pid, "VmHWM")
            child.stdout.read()
        if child.returncode:
            raise RuntimeError("inferna gen failed")

        _touch(size)
        began = time.perf_counter()
        with peer.Server(program, file, threads, flags) as server:
            server.ask(user(prompt), 1)
            theirs.append(time.perf_counter() - began)
            peaks[1] = memory(server.pid, "VmHWM")
    a, b = statistics.median(ours), statistics.median(theirs)
    return (
        f"first token after {a:.2f} s, llama-server's after {b:.2f} s: {b / a:.2f}x; "
        f"peak memory {peaks[0] / 1e6:.0f} MB, llama-server's {peaks[1] / 1e6:.0f} MB"
    )


def two_models(file: Path, threads: int, rounds: int) -> str:
    """The speed of each of two models that are busy at once, as a share of its speed alone."""
    with inferna.LLM(file, n_threads=threads) as a, inferna.LLM(file, n_threads=threads) as b:

        def timed(llm: inferna.LLM, seed: str) -> float:
            job, began = single(Writer(llm, seed)), time.perf_counter()
            job(ask_with(llm))
            return time.perf_counter() - began

        shares = []
        for index in range(rounds):
            alone = timed(a, f"alone {index}")
            with ThreadPoolExecutor(2) as pool:
                shares.append(alone / max(pool.map(timed, (a, b), [f"both {index}"] * 2)))
    return f"the slower of two busy models runs at {statistics.median(shares):.2f} of its speed"


def convert(name: str) -> str:
    """Peak private memory, sampled from Linux's RssAnon every 5 ms."""
    with tempfile.TemporaryDirectory() as folder:
        began, peak = time.perf_counter(), 0
        command = [*_INFERNA, "convert", name, "-o", f"{folder}/model.gguf"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
            while child.poll() is None:
                peak = max(peak, memory(child.pid, "RssAnon"))
                time.sleep(0.005)
        if child.returncode:
            raise RuntimeError("inferna convert failed")
    return f"{time.perf_counter() - began:.1f} s, {peak / 1e6:.0f} MB of private memory"
