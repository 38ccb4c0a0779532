"""`inferna embed` and `inferna rag`. They import numpy only when they run."""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _arguments, _extras, _native
from .._progress import ProgressBar
from .._specs import EMBEDDING
from ..errors import FileError, InvalidArgumentError
from ..llm import LLM
from ..models import DEFAULT_MODEL
from ..options import CpuOptions
from . import _flags
from ._inputs import read_text
from ._session import Session
from ._terminal import converse

if TYPE_CHECKING:
    from ..rag import RAG

_EMBEDDER = _native.default_encoders()[0]
_CPU = CpuOptions.__optional_keys__


def _embed_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", metavar="MODEL TEXT", nargs="*", help="the model and the texts, by position")
    add("-m", "--model", help=f"a GGUF file, folder or hub id (default: {_EMBEDDER})")
    add("-t", "--text", action="append", default=[], help="a text; repeat for more")
    add("-f", "--file", help="a file with a text on each line; - is stdin, the default")
    add("--dim", action="store_true", help="print only the length of the vectors")
    add("--similarity", metavar="QUERY", help="rank the texts by their cosine with this")
    add(
        "--threshold", type=float, metavar="X", help="with --similarity, leave out what scores less"
    )
    _flags.add_options(parser, "embedding", EMBEDDING.call.values())
    _flags.add_options(parser, "loading", EMBEDDING.load.values())
    parser.set_defaults(run=_embed)


def _embed(args: argparse.Namespace) -> None:
    from ..rag import Embedder

    model = args.model or (args.words.pop(0) if args.words else _EMBEDDER)
    texts = [*args.words, *args.text]
    ranks = args.similarity is not None
    _flags.refuse(
        (args.threshold is not None and not ranks, "--threshold: needs --similarity"),
        (
            ranks and (args.kind or args.normalize is False),
            "--similarity: sets --kind and --normalize itself",
        ),
        (args.dim and (texts or args.file or ranks), "--dim: takes no texts"),
        (
            not (args.dim or texts or args.file) and sys.stdin.isatty(),
            "give -t TEXT, -f FILE or stdin",
        ),
    )
    if args.file or not (texts or args.dim):
        texts += filter(None, map(str.strip, read_text(args.file or "-").splitlines()))
    _flags.refuse((not (texts or args.dim), "there is no text to embed"))
    with Embedder(model, **_flags.given(args, EMBEDDING.specs)) as embedder:
        if args.dim:
            print(embedder.dimension)
        elif ranks:
            scores = embedder.embed_batch(texts, kind="document") @ embedder.embed(
                args.similarity, kind="query"
            )
            for score, text in sorted(zip(scores, texts, strict=True), key=lambda pair: -pair[0]):
                if args.threshold is None or score >= args.threshold:
                    print(f"{score:.4f}\t{text}")
        else:
            for vector in embedder.embed_batch(texts):
                print(json.dumps(vector.astype(float).round(7).tolist()))


def _rag_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-m", "--model", help=f"the model that answers (default: {DEFAULT_MODEL})")
    add("-e", "--embedding-model", default=_EMBEDDER, metavar="MODEL", help="default: %(default)s")
    add(
        "-d",
        "--dir",
        action="append",
        default=[],
        help="a folder to index, or with --db to sync; repeat for more",
    )
    add("-f", "--file", action="append", default=[], help="a file to index; repeat for more")
    add("--glob", help="the files of -d to take, such as **/*.md")
    add("--allow-empty", action="store_true", help="let a folder with no files lose its chunks")
    add("--moved-from", metavar="DIR", help="where the folder of -d was, if that is not found")
    add("--transcribe", nargs="?", const=True, metavar="MODEL", help="also index recordings")
    add("--db", metavar="FILE", help="keep the index in this SQLite file")
    add("--reembed", action="store_true", help="embed the index again, if another model made it")
    add("--chunk-size", type=int, metavar="N", help="the most tokens in a chunk (default: 200)")
    add(
        "--chunk-overlap",
        type=int,
        default=0,
        metavar="N",
        help="tokens that neighbouring chunks may share",
    )
    add(
        "-p",
        "--prompt",
        metavar="TEXT",
        help="the question (default: a conversation, or each line of stdin)",
    )
    add("-s", "--system", metavar="TEXT", help="the system message")
    add(
        "-k",
        type=int,
        default=5,
        metavar="N",
        help="how many chunks to find (default: %(default)s)",
    )
    add(
        "--rerank", nargs="?", const=True, metavar="MODEL", help="reorder them with a cross-encoder"
    )
    add(
        "--sources",
        action="store_true",
        help="show the sources' scores and text, not only their names",
    )
    add("--stream", action=argparse.BooleanOptionalAction, help="print text as it comes")
    add("--mcp", action="store_true", help="serve the search as an MCP server, on stdin and stdout")
    _flags.add_text_options(parser, per_request=False)
    parser.set_defaults(run=_rag)


