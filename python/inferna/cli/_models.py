"""`inferna pull`, `list`, `rm`, `show`, `convert`, `memory` and `info`."""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from .. import _native, memory, models
from .._progress import human_size
from .._specs import TEXT
from ._flags import add_options, given

# GGUF's sampling keys, by their names in a Modelfile.
_PARAMETERS = {
    "temp": "temperature",
    "penalty_repeat": "repeat_penalty",
    "penalty_last_n": "repeat_last_n",
}


def table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _pull(args: argparse.Namespace) -> None:
    print(models.download_model(args.model))


def _list(args: argparse.Namespace) -> None:
    found = [] if args.names else models.list_cached_models() + models.list_external_models()
    if args.json:
        print(json.dumps(models.short_names() if args.names else found))
    elif args.names:
        table(models.short_names().items())
    elif found:
        table((model["name"], human_size(model["size"])) for model in found)
    else:
        print("No models yet; `inferna list --names` shows some to pull.", file=sys.stderr)


def _rm(args: argparse.Namespace) -> None:
    print(f"Removed {args.model}, freeing {human_size(models.remove_model(args.model))}.")


def _convert(args: argparse.Namespace) -> None:
    models.convert_model(args.model, args.output, args.type)
    print(args.output)


def _show(args: argparse.Namespace) -> None:
    info = models.model_info(args.model)
    sampling = {
        _PARAMETERS.get(name, name): value
        for key, value in info["metadata"].items()
        if (name := key.removeprefix("general.sampling.")) != key
    }
    if args.json:
        print(json.dumps(info))
    elif args.modelfile:
        print("FROM", info["path"])
        if info["chat_template"]:
            print(f'TEMPLATE """{info["chat_template"]}"""')
        for name, value in {"num_ctx": info["context_length"], **sampling}.items():
            print("PARAMETER", name, value)
    else:
        count = info["parameters"]
        rows = {
            "file": info["path"],
            "architecture": info["architecture"],
            "parameters": f"{count / 1e9:.1f}B" if count >= 1e9 else f"{count / 1e6:.0f}M",
            "type": info["file_type"],
            "size": human_size(info["size"]),
            "context": info["context_length"],
            "chat template": "yes" if info["chat_template"] else "none",
            "tool format": info["tool_format"] and re.sub(r"\s*\n\s*", " ", info["tool_format"]),
            "reasoning": info["reasoning_format"] or ("none" if info["chat_template"] else None),
        }
        table(row for row in (rows | sampling).items() if row[1] is not None)


def _memory(args: argparse.Namespace) -> None:
    found = asdict(memory.estimate_memory_usage(args.model, **given(args, TEXT.load)))
    rows = [
        ("weights", f"{found['model_size_mb']:,.0f} MiB"),
        ("context", f"{found['kv_cache_mb']:,.0f} MiB for {found['n_ctx']:,} tokens"),
        ("work space", f"{found['compute_mb']:,.0f} MiB"),
        ("total", f"{found['total_mb']:,.0f} MiB"),
    ]
    if args.vram is not None:
        split = memory.estimate_gpu_layers(args.model, args.vram, **given(args, TEXT.load))
        found |= asdict(split)
        layers = f"{split.n_gpu_layers} of {split.n_layers} layers"
        rows.append(("on the GPU", f"{split.gpu_memory_mb:,.0f} MiB for {layers}"))
        rows.append(("on the CPU", f"{split.cpu_memory_mb:,.0f} MiB"))
        if split.n_cpu_moe:
            rows.append(
                ("or, faster", f"all layers, with the experts of {split.n_cpu_moe} on the CPU")
            )
    if args.json:
        print(json.dumps(found))
    else:
        table(rows)


def build_rows(info: Mapping[str, Any]) -> list[tuple[str, object]]:
    """What was built, and what it finds on this machine."""

    def backend(name: str) -> str:
        found = any(device["backend"] == name for device in info["devices"])
        return name if found else f"{name} (no GPU or driver found)"

    return [
        ("inferna", info["version"]),
        ("llama.cpp", f"{info['llama_cpp']} (ggml {info['ggml']})"),
        ("whisper.cpp", info["whisper_cpp"]),
        ("back ends", ", ".join(map(backend, [*info["backends"], "cpu"]))),
        *((d["name"], f"{d['description']}, {human_size(d['memory'])}") for d in info["devices"]),
        ("built for", " ".join(info["cpu_features"]) or "this architecture"),
        ("kernels", "inferna's" if info["kernels"] else "ggml's"),
        ("threads", info["threads"]),
    ]


def _info(args: argparse.Namespace) -> None:
    info = json.loads(_native.system_info())
    if args.json:
        print(json.dumps(info))
    else:
        table(
            [*build_rows(info), ("cache", info["cache"]), ("default model", models.DEFAULT_MODEL)]
        )


def _flags(
    run: Callable[[argparse.Namespace], None], *names: str
) -> Callable[[argparse.ArgumentParser], None]:
    def configure(parser: argparse.ArgumentParser) -> None:
        parser.set_defaults(run=run)
        if "model" in names:
            parser.add_argument("model", metavar="MODEL", help="a path, hub id or short name")
        if "output" in names:
            parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the result")
            parser.add_argument("--type", help="such as F16 or Q4_K_M (default: Q8_0)")
        if "vram" in names:
            parser.add_argument(
                "--vram",
                "--gpu-memory",
                type=float,
                metavar="MIB",
                help="count the layers that fit in a GPU",
            )
            add_options(parser, "loading", [TEXT.load[name] for name in memory._ESTIMATED])
        if "names" in names:
            parser.add_argument("--names", action="store_true", help="list the short names")
        if "json" in names:
            formats = parser.add_mutually_exclusive_group()
            formats.add_argument("--json", action="store_true", help="print only JSON")
            if "modelfile" in names:
                formats.add_argument("--modelfile", action="store_true", help="print a Modelfile")

    return configure


COMMANDS = [
    ("pull", "download a model's newest revision", _flags(_pull, "model")),
    ("list", "list the models in the cache, Ollama and LM Studio", _flags(_list, "names", "json")),
    ("rm", "remove a model, or one type of it, from the cache", _flags(_rm, "model")),
    ("show", "describe a model", _flags(_show, "model", "json", "modelfile")),
    ("convert", "write a model as a GGUF file", _flags(_convert, "model", "output")),
    ("memory", "estimate the memory that a model takes", _flags(_memory, "model", "vram", "json")),
    ("info", "describe this build and this machine", _flags(_info, "json")),
]
