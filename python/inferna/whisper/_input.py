"""Reduces the ways of giving audio to those that Rust takes."""

from __future__ import annotations

import os
import shutil
import weakref
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from .. import _native
from ..errors import FileError, InvalidArgumentError
from ..tts import Audio

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

AudioInput: TypeAlias = "str | os.PathLike[str] | bytes | IO[bytes] | Audio | ArrayLike"

SAMPLE_RATE = 16_000
"""The rate of Whisper's input, in hertz."""
_MAX_CHANNELS = 8
# A filter may overshoot 1, but not by this much.
_LOUDEST = 16


class Source:
    """A path, a file's bytes, or each channel's float32 bytes with their rate. None is stdin."""

    def __init__(self, data: Path | bytes | list[bytes] | None, rate: int | None = None) -> None:
        self.data, self.rate = data, rate

    @classmethod
    def of(cls, audio: Any, rate: int | None) -> Source:
        if isinstance(audio, Source):
            return audio
        is_file = isinstance(audio, str | os.PathLike | bytes | bytearray) or hasattr(audio, "read")
        if rate is not None and (is_file or isinstance(audio, Audio)):
            raise InvalidArgumentError("sample_rate: is for arrays; this audio has its own")
        if isinstance(audio, Audio):
            return cls(samples_of(audio.samples), audio.sample_rate)
        if not is_file:
            return cls(samples_of(audio), SAMPLE_RATE if rate is None else rate)
        if isinstance(audio, bytes | bytearray):
            return cls(bytes(audio))
        if hasattr(audio, "read"):
            return cls._spooled(audio)
        path = Path(audio).expanduser()
        if not os.path.exists(path) or path.is_dir():  # noqa: PTH110 (it takes any name)
            raise FileError(f"no such file: {str(path)[:300]}")
        return cls(path)

    @classmethod
    def _spooled(cls, file: Any) -> Source:
        """Rust's threads never call Python, so they read a copy on disk."""
        import tempfile

        if not isinstance(file.read(0), bytes):
            raise InvalidArgumentError("audio: open the file in binary mode")
        with tempfile.NamedTemporaryFile(prefix="audio-", delete=False) as copy:
            source = cls(Path(copy.name))
            weakref.finalize(source, Path(copy.name).unlink, missing_ok=True)
            shutil.copyfileobj(file, copy)
        return source


def samples_of(audio: Any) -> list[bytes]:
    """Each channel as float32."""
    import numpy as np

    try:
        array = np.asarray(audio)
    except (ValueError, TypeError):
        array = np.asarray(None)
    is_samples = array.dtype.kind == "f" or array.dtype.name in ("uint8", "int16", "int32")
    if (
        not is_samples
        or array.ndim not in (1, 2)
        or (array.ndim == 2 and min(array.shape) > _MAX_CHANNELS)
    ):
        raise InvalidArgumentError(
            "audio: must be a path, bytes, a binary file, or an array of floats, int16 or int32 "
            f"with up to {_MAX_CHANNELS} channels"
        )
    if array.size == 0:
        return [b""]
    samples = array.astype(np.float32)
    if array.dtype.kind != "f":
        half = 2.0 ** (8 * array.dtype.itemsize - 1)
        samples = samples / half - (array.dtype.kind == "u")
    if not np.abs(samples).max() <= _LOUDEST:
        raise InvalidArgumentError("audio: floats must be from -1 to 1; integers need their dtype")
    is_interleaved = samples.ndim == 2 and samples.shape[1] <= _MAX_CHANNELS
    return [row.tobytes() for row in np.atleast_2d(samples.T if is_interleaved else samples)]


def load_audio(audio: AudioInput, sample_rate: int | None = None) -> NDArray[np.float32]:
    """A whole recording as one channel of floats at 16 kHz. `sample_rate` is an array's own."""
    import numpy as np

    source = Source.of(audio, sample_rate)
    return np.frombuffer(_native.load_audio(source.data, source.rate), np.float32)
