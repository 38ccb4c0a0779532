"""`inferna transcribe` and `inferna tts`."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from .. import _native, tts, whisper
from .._files import unused, write_text
from .._progress import ProgressBar
from .._specs import SPEECH
from ..errors import FileError, InfernaError, InvalidArgumentError
from ..whisper._input import Source
from ..whisper._results import FORMATS, written
from . import _flags
from ._inputs import read_text


def _transcribe_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("more", metavar="FILE", nargs="*", help="recordings, as with -f")
    add(
        "-f",
        "--file",
        nargs="+",
        action="extend",
        default=[],
        help="recordings; - follows a live stream on stdin",
    )
    add(
        "-m",
        "--model",
        default=whisper.DEFAULT_MODEL,
        help="a whisper.cpp file, folder, hub id or short name (default: %(default)s)",
    )
    add(
        "-o",
        "--output",
        type=Path,
        metavar="PATH",
        help="a file, or a folder for a file for each recording (default: stdout)",
    )
    add("--format", choices=FORMATS, type=str.lower, help="default: by the name of -o, or txt")
    add(
        "--sample-rate",
        type=int,
        metavar="HZ",
        help="stdin is 16-bit mono samples at this rate, with no header",
    )
    _flags.add_options(parser, "transcription", SPEECH.call.values())
    _flags.add_options(parser, "loading", SPEECH.load.values())
    parser.set_defaults(run=_transcribe)


def _targets(
    files: list[str], output: Path | None, kind: str, in_folder: bool
) -> list[Path | None]:
    if output is None or not in_folder:
        targets = [output] * len(files)
    else:
        targets = [
            output / f"{Path(file).stem if file != '-' else 'stdin'}.{kind}" for file in files
        ]
    counts = Counter(targets)
    for file, target in zip(files, targets, strict=True):
        if target is not None and counts[target] > 1:
            raise InvalidArgumentError(f"--output: two recordings would both go to {target}")
        if target is not None and target.exists() and Path(file).exists() and target.samefile(file):
            raise InvalidArgumentError("--output: is the recording itself")
    return targets


def _transcribe(args: argparse.Namespace) -> None:
    files = [*args.file, *args.more]
    options = _flags.given(args, SPEECH.specs)
    SPEECH.check(options)
    named = args.output.suffix.lower()[1:] if args.output else ""
    kind = args.format or (named if named in FORMATS else "txt")
    in_folder = args.output is not None and (args.output.is_dir() or (len(files) > 1 and not named))
    _flags.refuse(
        (not files, "give a recording with -f FILE, or -f - for stdin"),
        (files.count("-") > 1, "-f: stdin can be read only once"),
        (args.sample_rate is not None and files != ["-"], "--sample-rate: is only for -f -"),
        (args.word_timestamps and kind != "json", "--word-timestamps: needs --format json"),
        (
            len(files) > 1 and not args.output and kind in ("srt", "vtt"),
            "-o: name a folder for the subtitles",
        ),
    )
    jobs = list(zip(files, _targets(files, args.output, kind, in_folder), strict=True))
    if len(files) == 1 and files != ["-"]:
        Source.of(files[0], None)
    failures = 0
    with whisper.Transcriber(args.model, **options) as transcriber:
        for file, target in jobs:
            try:
                source = Source(None, args.sample_rate) if file == "-" else Source.of(file, None)
                with unused(target) if target and in_folder else nullcontext(target) as path:
                    label = file if len(files) > 1 else None
                    _transcribe_one(transcriber, source, label, path, kind)
                if path != target:
                    print(f"{target} exists, so {file} went to {path}", file=sys.stderr)
            except (InvalidArgumentError, FileError) as error:
                if len(files) == 1:
                    raise
                failures += 1
                print(f"inferna: {error}", file=sys.stderr)
    if failures:
        raise InfernaError(f"{failures} of {len(files)} recordings could not be transcribed")


def _transcribe_one(
    transcriber: whisper.Transcriber, source: Any, label: str | None, target: Path | None, kind: str
) -> None:
    """`label` tells this recording from others on stdout."""
    with ProgressBar() as bar:

        def on_progress(done: float, total: float | None) -> None:
            # Text that appears on the terminal is progress enough.
            if target is not None or kind == "json" or not sys.stdout.isatty():
                share = f"{done / total:.0%}" if total else f"{done:.0f} s"
                bar.show(f"Transcribing {label + ' ' if label else ''}{share}")

        def pieces() -> Generator[str, None, None]:
            with transcriber.transcribe(source, stream=True, on_progress=on_progress) as segments:
                if kind == "json":
                    fields = ({"file": label} if label else {}) | segments.result().to_dict()
                    yield json.dumps(fields, ensure_ascii=False) + "\n"
                else:
                    yield from written(segments, kind)

        with closing(pieces()) as text:
            if target is None:
                print(f"# {label}\n" if label and kind == "txt" else "", end="")
                for piece in text:
                    print(piece, end="", flush=True)
            else:
                _write(target, text, as_it_comes=source.data is None)


def _write(target: Path, pieces: Iterator[str], as_it_comes: bool) -> None:
    """Live audio cannot be heard again, so its text is kept however the run ends."""
    start = next(pieces, "") if as_it_comes else "".join(pieces)
    target.parent.mkdir(parents=True, exist_ok=True)
    write_text(target, start)
    if as_it_comes:
        with target.open("a", encoding="utf-8", buffering=1) as file:
            file.writelines(pieces)


def _tts_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-p", "--prompt", metavar="TEXT", help="the text to speak (default: stdin)")
    add("-f", "--file", help="read the text from this file or document")
    add(
        "-m",
        "--model",
        default=tts.DEFAULT_VOICE,
        help="a Piper voice or a GGUF model (default: %(default)s)",
    )
    add("-mv", "--vocoder", metavar="FILE", help="a GGUF model's projector")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="a WAV file (default: output.wav, numbered if that exists)",
    )
    add(
        "--speaker",
        help="one of a Piper voice's speakers, or a recording for a GGUF model to imitate",
    )
    add("--speed", type=float, metavar="X", help="for a Piper voice, from 0.25 to 4")
    add("-l", "--language", help="for a GGUF model that has several")
    add("--seed", type=int, metavar="N", help="for a GGUF model")
    _flags.add_options(parser, "loading", SPEECH.load.values())
    parser.set_defaults(run=_tts)


def _tts(args: argparse.Namespace) -> None:
    if args.prompt is not None and args.file is not None:
        raise InvalidArgumentError("--file: cannot be used with -p")
    if args.prompt is None and args.file is None and (sys.stdin is None or sys.stdin.isatty()):
        raise InvalidArgumentError("text: give -p TEXT, -f FILE or stdin")
    text = read_text(args.file or "-") if args.prompt is None else args.prompt
    total = len(_native.sentences(text))
    load = _flags.given(args, SPEECH.load)
    with tts.Voice(args.model, args.vocoder, args.speaker, **load) as voice, ProgressBar() as bar:
        spoken = voice.speak(
            text, stream=True, speed=args.speed, language=args.language, seed=args.seed
        )

        def counted() -> Iterator[tts.Audio]:
            for done, sentence in enumerate(spoken, 1):
                bar.show(f"Spoke {done} of {total} sentences")
                yield sentence

        with nullcontext(args.output) if args.output else unused(Path("output.wav")) as path:
            tts._save(path, counted())
    print(path)


COMMANDS = [
    ("transcribe", "write down what is said in recordings", _transcribe_flags),
    ("tts", "speak a text into a WAV file", _tts_flags),
]
