"""Races inferna on the models that people run: one reply, a prompt, and eight replies at once."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, TypeAlias

import inferna
from inferna import _bench
from inferna.models import resolve_model

from . import peer, peer_source, process, report, shapes
from .workloads import HOT, Writer, at_once

# A title, and a shape of seeded weights or the name of a trained model.
MODELS = {
    "Qwen3-1.7B, Q4_K_M": "qwen3-1.7b",
    "Qwen3-1.7B, IQ4_XS": "qwen3-1.7b-iq4xs",
    "Qwen3.5-2B, Q4_K_M": "qwen3.5-2b",
    "Gemma-3-1B, Q4_K_M": "gemma3-1b",
    "Qwen3-30B-A3B, 8 layers": "qwen3-30b-a3b-cut",
    "gpt-oss-20b, 4 layers": "gpt-oss-20b-cut",
    "granite-3.1-1b-a400m, Q4_K_M": "ibm-granite/granite-3.1-1b-a400m-instruct:Q4_K_M",
}
_ONE, _EIGHT = ["-np", "1", "-c", "1024"], ["-np", "8", "-c", "4096"]
# `-rtr` makes ik_llama.cpp repack its weights, as the others do by default.
_FLAGS = {
    ("llama-server", 1): [[*_ONE, "-fa", "on"], [*_ONE, "-fa", "off"]],
    ("llama-server", 8): [_EIGHT, [*_EIGHT, "-kvu"], [*_EIGHT, "-fa", "off"]],
    ("ik", 1): [_ONE, [*_ONE, "-rtr"]],
    ("ik", 8): [[*_EIGHT, "-rtr"], [*_EIGHT, "-fa", "off"], [*_EIGHT, "-fa", "off", "-rtr"]],
}
_PEERS = ["llama-server", "ik", "openvino"]

# Writes this many tokens for each prompt, all at once.
Engine: TypeAlias = Callable[[list[str], int], object]


class Workload(NamedTuple):
    streams: int
    prompt: int
    reply: int
    rounds: int


WORKLOADS = {
    "one": Workload(1, 16, 64, 7),
    "prompt": Workload(1, 350, 1, 3),
    "eight": Workload(8, 16, 48, 3),
}


@contextmanager
def _server(
    program: Path | list[str], file: Path, threads: int, flags: list[str]
) -> Iterator[Engine]:
    with peer.Server(program, file, threads, flags) as server:
        yield lambda prompts, tokens: at_once(prompts, tokens, hot=True)(server.ask)


@contextmanager
def _openvino(file: Path, threads: int) -> Iterator[Engine]:
    python = peer.environment("openvino", ["openvino-genai"])
    script, pipe = Path(__file__).with_name("openvino_peer.py"), subprocess.PIPE
    with subprocess.Popen(
        [python, "-P", script, file, str(threads)],
        stdin=pipe,
        stdout=pipe,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as child:

        def write(prompts: list[str], tokens: int) -> None:
            assert child.stdin and child.stdout
            print(json.dumps([prompts, tokens]), file=child.stdin, flush=True)
            if child.stdout.readline().strip() != str(len(prompts) * tokens):
                raise RuntimeError("it cannot load the file, or wrote too few tokens")

        yield write


def _start(
    stack: ExitStack, peers: list[str], file: Path, threads: int, streams: int
) -> list[tuple[str, Engine]]:
    """Each setting of each peer. One that cannot load the file is named, and left out."""
    programs = {"llama-server": peer.build, "ik": peer.build_ik}
    starts = [("openvino", _openvino(file, threads))] if "openvino" in peers else []
    for name in filter(programs.__contains__, peers):
        starts += [
            (name, _server(programs[name](), file, threads, f)) for f in _FLAGS[name, streams]
        ]
    engines = [("inferna", stack.enter_context(_server(peer.OURS, file, threads, [])))]
    for name, start in starts:
        try:
            engine = stack.enter_context(start)
            engine(["Hello"], 2)
        except (RuntimeError, OSError) as error:
            print(f"  without {name}: {str(error)[:200]}", file=sys.stderr)
        else:
            engines.append((name, engine))
    return engines


def _race(
    engines: list[tuple[str, Engine]], rounds: list[list[str]], tokens: int
) -> dict[str, float]:
    """The median seconds of each engine's best setting. Each round starts with another engine."""
    order = list(range(len(engines)))
    seconds: dict[int, list[float]] = {index: [] for index in order}

    def best(name: str, typical: Callable[[list[float]], float]) -> float:
        return min(typical(seconds[index]) for index in order if engines[index][0] == name)

    for prompts in rounds:
        for index in order:
            name, engine = engines[index]
            # Lets the threads of the engine before stop spinning.
            time.sleep(0.2)
            try:
                engine(["Hello"], 1)
                began = time.perf_counter()
                engine(prompts, tokens)
                seconds[index].append(time.perf_counter() - began)
            except (RuntimeError, OSError) as error:
                if name == "inferna":
                    raise
                print(f"  a setting of {name} failed: {str(error)[:200]}", file=sys.stderr)
                del seconds[index]
        order = [index for index in order if index in seconds]
        hopeful = [i for i in order if min(seconds[i]) <= peer.HOPELESS * best(engines[i][0], min)]
        order = hopeful[1:] + hopeful[:1]
    return {engines[i][0]: best(engines[i][0], statistics.median) for i in order}


