"""The keyword arguments of the image API. Rust checks them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from .._option_types import DrawOptions, ImageLoadOptions
from ._image import ImageInput, SDImage

Prompts: TypeAlias = str | Sequence[str] | None
OnProgress: TypeAlias = Callable[[str, int, int], object]
OnPreview: TypeAlias = Callable[[int, SDImage], object]


class Request(DrawOptions, total=False):
    """The options, with what to start from and whom to tell."""

    init_image: ImageInput | None
    """The image to redraw, or a video's first frame."""
    mask_image: ImageInput | None
    """White where `init_image` is to be redrawn, and black where it is kept."""
    control_image: ImageInput | None
    """The hint for a ControlNet."""
    end_image: ImageInput | None
    """A video's last frame."""
    ref_images: Sequence[ImageInput] | None
    """The images that an editing model works from."""
    image: ImageInput | None
    """As in diffusers: the hint for a ControlNet, a picture to edit, or else `init_image`."""
    like: ImageInput | None
    """A PNG whose prompt and settings fill in those that are not given."""
    on_progress: OnProgress | None
    """Told the phase, what is done of it and its total. An exception from it stops the work."""
    on_preview: OnPreview | None
    """Given each step's number, and a rough image at an eighth of the size."""


class ContextOptions(ImageLoadOptions, DrawOptions, total=False):
    """How to load a model, and defaults for how to draw."""


class Everything(ImageLoadOptions, Request, total=False):
    """How to load a model, and one request."""
