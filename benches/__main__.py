"""Runs inferna beside llama-server, on the same file and threads, and prints the ratios."""

import argparse
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import inferna
from inferna.models import resolve_model

from . import busy, decoding, drafts, latency, peer, process, quality, report, sharing
from .workloads import WORKLOADS, Ask, Writer, ask_with, user

_OTHERS = ["latency", "start", "two-models", "convert", "perplexity", "draft", "depth"]
_OTHERS += ["behind-batch", "scoring", "two-processes", *(f"busy-{job}" for job in busy.JOBS)]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benches", description=__doc__)
    parser.add_argument("-m", "--model", default="smollm2:135m")
    parser.add_argument("--draft", default="smollm2:135m", help="the draft model of `-w draft`")
    parser.add_argument("-t", "--threads", type=int)
    parser.add_argument("-r", "--rounds", type=int, default=5)
    parser.add_argument(
        "-w",
        "--workloads",
        nargs="+",
        choices=[*WORKLOADS, *_OTHERS],
        default=[*WORKLOADS, "latency", "start", "two-models"],
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=peer.SETTINGS,
        default=list(peer.SETTINGS),
        help="llama-server's settings; with none, only the cost of HTTP is measured",
    )
    parser.add_argument(
        "--without",
        choices=["adaptive-threads", "kernels", "speculate", "prefix-cache"],
        help="also run inferna with this option off",
    )
    parser.add_argument(
        "--no-speculate", action="store_true", help="for seeded weights, which repeat themselves"
    )
    parser.add_argument(
        "--save", metavar="MACHINE", help="keep the ratios in benches/results/MACHINE.csv"
    )
    args = parser.parse_args()
    if args.save and not args.peers:
        parser.error("--save: needs a peer")
    return args


def _measure(
    name: str, llm: inferna.LLM, engines: dict[str, Ask], rounds: int
) -> dict[str, list[float]]:
    """Each engine's seconds. Each round has new text, and starts with another engine."""
    seconds = defaultdict(list)
    order = list(engines)
    if peer.backend() != "cpu":
        # A GPU's kernels are compiled when they are first used, for each size of batch.
        for ask in engines.values():
            WORKLOADS[name](Writer(llm, f"{name} first"))(ask)
    for index in range(rounds):
        job = WORKLOADS[name](Writer(llm, f"{name} {index}"))
        for engine in order:
            # Lets the threads of the engine before stop spinning, and pages this one's weights in.
            time.sleep(0.2)
            engines[engine](user("Hello"), 1)
            began = time.perf_counter()
            job(engines[engine])
            seconds[engine].append(time.perf_counter() - began)
        theirs = {engine: min(seconds[engine]) for engine in order if engine in peer.SETTINGS}
        slow = [
            engine for engine in theirs if theirs[engine] > peer.HOPELESS * min(theirs.values())
        ]
        order = [engine for engine in order[1:] + order[:1] if engine not in slow]
    return seconds


def _compare(args: argparse.Namespace, file: Path, threads: int) -> None:
    ours = ["--no-speculate"] if args.no_speculate else []
    commands: dict[str, tuple[Path | list[str], list[str]]] = {"inferna": (peer.OURS, ours)}
    if args.without:
        commands["without"] = peer.OURS, [*ours, f"--no-{args.without}"]
    commands |= {name: (peer.build(), peer.SETTINGS[name]) for name in args.peers}
    with ExitStack() as stack:
        llm = stack.enter_context(inferna.LLM(file, n_threads=threads, speculate=not ours))
        servers = {
            name: stack.enter_context(peer.Server(command, file, threads, flags))
            for name, (command, flags) in commands.items()
        }
        engines = {"in-process": ask_with(llm)} | {name: s.ask for name, s in servers.items()}
        for ask in engines.values():
            ask(user("Hello"), 8)
        print(*(f"{title:>10}" for title in ["", *engines, "HTTP cost", "vs best"]))
        for name in filter(WORKLOADS.__contains__, args.workloads):
            for server in servers.values():
                server.written.clear()
            seconds = _measure(name, llm, engines, args.rounds)
            medians = {engine: statistics.median(seconds[engine]) for engine in engines}
            pairs = zip(seconds["inferna"], seconds["in-process"], strict=True)
            row = [f"{median:10.2f}" for median in medians.values()]
            row.append(f"{statistics.median(a / b for a, b in pairs) - 1:+10.1%}")
            if args.peers:
                best = min(medians[engine] for engine in args.peers)
                row.append(f"{best / medians['inferna']:9.2f}x")
                if args.save:
                    figures = (medians["inferna"], best, best / medians["inferna"])
                    shown = (f"{figure:.2f}" for figure in figures)
                    report.save(args.save, report.Result(args.model, name, "s", *shown))
            print(f"{name:10}", *row, flush=True)
            if name == "extract":
                # Here each engine chooses its reply's length. Warming up writes one token.
                means = (statistics.mean(n for n in s.written if n > 1) for s in servers.values())
                print(f"{'its tokens':21}", *(f"{mean:10.1f}" for mean in means))
        if "latency" in args.workloads:
            latency.report(llm, servers, args.rounds)


def main() -> None:
    args = _arguments()
    file = resolve_model(args.model)
    info = peer.info()
    threads = args.threads or info["threads"]
    print(f"{args.model} on {threads} threads of {info['devices'][-1]['description']}")
    gpus = (f"on {gpu['name']} ({gpu['description']})" for gpu in info["devices"] if gpu["gpu"])
    print(f"inferna {info['version']} (ggml {info['ggml']})", *gpus)
    if args.peers:
        program = peer.build()
        print("llama-server", peer.version(program), *(f"on {gpu}" for gpu in peer.gpus(program)))
    print(
        f"Median seconds of {args.rounds} rounds. A ratio above 1 means that inferna is faster.\n"
    )

    if {*WORKLOADS, "latency"} & {*args.workloads}:
        _compare(args, file, threads)
    if "start" in args.workloads:
        print("start:", process.start(args.model, file, peer.build(), threads, args.rounds, []))
    if "two-models" in args.workloads:
        print("two-models:", process.two_models(file, threads, args.rounds))
    if "behind-batch" in args.workloads:
        print("behind-batch:", sharing.behind_a_batch(file, threads, args.rounds))
    if "scoring" in args.workloads:
        print("scoring:", sharing.scoring(file, threads, args.rounds))
    if "two-processes" in args.workloads:
        print("two-processes:", busy.two_processes(file, threads, args.rounds))
    for job in busy.JOBS:
        if f"busy-{job}" in args.workloads:
            for line in busy.beside_busy_processes(job, file, threads, args.rounds):
                print("busy:", line, flush=True)
    if "convert" in args.workloads:
        print("convert:", process.convert(args.model))
    if "draft" in args.workloads:
        print("draft:", drafts.draft_model(file, args.draft, threads, args.rounds))
    if "depth" in args.workloads:
        print("depth:", decoding.depth(file, peer.build(), threads, args.rounds))
    if "perplexity" in args.workloads:
        print("perplexity:", quality.perplexity(file, threads))


if __name__ == "__main__":
    main()