def _bandwidth_share(llm: inferna.LLM, threads: int, rounds: int) -> float:
    """Memory is measured anew beside each reply, since other tenants of a host change it."""
    shares = []
    for _ in range(rounds):
        speed = llm("Hello", max_tokens=32, ignore_eos=True, **HOT).stats.tokens_per_second
        readings = _bench.readings(llm._model.bytes_per_token(), threads)
        shares.append(_bench.bandwidth_share(readings, speed))
    return statistics.median(shares)


def _measure(title: str, name: str, args: argparse.Namespace) -> Iterator[report.Race]:
    seeded = name in shapes.SHAPES
    file = (
        shapes.write(name, peer_source.CACHE.with_name("shapes")) if seeded else resolve_model(name)
    )
    with inferna.LLM(file, n_threads=args.threads) as llm:
        share = _bandwidth_share(llm, args.threads, args.rounds or 7)
        writer = Writer(llm, title)
        texts = {
            job: [[writer.text(size) for _ in range(streams)] for _ in range(args.rounds or rounds)]
            for job, (streams, size, _, rounds) in WORKLOADS.items()
        }
    print(f"{title}: decoding uses {share:.0%} of memory's bandwidth")
    for touched in (False, True) if args.start else ():
        how = (args.threads, args.rounds or 3, _ONE, touched)
        start = process.start(str(file), file, peer.build(), *how)
        print(f"  {'with memory just touched, ' * touched}{start}", flush=True)
    for streams in sorted({WORKLOADS[job].streams for job in args.workloads}):
        with ExitStack() as stack:
            engines = _start(stack, args.peers, file, args.threads, streams)
            for job in (job for job in args.workloads if WORKLOADS[job].streams == streams):
                _, size, reply, _ = WORKLOADS[job]
                tokens = size if job == "prompt" else streams * reply
                seconds = _race(engines, texts[job], reply)
                rates = [tokens / seconds[e] if e in seconds else 0 for e in ["inferna", *_PEERS]]
                figures = (round(figure, 1) for figure in [*rates, 100 * share * (job == "one")])
                yield report.Race(title, job, *figures)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.models", description=__doc__)
    parser.add_argument("-m", "--models", nargs="+", default=MODELS.values(), help="or any names")
    parser.add_argument("-w", "--workloads", nargs="*", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("-t", "--threads", type=int, default=peer.info()["threads"])
    parser.add_argument("-r", "--rounds", type=int, help="by default 7, 3 and 3")
    parser.add_argument("--peers", nargs="*", choices=_PEERS, default=_PEERS)
    parser.add_argument("--start", action="store_true", help="also the first token and peak memory")
    parser.add_argument("--save", metavar="NAME", help="in benches/results/NAME.csv")
    args = parser.parse_args()

    print(
        f"Tokens a second, on {args.threads} threads of {peer.info()['devices'][-1]['description']}"
    )
    titles, ratios = {name: title for title, name in MODELS.items()}, []
    for name in args.models:
        for race in _measure(titles.get(name, name), name, args):
            theirs = zip(_PEERS, (race.llama_server, race.ik, race.openvino), strict=True)
            shown = (
                f"{who} {rate:6.1f} ({race.inferna / rate:.2f}x)" for who, rate in theirs if rate
            )
            print(f"  {race.workload:6} inferna {race.inferna:6.1f}", *shown, sep="   ", flush=True)
            ratios += [race.inferna / race.llama_server] if race.llama_server else []
            if args.save:
                report.save(args.save, race)
    if ratios:
        print(f"The geometric mean over llama-server is {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
