"""One request: its arguments read, and its news passed to the callbacks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .. import _native
from .._specs import IMAGE
from ..errors import InvalidArgumentError
from ._image import SDImage, SDVideo, native
from ._options import OnPreview, OnProgress

_PICTURES = ("init_image", "mask_image", "control_image", "end_image")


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
        given = {name: rest.pop(name, None) for name in (*_PICTURES, "ref_images")}
        references = given.pop("ref_images")
        if not isinstance(references, list | tuple):
            references = [] if references is None else [references]
        self.pictures = [None if v is None else native(k, v) for k, v in given.items()]
        self.references = [native("ref_images", picture) for picture in references]
        self.options = IMAGE.normalize(rest) | {"preview": self.on_preview is not None}
        IMAGE.check(self.options)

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
