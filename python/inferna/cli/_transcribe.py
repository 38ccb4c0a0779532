"""`inferna transcribe`."""

import argparse
import json
import signal
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import _native, whisper
from .._files import unused, write_text
from .._progress import ProgressBar
from .._specs import SPEECH, SUBTITLE
from ..errors import FileError, InfernaError, InvalidArgumentError
from ..whisper._input import Source
from ..whisper._results import FORMATS, SUBTITLES, spoken
from ..whisper._speakers import turns
from . import _flags

# A recording's segments as they are found, and then its transcript.
_Heard = Generator[whisper.Segment | whisper.Transcript, None, None]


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
        "--mic",
        nargs="?",
        const="",
        metavar="NAME",
        help="listen to the microphone, or to the input with this in its name, until Ctrl-C",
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
    add("--speakers", type=Path, metavar="FILE", help="label speakers with turns in RTTM or JSON")
    add(
        "--sample-rate",
        type=int,
        metavar="HZ",
        help="stdin is 16-bit mono samples at this rate, with no header",
    )
    add(
        "--provisional",
        action=argparse.BooleanOptionalAction,
        help="show guesses at live speech on stderr (default: if that is a terminal)",
    )
    others = [spec for spec in SPEECH.call.values() if spec.name != "provisional"]
    _flags.add_options(parser, "transcription", others)
    _flags.add_options(parser, "subtitles", SUBTITLE.values())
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


@dataclass
class _Job:
    """One recording, and how its text is written."""

    kind: str
    limits: dict[str, Any]
    speakers: _native.Turns | None
    label: str | None
    """Tells this recording from others on stdout."""
    is_live: bool
    bar: ProgressBar

    def pieces(self, heard: _Heard) -> Iterator[str]:
        writer = _native.SubtitleWriter(self.kind, self.limits) if self.kind in SUBTITLES else None
        for item in heard:
            if isinstance(item, whisper.Transcript):
                yield writer.flush(item.duration) if writer else self._ending(item)
            elif item.provisional:
                self._guess(item.text)
            elif self.kind != "json":
                for part in item._labelled(self.speakers) if self.speakers else [item]:
                    if writer:
                        cues = writer.push(part._to_data())
                        yield cues + writer.flush(part.end) if self.is_live else cues
                    else:
                        yield f"{spoken(part)}\n"

    def _ending(self, whole: whisper.Transcript) -> str:
        if self.kind != "json":
            return ""
        fields = (whole._labelled(self.speakers) if self.speakers else whole).to_dict()
        named = {"file": self.label} if self.label else {}
        return json.dumps(named | fields, ensure_ascii=False) + "\n"

    def _guess(self, text: str) -> None:
        if not self.bar.show_end(text and f"… {text}") and text:
            print(f"… {text}", file=sys.stderr, flush=True)

    def write(self, heard: _Heard, target: Path | None) -> None:
        with closing(heard):
            pieces = filter(None, self.pieces(heard))
            if target is None:
                print(f"# {self.label}\n" if self.label and self.kind == "txt" else "", end="")
                for piece in pieces:
                    self.bar.erase()
                    print(piece, end="", flush=True)
                return
            # Live audio cannot be heard again, so its text is kept however the run ends.
            start = next(pieces, "") if self.is_live else "".join(pieces)
            target.parent.mkdir(parents=True, exist_ok=True)
            write_text(target, start)
            if self.is_live:
                with target.open("a", encoding="utf-8", buffering=1) as file:
                    file.writelines(pieces)


def _from_recording(transcriber: whisper.Transcriber, source: Any, on_progress: Any) -> _Heard:
    with transcriber.transcribe(source, stream=True, on_progress=on_progress) as segments:
        yield from segments
        yield segments.result()


def _from_microphone(transcriber: whisper.Transcriber, name: str) -> _Heard:
    live, failure = transcriber.live(whisper.Microphone.sample_rate), None
    with whisper.Microphone(name) as microphone:
        print("Listening. Press Ctrl-C to finish.", file=sys.stderr, flush=True)
        # The first Ctrl-C ends the recording, so that its last words are still written.
        usual = signal.signal(signal.SIGINT, lambda *_: microphone.close())
        try:
            for samples in microphone:
                yield from live.push(samples)
        except FileError as error:
            failure = error
        finally:
            signal.signal(signal.SIGINT, usual)
    yield from live.finish()
    if live.transcript is not None:
        yield live.transcript
    if failure is not None:
        raise failure


