"""Many pictures as one."""

from __future__ import annotations

import math
from collections.abc import Iterable

from ..errors import InvalidArgumentError
from ._image import ImageInput, SDImage

_GAP = 8
_MAX_PIXELS = 64 << 20


def contact_sheet(images: Iterable[ImageInput], columns: int | None = None) -> SDImage:
    """Lays pictures out in rows on white, each at its own size. By default the grid is square."""
    import numpy as np

    pictures = [SDImage(image) for image in images]
    if not pictures:
        raise InvalidArgumentError("images: must have one or more pictures")
    if columns is None:
        columns = math.ceil(math.sqrt(len(pictures)))
    if not isinstance(columns, int) or columns < 1:
        raise InvalidArgumentError("columns: must be a whole number, at least 1")
    columns = min(columns, len(pictures))
    across = max(picture.width for picture in pictures) + _GAP
    down = max(picture.height for picture in pictures) + _GAP
    shape = (math.ceil(len(pictures) / columns) * down - _GAP, columns * across - _GAP)
    if math.prod(shape) > _MAX_PIXELS:
        raise InvalidArgumentError("images: the sheet would pass the limit of 64 megapixels")
    sheet = np.full((*shape, 3), 255, np.uint8)
    for index, picture in enumerate(pictures):
        top, left = index // columns * down, index % columns * across
        sheet[top : top + picture.height, left : left + picture.width] = picture.to_numpy()
    return SDImage(sheet)
