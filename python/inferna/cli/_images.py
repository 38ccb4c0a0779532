"""`inferna sd`."""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from .. import sd
from .._files import unused
from .._progress import ProgressBar
from ..sd._options import DRAW_NAMES, LOAD_NAMES, OnProgress
from . import _flags
from ._flags import EITHER, FILES, NUMBER, SWITCH, WHOLE

_FILE: dict[str, Any] = {"metavar": "FILE"}
_NAME: dict[str, Any] = {"metavar": "NAME"}

_LOAD = [
    ("diffusion_model_path --diffusion-model", "the diffusion model, if it is apart", _FILE),
    ("high_noise_diffusion_model_path --high-noise-diffusion-model", "for Wan 2.2", _FILE),
    ("vae_path --vae", "the autoencoder", _FILE),
    ("taesd_path --taesd", "a tiny autoencoder, quicker and rougher", _FILE),
    ("clip_l_path --clip-l", "the CLIP-L text encoder", _FILE),
    ("clip_g_path --clip-g", "the CLIP-G text encoder", _FILE),
    ("clip_vision_path --clip-vision", "the picture encoder of Wan 2.1", _FILE),
    ("t5xxl_path --t5xxl", "the T5 or UMT5 text encoder", _FILE),
    ("llm_path --llm", "the text encoder of FLUX2 and Z-Image", _FILE),
    ("llm_vision_path --llm-vision", "that encoder's projector", _FILE),
    ("control_net_path --control-net", "a ControlNet", _FILE),
    ("n_threads -t --threads", "CPU threads", WHOLE),
    ("wtype --type", "convert the weights as they load, to q8_0 for one", {"metavar": "TYPE"}),
    ("prediction", "eps or v, where the file does not tell", _NAME),
    ("offload_to_cpu", "move each part to the GPU only while it runs", SWITCH),
    ("clip_on_cpu", "run the text encoders on the CPU", SWITCH),
    ("vae_on_cpu", "run the autoencoder on the CPU", SWITCH),
    ("flash_attn", "use flash attention", EITHER),
    ("conv_direct", "compute convolutions directly", EITHER),
    ("use_mmap --mmap", "map the files instead of reading them", EITHER),
]
_DRAW = [
    ("negative_prompt -n", "what it should not show", {"metavar": "TEXT"}),
    ("width -W", "pixels across", WHOLE),
    ("height -H", "pixels down", WHOLE),
    ("sample_steps --steps", "denoising steps", WHOLE),
    ("cfg_scale", "how closely to follow the prompt", NUMBER),
    ("guidance", "for a model that has guidance built in", NUMBER),
    ("flow_shift", "shift a flow model's schedule", NUMBER),
    ("seed -s", "seed the noise; -1 takes fresh entropy", WHOLE),
    ("sample_method --sampler --sampling-method", "`inferna sd info` lists them", _NAME),
    ("scheduler", "`inferna sd info` lists them", _NAME),
    ("rng", "whose noise a seed gives: cuda or cpu", _NAME),
    ("eta", "the noise that a sampler adds at each step", NUMBER),
    ("lora", "a LoRA; repeat for more", FILES | {"metavar": "FILE[:SCALE]"}),
    ("vae_tiling", "decode in tiles, with less memory", SWITCH),
]
_STILL = [
    ("batch_count -b", "how many to draw; the files are numbered", WHOLE),
    ("clip_skip", "take the prompt from an earlier layer of CLIP", WHOLE),
    ("control_image", "the hint for a ControlNet", _FILE),
    ("control_strength", "how closely to follow the hint", NUMBER),
    ("ref_images -r --ref-image", "a picture to edit; repeat for more", FILES),
    ("image_cfg_scale", "how closely an edit follows its picture", NUMBER),
]
_REDRAW = [
    ("init_image -i --init-img", "the picture to start from", _FILE | {"required": True}),
    ("strength", "how far to go from it, up to 1", NUMBER),
]
_MASK = [("mask_image --mask", "white where to redraw", _FILE | {"required": True})]
_VIDEO = [
    ("video_frames --frames", "how many frames", WHOLE),
    ("fps", "frames per second", WHOLE),
    ("init_image -i --init-img", "the first frame", _FILE),
    ("end_image --end-img", "the last frame", _FILE),
]
_PICTURES = {"init_image", "mask_image", "control_image", "end_image", "ref_images"}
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


