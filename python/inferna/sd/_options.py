"""The keyword arguments of the image API. Rust checks them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

from .. import _native
from ._image import FilePath, ImageInput, SDImage

LOAD_NAMES, DRAW_NAMES = map(frozenset, _native.image_option_names())

OnProgress: TypeAlias = Callable[[str, int, int], object]
OnPreview: TypeAlias = Callable[[int, SDImage], object]


class DrawOptions(TypedDict, total=False):
    """Keyword arguments that say how to draw. What is left out suits the model."""

    negative_prompt: str | None
    """What the picture should not show. It needs a `cfg_scale` other than 1."""
    width: int | None
    height: int | None
    sample_steps: int | None
    cfg_scale: float | None
    """How closely to follow the prompt. At 1 a step takes half the time."""
    guidance: float | None
    """The guidance of a model that has it built in, such as FLUX dev."""
    image_cfg_scale: float | None
    """How closely a model that edits or inpaints follows its picture."""
    flow_shift: float | None
    """Shifts the schedule of a flow model, such as SD3 or Wan. FLUX takes the logarithm."""
    seed: int | None
    """Each further picture of a batch adds one. -1 takes fresh entropy."""
    batch_count: int | None
    sample_method: str | None
    scheduler: str | None
    rng: str | None
    """Whose noise a seed gives: PyTorch's on `cuda`, the default, or on `cpu`."""
    eta: float | None
    """How much noise a sampler adds at each step, for those that add any."""
    clip_skip: int | None
    """Takes the prompt from this layer of CLIP, counted from the last, which is 1."""
    strength: float | None
    """How far to go from `init_image`: above 0, and at 1 nothing of it is left."""
    control_strength: float | None
    lora: FilePath | Sequence[FilePath] | Mapping[Any, float] | None
    """LoRA files, or each with its scale."""
    vae_tiling: bool | None
    """Encodes and decodes in tiles, which needs less memory."""
    video_frames: int | None
    fps: int | None


class LoadOptions(TypedDict, total=False):
    """Keyword arguments that say how to load a model. `SDContextParams` describes them."""

    diffusion_model_path: FilePath | None
    high_noise_diffusion_model_path: FilePath | None
    vae_path: FilePath | None
    taesd_path: FilePath | None
    clip_l_path: FilePath | None
    clip_g_path: FilePath | None
    clip_vision_path: FilePath | None
    t5xxl_path: FilePath | None
    llm_path: FilePath | None
    llm_vision_path: FilePath | None
    control_net_path: FilePath | None
    n_threads: int | None
    wtype: str | None
    prediction: str | None
    offload_to_cpu: bool | None
    clip_on_cpu: bool | None
    vae_on_cpu: bool | None
    flash_attn: bool | None
    conv_direct: bool | None
    use_mmap: bool | None


class Request(DrawOptions, total=False):
    """The options, with what to start from and whom to tell."""

    init_image: ImageInput | None
    """The picture to redraw, or a video's first frame."""
    mask_image: ImageInput | None
    """White where `init_image` is to be redrawn, and black where it is kept."""
    control_image: ImageInput | None
    """The hint for a ControlNet."""
    end_image: ImageInput | None
    """A video's last frame."""
    ref_images: Sequence[ImageInput] | None
    """The pictures that an editing model works from."""
    on_progress: OnProgress | None
    """Told the phase, what is done of it and its total. An exception from it stops the work."""
    on_preview: OnPreview | None
    """Given each step's number, and a rough picture at an eighth of the size."""


class ContextOptions(LoadOptions, DrawOptions, total=False):
    """How to load a model, and defaults for how to draw."""


class Everything(LoadOptions, Request, total=False):
    """How to load a model, and one request."""


def canonical(options: Mapping[str, Any]) -> dict[str, Any]:
    """An unknown name is kept even when it is None, so that it is refused."""
    given = {k: v for k, v in options.items() if v is not None or k not in LOAD_NAMES | DRAW_NAMES}
    if isinstance(given.get("lora"), str | os.PathLike):
        given["lora"] = [given["lora"]]
    if isinstance(given.get("lora"), list | tuple):
        given["lora"] = dict.fromkeys(given["lora"], 1.0)
    return given
