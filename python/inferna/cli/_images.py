"""`inferna sd`."""

from __future__ import annotations

import argparse
import itertools
import json
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import inferna

from .._files import unused
from .._progress import ProgressBar
from .._specs import IMAGE
from . import _flags

if TYPE_CHECKING:
    from ..sd import SDImage, SDVideo
    from ..sd._options import OnProgress

_FILE: dict[str, Any] = {"metavar": "FILE"}

# The options that only some commands have.
_STILL = {"batch_count", "clip_skip", "control_strength", "image_cfg_scale"}
_REDRAW = {"strength"}
_INPAINT = {"padding_mask_crop", "mask_blur", "mask_fill"}
_HIRES = {name for name in IMAGE.call if name.startswith("hires_")}
_VIDEO = {"video_frames", "fps", "high_noise_lora"}

# The images that a command reads: each one's flags, and the rest of `add_argument`.
_Inputs: TypeAlias = dict[str, dict[str, Any]]
_GUIDES: _Inputs = {
    "--control-image": {"help": "the hint for a ControlNet"},
    "--ref-images -r --ref-image": {
        "help": "an image to edit; repeat for more",
        "action": "append",
    },
}
_SOURCE: _Inputs = {
    "--init-image -i --init-img": {"help": "the image to start from", "required": True}
}
_MASK: _Inputs = {"--mask-image --mask": {"help": "white or clear to redraw", "required": True}}
_FRAMES: _Inputs = {
    "--init-image -i --init-img": {"help": "the first frame"},
    "--end-image --end-img": {"help": "the last frame"},
}
_IMAGES = {"init_image", "mask_image", "control_image", "end_image", "ref_images", "like"}
_STILL_FORMATS = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp")


def _reporter(bar: ProgressBar) -> OnProgress:
    started = time.monotonic()

    def report(phase: str, done: int, total: int) -> None:
        nonlocal started
        filled = 24 * done // max(total, 1)
        line = f"{phase.title()} [{'#' * filled:24}] {done}/{total}"
        if phase == "sampling" and done:
            line += f", {(time.monotonic() - started) * (total - done) / done:.0f} s left"
        elif phase in ("loading", "sampling"):
            started = time.monotonic()
        bar.show(line)

    return report


def _check_output(output: Path, formats: tuple[str, ...], flag: str = "--output") -> None:
    """Before the work, which may take an hour."""
    known = ", ".join(filter(None, formats))
    _flags.refuse(
        (output.suffix.lower() not in formats, f"{flag}: must end in one of {known}"),
        (output.is_dir() and "" not in formats, f"{flag}: is a folder"),
    )
    output.parent.mkdir(parents=True, exist_ok=True)


def _lines(path: str) -> list[str]:
    text = _flags.text_file(path)
    # Only the start of a much larger file has been read.
    if len(text.encode()) > 1 << 20:
        raise argparse.ArgumentTypeError(f"{path} is larger than the limit of 1 MiB")
    if lines := [line.strip() for line in text.splitlines() if line.strip()]:
        return lines
    raise argparse.ArgumentTypeError(f"{path} has no prompts")


def _draw(args: argparse.Namespace) -> None:
    from ..sd._functions import batches

    video, sheet = "video_frames" in args, getattr(args, "contact_sheet", None)
    options = _flags.given(args, IMAGE.specs)
    options |= {name: file for name, file in vars(args).items() if name in _IMAGES}
    _flags.refuse(
        (not (args.model or args.diffusion_model_path or args.like), "give a model with -m"),
        (not (args.prompt or args.like), "give a prompt with -p, or a picture with --like"),
    )
    _check_output(
        args.output or args.default_output,
        (".gif", ".png", ".apng", "") if video else _STILL_FORMATS,
    )
    if sheet:
        _check_output(sheet, _STILL_FORMATS, "--contact-sheet")
    is_one = len(args.prompt or [""]) * options.get("batch_count", 1) == 1
    numbers, kept = itertools.count(1), []
    with ProgressBar() as bar:
        options["on_progress"] = _reporter(bar)
        for batch in batches(args.model, args.prompt, options, video):
            bar.erase()
            results: Sequence[SDImage | SDVideo] = [batch] if video else batch
            for result in results:
                _save(result, args, None if is_one else next(numbers))
            kept += batch.frames if sheet else []
    if sheet:
        # With several pictures for each of several prompts, a prompt has a row.
        columns = len(batch) if 1 < len(batch) < len(kept) else None
        inferna.sd.contact_sheet(kept, columns).save(sheet)
        print(sheet)