def _lora(text: str) -> tuple[str, float]:
    file, _, scale = text.rpartition(":")
    try:
        return file or text, float(scale if file else 1)
    except ValueError:
        return text, 1.0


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
    options = {k: v for k, v in vars(args).items() if k in LOAD_NAMES | DRAW_NAMES | _PICTURES}
    options["lora"] = dict(map(_lora, args.lora or []))
    _flags.refuse((not (args.model or args.diffusion_model_path), "give a model with -m"))
    _check_output(
        args.output or args.default_output,
        (".gif", ".png", ".apng", "") if video else _STILL_FORMATS,
    )
    with ProgressBar() as bar:
        make = sd.text_to_video if video else sd.text_to_images
        made = make(args.model, args.prompt, on_progress=_reporter(bar), **options)
    _save(made if isinstance(made, list) else [made], args)


def _save(results: Sequence[sd.SDImage | sd.SDVideo], args: argparse.Namespace) -> None:
    """Only a file that the user has named is replaced."""
    output: Path = args.output or args.default_output
    for number, result in enumerate(results, 1):
        wanted = output.with_stem(f"{output.stem}-{number}") if results[1:] else output
        with nullcontext(wanted) if wanted == args.output else unused(wanted) as path:
            result.save(path)
        print(path)


def _drawing(output: str, *flags: _flags.Table) -> Callable[[argparse.ArgumentParser], None]:
    def configure(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("-m", "--model", help="a file, a diffusers folder or a hub id")
        parser.add_argument("-p", "--prompt", required=True, metavar="TEXT", help="what to draw")
        _add_output(parser, output)
        drawing = [flag for table in (*flags, _DRAW) for flag in table]
        _flags.add_table(parser, "drawing (the defaults suit the model)", drawing)
        _flags.add_table(parser, "loading", _LOAD)
        parser.set_defaults(run=_draw)

    return configure


def _add_output(parser: argparse.ArgumentParser, default: str) -> None:
    summary = f"the result (default: {default}, numbered if that exists)"
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", help=summary)
    parser.set_defaults(default_output=Path(default))


def _upscale(args: argparse.Namespace) -> None:
    _check_output(args.output or args.default_output, _STILL_FORMATS)
    with ProgressBar() as bar:
        larger = sd.upscale(args.model, args.input, n_threads=args.t, on_progress=_reporter(bar))
    _save([larger], args)


def _upscale_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", required=True, help="an ESRGAN model")
    parser.add_argument("-i", "--input", "--init-img", required=True, help="the picture", **_FILE)
    parser.add_argument("-t", "--threads", "--n-threads", dest="t", help="CPU threads", **WHOLE)
    _add_output(parser, "output.png")
    parser.set_defaults(run=_upscale)


def _convert(args: argparse.Namespace) -> None:
    sd.convert_model(args.model, args.output, args.type, vae_path=args.vae)
    print(args.output)


def _convert_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-m", "--model", "-i", "--input", required=True, help="a file, folder or hub id")
    add("-o", "--output", required=True, help="the GGUF file", **_FILE)
    add("--type", "--wtype", default="f16", help="such as q8_0 (default: %(default)s)")
    add("--vae", help="an autoencoder to put in place of the model's", **_FILE)
    parser.set_defaults(run=_convert)


def _info(args: argparse.Namespace) -> None:
    info = sd.engine_info()
    if args.model:
        with sd.SDContext(args.model) as context:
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
    ("txt2img", "draw from a prompt, or edit with -r", _drawing("output.png", _STILL)),
    ("img2img", "redraw a picture", _drawing("output.png", _REDRAW, _STILL)),
    ("inpaint", "redraw part of a picture", _drawing("output.png", _REDRAW, _MASK, _STILL)),
    ("upscale", "enlarge a picture", _upscale_flags),
    ("video", "make an animated file, or a folder of frames", _drawing("output.gif", _VIDEO)),
    ("convert", "write a model as a GGUF file", _convert_flags),
    ("info", "describe the image engine", _info_flags),
]

COMMANDS = [
    ("sd", "draw pictures and video", lambda parser: _flags.add_commands(parser, _MODES)),
]
