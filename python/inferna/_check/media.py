"""The checks of speech and image models."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import sd
from .._seeded import images, speech
from .._seeded.weights import written
from ..errors import InfernaError
from ..whisper import Transcriber
from .case import Case, Outcome, Rows, centred

_PROMPT, _NEXT = [50258, 50259, 50359, 50363], 440


def _hear(kind: str, folder: Path, device: str = "CPU", **options: Any) -> Rows:
    file = written(folder / f"whisper-{kind}.bin", partial(speech.whisper, kind=kind))
    seconds = np.arange(8 * 16_000) / 16_000
    rising_tone = np.sin(2 * np.pi * 180 * seconds**2).astype(np.float32)
    with Transcriber(file, devices=device, **options) as model:
        logits = model._model.logits(rising_tone.tobytes(), _PROMPT, _NEXT)
    return centred(np.frombuffer(logits, np.float32).reshape(2, -1))


def _heard(kind: str, folder: Path, device: str) -> Outcome:
    return Outcome(_hear(kind, folder, device))


def _draw(folder: Path, device: str = "CPU", **options: Any) -> Rows:
    file = written(folder / "sdxs.safetensors", images.sdxs)
    with sd.SDContext(file, devices=device, **options) as model:
        [image] = model.generate("a photo of a cat", width=64, height=64, seed=1)
    return centred(image.to_numpy().astype(np.float32).reshape(1, -1))


def _drawn(folder: Path, device: str, **options: Any) -> Outcome:
    return Outcome(_draw(folder, device, **options))


def has_images() -> bool:
    """Whether this build has the image worker. One that is there and cannot start is a failure."""
    try:
        sd.engine_info()
    except InfernaError as error:
        return "is not beside this program" not in str(error)
    return True


def cases() -> Iterator[Case]:
    for kind in ("F16", "Q8_0"):
        reference = partial(_hear, kind, kernels=False)
        yield Case(f"speech: {kind}", reference, partial(_heard, kind), 0.08)
    if has_images():
        plain = partial(_draw, kernels=False, flash_attn=False, conv_direct=False)
        yield Case("images", plain, _drawn, 0.15)
        lean = partial(_drawn, flash_attn=True, conv_direct=True)
        yield Case("images: flash attention, direct convolution", plain, lean, 0.15)
