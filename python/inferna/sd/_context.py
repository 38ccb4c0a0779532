"""Loaded diffusion models and upscalers."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Any, Self, Unpack

from .. import _native
from .._exit import close_at_exit
from .._progress import ProgressBar
from ..errors import InvalidArgumentError
from ._drawing import Order
from ._image import FilePath, ImageInput, SDImage, SDVideo, native
from ._options import LOAD_NAMES, ContextOptions, OnProgress, Request, canonical


@dataclass(slots=True, kw_only=True)
class SDContextParams:
    """How to load a model. A part is a file, or `owner/repository/file` on the hub."""

    model_path: FilePath | None = None
    """A safetensors or GGUF file, a diffusers folder or a hub id."""
    diffusion_model_path: FilePath | None = None
    """The diffusion model, where it is a file of its own."""
    high_noise_diffusion_model_path: FilePath | None = None
    """Wan 2.2's model for the first steps."""
    vae_path: FilePath | None = None
    """The autoencoder."""
    taesd_path: FilePath | None = None
    """A tiny autoencoder, which is quicker and rougher, to use in its place."""
    clip_l_path: FilePath | None = None
    """The CLIP-L text encoder."""
    clip_g_path: FilePath | None = None
    """The CLIP-G text encoder."""
    clip_vision_path: FilePath | None = None
    """The picture encoder of Wan 2.1's image-to-video models."""
    t5xxl_path: FilePath | None = None
    """The T5 or UMT5 text encoder."""
    llm_path: FilePath | None = None
    """The language model that encodes text for FLUX2, Z-Image and Qwen Image."""
    llm_vision_path: FilePath | None = None
    """That language model's projector."""
    control_net_path: FilePath | None = None
    """A ControlNet."""
    n_threads: int | None = None
    """CPU threads. The default is the least of physical cores, affinity mask and quota."""
    wtype: str | None = None
    """Converts the weights to this type, such as `q8_0`, as they load."""
    prediction: str | None = None
    """What the model predicts, `eps` or `v`, where its file does not tell."""
    offload_to_cpu: bool | None = None
    """Keeps the weights in RAM, and moves each part to the GPU only while it runs."""
    clip_on_cpu: bool | None = None
    """Runs the text encoders on the CPU."""
    vae_on_cpu: bool | None = None
    """Runs the autoencoder on the CPU."""
    flash_attn: bool | None = None
    """Uses flash attention, which needs less memory."""
    conv_direct: bool | None = None
    """Computes convolutions directly, which needs less memory."""
    use_mmap: bool | None = None
    """Maps the files instead of reading them."""
    rng: str | None = None
    """The default for `generate`."""


class _Loaded:
    _model: _native.ImageModel | _native.Upscaler

    def close(self) -> None:
        """Frees the model now. Running and later calls raise `ClosedError`."""
        self._model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SDContext(_Loaded):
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
        given = canonical(options)
        if isinstance(model_path, SDContextParams):
            fields = asdict(model_path)
            model_path, given = fields.pop("model_path"), canonical(fields) | given
        with ProgressBar() as progress:
            self._model = _native.ImageModel(model_path, given, progress)
        self._defaults = {name: value for name, value in given.items() if name not in LOAD_NAMES}
        info = json.loads(self._model.info())
        self.family: str = info["family"]
        """Such as `SDXL`."""
        self.makes_video: bool = info["makes_video"]
        """Whether it makes video, and not pictures."""
        close_at_exit(self)

    def generate(self, prompt: str, **request: Unpack[Request]) -> list[SDImage]:
        """Draws `batch_count` pictures.

        `init_image` makes it image to image, `mask_image` with that inpainting, `ref_images`
        editing, and `control_image` guides a ControlNet.
        """
        return self._draw(prompt, Order(request), video=False).frames

    def generate_video(self, prompt: str, **request: Unpack[Request]) -> SDVideo:
        """Makes a video of `video_frames` frames."""
        return self._draw(prompt, Order(request), video=True)

    async def agenerate(self, prompt: str, **request: Unpack[Request]) -> list[SDImage]:
        """As `generate`, without blocking the event loop. Cancelling the task stops the work."""
        return (await self._draw_async(prompt, request, video=False)).frames

    async def agenerate_video(self, prompt: str, **request: Unpack[Request]) -> SDVideo:
        """As `generate_video`, without blocking the event loop."""
        return await self._draw_async(prompt, request, video=True)

    def _draw(self, prompt: str, order: Order, video: bool) -> SDVideo:
        return order.wait(self._start(prompt, order, video))

    async def _draw_async(self, prompt: str, request: Request, video: bool) -> SDVideo:
        import asyncio

        order = await asyncio.to_thread(Order, request)
        return await order.wait_async(await asyncio.to_thread(self._start, prompt, order, video))

    def _start(self, prompt: str, order: Order, video: bool) -> _native.Drawing:
        if fixed := order.options.keys() & LOAD_NAMES:
            raise InvalidArgumentError(f"{min(fixed)}: is fixed when the model loads")
        options: dict[str, Any] = self._defaults | order.options
        return self._model.start(prompt, order.pictures, order.references, options, video)

    def __repr__(self) -> str:
        return f"SDContext({self.family})"


class Upscaler(_Loaded):
    """An ESRGAN model, such as RealESRGAN_x4plus, from a file or `owner/repository/file`."""

    _model: _native.Upscaler

    def __init__(self, model_path: FilePath, *, n_threads: int | None = None) -> None:
        with ProgressBar() as progress:
            self._model = _native.Upscaler(model_path, n_threads, progress)
        self.factor = self._model.factor()
        """What it multiplies each side by."""
        close_at_exit(self)

    def upscale(self, image: ImageInput, *, on_progress: OnProgress | None = None) -> SDImage:
        """Enlarges a picture."""
        order = Order({"on_progress": on_progress})
        return order.wait(self._model.start(native("image", image)))[0]

    async def aupscale(
        self, image: ImageInput, *, on_progress: OnProgress | None = None
    ) -> SDImage:
        """As `upscale`, without blocking the event loop."""
        import asyncio

        order = Order({"on_progress": on_progress})
        source = await asyncio.to_thread(native, "image", image)
        return (await order.wait_async(self._model.start(source)))[0]

    def __repr__(self) -> str:
        return f"Upscaler(x{self.factor})"
