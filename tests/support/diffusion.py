"""Diffusion models whose weights are seeded noise.

They draw nothing recognisable, but run the whole real pipeline, so their output can be compared
with another implementation's on the same weights.
"""

import itertools
import json
import logging
import math
import re
import struct
import zlib

import numpy as np
import psutil
from inferna import InvalidModelError, sd
from safetensors.numpy import save_file

from . import DATA

# diffusers 0.43 draws tests/data/sd15_cat_seed42.png from `sd15` with these.
CAT = "a photo of a cat"
REFERENCE = {"width": 64, "height": 64, "sample_steps": 3, "cfg_scale": 7, "seed": 42}
REFERENCE |= {"sample_method": "euler", "scheduler": "discrete", "rng": "cpu"}
SHAPES = json.loads((DATA / "sd15_shapes.json").read_text())


def weights(name, shape):
    if len(shape) == 1:
        return np.full(
            shape, 1.0 if name.endswith(("weight", "scale", "gamma")) else 0.0, np.float16
        )
    # RandomState's stream is frozen across numpy versions.
    noise = np.random.RandomState(zlib.crc32(name.encode())).randint(-127, 128, shape, np.int8)
    return (noise * np.float32(1 / (73.6 * math.sqrt(math.prod(shape[1:]))))).astype(np.float16)


def write(path, shapes):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({name: weights(name, shape) for name, shape in shapes.items()}, path)
    return path


def sd15(folder):
    """A full-size Stable Diffusion 1.5 in diffusers' layout: 2 GB."""
    for file, shapes in SHAPES.items():
        write(folder / file, shapes)
    return folder


class _Log(logging.Handler):
    def __init__(self):
        super().__init__()
        self.text = []

    def emit(self, record):
        self.text.append(record.getMessage())


def shapes_wanted(load, path, start):
    """Asks the engine for the rest of the model that the tensors in `start` begin.

    It logs each tensor that it misses, and the shape that it expects of one that is wrong.
    """
    shapes, log, logger = dict(start), _Log(), logging.getLogger("inferna.sd")
    logger.addHandler(log)
    logger.setLevel(logging.DEBUG)
    try:
        for _ in range(8):
            log.text.clear()
            hollow(path, shapes)
            try:
                load(path).close()
                return shapes
            except InvalidModelError:
                text, known = "\n".join(log.text), dict(shapes)
                shapes |= dict.fromkeys(
                    re.findall(r"tensor '(.+)' not in model metadata", text), (7,)
                )
                for name, sides in re.findall(
                    r"tensor '(.+)' has wrong .* expected \[(.+)\]", text
                ):
                    sides = re.sub(r"(, 1)+$", "", sides)
                    shapes[name] = tuple(map(int, reversed(sides.split(", "))))
                if shapes == known:
                    raise
        raise AssertionError("the engine keeps asking for tensors")
    finally:
        logger.removeHandler(log)
        logger.setLevel(logging.NOTSET)


def hollow(path, shapes, filled=None):
    """A file that takes no room for its zeros, which are all but the `filled` tensors."""
    shapes = shapes | {name: tensor.shape for name, tensor in (filled or {}).items()}
    header, size = {}, 0
    for name, shape in shapes.items():
        span = [size, size := size + 2 * math.prod(shape)]
        header[name] = {"dtype": "F16", "shape": list(shape), "data_offsets": span}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + size)
        for name, tensor in (filled or {}).items():
            file.seek(8 + len(text) + header[name]["data_offsets"][0])
            file.write(tensor.astype(np.float16).tobytes())
    return path


def grown(load, path, start):
    return write(path, shapes_wanted(load, path, start))


def psnr(one, other):
    error = np.mean((np.asarray(one, float) - np.asarray(other, float)) ** 2)
    return 10 * math.log10(255**2 / error) if error else math.inf


def skipped_steps(log):
    return sum(map(int, re.findall(r" skipped (\d+)/\d+ steps", log)))


def workers(parent=None):
    found = psutil.Process(parent).children(recursive=True)
    return [child for child in found if child.name().startswith("inferna-sd")]


def sdxs(path):
    """The engine's quickest model: a small UNet for one step, and a tiny autoencoder."""
    start = {
        "cond_stage_model.transformer.text_model.embeddings.token_embedding.weight": (49408, 768)
    }
    return grown(sd.SDContext, path, start)


def esrgan(path):
    known = {"conv_first": (64, 3), "conv_last": (3, 64)}
    known |= dict.fromkeys(["conv_body", "conv_up1", "conv_up2", "conv_hr"], (64, 64))
    for block, layer in itertools.product((1, 2, 3), range(5)):
        known[f"body.0.rdb{block}.conv{layer + 1}"] = (64 if layer == 4 else 32, 64 + 32 * layer)
    shapes = {f"{name}.weight": (*shape, 3, 3) for name, shape in known.items()}
    return write(path, shapes | {f"{name}.bias": shape[:1] for name, shape in known.items()})


def lora(path, block="down_blocks_1_attentions_0"):
    name = f"lora_unet_{block}_transformer_blocks_0_attn1_to_v"
    return write(path, {f"{name}.lora_down.weight": (4, 640), f"{name}.lora_up.weight": (640, 4)})


def plain_autoencoder(path, model):
    """A tiny autoencoder whose latents are the picture at an eighth of the size."""
    shapes = shapes_wanted(lambda file: sd.SDContext(model, taesd_path=file), path, {"x": (1,)})
    tensors = {name: np.zeros(shape, np.float16) for name, shape in shapes.items()}
    for name, tensor in tensors.items():
        if tensor.ndim == 4 and ".conv." not in name:
            tensor[range(3), range(3), 1, 1] = 1
    save_file(tensors, path)
    return path
