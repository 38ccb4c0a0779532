"""Text to speech: Piper voices, or a GGUF model on llama.cpp."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, Unpack, overload

from . import _native, _piper
from ._arguments import ModelName, check_names
from ._closing import Closing
from ._exit import close_at_exit
from ._files import replacing
from .errors import InvalidArgumentError
from .models import resolve_model
from .options import SpeechLoadOptions

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

__all__ = ["DEFAULT_VOICE", "Audio", "Voice", "speak"]

DEFAULT_VOICE = "en_US-ljspeech-medium"
"""The Piper voice that speaks when no model is named."""
_FORMATS = {".wav": "wav", ".mp3": "mp3", ".flac": "flac", ".opus": "opus", ".ogg": "opus"}


@dataclass(frozen=True, eq=False)
class Audio:
    """One channel of audio. It plays in a notebook, and `transcribe` takes it."""

    samples: NDArray[np.float32]
    """From -1 to 1."""
    sample_rate: int
    """In hertz."""

    @property
    def duration(self) -> float:
        """Its length in seconds."""
        return len(self.samples) / self.sample_rate

    def to_pcm(self) -> bytes:
        """Its samples as 16-bit little-endian numbers, with no header."""
        return self.to_bytes("pcm")

    def to_wav(self) -> bytes:
        """The contents of a 16-bit WAV file."""
        return self.to_bytes("wav")

    def to_bytes(self, format: Literal["wav", "mp3", "opus", "flac", "pcm"]) -> bytes:
        """The contents of a file of this kind."""
        _encode(file := io.BytesIO(), format, [self])
        return file.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.wav`, `.mp3`, `.flac`, or `.opus` or `.ogg` file."""
        _save(Path(path), [self])

    def _floats(self) -> bytes:
        return self.samples.astype("float32", copy=False).tobytes()

    def _repr_html_(self) -> str:
        data = base64.b64encode(self.to_wav()).decode()
        return f'<audio controls src="data:audio/wav;base64,{data}"></audio>'


def _format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise InvalidArgumentError(f"{path}: the name must end in one of {', '.join(_FORMATS)}")
    return _FORMATS[path.suffix.lower()]


def _encode(file: IO[bytes], kind: str, pieces: Iterable[Audio]) -> None:
    rest = iter(pieces)
    first = next(rest)
    encoder = _native.AudioEncoder(kind, first.sample_rate)
    file.write(encoder.push(first._floats()))
    file.writelines(encoder.push(piece._floats()) for piece in rest)
    tail, header = encoder.finish()
    file.write(tail)
    file.seek(0)
    file.write(header)


def _save(path: Path, pieces: Iterable[Audio]) -> None:
    """Any file that is there is replaced only on success."""
    kind = _format_of(path)
    with replacing(path) as draft, draft.open("wb") as file:
        _encode(file, kind, pieces)


class _Gguf:
    def __init__(
        self,
        model: ModelName,
        vocoder: ModelName | None,
        speaker: ModelName | int | None,
        load: SpeechLoadOptions,
    ) -> None:
        if isinstance(speaker, int):
            raise InvalidArgumentError("speaker: a GGUF model takes a recording of the voice")
        _native.check_model_name(model, "voice")
        self._voice = _native.Voice(resolve_model(model), vocoder, speaker, dict(load))

    def check(self, speed: float | None, language: str | None, seed: int | None) -> None:
        if speed is not None:
            raise InvalidArgumentError("speed: only Piper voices have it")

    def say(
        self, sentence: str, speed: float | None, language: str | None, seed: int | None
    ) -> tuple[NDArray[np.float32], int]:
        import numpy as np

        samples, rate = self._voice.say(sentence, language, seed)
        return np.frombuffer(samples, np.float32), rate

    def close(self) -> None:
        self._voice.close()


