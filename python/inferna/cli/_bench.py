"""`inferna bench`."""

import argparse
import json
from dataclasses import asdict

from .. import _native
from .._progress import human_size
from .._specs import TEXT
from ..llm import LLM
from ._flags import add_options, given, refuse
from ._models import table

# These act on requests that the benchmark does not make, or would keep it from being one.
_LEFT_OUT = {"max_queue", "cache_size", "cache_file", "cache_ttl", "template", "speculate"}
_LEFT_OUT |= {"prefix_cache", "prefix_cache_mb", "draft_model"}
_LEFT_OUT |= {"image_min_tokens", "image_max_tokens"}


def _run(args: argparse.Namespace) -> None:
    from .. import _bench

    streams = sorted({1, *(args.streams or [8])})
    refuse(
        (not 1 <= streams[0] <= streams[-1] <= 256, "--streams: must be from 1 to 256"),
        (not 1 <= args.prompt_tokens <= 1 << 20, "--prompt-tokens: must be from 1 to 1,048,576"),
        (args.reply_tokens < 1, "--reply-tokens: must be above 0"),
        (args.rounds < 1, "--rounds: must be above 0"),
    )
    options = {"n_parallel": streams[-1], "speculate": False, **given(args, TEXT.load)}
    info = json.loads(_native.system_info())
    threads = args.n_threads or info["threads"]
    with LLM(args.model, **options) as llm:
        sizes = (args.prompt_tokens, args.reply_tokens, args.rounds)
        speeds = [_bench.speed(llm, count, *sizes) for count in streams]
        read = llm._model.bytes_per_token()
    readings = _bench.readings(read, threads)
    share = _bench.bandwidth_share(readings, speeds[0].decode)
    makers = {device["name"]: device["description"] for device in info["devices"]}
    if args.json:
        report = {name: getattr(args, name) for name in ("model", "prompt_tokens", "reply_tokens")}
        devices = [asdict(r) | {"description": makers[r.device]} for r in readings]
        report |= {"threads": threads, "devices": devices, "bandwidth_share": share}
        print(json.dumps(report | {"speeds": [*map(asdict, speeds)]}))
        return
    print(f"{args.model}: prompts of {args.prompt_tokens} tokens, replies of {args.reply_tokens}")
    for r in readings:
        maker = makers[r.device] + (f", {threads} threads" if r.device == "CPU" else "")
        size, rate = human_size(r.bytes_per_token), r.bandwidth / 1e9
        print(f"{r.device} ({maker}): {size} of weights a token, from memory of {rate:.1f} GB/s")
    print()
    rows = [(s.streams, f"{s.prefill:,.1f}", f"{s.decode:,.1f}") for s in speeds]
    table([("streams", "prefill tokens/s", "decode tokens/s"), *rows])
    print(f"\nDecoding one stream uses {share:.0%} of memory's bandwidth.")


def _configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_run)
    parser.add_argument("model", metavar="MODEL", help="a path, hub id or short name")
    parser.add_argument(
        "--streams", type=int, action="append", metavar="N", help="as well as one (default: 8)"
    )
    for flags, default, summary in (
        (("-p", "--prompt-tokens"), 256, "the length of each prompt"),
        (("-n", "--reply-tokens"), 64, "the length of each reply"),
        (("-r", "--rounds"), 3, "the runs to take the median of"),
    ):
        summary += " (default: %(default)s)"
        parser.add_argument(*flags, type=int, default=default, metavar="N", help=summary)
    parser.add_argument("--json", action="store_true", help="print only JSON")
    add_options(parser, "loading", [s for s in TEXT.load.values() if s.name not in _LEFT_OUT])


COMMANDS = [("bench", "measure how fast a model reads prompts and writes replies", _configure)]
