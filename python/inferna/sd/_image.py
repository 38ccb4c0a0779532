"""Images and videos in memory."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, TypeAlias, overload

from .. import _extras, _media, _native, _pixels
from ..errors import FileError, InvalidArgumentError

if TYPE_CHECKING:
    import numpy as np
    import PIL.Image
    from numpy.typing import ArrayLike, DTypeLike, NDArray

FilePath: TypeAlias = str | os.PathLike[str]
ImageInput: TypeAlias = "SDImage | FilePath | bytes | IO[bytes] | PIL.Image.Image | ArrayLike"


class SDImage:
    """An RGB image. It shows in Jupyter, and `numpy.asarray` takes it.

    Args:
        source: A path, the bytes of a PNG, JPEG, WebP, GIF, BMP or TIFF file, a binary file, a
            PIL image, or an array of rows with 1, 3 or 4 channels: integers to 255, uint16 to
            65,535, or floats to 1.
    """

    def __init__(self, source: ImageInput) -> None:
        self._image = native("image", source)

    @property
    def width(self) -> int:
        """Pixels across."""
        return self._image.facts()[0]

    @property
    def height(self) -> int:
        """Pixels down."""
        return self._image.facts()[1]

    @property
    def parameters(self) -> str | None:
        """The prompt and settings that it was drawn with, as a PNG's text chunk holds them."""
        return self._image.facts()[2]

    @property
    def seed(self) -> int | None:
        """The seed, if it has just been drawn."""
        return self._image.facts()[3]

    def save(self, path: FilePath) -> None:
        """Writes a file in the format that its name ends in. Only a PNG keeps the parameters."""
        self._image.save(path)

    def to_bytes(self, format: str = "png") -> bytes:
        """The bytes of a `png`, `jpg`, `webp`, `gif` or `bmp` file."""
        return self._image.encode(format)

    def to_numpy(self) -> NDArray[np.uint8]:
        """A copy with the shape (height, width, 3)."""
        import numpy as np

        pixels = np.frombuffer(bytearray(self._image.pixels()), np.uint8)
        return pixels.reshape(self.height, self.width, 3)

    def to_pil(self) -> PIL.Image.Image:
        """A copy as a PIL image, which needs Pillow."""
        image: PIL.Image.Image = _extras.require("PIL.Image", "pil", "to_pil").frombytes(
            "RGB", (self.width, self.height), self._image.pixels()
        )
        if self.parameters is not None:
            image.info["parameters"] = self.parameters
        return image

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.to_numpy().astype(dtype or "uint8", copy=False)

    def _repr_png_(self) -> bytes:
        return self.to_bytes()

    def __repr__(self) -> str:
        return f"SDImage({self.width}x{self.height})"


class SDVideo(Sequence[SDImage]):
    """A sequence of frames of one size. It shows in Jupyter."""

    def __init__(self, frames: Iterable[ImageInput], fps: int = 16) -> None:
        self.frames = [SDImage(frame) for frame in frames]
        self.fps = fps

    def save(self, path: FilePath) -> None:
        """Writes an animated `.gif`, `.png` or `.apng` or, into a folder, a PNG for each frame."""
        _native.save_video([frame._image for frame in self], self.fps, path)

    def to_bytes(self, format: str = "gif") -> bytes:
        """The bytes of an animated `gif`, `png` or `apng` file."""
        return _native.encode_video([frame._image for frame in self], self.fps, format)

    @overload
    def __getitem__(self, index: int) -> SDImage: ...

    @overload
    def __getitem__(self, index: slice) -> list[SDImage]: ...

    def __getitem__(self, index: int | slice) -> SDImage | list[SDImage]:
        return self.frames[index]

    def __iter__(self) -> Iterator[SDImage]:
        return iter(self.frames)

    def __len__(self) -> int:
        return len(self.frames)

    def _repr_html_(self) -> str:
        return f'<img src="data:image/gif;base64,{base64.b64encode(self.to_bytes()).decode()}">'

    def __repr__(self) -> str:
        return f"SDVideo({len(self)} frames at {self.fps} a second)"


def native(name: str, source: Any) -> _native.Image:
    """A refusal names the argument."""
    try:
        if isinstance(source, SDImage):
            return source._image
        if isinstance(source, _native.Image):
            return source
        if isinstance(source, str | os.PathLike):
            return _native.Image.open(os.path.expanduser(source))  # noqa: PTH111
        if hasattr(source, "__array__") or isinstance(source, list):
            return _pixels.from_array(source)
        return _native.Image.decode(_media.read("image", source))
    except (InvalidArgumentError, FileError) as error:
        raise type(error)(f"{name}: {str(error).removeprefix('image: ')}") from None
