"""The flags for load and generation options. Each option's flag is its name with dashes."""

import argparse
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from .. import _native
from .._arguments import GENERATION_NAMES, LOAD_NAMES
from ..errors import InvalidArgumentError

# An option's name and any other flags for it, its help, and the rest of `add_argument`.
Table: TypeAlias = Sequence[tuple[str, str, dict[str, Any]]]
Command: TypeAlias = tuple[str, str, Callable[[argparse.ArgumentParser], None]]


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"is not JSON: {error}") from None


def _file(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            # Twice the engine's limit, in case it is UTF-16. The engine refuses the excess.
            return _native.decode_text(file.read((2 << 20) + 4))
    except OSError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _schema(text: str) -> object:
    return _json(text if text.lstrip().startswith(("{", "[")) else _file(text))


def _shares(text: str) -> list[float]:
    try:
        return [float(share) for share in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("must be numbers with commas between") from None


SWITCH: dict[str, Any] = {"action": "store_true"}
EITHER: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
WHOLE: dict[str, Any] = {"type": int, "metavar": "N"}
NUMBER: dict[str, Any] = {"type": float, "metavar": "X"}
_SCHEMA: dict[str, Any] = {"type": _schema, "metavar": "SCHEMA"}
_TEXTS: dict[str, Any] = {"action": "append", "metavar": "TEXT"}
FILES: dict[str, Any] = {"action": "append", "metavar": "FILE"}
_JSON: dict[str, Any] = {"type": _json, "metavar": "JSON"}

_GENERATION = [
    ("max_tokens -n", "the most tokens in a reply (default: until it ends)", WHOLE),
    ("temperature --temp", "randomness; 0 takes the likeliest token", NUMBER),
    ("top_k", "keep this many of the likeliest tokens; 0 keeps all", WHOLE),
    ("top_p", "keep the likeliest tokens up to this probability", NUMBER),
    ("min_p", "drop tokens below this share of the likeliest", NUMBER),
    ("typical_p", "keep the most typical tokens up to this probability", NUMBER),
    ("top_n_sigma", "keep tokens within this many deviations of the best", NUMBER),
    ("xtc_probability", "the chance that XTC drops the likeliest tokens", NUMBER),
    ("xtc_threshold", "how likely a token must be for XTC to drop it", NUMBER),
    ("dry_multiplier", "above 0, discourage making a repeat longer", NUMBER),
    ("dry_base", "how fast DRY's penalty grows with a repeat", NUMBER),
    ("dry_allowed_length", "the length of repeat at which DRY starts", WHOLE),
    ("dry_penalty_last_n", "how far DRY looks back", WHOLE),
    ("dry_sequence_breakers", "text that ends a repeat; repeat for more", _TEXTS),
    ("repeat_penalty", "above 1, discourage recent tokens", NUMBER),
    ("repeat_last_n", "how far --repeat-penalty looks back", WHOLE),
    ("frequency_penalty", "discourage a token for each use in the reply", NUMBER),
    ("presence_penalty", "discourage a token once it is in the reply", NUMBER),
    ("mirostat", "use Mirostat 1 or 2", WHOLE),
    ("mirostat_tau", "the surprise that Mirostat aims for", NUMBER),
    ("mirostat_eta", "Mirostat's learning rate", NUMBER),
    ("logit_bias", 'add to logits by token id: {"504": -5}', _JSON),
    ("seed", "seed the sampler; -1 takes fresh entropy", WHOLE),
    ("reproducible", "make one seed give one text", SWITCH),
    ("logprobs", "with --json, report log-probabilities", SWITCH),
    ("top_logprobs", "with --json, also report this many alternatives", WHOLE),
    ("stop", "end the reply before this; repeat for more", _TEXTS),
    ("ignore_eos", "never let the model end the reply", SWITCH),
    ("truncate", "shorten a prompt that is too long", SWITCH),
    ("raw", "continue the prompt as it is, without the template", SWITCH),
    ("add_bos", "start a raw prompt with the BOS token", EITHER),
    ("parse_special", "let a raw prompt spell out control tokens", EITHER),
    ("response_format --schema", "reply with JSON that fits this schema: a file, or JSON", _SCHEMA),
    ("grammar", "follow the GBNF or Lark grammar in this file", {"type": _file, "metavar": "FILE"}),
    ("regex", "make the whole reply match this", {"metavar": "PATTERN"}),
    ("choices --choice", "a reply to pick; repeat for more", _TEXTS),
    ("tools", "a list of tools in OpenAI's form: a file, or JSON", _SCHEMA | {"metavar": "TOOLS"}),
    ("tool_choice", "auto, required, none or a tool's name", {"metavar": "CHOICE"}),
    ("parallel_tool_calls", "allow several calls in one reply", EITHER),
    ("reasoning", "let the model reason before it answers", EITHER),
    ("adapters", 'the scale of each --lora, by its name: {"pirate": 0.5}', _JSON),
    ("chat_template_kwargs", 'variables for the template: {"reasoning_effort": "low"}', _JSON),
]

_LOAD = [
    ("n_ctx -c --ctx-size", "fix the context size (default: grow on demand)", WHOLE),
    ("n_batch -b --batch-size", "the most tokens in one step", WHOLE),
    ("n_threads -t --threads", "the most CPU threads", WHOLE),
    ("adaptive_threads", "use fewer threads while the CPU is busy (default: yes)", EITHER),
    ("n_parallel -np", "the most requests in one batch", WHOLE),
    (
        "n_gpu_layers -ngl --gpu-layers",
        "layers on the GPU; -1 is all (default: as many as fit)",
        WHOLE,
    ),
    ("main_gpu", "the GPU to use with --split-mode 0", WHOLE),
    ("split_mode", "0 one GPU, 1 by layers, 2 by rows, 3 by tensors", WHOLE),
    ("tensor_split", "each GPU's share", {"type": _shares, "metavar": "A,B"}),
    ("cpu_moe", "keep expert weights on the CPU", SWITCH),
    ("cache_type", "f32, f16, bf16, q8_0 or q4_0", {"type": str.lower, "metavar": "TYPE"}),
    ("flash_attn", "use flash attention", EITHER),
    ("kernels", "use inferna's CPU kernels in place of ggml's", EITHER),
    ("use_mmap --mmap", "map the file instead of reading it", EITHER),
    ("template", "a built-in chat template's name, or Jinja source", {}),
    ("speculate", "draft tokens from repeats in the text", EITHER),
    ("draft_model -md", "a smaller model that drafts tokens", {"metavar": "MODEL"}),
    ("lora", "a LoRA adapter in GGUF; repeat for more", FILES),
    ("mmproj", "the projector (default: the one beside the model)", {"metavar": "FILE"}),
    ("image_min_tokens", "enlarge a picture to about this many tokens", WHOLE),
    ("image_max_tokens", "shrink a picture to about this many tokens", WHOLE),
    ("prefix_cache", "reuse the start of earlier prompts", EITHER),
    ("prefix_cache_mb", "MiB for prompts kept outside the context", WHOLE),
]


def add_table(parser: argparse.ArgumentParser, title: str, flags: Table) -> None:
    group = parser.add_argument_group(title)
    for names, summary, settings in flags:
        name, *others = names.split()
        flag = "--" + name.replace("_", "-")
        group.add_argument(*others, flag, dest=name, default=None, help=summary, **settings)


def add_options(parser: argparse.ArgumentParser, only: Collection[str] | None = None) -> None:
    for title, flags in (("generation", _GENERATION), ("loading", _LOAD)):
        add_table(parser, title, [f for f in flags if only is None or f[0].split()[0] in only])


def add_commands(parser: argparse.ArgumentParser, commands: Iterable[Command]) -> None:
    parser.set_defaults(run=lambda _: parser.print_help(), verbose=False)
    group = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary, configure in commands:
        command = group.add_parser(name, help=summary)
        command.description = f"{summary[0].upper()}{summary[1:]}."
        configure(command)
        command.add_argument("-v", "--verbose", action="store_true", help="show the engine's log")


def options(args: argparse.Namespace) -> dict[str, Any]:
    names = LOAD_NAMES | GENERATION_NAMES | {"stop"}
    return {k: v for k, v in vars(args).items() if k in names and v is not None}


def refuse(*faults: tuple[object, str]) -> None:
    """Raises with the reason of the first condition that holds."""
    for refused, reason in faults:
        if refused:
            raise InvalidArgumentError(reason)
