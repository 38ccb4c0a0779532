"""The settings that a picture was drawn with."""

from __future__ import annotations

import json
from typing import Any

from .. import _native
from ._image import ImageInput, native


def _set(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class Like:
    """What `like` names."""

    def __init__(self, picture: ImageInput) -> None:
        # Only a PIL image's pixels are read, and it keeps its text apart.
        info = getattr(picture, "info", None)
        text = info.get("parameters") if isinstance(info, dict) else None
        self.native = _native.Settings(text) if text else native("like", picture).settings()
        found = json.loads(self.native.to_json())
        self.prompt: str = found["prompt"]
        self.options = _set(found["options"])
        self.model_path: str | None = found["model_path"]
        self.load_options = _set(found["load_options"])
        self.fields: dict[str, str] = dict(found["fields"])


def read_settings(image: ImageInput) -> dict[str, Any]:
    """The prompt and options in a PNG from inferna, AUTOMATIC1111 or Forge.

    Under `fields` is the rest, such as `Model` and `Model hash`.
    """
    like = Like(image)
    return {"prompt": like.prompt, **like.options, "fields": like.fields}
