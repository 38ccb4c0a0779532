"""The flags for load and generation options. Each option's flag is its name with dashes."""

import argparse
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from .. import _native
from .._arguments import GENERATION_NAMES, LOAD_NAMES
from ..errors import InvalidArgumentError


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


_SWITCH: dict[str, Any] = {"action": "store_true"}
_EITHER: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
_WHOLE: dict[str, Any] = {"type": int, "metavar": "N"}
_NUMBER: dict[str, Any] = {"type": float, "metavar": "X"}
_SCHEMA: dict[str, Any] = {"type": _schema, "metavar": "SCHEMA"}
_TEXTS: dict[str, Any] = {"action": "append", "metavar": "TEXT"}
_FILES: dict[str, Any] = {"action": "append", "metavar": "FILE"}
_JSON: dict[str, Any] = {"type": _json, "metavar": "JSON"}

# The option's name and any other flags for it, its help, and the rest of `add_argument`.
_GENERATION = [
    ("max_tokens -n", "the most tokens in a reply (default: until it ends)", _WHOLE),
    ("temperature --temp", "randomness; 0 takes the likeliest token", _NUMBER),
    ("top_k", "keep this many of the likeliest tokens; 0 keeps all", _WHOLE),
    ("top_p", "keep the likeliest tokens up to this probability", _NUMBER),
    ("min_p", "drop tokens below this share of the likeliest", _NUMBER),
    ("typical_p", "keep the most typical tokens up to this probability", _NUMBER),
    ("top_n_sigma", "keep tokens within this many deviations of the best", _NUMBER),
    ("xtc_probability", "the chance that XTC drops the likeliest tokens", _NUMBER),
    ("xtc_threshold", "how likely a token must be for XTC to drop it", _NUMBER),
    ("dry_multiplier", "above 0, discourage making a repeat longer", _NUMBER),
    ("dry_base", "how fast DRY's penalty grows with a repeat", _NUMBER),
    ("dry_allowed_length", "the length of repeat at which DRY starts", _WHOLE),
    ("dry_penalty_last_n", "how far DRY looks back", _WHOLE),
    ("dry_sequence_breakers", "text that ends a repeat; repeat for more", _TEXTS),
    ("repeat_penalty", "above 1, discourage recent tokens", _NUMBER),
    ("repeat_last_n", "how far --repeat-penalty looks back", _WHOLE),
    ("frequency_penalty", "discourage a token for each use in the reply", _NUMBER),
    ("presence_penalty", "discourage a token once it is in the reply", _NUMBER),
    ("mirostat", "use Mirostat 1 or 2", _WHOLE),
    ("mirostat_tau", "the surprise that Mirostat aims for", _NUMBER),
    ("mirostat_eta", "Mirostat's learning rate", _NUMBER),
    ("logit_bias", 'add to logits by token id: {"504": -5}', _JSON),
    ("seed", "seed the sampler; -1 takes fresh entropy", _WHOLE),
    ("reproducible", "make one seed give one text", _SWITCH),
    ("logprobs", "with --json, report log-probabilities", _SWITCH),
    ("top_logprobs", "with --json, also report this many alternatives", _WHOLE),
    ("stop", "end the reply before this; repeat for more", _TEXTS),
    ("ignore_eos", "never let the model end the reply", _SWITCH),
    ("truncate", "shorten a prompt that is too long", _SWITCH),
    ("raw", "continue the prompt as it is, without the template", _SWITCH),
    ("add_bos", "start a raw prompt with the BOS token", _EITHER),
    ("parse_special", "let a raw prompt spell out control tokens", _EITHER),
    ("response_format --schema", "reply with JSON that fits this schema: a file, or JSON", _SCHEMA),
    ("grammar", "follow the GBNF or Lark grammar in this file", {"type": _file, "metavar": "FILE"}),
    ("regex", "make the whole reply match this", {"metavar": "PATTERN"}),
    ("choices --choice", "a reply to pick; repeat for more", _TEXTS),
    ("tools", "a list of tools in OpenAI's form: a file, or JSON", _SCHEMA | {"metavar": "TOOLS"}),
    ("tool_choice", "auto, required, none or a tool's name", {"metavar": "CHOICE"}),
    ("parallel_tool_calls", "allow several calls in one reply", _EITHER),
    ("reasoning", "let the model reason before it answers", _EITHER),
    ("adapters", 'the scale of each --lora, by its name: {"pirate": 0.5}', _JSON),
    ("chat_template_kwargs", 'variables for the template: {"reasoning_effort": "low"}', _JSON),
]

_LOAD = [
    ("n_ctx -c --ctx-size", "fix the context size (default: grow on demand)", _WHOLE),
    ("n_batch -b --batch-size", "the most tokens in one step", _WHOLE),
    ("n_threads -t --threads", "CPU threads", _WHOLE),
    ("n_parallel -np", "the most requests in one batch", _WHOLE),
    ("n_gpu_layers -ngl --gpu-layers", "layers on the GPU; -1 is all", _WHOLE),
    ("main_gpu", "the GPU to use with --split-mode 0", _WHOLE),
    ("split_mode", "0 one GPU, 1 by layers, 2 by rows, 3 by tensors", _WHOLE),
    ("tensor_split", "each GPU's share", {"type": _shares, "metavar": "A,B"}),
    ("cpu_moe", "keep expert weights on the CPU", _SWITCH),
    ("cache_type", "f32, f16, bf16, q8_0 or q4_0", {"type": str.lower, "metavar": "TYPE"}),
    ("flash_attn", "use flash attention", _EITHER),
    ("kernels", "use inferna's CPU kernels in place of ggml's", _EITHER),
    ("use_mmap --mmap", "map the file instead of reading it", _EITHER),
    ("template", "a built-in chat template's name, or Jinja source", {}),
    ("speculate", "draft tokens from repeats in the text", _EITHER),
    ("draft_model -md", "a smaller model that drafts tokens", {"metavar": "MODEL"}),
    ("lora", "a LoRA adapter in GGUF; repeat for more", _FILES),
    ("mmproj", "the projector (default: the one beside the model)", {"metavar": "FILE"}),
    ("image_min_tokens", "enlarge a picture to about this many tokens", _WHOLE),
    ("image_max_tokens", "shrink a picture to about this many tokens", _WHOLE),
    ("prefix_cache", "reuse the start of earlier prompts", _EITHER),
    ("prefix_cache_mb", "MiB for prompts kept outside the context", _WHOLE),
]


def add_options(parser: argparse.ArgumentParser, only: Collection[str] | None = None) -> None:
    for title, flags in (("generation", _GENERATION), ("loading", _LOAD)):
        group = parser.add_argument_group(title)
        for names, summary, settings in flags:
            name, *others = names.split()
            flag = "--" + name.replace("_", "-")
            if only is None or name in only:
                group.add_argument(*others, flag, dest=name, default=None, help=summary, **settings)


def options(args: argparse.Namespace) -> dict[str, Any]:
    names = LOAD_NAMES | GENERATION_NAMES | {"stop"}
    return {k: v for k, v in vars(args).items() if k in names and v is not None}


def refuse(*faults: tuple[object, str]) -> None:
    """Raises with the reason of the first condition that holds."""
    for refused, reason in faults:
        if refused:
            raise InvalidArgumentError(reason)