def _check(args: argparse.Namespace, files: list[str], kind: str, limits: dict[str, Any]) -> None:
    listens = args.mic is not None
    _flags.refuse(
        (not files and not listens, "give a recording with -f FILE, -f - for stdin, or --mic"),
        (files and listens, "--mic: cannot be used with a recording"),
        (listens and args.by_channel, "--by-channel: the microphone is read as one channel"),
        (listens and args.speakers, "--speakers: is for a recording"),
        (files.count("-") > 1, "-f: stdin can be read only once"),
        (args.sample_rate is not None and files != ["-"], "--sample-rate: is only for -f -"),
        (args.provisional and files not in ([], ["-"]), "--provisional: is for --mic and -f -"),
        (args.word_timestamps and kind != "json", "--word-timestamps: needs --format json"),
        (args.speakers and args.by_channel, "--speakers: cannot be used with --by-channel"),
        (
            limits and kind not in SUBTITLES,
            f"--{next(iter(limits), '').replace('_', '-')}: needs --format srt or vtt",
        ),
        (
            len(files) > 1 and not args.output and kind in SUBTITLES,
            "-o: name a folder for the subtitles",
        ),
    )
    # Each of these is refused before any model is downloaded.
    _native.SubtitleWriter("srt", limits)
    if listens:
        whisper.Microphone(args.mic).close()
    elif len(files) == 1 and files != ["-"]:
        Source.of(files[0], None)


def _transcribe(args: argparse.Namespace) -> None:
    files = [*args.file, *args.more]
    options, limits = _flags.given(args, SPEECH.specs), _flags.given(args, SUBTITLE)
    SPEECH.check(options)
    named = args.output.suffix.lower()[1:] if args.output else ""
    kind = args.format or (named if named in FORMATS else "txt")
    _check(args, files, kind, limits)
    # One recording's turns are read before any model is downloaded.
    only_turns = turns(args.speakers, files[0]) if args.speakers and len(files) == 1 else None
    if files in ([], ["-"]) and not args.by_channel:
        options.setdefault("provisional", sys.stderr.isatty())
    in_folder = args.output is not None and (args.output.is_dir() or (len(files) > 1 and not named))
    names = files or ["microphone"]
    targets = _targets(names, args.output, kind, in_folder)

    def run(file: str, target: Path | None, bar: ProgressBar) -> None:
        label = file if len(files) > 1 else None
        speakers = (
            turns(args.speakers, file, strict=True) if args.speakers and label else only_turns
        )

        def on_progress(done: float, total: float | None) -> None:
            # Text that appears on the terminal is progress enough.
            is_shown = target is None and kind != "json" and sys.stdout.isatty()
            if not is_shown and not options.get("provisional"):
                share = f"{done / total:.0%}" if total else f"{done:.0f} s"
                bar.show(f"Transcribing {label + ' ' if label else ''}{share}")

        if files:
            source = Source(None, args.sample_rate) if file == "-" else Source.of(file, None)
            heard = _from_recording(transcriber, source, on_progress)
        else:
            heard = _from_microphone(transcriber, args.mic)
        with unused(target) if target and in_folder else nullcontext(target) as path:
            _Job(kind, limits, speakers, label, file == "-" or not files, bar).write(heard, path)
        if path != target:
            bar.erase()
            print(f"{target} exists, so {file} went to {path}", file=sys.stderr)

    failures = 0
    with whisper.Transcriber(args.model, **options) as transcriber:
        for file, target in zip(names, targets, strict=True):
            try:
                with ProgressBar() as bar:
                    run(file, target, bar)
            except (InvalidArgumentError, FileError) as error:
                if len(names) == 1:
                    raise
                failures += 1
                print(f"inferna: {error}", file=sys.stderr)
    if failures:
        raise InfernaError(f"{failures} of {len(files)} recordings could not be transcribed")


COMMANDS = [("transcribe", "write down what is said in recordings", _transcribe_flags)]
