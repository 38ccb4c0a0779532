"""Draws beside stable-diffusion-cpp-python, on a Stable Diffusion 1.5 of seeded weights."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from inferna import _native, sd

from . import peer
from .seeded import seeded

_PEER = "stable-diffusion-cpp-python==0.4.7"
# It draws once for each line on its stdin, and then prints a line.
_SCRIPT = """
import json, sys
from stable_diffusion_cpp import StableDiffusion
model = StableDiffusion(model_path=sys.argv[1], n_threads=int(sys.argv[2]), verbose=False)
for line in sys.stdin:
    model.generate_image(**json.loads(line), progress_callback=lambda *_: None)
    print("drawn", flush=True)
"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.images", description=__doc__)
    parser.add_argument("-m", "--model", help="another model's file")
    parser.add_argument("-r", "--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=2)
    args = parser.parse_args()
    python, threads = (
        peer.environment("images", [_PEER]),
        json.loads(_native.system_info())["threads"],
    )
    with tempfile.TemporaryDirectory() as folder:
        model = args.model or f"{folder}/sd15.gguf"
        if not args.model:
            sd.convert_model(seeded("sd15", Path(folder)), model)
        command = [python, "-c", _SCRIPT, model, str(threads)]
        with (
            sd.SDContext(model) as ours,
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            ) as theirs,
        ):

            def draw(engine: str, side: int, seed: int) -> float:
                request = {
                    "prompt": "a photo of a cat",
                    "width": side,
                    "height": side,
                    "seed": seed,
                }
                request |= {"sample_steps": args.steps, "cfg_scale": 7, "sample_method": "euler"}
                began = time.perf_counter()
                if engine == "inferna":
                    ours.generate(**request)  # type: ignore[arg-type]
                else:
                    assert theirs.stdout is not None
                    print(json.dumps(request), file=theirs.stdin, flush=True)
                    if not any(line.endswith("drawn\n") for line in theirs.stdout):
                        raise RuntimeError(f"{_PEER} failed")
                return time.perf_counter() - began

            seconds: dict[str, list[float]] = {"inferna": [], _PEER: []}
            for engine in seconds:
                draw(engine, 64, 0)
            for index in range(args.rounds):
                for engine in sorted(seconds, reverse=bool(index % 2)):
                    seconds[engine].append(draw(engine, 256, index))
    a, b = map(statistics.median, seconds.values())
    print(f"256x256, {args.steps} steps, {threads} threads, median of {args.rounds}:")
    print(f"inferna {a:.1f} s, {_PEER} {b:.1f} s: {b / a:.2f}x")


if __name__ == "__main__":
    main()
