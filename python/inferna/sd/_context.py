"""Loaded diffusion models and upscalers."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Unpack

from .. import _native
from .._closing import LoadedModel
from .._exit import close_at_exit
from .._option_types import ImageLoadFields
from .._progress import ProgressBar
from .._specs import IMAGE
from ._drawing import DrawRequest
from ._image import FilePath, ImageInput, SDImage, SDVideo, native
from ._options import ContextOptions, OnProgress, Request


@dataclass(slots=True, kw_only=True)
class SDContextParams(ImageLoadFields):
    """How to load a model. A part is a file, or `owner/repository/file` on the hub."""

    model_path: FilePath | None = None
    """A safetensors or GGUF file, a diffusers folder or a hub id."""
    rng: str | None = None
    """The default for `generate`."""


class SDContext(LoadedModel):
    """An image or video model that threads and tasks can share. Their drawings take turns.

    Args:
        model_path: A safetensors or GGUF file, a diffusers folder, a hub id, or `SDContextParams`.
        **options: How to load the model, and defaults for how to draw.
    """

    _model: _native.ImageModel

    def __init__(
        self,
        model_path: FilePath | SDContextParams | None = None,
        **options: Unpack[ContextOptions],
    ) -> None:
        given = IMAGE.normalize(options)
        if isinstance(model_path, SDContextParams):
            fields = asdict(model_path)
            model_path = fields.pop("model_path")
            given = IMAGE.normalize(fields) | given
        with ProgressBar() as progress:
            self._model = _native.ImageModel(model_path, given, progress)
        self._defaults = IMAGE.defaults(given)
        info = json.loads(self._model.info())
        self.family: str = info["family"]
        """Such as `SDXL`."""
        self.makes_video: bool = info["makes_video"]
        """Whether it makes video, and not images."""
        close_at_exit(self)

    def generate(self, prompt: str, **request: Unpack[Request]) -> list[SDImage]:
        """Draws `batch_count` images.

        `init_image` makes it image to image, `mask_image` with that inpainting, `ref_images`
        editing, and `control_image` guides a ControlNet.
        """
        return self._draw(prompt, DrawRequest(request), video=False).frames

    def generate_video(self, prompt: str, **request: Unpack[Request]) -> SDVideo:
        """Makes a video of `video_frames` frames."""
        return self._draw(prompt, DrawRequest(request), video=True)

    async def agenerate(self, prompt: str, **request: Unpack[Request]) -> list[SDImage]:
        """As `generate`, without blocking the event loop. Cancelling the task stops the work."""
        return (await self._draw_async(prompt, request, video=False)).frames

    async def agenerate_video(self, prompt: str, **request: Unpack[Request]) -> SDVideo:
        """As `generate_video`, without blocking the event loop."""
        return await self._draw_async(prompt, request, video=True)

    def _draw(self, prompt: str, job: DrawRequest, video: bool) -> SDVideo:
        return job.wait(self._start(prompt, job, video))

    async def _draw_async(self, prompt: str, request: Request, video: bool) -> SDVideo:
        import asyncio

        job = await asyncio.to_thread(DrawRequest, request)
        return await job.wait_async(await asyncio.to_thread(self._start, prompt, job, video))

    def _start(self, prompt: str, job: DrawRequest, video: bool) -> _native.Drawing:
        options = IMAGE.for_call(self._defaults, job.options)
        return self._model.start(prompt, job.pictures, job.references, options, video)

    def __repr__(self) -> str:
        return f"SDContext({self.family})"


class Upscaler(LoadedModel):
    """An ESRGAN model, such as RealESRGAN_x4plus, from a file or `owner/repository/file`."""

    _model: _native.Upscaler

    def __init__(self, model_path: FilePath, *, n_threads: int | None = None) -> None:
        with ProgressBar() as progress:
            self._model = _native.Upscaler(model_path, n_threads, progress)
        self.factor = self._model.factor()
        """What it multiplies each side by."""
        close_at_exit(self)

    def upscale(self, image: ImageInput, *, on_progress: OnProgress | None = None) -> SDImage:
        """Enlarges an image."""
        job = DrawRequest({"on_progress": on_progress})
        return job.wait(self._model.start(native("image", image)))[0]

    async def aupscale(
        self, image: ImageInput, *, on_progress: OnProgress | None = None
    ) -> SDImage:
        """As `upscale`, without blocking the event loop."""
        import asyncio

        job = DrawRequest({"on_progress": on_progress})
        source = await asyncio.to_thread(native, "image", image)
        return (await job.wait_async(self._model.start(source)))[0]

    def __repr__(self) -> str:
        return f"Upscaler(x{self.factor})"
