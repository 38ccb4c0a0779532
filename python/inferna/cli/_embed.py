"""`inferna embed`. It imports numpy only when it runs."""

import argparse
import json
import sys

from .. import _native
from .._specs import EMBEDDING
from . import _flags
from ._inputs import read_text

EMBEDDER = _native.default_encoders()[0]


def _embed_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", metavar="MODEL TEXT", nargs="*", help="the model and the texts, by position")
    add("-m", "--model", help=f"a GGUF file, folder or hub id (default: {EMBEDDER})")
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

    model = args.model or (args.words.pop(0) if args.words else EMBEDDER)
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


COMMANDS = [("embed", "print the vectors of texts, or rank texts by meaning", _embed_flags)]
