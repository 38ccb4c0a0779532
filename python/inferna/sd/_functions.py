"""Calls that load a model, use it once and free it. To do more, keep an `SDContext`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

from .. import _native
from .._progress import ProgressBar
from .._specs import IMAGE
from ..errors import InvalidArgumentError
from ._context import SDContext, Upscaler
from ._drawing import DrawRequest
from ._image import FilePath, ImageInput, SDImage, SDVideo
from ._options import Everything, OnProgress, Prompts


def batches(
    model_path: FilePath | None, prompt: Prompts, given: Mapping[str, Any], video: bool = False
) -> Iterator[SDVideo]:
    """The pictures of each prompt, as they are finished."""
    job = DrawRequest(given)
    prompts = job.prompts(prompt)
    load, job.options = IMAGE.split(job.options)
    if job.like and not (model_path or "diffusion_model_path" in load):
        model_path, load = job.like.model_path, job.like.load_options | load
        if not (model_path or "diffusion_model_path" in load):
            fields = job.like.fields
            known = [fields[name] for name in ("Model", "Model hash") if name in fields]
            reason = f"is needed, since {' '.join(known) or 'its model'} has not drawn here before"
            raise InvalidArgumentError(f"model_path: {reason}")
    with SDContext(model_path, **load) as context:
        yield from context._draw(prompts, job, video)


def _one(model_path: FilePath | None, prompt: str | None, given: Mapping[str, Any]) -> SDImage:
    counts = {name: given.get(name) for name in ("batch_count", "num_images_per_prompt")}
    counts["prompt"] = len(prompt) if isinstance(prompt, list | tuple) else 1
    for name, count in counts.items():
        if count not in (None, 1):
            raise InvalidArgumentError(f"{name}: this gives one picture; use text_to_images")
    [[image]] = batches(model_path, prompt, given)
    return image


def text_to_image(
    model_path: FilePath | None = None, prompt: str | None = None, **options: Unpack[Everything]
) -> SDImage:
    """Draws an image. The options are those of `SDContext` and of its `generate`."""
    return _one(model_path, prompt, options)


def text_to_images(
    model_path: FilePath | None = None, prompt: Prompts = None, **options: Unpack[Everything]
) -> list[SDImage]:
    """Draws `batch_count` images for a prompt, or for each of a list."""
    return [image for batch in batches(model_path, prompt, options) for image in batch]


def text_to_video(
    model_path: FilePath | None = None, prompt: str | None = None, **options: Unpack[Everything]
) -> SDVideo:
    """Makes a video, from `init_image` if the model takes one."""
    [video] = batches(model_path, prompt, options, video=True)
    return video


def image_to_image(
    model_path: FilePath | None, init_image: ImageInput, prompt: str | None = None, **options: Any
) -> SDImage:
    """Redraws an image, as far as `strength` says. The options are those of `text_to_image`."""
    return _one(model_path, prompt, options | {"init_image": init_image})


def inpaint(
    model_path: FilePath | None,
    init_image: ImageInput,
    mask_image: ImageInput,
    prompt: str | None = None,
    **options: Any,
) -> SDImage:
    """Redraws an image where the mask is white or clear. The options are as for `text_to_image`."""
    return _one(model_path, prompt, options | {"init_image": init_image, "mask_image": mask_image})


def upscale(
    model_path: FilePath,
    image: ImageInput,
    *,
    n_threads: int | None = None,
    on_progress: OnProgress | None = None,
) -> SDImage:
    """Enlarges an image with an ESRGAN model."""
    source = SDImage(image)
    with Upscaler(model_path, n_threads=n_threads) as upscaler:
        return upscaler.upscale(source, on_progress=on_progress)


def convert_model(
    model_path: FilePath, output: FilePath, wtype: str = "f16", *, vae_path: FilePath | None = None
) -> None:
    """Writes a model, or one part of one, as a GGUF file. `vae_path` replaces its autoencoder."""
    with ProgressBar() as progress:
        _native.convert_image_model(model_path, output, wtype, vae_path, progress)


def engine_info() -> dict[str, Any]:
    """The engine's devices, and the names of its samplers, schedules and weight types."""
    info: dict[str, Any] = json.loads(_native.image_engine_info())
    return info
