"""Draws beside stable-diffusion-cpp-python and diffusers, on an SD 1.5 of seeded weights."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from inferna import sd

from . import images_peer, peer
from .process import memory
from .seeded import seeded

_CPP = "stable-diffusion-cpp-python"
# The picture that the others are compared with.
_REFERENCE = "diffusers, float32"
_DIRECT = {"diffusion_conv_direct": True, "vae_conv_direct": True}


@dataclass
class Engine:
    pid: int
    # Saves a picture of this side, steps and seed, and gives the seconds that drawing it took.
    draw: Callable[[Path, int, int, int], float]
    close: Callable[[], object]
    settings: dict[str, Any] = field(default_factory=dict)


def _ours(model: Path) -> Engine:
    context = sd.SDContext(model)
    [worker] = (it for it in psutil.Process().children() if it.name().startswith("inferna-sd"))

    def draw(path: Path, side: int, steps: int, seed: int) -> float:
        began = time.perf_counter()
        options = images_peer.options(side, steps, seed)
        [picture] = context.generate(images_peer.PROMPT, rng="cpu", **options)
        seconds = time.perf_counter() - began
        picture.save(path)
        return seconds

    return Engine(worker.pid, draw, context.close)


def _theirs(python: Path, name: str, model: Path, settings: dict[str, Any]) -> Engine:
    arguments = [name, str(model), str(peer.info()["threads"]), json.dumps(settings)]
    process = subprocess.Popen(
        [str(python), "-I", images_peer.__file__, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def draw(path: Path, side: int, steps: int, seed: int) -> float:
        print(json.dumps([str(path), side, steps, seed]), file=process.stdin, flush=True)
        for line in process.stdout or []:
            if line.startswith("seconds "):
                return float(line.split()[1])
        raise RuntimeError(f"{name} failed with {settings}")

    return Engine(process.pid, draw, process.communicate, settings)


def _best(python: Path, model: Path, side: int) -> Engine:
    """stable-diffusion-cpp-python, with whichever settings draw a step of this size soonest."""

    def trial(settings: dict[str, Any]) -> float:
        with closing(_theirs(python, _CPP, model, settings)) as engine:
            seconds = engine.draw(model.with_name("trial.png"), side, 1, 0)
        print(f"{_CPP} with {settings}: {seconds:.1f} s", file=sys.stderr)
        return seconds

    choices = [flash | direct for flash in ({}, {"flash_attn": True}) for direct in ({}, _DIRECT)]
    return _theirs(python, _CPP, model, min(choices, key=trial))


def _psnr(one: Path, other: Path) -> float:
    a, b = (sd.SDImage(path).to_numpy().astype(float) for path in (one, other))
    error = np.mean((a - b) ** 2)
    return 10 * math.log10(255**2 / error) if error else math.inf


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.images", description=__doc__)
    parser.add_argument("-r", "--rounds", type=int, default=3)
    parser.add_argument("--side", type=int, default=256, help="a multiple of 64")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--only", choices=[_CPP, "diffusers"], help="leaves out the other peer")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        folder = Path(temporary)
        model, file = seeded("sd15", folder / "sd15"), folder / "sd15.gguf"
        sd.convert_model(model, file)
        engines = {"inferna": stack.enter_context(closing(_ours(file)))}
        if args.only != "diffusers":
            python = peer.environment("images", [f"{_CPP}==0.4.7"])
            best = _best(python, file, math.ceil(args.side / 128) * 64)
            engines[_CPP] = stack.enter_context(closing(best))
        for dtype in ["float32", "bfloat16"] if args.only != _CPP else []:
            packages = ["diffusers==0.43.0", "transformers", "accelerate"]
            python = peer.environment("diffusers", packages, conda=["pytorch-cpu=2.14.1"])
            best = _theirs(python, "diffusers", model, {"dtype": dtype, "channels_last": True})
            engines[f"diffusers, {dtype}"] = stack.enter_context(closing(best))

        seconds: dict[str, list[float]] = {name: [] for name in engines}
        pictures = {name: folder / f"{name}.png" for name in engines}
        for name, engine in engines.items():
            engine.draw(pictures[name], 64, 1, 0)
        for seed in range(args.rounds):
            for name in sorted(engines, reverse=bool(seed % 2)):
                seconds[name].append(
                    engines[name].draw(pictures[name], args.side, args.steps, seed)
                )

        size = f"{args.side}x{args.side}, {args.steps} steps"
        print(f"{size}, {peer.info()['threads']} threads, median of {args.rounds}\n")
        print("| Engine | Seconds | inferna's speed | PSNR | Peak memory | Settings |")
        print("|---" * 6 + "|")
        for name, engine in engines.items():
            median = statistics.median(seconds[name])
            ratio = median / statistics.median(seconds["inferna"])
            compared = _REFERENCE in engines and name != _REFERENCE
            match = f"{_psnr(pictures[name], pictures[_REFERENCE]):.1f} dB" if compared else ""
            chosen = ", ".join(
                f"`{key}`" for key, value in engine.settings.items() if value is True
            )
            peak = memory(engine.pid, "VmHWM") / 1e6
            print(f"| {name} | {median:.1f} | {ratio:.2f}x | {match} | {peak:,.0f} MB | {chosen} |")


if __name__ == "__main__":
    main()
