"""`inferna batch`."""

import argparse
import sys
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _arguments, _native
from .._progress import ProgressBar, RowCount
from .._rows import JsonLines, Row, Table
from .._specs import TEXT
from .._template import Template
from ..errors import InvalidArgumentError
from ..llm import LLM
from ..models import DEFAULT_MODEL, resolve_model
from . import _flags

if TYPE_CHECKING:
    from .._batch.parquet import ParquetRows

_SUFFIXES = {".jsonl": None, ".ndjson": None, ".json": None, ".csv": ",", ".tsv": "\t"}
# The load options that change what a model writes.
_TELLING = {"template", "lora", "mmproj", "image_min_tokens", "image_max_tokens"}
_TELLING |= {name for name in TEXT.load if name.startswith(("rope_", "yarn_"))}


def _configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="FILE", type=Path, help="a CSV, JSONL or Parquet file")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        required=True,
        help="a CSV, JSONL or Parquet file; one that was begun is resumed",
    )
    parser.add_argument(
        "-m", "--model", default=DEFAULT_MODEL, help="a GGUF file, folder, hub id or short name"
    )
    parser.add_argument(
        "-p",
        "--prompt",
        metavar="TEXT",
        help="the prompt, with fields in braces (default: each row's prompt or messages)",
    )
    parser.add_argument("-s", "--system", metavar="TEXT", help="the system message")
    parser.add_argument(
        "--image", metavar="FIELD", help="the field that holds each row's picture, or its path"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace the output, and start again"
    )
    parser.add_argument(
        "--retry-failed", action="store_true", help="also run the rows that failed before"
    )
    parser.add_argument(
        "--fail-on-error", action="store_true", help="exit with 3 if the output has a failed row"
    )
    parser.add_argument(
        "--ray", metavar="ADDRESS", help="run on the Ray cluster at HOST:PORT, or at auto"
    )
    _flags.add_text_options(parser)
    parser.set_defaults(run=_run)


COMMANDS = [("batch", "answer every row of a CSV, JSONL or Parquet file", _configure)]


def _run(args: argparse.Namespace) -> int:
    import shutil
    import tempfile

    options = _flags.text_options(args)
    if not _is_parquet(args.output) and args.output.suffix.lower() not in _SUFFIXES.keys() - {
        ".json"
    }:
        raise InvalidArgumentError("--output: must end in .csv, .tsv, .jsonl or .parquet")
    if args.output.exists() and args.output.samefile(args.input):
        raise InvalidArgumentError("--output: is the input itself")
    with tempfile.TemporaryDirectory() as folder:
        # A copy, so that the input may be edited while the run goes on.
        copy = Path(folder, "input")
        (shutil.copyfile if _is_parquet(args.input) else _native.decode_file)(args.input, copy)
        failed = _process(args, options, copy)
    return 3 if failed and args.fail_on_error else 0


def _is_parquet(file: Path) -> bool:
    return file.suffix.lower() in (".parquet", ".pq")


def _source(file: Path, copy: Path, needed: set[str]) -> "JsonLines | ParquetRows | Table":
    from .._batch.parquet import ParquetRows

    if _is_parquet(file):
        return ParquetRows(copy, str(file))
    with copy.open(encoding="utf-8") as text:
        by_content = None if text.read(4096).lstrip().startswith("{") else ","
    is_table = _SUFFIXES.get(file.suffix.lower(), by_content) is not None
    return Table(copy, str(file), needed) if is_table else JsonLines(copy, str(file))


def _settings(args: argparse.Namespace, options: dict[str, Any]) -> dict[str, Any]:
    """What a run must share with the one that it resumes."""
    load, per_row = _arguments.split(options)
    _native.check_model_name(args.model, "text")
    settings = {
        "model": _native.fingerprint(resolve_model(args.model)),
        "prompt": args.prompt,
        "system": args.system,
        "image": args.image,
        **per_row,
        **{name: value for name, value in load.items() if name in _TELLING},
    }
    if settings.get("seed") == -1:
        # It is the same run as one with no seed.
        del settings["seed"]
    return settings


def _process(args: argparse.Namespace, options: dict[str, Any], copy: Path) -> int:
    """Returns how many rows of the output have failed."""
    import asyncio

    from .._batch import parquet, remote
    from .._batch.formats import CsvFormat, Format, JsonFormat
    from .._batch.job import Job
    from .._batch.output import Output
    from .._batch.run import answer_all

    load, per_row = _arguments.split(options)
    job = Job(Template(args.prompt, args.system, args.image, args.input.absolute().parent), per_row)
    source = _source(args.input, copy, job.needed)
    has_options = isinstance(source, JsonLines)
    total = 0
    fields = dict[str, None]()
    for row in source:
        total += 1
        fields |= dict.fromkeys(row.fields)
    if not total:
        raise InvalidArgumentError(f"{args.input}: has no rows")
    job.check_fields(fields)
    results = job.name_results(fields, has_options)
    path = args.output
    form: Format = JsonFormat()
    if _is_parquet(path):
        path, form = parquet.journal_of(path, args.overwrite), parquet.JournalFormat()
    elif separator := _SUFFIXES[path.suffix.lower()]:
        if separator == "," and source.separator not in (None, "\t"):
            separator = source.separator
        form = CsvFormat(list(fields), results, separator, isinstance(source, Table))
    if Output.classifies(path, args.overwrite):
        job.classify()
    settings = _settings(args, options)
    with ExitStack() as stack:
        if args.ray:
            remote.connect(args.ray)
        else:
            llm = stack.enter_context(LLM(args.model, **load))
            job.check_model(llm)
        # These run once the journal is closed, also after an interruption.
        afterwards = stack.enter_context(ExitStack())
        output = stack.enter_context(
            Output(path, form, settings, args.overwrite, job.later_results())
        )
        rows = iter(source)
        resumed = output.resume(rows)
        if _is_parquet(args.output):
            afterwards.callback(parquet.write, args.output, source, path, list(fields), results)
        again = output.failed if args.retry_failed else {}
        bar = stack.enter_context(ProgressBar())
        failed = len(output.failed) - len(again)
        count = RowCount(bar, total, resumed - len(again), failed, logs=True)
        rows = chain(again.values(), rows)
        places = iter(again)

        def on_result(row: Row, found: dict[str, Any]) -> None:
            if (place := next(places, None)) is None:
                output.add(row, found)
            else:
                output.replace(place, row, found)
            count.add(failed=found[results[-1]] is not None)

        if args.ray:
            model = _arguments.anchored(args.model), settings["model"]
            remote.answer_remotely(remote.Work(*model, load, job, has_options), rows, on_result)
        else:
            asyncio.run(answer_all(llm, job, rows, has_options, on_result))
    print(f"{count.summary()}: {args.output}", file=sys.stderr)
    return count.failed
