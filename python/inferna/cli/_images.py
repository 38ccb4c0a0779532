"""`inferna sd`."""

from __future__ import annotations

import argparse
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
_VIDEO = {"video_frames", "fps"}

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
_IMAGES = {"init_image", "mask_image", "control_image", "end_image", "ref_images"}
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


def _check_output(output: Path, formats: tuple[str, ...]) -> None:
    """Before the work, which may take an hour."""
    known = ", ".join(filter(None, formats))
    _flags.refuse(
        (output.suffix.lower() not in formats, f"--output: must end in one of {known}"),
        (output.is_dir() and "" not in formats, "--output: is a folder"),
    )
    output.parent.mkdir(parents=True, exist_ok=True)


def _draw(args: argparse.Namespace) -> None:
    video = "video_frames" in args
    options = _flags.given(args, IMAGE.specs)
    options |= {name: file for name, file in vars(args).items() if name in _IMAGES}
    _flags.refuse((not (args.model or args.diffusion_model_path), "give a model with -m"))
    _check_output(
        args.output or args.default_output,
        (".gif", ".png", ".apng", "") if video else _STILL_FORMATS,
    )
    with ProgressBar() as bar:
        make = inferna.sd.text_to_video if video else inferna.sd.text_to_images
        made = make(args.model, args.prompt, on_progress=_reporter(bar), **options)
    _save(made if isinstance(made, list) else [made], args)


def _save(results: Sequence[SDImage | SDVideo], args: argparse.Namespace) -> None:
    """Only a file that the user has named is replaced."""
    output: Path = args.output or args.default_output
    for number, result in enumerate(results, 1):
        wanted = output.with_stem(f"{output.stem}-{number}") if results[1:] else output
        with nullcontext(wanted) if wanted == args.output else unused(wanted) as path:
            result.save(path)
        print(path)


def _drawing(
    output: str, own: set[str], inputs: _Inputs
) -> Callable[[argparse.ArgumentParser], None]:
    def configure(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("-m", "--model", help="a file, a diffusers folder or a hub id")
        parser.add_argument("-p", "--prompt", required=True, metavar="TEXT", help="what to draw")
        _add_output(parser, output)
        for flags, settings in inputs.items():
            parser.add_argument(*flags.split(), **_FILE, **settings)
        others = (_STILL | _REDRAW | _VIDEO) - own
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
    _save([larger], args)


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
    ("txt2img", "draw from a prompt, or edit with -r", _drawing("output.png", _STILL, _GUIDES)),
    ("img2img", "redraw a picture", _drawing("output.png", _STILL | _REDRAW, _SOURCE | _GUIDES)),
    (
        "inpaint",
        "redraw part of a picture",
        _drawing("output.png", _STILL | _REDRAW, _SOURCE | _MASK | _GUIDES),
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
