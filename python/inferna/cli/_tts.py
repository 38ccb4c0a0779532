"""`inferna tts`."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from .. import _native, tts
from .._files import unused
from .._progress import ProgressBar
from .._specs import SPEECH
from ..errors import InvalidArgumentError
from . import _flags
from ._inputs import read_text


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
        help="a .wav, .mp3, .opus or .flac file (default: output.wav, numbered if that exists)",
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
    if args.output:
        tts._format_of(args.output)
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


COMMANDS = [("tts", "speak a text into an audio file", _tts_flags)]