class _Conversation(Session):
    def __init__(self, rag: RAG, options: dict[str, Any], args: argparse.Namespace) -> None:
        output = "whole" if args.stream is False else "stream"
        super().__init__(rag.llm, options, args.system, output)
        self._rag = rag
        self._k = args.k
        self._quotes = args.sources

    def attach(self, *parts: dict[str, str]) -> None:
        raise InvalidArgumentError("questions about documents take no pictures or recordings")

    def _add(self, turn: dict[str, Any]) -> None:
        from ..rag._prompt import label

        text = turn["content"]
        if isinstance(text, list):
            text = "\n".join(part.get("text", "") for part in text)
        messages, sources, _ = self._rag._prepare(
            text, {"k": self._k, "history": self.turns, "system": self.system, **self.options}
        )
        self.turns += [{"role": "user", "content": text}, self._answer(messages).message]
        print("\nSources:")
        for number, hit in enumerate(sources, 1):
            quote = f" ({hit.score:.2f})\n    {' '.join(hit.text.split())}" if self._quotes else ""
            print(f"[{number}] {label(hit, whole_path=True)}{quote}", flush=True)


def _index(rag: RAG, args: argparse.Namespace) -> None:
    for folder in args.dir:
        with ProgressBar() as bar:
            report = rag.sync(
                folder,
                args.glob or "**/*",
                on_progress=lambda done, total, file: bar.show(
                    f"Indexing {done} of {total}: {file}"
                ),
                allow_empty=args.allow_empty,
                moved_from=args.moved_from,
            )
        for file, reason in report.skipped.items():
            print(f"skipped {file}: {reason}", file=sys.stderr)
        print(f"{folder}: {report}", file=sys.stderr)
    rag.add_documents(args.file)
    is_empty = len(rag.store) == 0 and not args.allow_empty
    _flags.refuse((is_empty, "the index is empty: there is no text to answer from"))


def _open(args: argparse.Namespace, llm: LLM | str, load: dict[str, Any]) -> RAG:
    from ..rag import RAG

    return RAG(
        args.embedding_model,
        llm,
        args.db,
        reranker=args.rerank,
        transcriber=args.transcribe,
        chunk_size=args.chunk_size,
        chunk_overlap=args.chunk_overlap,
        reembed=args.reembed,
        **{name: value for name, value in load.items() if name in _CPU},
    )


def _serve_search(args: argparse.Namespace, options: dict[str, Any]) -> None:
    given = [
        name for name in ("model", "prompt", "system", "stream") if vars(args)[name] is not None
    ]
    given += ["sources"] * args.sources + [name for name in options if name not in _CPU]
    if given:
        raise InvalidArgumentError(
            f"--{given[0].replace('_', '-')}: is for answers, and --mcp only searches"
        )
    _extras.require("mcp", "mcp", "--mcp")
    from ..rag._mcp import serve

    with _open(args, DEFAULT_MODEL, options) as rag:
        # A reader of documents may print, and the client would take that for a message.
        with redirect_stdout(sys.stderr):
            _index(rag, args)
        paths = [*args.dir, *args.file] or [args.db]
        serve(rag, args.k, [Path(path).expanduser().resolve().name for path in paths])


def _rag(args: argparse.Namespace) -> None:
    options = _flags.text_options(args)
    _flags.refuse(
        (
            not (args.dir or args.file or args.db),
            "give documents with -d or -f, or an index with --db",
        ),
        (args.allow_empty and not args.dir, "--allow-empty: needs -d"),
        (args.glob and not args.dir, "--glob: needs -d"),
        (args.moved_from and len(args.dir) != 1, "--moved-from: needs one -d"),
        (args.k < 1, "-k: must be at least 1"),
    )
    for path in [*args.dir, *args.file] or [args.db]:
        if not Path(path).expanduser().exists():
            raise FileError(f"no such file or folder: {path}")
    if args.mcp:
        _serve_search(args, options)
        return
    model = DEFAULT_MODEL if args.model is None else args.model
    load, per_call = _arguments.split(options)
    with ExitStack() as stack:
        questions = [args.prompt] if args.prompt is not None else None
        if questions is None and not sys.stdin.isatty():
            questions = list(filter(None, map(str.strip, read_text("-").splitlines())))
        # A run with no question only syncs, and needs no model to answer.
        llm = model if questions == [] else stack.enter_context(LLM(model, **load))
        rag = stack.enter_context(_open(args, llm, load))
        _index(rag, args)
        if questions is None:
            converse(_Conversation(rag, per_call, args), model)
        elif questions:
            conversation = _Conversation(rag, per_call, args)
            for question in questions:
                conversation.answer(question)


COMMANDS = [
    ("embed", "print the vectors of texts, or rank texts by meaning", _embed_flags),
    ("rag", "answer questions from your documents", _rag_flags),
]
