"""Loaded diffusion models and upscalers."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Unpack

from .. import _native
from .._closing import LoadedModel
from .._exit import close_at_exit
from .._option_types import ImageLoadFields
from .._progress import ProgressBar
from .._specs import IMAGE
from ..errors import InvalidArgumentError
from ._drawing import DrawRequest
from ._image import FilePath, ImageInput, SDImage, SDVideo, native
from ._options import ContextOptions, OnProgress, Prompts, Request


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
        info = self._info = json.loads(self._model.info())
        self.family: str = info["family"]
        """Such as `SDXL`."""
        self.makes_video: bool = info["makes_video"]
        """Whether it makes video, and not images."""
        close_at_exit(self)

    def generate(self, prompt: Prompts = None, **request: Unpack[Request]) -> list[SDImage]:
        """Draws `batch_count` images for a prompt, or for each of a list in turn.

        `init_image` makes it image to image, `mask_image` with that inpainting, `ref_images`
        editing, and `control_image` guides a ControlNet.
        """
        return [image for batch in self._draw(prompt, DrawRequest(request)) for image in batch]

    def generate_video(self, prompt: str | None = None, **request: Unpack[Request]) -> SDVideo:
        """Makes a video of `video_frames` frames."""
        [video] = self._draw(prompt, DrawRequest(request), video=True)
        return video

    async def agenerate(self, prompt: Prompts = None, **request: Unpack[Request]) -> list[SDImage]:
        """As `generate`, without blocking the event loop. Cancelling the task stops the work."""
        return [image for batch in await self._draw_async(prompt, request) for image in batch]

    async def agenerate_video(
        self, prompt: str | None = None, **request: Unpack[Request]
    ) -> SDVideo:
        """As `generate_video`, without blocking the event loop."""
        [video] = await self._draw_async(prompt, request, video=True)
        return video

    def _draw(self, prompt: Prompts, job: DrawRequest, video: bool = False) -> Iterator[SDVideo]:
        with ExitStack() as started:
            yield from map(job.wait, self._start(prompt, job, video, started))

    async def _draw_async(
        self, prompt: Prompts, request: Request, video: bool = False
    ) -> list[SDVideo]:
        import asyncio

        job = await asyncio.to_thread(DrawRequest, request)
        with ExitStack() as started:
            drawings = await asyncio.to_thread(self._start, prompt, job, video, started)
            return [await job.wait_async(drawing) for drawing in drawings]

    def _start(
        self, prompt: Prompts, job: DrawRequest, video: bool, started: ExitStack
    ) -> list[_native.Drawing]:
        """All are queued at once, so that a fault in the last prompt costs no time."""
        prompts = job.prompts(prompt)
        if video and prompts[1:]:
            raise InvalidArgumentError("prompt: a video takes one, not a list")
        # The context's defaults would make it another picture.
        options = IMAGE.for_call({} if job.like else self._defaults, job.options)
        sources, like = job.sources(self._info), job.like.native if job.like else None
        drawings = []
        for text in prompts:
            drawings.append(self._model.start(text, sources, options, video, like))
            started.callback(drawings[-1].cancel)
        return drawings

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