def _save(result: SDImage | SDVideo, args: argparse.Namespace, number: int | None = None) -> None:
    """Only a file that the user has named is replaced."""
    output: Path = args.output or args.default_output
    wanted = output.with_stem(f"{output.stem}-{number}") if number else output
    with nullcontext(wanted) if wanted == args.output else unused(wanted) as path:
        result.save(path)
    print(path, flush=True)


def _drawing(
    output: str, own: set[str], inputs: _Inputs
) -> Callable[[argparse.ArgumentParser], None]:
    def configure(parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("-m", "--model", help="a file, a diffusers folder, a hub id or a short name")
        add("-p", "--prompt", action="append", metavar="TEXT", help="what to draw")
        add("--like", help="a PNG whose settings fill in those that are not given", **_FILE)
        _add_output(parser, output)
        if "batch_count" in own:
            summary = "prompts to draw in turn, one on each line; or repeat -p"
            add("--prompts", dest="prompt", action="extend", type=_lines, help=summary, **_FILE)
            add("--contact-sheet", type=Path, help="also lay the pictures out in one", **_FILE)
        for flags, settings in inputs.items():
            parser.add_argument(*flags.split(), **_FILE, **settings)
        others = (_STILL | _REDRAW | _INPAINT | _HIRES | _VIDEO) - own
        specs = [spec for spec in IMAGE.call.values() if spec.name not in others]
        _flags.add_options(parser, "generation (the defaults suit the model)", specs)
        _flags.add_options(parser, "loading", IMAGE.load.values())
        parser.set_defaults(run=_draw)

    return configure


def _add_output(parser: argparse.ArgumentParser, default: str) -> None:
    summary = f"the result (default: {default}, numbered if that exists)"
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", help=summary)
    parser.set_defaults(default_output=Path(default))


def _upscale(args: argparse.Namespace) -> None:
    _check_output(args.output or args.default_output, _STILL_FORMATS)
    with ProgressBar() as bar:
        larger = inferna.sd.upscale(
            args.model, args.input, n_threads=args.n_threads, on_progress=_reporter(bar)
        )
    _save(larger, args)


def _upscale_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", required=True, help="an ESRGAN model")
    parser.add_argument("-i", "--input", "--init-img", required=True, help="the picture", **_FILE)
    _flags.add_options(parser, "loading", [IMAGE.load["n_threads"]])
    _add_output(parser, "output.png")
    parser.set_defaults(run=_upscale)


def _convert(args: argparse.Namespace) -> None:
    inferna.sd.convert_model(args.model, args.output, args.type, vae_path=args.vae)
    print(args.output)


def _convert_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-m", "--model", "-i", "--input", required=True, help="a file, folder or hub id")
    add("-o", "--output", required=True, help="the GGUF file", **_FILE)
    add("--type", "--wtype", default="f16", help="such as q8_0 (default: %(default)s)")
    add("--vae", help="an autoencoder to put in place of the model's", **_FILE)
    parser.set_defaults(run=_convert)


def _info(args: argparse.Namespace) -> None:
    info = inferna.sd.engine_info()
    if args.model:
        with inferna.sd.SDContext(args.model) as context:
            info["family"] = context.family
    if args.json:
        print(json.dumps(info))
        return
    for name, value in info.items():
        print(
            f"{name.replace('_', ' '):16}{', '.join(value) if isinstance(value, list) else value}"
        )


def _info_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", help="also load this model, and name its family")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    parser.set_defaults(run=_info)


_MODES = [
    (
        "txt2img",
        "draw from a prompt, or edit with -r",
        _drawing("output.png", _STILL | _HIRES, _GUIDES),
    ),
    ("img2img", "redraw a picture", _drawing("output.png", _STILL | _REDRAW, _SOURCE | _GUIDES)),
    (
        "inpaint",
        "redraw part of a picture",
        _drawing("output.png", _STILL | _REDRAW | _INPAINT, _SOURCE | _MASK | _GUIDES),
    ),
    ("upscale", "enlarge a picture", _upscale_flags),
    (
        "video",
        "make an animated file, or a folder of frames",
        _drawing("output.gif", _VIDEO, _FRAMES),
    ),
    ("convert", "write a model as a GGUF file", _convert_flags),
    ("info", "describe the image engine", _info_flags),
]

COMMANDS = [
    ("sd", "draw pictures and video", lambda parser: _flags.add_commands(parser, _MODES)),
]
