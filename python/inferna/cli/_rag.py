"""`inferna rag`. It imports numpy only when it runs."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _arguments, _extras
from .._progress import ProgressBar
from .._specs import EMBEDDING
from ..errors import FileError, InvalidArgumentError
from ..llm import LLM
from ..models import DEFAULT_MODEL
from ..options import CpuOptions
from . import _embed, _flags
from ._inputs import read_text
from ._rag_output import Conversation, print_hits, print_json
from ._terminal import converse

if TYPE_CHECKING:
    from ..rag import RAG

_CPU = CpuOptions.__optional_keys__
# The embedder's other options either are the index's to set, or are in `_CPU`.
_OWN_NAME = ("pooling", "query_prefix", "document_prefix")
_SHARED_NAME = ("devices", "n_batch", "n_gpu_layers")
_FOR_ANSWERS = ("model", "system", "stream", "cite")


def _embedder_flags(parser: argparse.ArgumentParser) -> None:
    specs = [EMBEDDING.specs[name] for name in _OWN_NAME]
    for name in _SHARED_NAME:
        flag = f"--embedding-{name.replace('_', '-')}"
        specs.append(EMBEDDING.specs[name]._replace(name=f"embedding_{name}", flags=[flag]))
    _flags.add_options(parser, "embedding", specs)


def _embedder_options(args: argparse.Namespace) -> dict[str, Any]:
    options = {name: vars(args)[name] for name in (*_OWN_NAME, *_CPU)}
    options |= {name: vars(args)[f"embedding_{name}"] for name in _SHARED_NAME}
    return EMBEDDING.normalize(options)


def _rag_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-m", "--model", help=f"the model that answers (default: {DEFAULT_MODEL})")
    add(
        "-e",
        "--embedding-model",
        default=_embed.EMBEDDER,
        metavar="MODEL",
        help="default: %(default)s",
    )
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
    add("--where", type=_flags._json, metavar="JSON", help='conditions, such as {"page": 3}')
    add("--vector-weight", type=float, metavar="X", help="how much meaning counts (default: 0.7)")
    add("--fts-weight", type=float, metavar="X", help="how much keywords count (default: 0.3)")
    add(
        "--rerank", nargs="?", const=True, metavar="MODEL", help="reorder them with a cross-encoder"
    )
    add(
        "--sources",
        action="store_true",
        help="show the sources' scores and text, not only their names",
    )
    add("--cite", action="store_true", default=None, help="cite the sources by number, as [2]")
    add("--search", action="store_true", help="only print the chunks that are found")
    add("--json", action="store_true", help="print a line of JSON for each question")
    add("--stream", action=argparse.BooleanOptionalAction, help="print text as it comes")
    add("--mcp", action="store_true", help="serve the search as an MCP server, on stdin and stdout")
    _embedder_flags(parser)
    _flags.add_text_options(parser, per_request=False)
    parser.set_defaults(run=_rag)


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


@contextmanager
def _indexed(args: argparse.Namespace, llm: LLM | str = DEFAULT_MODEL) -> Iterator[RAG]:
    from ..rag import RAG, Embedder

    with (
        Embedder(args.embedding_model, **_embedder_options(args)) as embedder,
        RAG(
            embedder,
            llm,
            args.db,
            reranker=args.rerank,
            transcriber=args.transcribe,
            chunk_size=args.chunk_size,
            chunk_overlap=args.chunk_overlap,
            reembed=args.reembed,
            **{name: vars(args)[name] for name in _CPU if vars(args)[name] is not None},
        ) as rag,
    ):
        # A reader of documents may print, and a program would take that for a result.
        with redirect_stdout(sys.stderr):
            _index(rag, args)
        yield rag


def _search_options(args: argparse.Namespace) -> dict[str, Any]:
    """Checked, so that a mistake is found before a long sync."""
    from ..rag._filters import conditions
    from ..rag._hybrid import check_weights

    weights = {k: v for k in ("vector_weight", "fts_weight") if (v := vars(args)[k]) is not None}
    check_weights(**weights)
    conditions(args.where)
    return {"k": args.k, "where": args.where, **weights}


def _refuse_answer_flags(args: argparse.Namespace, options: dict[str, Any], mode: str) -> None:
    given = [name for name in _FOR_ANSWERS if vars(args)[name] is not None]
    given += ["prompt"] * (args.mcp and args.prompt is not None) + ["sources"] * args.sources
    given += [name for name in options if name not in _CPU]
    if given:
        flag = given[0].replace("_", "-")
        hint = f"; the embedder's is --embedding-{flag}" if given[0] in _SHARED_NAME else ""
        raise InvalidArgumentError(f"--{flag}: is for answers, and {mode} only searches{hint}")


def _questions(args: argparse.Namespace) -> list[str] | None:
    """`None` if they are to be typed."""
    if args.prompt is not None:
        _flags.refuse((not args.prompt.strip(), "--prompt: is empty"))
        return [args.prompt]
    if sys.stdin.isatty():
        return None
    return list(filter(None, map(str.strip, read_text("-").splitlines())))


def _typed() -> Iterator[str]:
    print("Type a search on each line. Ctrl-D ends.", file=sys.stderr)
    yield from filter(None, map(str.strip, sys.stdin))


def _serve(args: argparse.Namespace, search: dict[str, Any]) -> None:
    _extras.require("mcp", "mcp", "--mcp")
    from ..rag._mcp import serve

    with _indexed(args) as rag:
        paths = [*args.dir, *args.file] or [args.db]
        serve(rag, [Path(path).expanduser().resolve().name for path in paths], **search)


def _search(args: argparse.Namespace, search: dict[str, Any]) -> None:
    questions = _questions(args)
    with _indexed(args) as rag:
        for number, question in enumerate(_typed() if questions is None else questions):
            hits = rag.retrieve(question, **search)
            if args.json:
                print_json(question, hits)
                continue
            print(end="\n" * bool(number))
            print_hits(dict(enumerate(hits, 1)), quotes=True, otherwise="Nothing was found.")


def _answer(args: argparse.Namespace, search: dict[str, Any], options: dict[str, Any]) -> None:
    model = DEFAULT_MODEL if args.model is None else args.model
    load, per_call = _arguments.split(options)
    questions = _questions(args)
    with ExitStack() as stack:
        # A run with no question only syncs, and needs no model to answer.
        llm = model if questions == [] else stack.enter_context(LLM(model, **load))
        rag = stack.enter_context(_indexed(args, llm))
        if questions is None:
            converse(Conversation(rag, search, per_call, args), model)
        elif questions:
            conversation = Conversation(rag, search, per_call, args)
            for question in questions:
                conversation.answer(question)


def _rag(args: argparse.Namespace) -> None:
    options = _flags.text_options(args)
    EMBEDDING.check(_embedder_options(args))
    _flags.refuse(
        (
            not (args.dir or args.file or args.db),
            "give documents with -d or -f, or an index with --db",
        ),
        (args.allow_empty and not args.dir, "--allow-empty: needs -d"),
        (args.glob and not args.dir, "--glob: needs -d"),
        (args.moved_from and len(args.dir) != 1, "--moved-from: needs one -d"),
        (args.k < 1, "-k: must be at least 1"),
        (args.mcp and args.search, "--search: cannot be used with --mcp"),
        (args.mcp and args.json, "--json: cannot be used with --mcp"),
        (args.json and args.stream, "--stream: cannot be used with --json"),
    )
    for path in [*args.dir, *args.file] or [args.db]:
        if not Path(path).expanduser().exists():
            raise FileError(f"no such file or folder: {path}")
    search = _search_options(args)
    if args.mcp:
        _refuse_answer_flags(args, options, "--mcp")
        _serve(args, search)
    elif args.search:
        _refuse_answer_flags(args, options, "--search")
        _search(args, search)
    else:
        _answer(args, search, options)


COMMANDS = [*_embed.COMMANDS, ("rag", "answer questions from your documents", _rag_flags)]