class Voice(Closing):
    """A loaded voice, which any number of threads can share.

    Args:
        model: A Piper voice by its name or its `.onnx` file, or a GGUF model named as for `LLM`.
        vocoder: A GGUF model's projector. By default it is the `mmproj` file beside the model.
        speaker: The name or number of one of a Piper voice's speakers, or for a GGUF model the
            path of a recording to imitate.
        **load: How to load a GGUF model.
    """

    def __init__(
        self,
        model: ModelName = DEFAULT_VOICE,
        vocoder: ModelName | None = None,
        speaker: ModelName | int | None = None,
        **load: Unpack[SpeechLoadOptions],
    ) -> None:
        if not isinstance(model, str | os.PathLike):
            raise InvalidArgumentError(
                f"model: must be a str or a path, not {type(model).__name__}"
            )
        self._name = os.fspath(model)
        self._engine: _piper.Piper | _Gguf
        check_names(load, SpeechLoadOptions)
        if not _piper.is_voice(self._name):
            self._engine = _Gguf(model, vocoder, speaker, load)
        elif vocoder is not None:
            raise InvalidArgumentError("vocoder: a Piper voice has none")
        elif given := [name for name, value in load.items() if value is not None]:
            raise InvalidArgumentError(
                f"{given[0]}: is for GGUF models; Piper runs on ONNX Runtime"
            )
        else:
            self._engine = _piper.Piper(self._name, speaker)
        close_at_exit(self)

    @overload
    def speak(
        self,
        text: str,
        *,
        stream: Literal[False] = False,
        speed: float | None = None,
        language: str | None = None,
        seed: int | None = None,
    ) -> Audio: ...

    @overload
    def speak(
        self,
        text: str,
        *,
        stream: Literal[True],
        speed: float | None = None,
        language: str | None = None,
        seed: int | None = None,
    ) -> Iterator[Audio]: ...

    def speak(
        self,
        text: str,
        *,
        stream: bool = False,
        speed: float | None = None,
        language: str | None = None,
        seed: int | None = None,
    ) -> Audio | Iterator[Audio]:
        """Speaks a text, sentence by sentence.

        Args:
            text: Up to 8 MiB.
            stream: Returns an iterator that speaks each sentence when it is asked for.
            speed: For a Piper voice, from 0.25 to 4.
            language: For a GGUF model that has several.
            seed: For a GGUF model, makes the speech the same every time.
        """
        import numpy as np

        self._engine.check(speed, language, seed)
        pieces = (
            Audio(*self._engine.say(s, speed, language, seed)) for s in _native.sentences(text)
        )
        if stream:
            return pieces
        whole = list(pieces)
        return Audio(np.concatenate([piece.samples for piece in whole]), whole[0].sample_rate)

    def close(self) -> None:
        """Frees the voice now. Later calls raise `ClosedError`."""
        self._engine.close()

    def __repr__(self) -> str:
        return f"Voice({self._name!r})"


@overload
def speak(
    text: str,
    model: ModelName = DEFAULT_VOICE,
    *,
    stream: Literal[False] = False,
    vocoder: ModelName | None = None,
    speaker: ModelName | int | None = None,
    speed: float | None = None,
    language: str | None = None,
    seed: int | None = None,
    **load: Unpack[SpeechLoadOptions],
) -> Audio: ...


@overload
def speak(
    text: str,
    model: ModelName = DEFAULT_VOICE,
    *,
    stream: Literal[True],
    vocoder: ModelName | None = None,
    speaker: ModelName | int | None = None,
    speed: float | None = None,
    language: str | None = None,
    seed: int | None = None,
    **load: Unpack[SpeechLoadOptions],
) -> Iterator[Audio]: ...


def speak(
    text: str,
    model: ModelName = DEFAULT_VOICE,
    *,
    stream: bool = False,
    vocoder: ModelName | None = None,
    speaker: ModelName | int | None = None,
    speed: float | None = None,
    language: str | None = None,
    seed: int | None = None,
    **load: Unpack[SpeechLoadOptions],
) -> Audio | Iterator[Audio]:
    """Loads a voice and speaks one text. The arguments are those of `Voice` and of its `speak`."""
    _native.sentences(text)
    voice = Voice(model, vocoder, speaker, **load)
    if stream:
        return voice.speak(text, stream=True, speed=speed, language=language, seed=seed)
    with voice:
        return voice.speak(text, speed=speed, language=language, seed=seed)
