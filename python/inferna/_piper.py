"""Piper voices, through the `piper-tts` package."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from . import _native
from ._extras import require
from ._progress import ProgressBar
from .errors import (
    ClosedError,
    InvalidArgumentError,
    InvalidModelError,
    ModelNotFoundError,
)

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from piper import PiperVoice

_REPOSITORY = "rhasspy/piper-voices"
_PAUSE_SECONDS = 0.2


def is_voice(name: str) -> bool:
    return _native.piper_name(name)[0]


def _files(name: str) -> list[Path]:
    """The network and its settings."""
    if file := _native.piper_name(name)[1]:
        with ProgressBar() as progress:
            return [
                _native.download_file(_REPOSITORY, f, False, progress)
                for f in (file, f"{file}.json")
            ]
    files = [Path(name).expanduser(), Path(f"{name}.json").expanduser()]
    for path in files:
        if not path.is_file():
            raise ModelNotFoundError(f"no such file: {path}")
    return files


class Piper:
    def __init__(self, name: str, speaker: object) -> None:
        piper = require("piper", "tts", "a Piper voice")
        files = _files(name)
        try:
            voice = piper.PiperVoice.load(files[0], config_path=files[1])
        except Exception as error:  # onnxruntime's errors have no base of their own.
            raise InvalidModelError(f"cannot load {files[0]} as a Piper voice: {error}") from error
        self._voice: PiperVoice | None = voice
        names, count = voice.config.speaker_id_map, voice.config.num_speakers
        known = {str(number): number for number in range(count)} | dict(names)
        if speaker is not None and str(speaker) not in known:
            raise InvalidArgumentError(
                f"speaker: this voice has {', '.join(list(names or known)[:20])}"
            )
        self._speaker = known[str(speaker)] if speaker is not None and count > 1 else None

    def check(self, speed: float | None, language: str | None, seed: int | None) -> None:
        if speed is not None and not (isinstance(speed, int | float) and 0.25 <= speed <= 4):
            raise InvalidArgumentError("speed: must be from 0.25 to 4")
        if language is not None:
            raise InvalidArgumentError("language: a Piper voice has one; choose another voice")
        if seed is not None:
            raise InvalidArgumentError("seed: a Piper voice takes none")

    def say(
        self, sentence: str, speed: float | None, language: str | None, seed: int | None
    ) -> tuple[NDArray[np.float32], int]:
        import numpy as np
        from piper import SynthesisConfig

        if (voice := self._voice) is None:
            raise ClosedError("the voice is closed; load it again to use it")
        rate = voice.config.sample_rate
        stretch = 1 / (speed or 1)
        settings = SynthesisConfig(
            speaker_id=self._speaker, length_scale=voice.config.length_scale * stretch
        )
        # Piper reads what is between double brackets as phonemes.
        chunks = voice.synthesize(re.sub(r"\[(?=\[)", "[ ", sentence), settings)
        pause = np.zeros(int(_PAUSE_SECONDS * stretch * rate), np.float32)
        parts = [part for chunk in chunks for part in (chunk.audio_float_array, pause)]
        return np.concatenate(parts or [pause], dtype=np.float32), rate

    def close(self) -> None:
        self._voice = None
