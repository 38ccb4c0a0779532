"""`inferna completion`. For each Tab, the shell runs `inferna`, and argcomplete answers."""

import argparse
import glob
import json
import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from .. import _native, models
from .._specs import EMBEDDING, IMAGE, SPEECH, TEXT
from ._parsing import Parser

# The kind of model that a command takes. The others take any.
_KINDS = dict.fromkeys(["gen", "chat", "run", "batch", "rag", "bench", "memory"], "text")
_KINDS |= {"embed": "embedding", "transcribe": "transcription", "tts": "voice", "sd": "image"}
_OTHER_MODELS = {"embedding_model": "embedding", "rerank": "reranking", "draft_model": "text"}
_MODEL_FILES = ("/", ".gguf", ".bin", ".safetensors", ".ckpt", ".pth", ".onnx")
_WORDS = {
    name: spec.value_type["of"]
    for options in (TEXT, EMBEDDING, SPEECH, IMAGE)
    for name, spec in options.specs.items()
    if spec.value_type["kind"] == "word"
}


def _print_script(args: argparse.Namespace) -> None:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["inferna"], use_defaults=False, shell=args.shell))


def _configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"], help="your shell")
    parser.set_defaults(run=_print_script)


COMMANDS = [("completion", "print the script that makes Tab work in a shell", _configure)]


def answer(parser: Parser) -> None:
    """Gives the shell its completions, and exits."""
    from argcomplete.finders import CompletionFinder

    _prepare(parser, parser)
    CompletionFinder()(parser, always_complete_options=False)


def _prepare(root: Parser, parser: Parser) -> None:
    command = [*parser.prog.split(), ""][1]
    for action in parser._actions:
        shown = str(action.metavar or action.dest).upper()
        completer: object
        if action.dest in _OTHER_MODELS:
            completer = partial(_models, command, _OTHER_MODELS[action.dest])
        elif shown.startswith("MODEL"):
            completer = partial(_models, command, _KINDS.get(command))
        elif shown.startswith(("FILE", "PATH", "DIR")) or action.dest == "models_dir":
            completer = _files
        elif action.dest in _WORDS:
            completer = partial(_words, _WORDS[action.dest])
        elif action.dest == "topic":
            completer = partial(_topics, root)
        elif action.choices:
            continue
        else:
            completer = partial(_words, [])
        vars(action)["completer"] = completer
    for inner in parser.commands.values():
        _prepare(root, inner)


def _words(words: list[str], **_: object) -> list[str]:
    return words


def _topics(root: Parser, parsed_args: argparse.Namespace, **_: object) -> Iterable[str]:
    for name in parsed_args.topic or ():
        root = root.commands.get(name, root)
    return list(root.commands)


def _files(prefix: str, **_: object) -> list[str]:
    start = os.path.expanduser(prefix)  # noqa: PTH111
    found = glob.glob(glob.escape(start) + "*")  # noqa: PTH207
    return [prefix + path[len(start) :] + "/" * Path(path).is_dir() for path in found]


def _models(
    command: str,
    kind: str | None,
    prefix: str,
    action: argparse.Action,
    parsed_args: argparse.Namespace,
    **_: object,
) -> list[str]:
    given = vars(parsed_args)
    if not action.option_strings and (given.get("model") or given.get("words")):
        return []
    cached = models.list_cached_models()
    short = dict(json.loads(_native.short_name_kinds()))
    if command == "rm":
        here = {model["name"].rpartition(":")[0] for model in cached}
        ours = [name for name, repo in models.short_names().items() if repo in here]
        return [*ours, *(model["name"] for model in cached)]
    names = [name for name, its_kind in short.items() if kind in (None, its_kind)]
    names += [
        model["name"]
        for model in [*cached, *models.list_external_models()]
        if model["name"].startswith(prefix) and kind in (None, _kind(model))
    ]
    return [*names, *(file for file in _files(prefix) if file.lower().endswith(_MODEL_FILES))]


def _kind(model: models.CachedModel) -> str | None:
    """Judged by the keys before the vocabulary, since a whole header takes too long for a Tab."""
    try:
        with Path(model["path"]).open("rb") as file:
            start = file.read(1 << 14)
    except OSError:
        return None
    if not start.startswith(b"GGUF"):
        return "transcription"
    # A key is followed by four bytes of type, and then its value.
    if re.search(rb"\.pooling_type\x04\0{3}\x04", start) or "rerank" in model["name"].lower():
        return "reranking"
    if re.search(rb"\.pooling_type\x04\0{3}[\x01-\x03]|\.attention\.causal\x07\0{4}", start):
        return "embedding"
    if b"tts.block_count" in start:
        return "voice"
    return "text" if b".block_count" in start else "image"
