"""`inferna batch`."""

import argparse
import sys
import time
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

from .. import _arguments, _native
from .._cluster import shared_name
from .._progress import ProgressBar
from .._specs import TEXT
from ..errors import InvalidArgumentError
from ..llm import LLM
from ..models import DEFAULT_MODEL, resolve_model
from . import _flags

_SUFFIXES = {".jsonl": None, ".ndjson": None, ".json": None, ".csv": ",", ".tsv": "\t"}
# The load options that change what a model writes.
_TELLING = {"template", "lora", "mmproj", "image_min_tokens", "image_max_tokens"}
_TELLING |= {name for name in TEXT.load if name.startswith(("rope_", "yarn_"))}


def _configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="FILE", type=Path, help="a CSV or JSONL file")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        required=True,
        help="a CSV or JSONL file; one that was begun is resumed",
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


COMMANDS = [("batch", "answer every row of a CSV or JSONL file", _configure)]


def _run(args: argparse.Namespace) -> int:
    import tempfile

    options = _flags.text_options(args)
    if args.output.suffix.lower() not in _SUFFIXES.keys() - {".json"}:
        raise InvalidArgumentError("--output: must end in .csv, .tsv or .jsonl")
    if args.output.exists() and args.output.samefile(args.input):
        raise InvalidArgumentError("--output: is the input itself")
    with tempfile.TemporaryDirectory() as folder:
        # A copy, so that the input may be edited while the run goes on.
        text = Path(folder, "input")
        _native.decode_file(args.input, text)
        failed = _process(args, options, text)
    return 3 if failed and args.fail_on_error else 0


def _process(args: argparse.Namespace, options: dict[str, Any], text: Path) -> int:
    """Returns how many rows of the output have failed."""
    import asyncio

    from .._batch import remote
    from .._batch.formats import CsvFormat, JsonFormat
    from .._batch.job import Job
    from .._batch.output import Output
    from .._batch.run import answer_all
    from .._rows import JsonLines, Row, Table

    load, per_row = _arguments.split(options)
    job = Job(args.prompt, args.system, per_row)
    name = str(args.input)
    with text.open(encoding="utf-8") as file:
        by_content = None if file.read(4096).lstrip().startswith("{") else ","
    is_table = _SUFFIXES.get(args.input.suffix.lower(), by_content) is not None
    source = Table(text, name, job.needed) if is_table else JsonLines(text, name)
    total = 0
    fields = dict[str, None]()
    for row in source:
        total += 1
        fields |= dict.fromkeys(row.fields)
    if not total:
        raise InvalidArgumentError(f"{name}: has no rows")
    job.check_fields(fields)
    results = job.name_results(fields, not is_table)
    separator = _SUFFIXES[args.output.suffix.lower()]
    if separator == "," and source.separator not in (None, "\t"):
        separator = source.separator
    form = CsvFormat(list(fields), results, separator, is_table) if separator else JsonFormat()
    settings = {
        "model": _native.fingerprint(resolve_model(args.model)),
        "prompt": args.prompt,
        "system": args.system,
        **per_row,
        **{name: value for name, value in load.items() if name in _TELLING},
    }
    if settings.get("seed") == -1:
        # It is the same run as one with no seed.
        del settings["seed"]
    with ExitStack() as stack:
        if args.ray:
            remote.connect(args.ray)
        else:
            llm = stack.enter_context(LLM(args.model, **load))
            # A schema that cannot be enforced is the command's fault, and not each row's.
            llm("?", stream=True, **per_row).close()
        output = stack.enter_context(
            Output(args.output, form, settings, args.overwrite, job.later_results())
        )
        rows = iter(source)
        resumed = output.resume(rows)
        again = output.failed if args.retry_failed else {}
        bar = stack.enter_context(ProgressBar())
        failed = len(output.failed) - len(again)
        progress = _Progress(bar, resumed - len(again), total, failed)
        rows = chain(again.values(), rows)
        places = iter(again)

        def on_result(row: Row, found: dict[str, Any]) -> None:
            if (place := next(places, None)) is None:
                output.add(row, found)
            else:
                output.replace(place, row, found)
            progress.count(failed=found[results[-1]] is not None)

        if args.ray:
            model = shared_name(args.model), settings["model"]
            work = remote.Work(*model, load, per_row, job, not is_table)
            remote.answer_remotely(work, rows, on_result)
        else:
            asyncio.run(answer_all(llm, job, rows, not is_table, on_result))
    print(f"{progress.summary()}: {args.output}", file=sys.stderr)
    return progress.failed


class _Progress:
    """A line that is drawn over on a terminal, and otherwise one now and then for the log."""

    def __init__(self, bar: ProgressBar, done: int, total: int, failed: int) -> None:
        self._bar, self._resumed, self._done, self._total = bar, done, done, total
        self.failed = failed
        self._started = self._logged = time.monotonic()

    def count(self, failed: bool) -> None:
        self._done += 1
        self.failed += failed
        now = time.monotonic()
        rate = (self._done - self._resumed) / max(now - self._started, 1e-9)
        minutes = round((self._total - self._done) / rate / 60)
        line = f"{self.summary()}, {rate:.1f} a second, {minutes // 60}:{minutes % 60:02} h left"
        if not self._bar.show(line) and now - self._logged > 30:
            self._logged = now
            print(line, file=sys.stderr)

    def summary(self) -> str:
        earlier = f" ({self._resumed} from an earlier run)" if self._resumed else ""
        return f"{self._done} of {self._total} rows{earlier}, {self.failed} failed"
