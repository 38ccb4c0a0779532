"""Images and video, from diffusion models."""

from ._context import SDContext, SDContextParams, Upscaler
from ._functions import (
    convert_model,
    engine_info,
    image_to_image,
    inpaint,
    text_to_image,
    text_to_images,
    text_to_video,
    upscale,
)
from ._image import SDImage, SDVideo
from ._like import read_settings
from ._sheet import contact_sheet

__all__ = [
    "SDContext",
    "SDContextParams",
    "SDImage",
    "SDVideo",
    "Upscaler",
    "contact_sheet",
    "convert_model",
    "engine_info",
    "image_to_image",
    "inpaint",
    "read_settings",
    "text_to_image",
    "text_to_images",
    "text_to_video",
    "upscale",
]
