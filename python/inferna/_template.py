"""Makes a prompt of a row, from text with its fields in braces."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from . import _json
from ._arguments import Prompt, expect
from ._rows import normal
from .errors import InvalidArgumentError

TEMPLATE_ADVICE = "give one of its columns, or name them in a template such as 'Rate this: {text}'"
_URL = re.compile("data:|(https?|file)://")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


def field(name: str, fields: Mapping[Any, Any]) -> Any:
    """Whatever its case and spacing. A cell that is null or NaN counts as missing."""
    alike = (value for key, value in fields.items() if normal(str(key)) == normal(name))
    value = fields[name] if name in fields else next(alike, None)
    if value is None or (isinstance(value, float) and value != value):
        raise InvalidArgumentError(f"{name}: is missing from this row")
    return value


def _text(name: str, fields: Mapping[Any, Any]) -> str:
    value = field(name, fields)
    if isinstance(value, bytes) or hasattr(value, "getexif"):
        raise InvalidArgumentError(f"{name}: is not text; if it is a picture, name it as the image")
    return _json.as_text(value).replace("\r\n", "\n")


@dataclass(frozen=True)
class Template:
    """Without `text`, a row is a prompt itself."""

    text: str | None
    system: str | None = None
    image: str | None = None
    """The field that holds a picture."""
    folder: Path = Path()
    """Where the paths of pictures start."""

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Self:
        """Takes the keyword arguments `template`, `system` and `image` out of `options`."""
        given = {name: options.pop(name, None) for name in ("template", "system", "image")}
        text, system, image = (v if v is None else expect(k, v, str) for k, v in given.items())
        template = cls(text, system, image)
        if template.image and template.text is None:
            raise InvalidArgumentError("image: needs a template, such as 'Describe the picture.'")
        template.check("template")
        return template

    @cached_property
    def fields(self) -> set[str]:
        """Those that the text names."""
        return {name for name in _PLACEHOLDER.findall(self.text or "") if name}

    @property
    def needed(self) -> set[str]:
        return self.fields | ({self.image} if self.image else set())

    def check(self, argument: str) -> None:
        if self.text is not None and not self.needed:
            raise InvalidArgumentError(f"{argument}: must name a field, such as {{text}}")
        if odd := [name for name in self.fields if '"' in name]:
            raise InvalidArgumentError(
                f"{argument}: {{{odd[0]}}} is no field; double literal braces"
            )

    def fill(self, fields: Mapping[Any, Any]) -> str:
        texts = {name: _text(name, fields) for name in sorted(self.fields)}
        if texts and not self.image and not any(text.strip() for text in texts.values()):
            raise InvalidArgumentError(f"{min(texts)}: is empty")

        def replace(match: re.Match[str]) -> str:
            if match[1]:
                return texts[match[1]]
            return "{}" if match[0] == "{}" else match[0][0]

        return _PLACEHOLDER.sub(replace, self.text or "")

    def picture(self, fields: Mapping[Any, Any]) -> list[dict[str, Any]]:
        """The row's picture as a part of a message, if it is to have one."""
        if not self.image:
            return []
        source = field(self.image, fields)
        # As Hugging Face's data sets store one.
        if isinstance(source, Mapping):
            source = source.get("bytes") or source.get("path")
        if isinstance(source, str) and not _URL.match(source := source.strip()):
            if not source:
                raise InvalidArgumentError(f"{self.image}: is empty")
            source = self.folder / os.path.expanduser(source)  # noqa: PTH111
        return [{"type": "image", "image": source}]

    def around(self, prompt: Any, fields: Mapping[Any, Any]) -> Prompt:
        """The prompt with the system message, and the row's picture."""
        if picture := self.picture(fields):
            if not isinstance(prompt, str):
                raise InvalidArgumentError("image: goes with a prompt of text, not with messages")
            prompt = [{"role": "user", "content": [*picture, {"type": "text", "text": prompt}]}]
        if self.system is not None and isinstance(prompt, str | list | tuple) and prompt:
            turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            prompt = [{"role": "system", "content": self.system}, *turns]
        given: Prompt = prompt
        return given

    def fields_of(self, row: object) -> Mapping[Any, Any]:
        """Where only one field is needed, a row may be its value."""
        if isinstance(row, Mapping):
            return row
        if len(self.needed) > 1:
            names = ", ".join(sorted(self.needed))
            raise InvalidArgumentError(f"must be a dict with {names}, not {type(row).__name__}")
        return dict.fromkeys(self.needed, row)

    def prompt(self, row: object) -> Prompt:
        if self.text is None:
            return self.around(row, {})
        fields = self.fields_of(row)
        return self.around(self.fill(fields), fields)
