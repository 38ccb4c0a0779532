"""One request: its arguments read, and its news passed to the callbacks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from .. import _native
from .._specs import IMAGE
from ..errors import InvalidArgumentError
from ._image import SDImage, SDVideo, native
from ._like import Like
from ._options import OnPreview, OnProgress, Prompts

_PICTURES = ("init_image", "mask_image", "control_image", "end_image")
_MAX_PROMPTS = 1000


def _callback(name: str, given: Any) -> Any:
    if given is not None and not callable(given):
        raise InvalidArgumentError(f"{name}: must be a function")
    return given


class DrawRequest:
    """Reading it before a model loads makes a mistake cost nothing."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        rest = dict(arguments)
        self.on_progress: OnProgress | None = _callback(
            "on_progress", rest.pop("on_progress", None)
        )
        self.on_preview: OnPreview | None = _callback("on_preview", rest.pop("on_preview", None))
        like = rest.pop("like", None)
        self.like = None if like is None else Like(like)
        given = {name: rest.pop(name, None) for name in (*_PICTURES, "ref_images", "image")}
        references = given.pop("ref_images")
        if not isinstance(references, list | tuple):
            references = [] if references is None else [references]
        self.pictures = {k: native(k, v) for k, v in given.items() if v is not None}
        self.references = [native("ref_images", picture) for picture in references]
        self.options = IMAGE.normalize(rest) | {"preview": self.on_preview is not None}
        IMAGE.check(self.options)

    def prompts(self, given: Prompts) -> list[str]:
        if given is None:
            return [self.like.prompt if self.like else ""]
        if not isinstance(given, list | tuple):
            return [cast(str, given)]
        if not 1 <= len(given) <= _MAX_PROMPTS:
            raise InvalidArgumentError(f"prompt: a list must have from 1 to {_MAX_PROMPTS} prompts")
        return list(given)

    def sources(
        self, model: Mapping[str, Any]
    ) -> tuple[list[_native.Image | None], list[_native.Image]]:
        """`image` goes where diffusers' pipeline for such a model would take it."""
        pictures, references = dict(self.pictures), self.references
        if (image := pictures.pop("image", None)) is not None:
            is_alone = not {"mask_image", "strength"} & {*pictures, *self.options}
            if is_alone and model["follows_hints"] and "control_image" not in pictures:
                pictures["control_image"] = image
            elif is_alone and model["edits"]:
                references = [image, *references]
            elif pictures.setdefault("init_image", image) is not image:
                raise InvalidArgumentError("image: is init_image here; give only one")
        return [pictures.get(name) for name in _PICTURES], references

    def wait(self, drawing: _native.Drawing) -> SDVideo:
        try:
            while (result := self._take(*drawing.next())) is None:
                pass
            return result
        finally:
            drawing.cancel()

    async def wait_async(self, drawing: _native.Drawing) -> SDVideo:
        try:
            while (result := self._take(*await drawing.next_async())) is None:
                pass
            return result
        finally:
            drawing.cancel()

    def _take(self, kind: str, count: int, total: int, images: list[Any]) -> SDVideo | None:
        if kind == "done":
            return SDVideo(images, fps=count)
        if kind == "preview" and self.on_preview is not None:
            self.on_preview(count, SDImage(images[0]))
        elif self.on_progress is not None:
            self.on_progress(kind, count, total)
        return None
