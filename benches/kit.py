"""Checks this machine's GPU, builds llama-server for it, and races the two on seeded models.

Each step keeps what it has made, so one that is cut short can be run again.
"""

import argparse
import subprocess
import sys

from . import peer, peer_source, shapes

_STEPS = ["check", "bench", "peer", "race"]
_WORKLOADS = ["single", "crowd", "prefill", "shared", "turns"]


def _python(*arguments: object) -> int:
    command = list(map(str, arguments))
    print("\n$", *command, flush=True)
    return subprocess.call([sys.executable, "-m", *command])


def main() -> int:
    parser = argparse.ArgumentParser(prog="run.sh", description=__doc__)
    parser.add_argument("--steps", nargs="+", choices=_STEPS, default=_STEPS)
    parser.add_argument(
        "--shapes", nargs="+", choices=shapes.SHAPES, default=["qwen3-1.7b", "qwen3.5-2b"]
    )
    parser.add_argument("--layers", type=int, help="cut each model to this many")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    if peer.backend() == "cpu":
        _python("inferna", "info")
        print("\nThis build finds no GPU with a working driver, so there is nothing to measure.")
        return 1
    codes = [_python("inferna", "check")] if "check" in args.steps else []
    if "peer" in args.steps:
        print(f"\nllama-server {peer.version(peer.build())}")
    for name in args.shapes if {"bench", "race"} & {*args.steps} else []:
        file = shapes.write(name, peer_source.CACHE.with_name("shapes"), args.layers)
        if "bench" in args.steps:
            codes.append(_python("inferna", "bench", file, "--rounds", args.rounds))
        if "race" in args.steps:
            flags = ["--rounds", args.rounds, "--no-speculate", "--peers", "np1", "np8", "np8-kvu"]
            codes.append(_python("benches", "-m", file, *flags, "-w", *_WORKLOADS))
    return 1 if any(codes) else 0


if __name__ == "__main__":
    sys.exit(main())
