"""Piper voices, through the `piper-tts` package."""

from __future__ import annotations

import re
import shutil
import tarfile
import tempfile
import zlib
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from . import _native
from ._extras import require
from ._progress import ProgressBar
from .errors import (
    ClosedError,
    DownloadError,
    FileError,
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
# By a voice's `phoneme_type`: its language, our extra, and what Piper imports at the first
# sentence. Arabic's and Hebrew's diacritizers are in Piper itself.
_PHONEMIZERS = {
    "pinyin": ("Chinese", "tts-zh", ["sentence_stream", "unicode_rbnf", "transformers"]),
    "japanese": ("Japanese", "tts-ja", ["pyopenjtalk"]),
    "thai": ("Thai", "tts-th", ["tltk", "unicode_rbnf"]),
}
_G2PW = "rhasspy/piper-checkpoints", "zh/zh_CN/_resources/g2pw.tar.gz"
_G2PW_VOCABULARY = "bert-base-chinese", "vocab.txt"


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


def _fetch(repository: str, file: str, kind: str) -> Path:
    """Our own client reads no data sets. This one has the same cache and the same settings."""
    hub = require("huggingface_hub", "tts-zh", "a Chinese Piper voice")
    if isinstance(cached := hub.try_to_load_from_cache(repository, file, repo_type=kind), str):
        return Path(cached)
    try:
        return Path(hub.hf_hub_download(repository, file, repo_type=kind))
    except Exception as error:  # It also lets the errors of its HTTP library through.
        reason = "HF_HUB_OFFLINE is set" if hub.constants.HF_HUB_OFFLINE else error
        raise DownloadError(
            f"cannot fetch {repository}/{file}, a part of the g2pW model that Chinese voices "
            f"need: {reason}"
        ) from error


def _g2pw_folder() -> Path:
    """A folder in the model cache that holds `g2pW`, the model that reads Chinese for Piper.

    Piper would fetch it into the working folder, even offline, and take half of it for the whole.
    """
    archive = _fetch(*_G2PW, "dataset")
    # Where transformers cannot fetch this, it goes on with an empty vocabulary.
    _fetch(*_G2PW_VOCABULARY, "model")
    snapshot = archive.parents[_G2PW[1].count("/")]
    folder = snapshot.parents[1] / "inferna" / snapshot.name
    if not (folder / "g2pW").exists():
        _unpack(archive, folder / "g2pW")
    return folder


def _unpack(archive: Path, target: Path) -> None:
    """The folder appears whole or not at all."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as work, tarfile.open(archive) as tar:
            draft = Path(work, target.name)
            draft.mkdir()
            # No link or path may lead outside, and Python has a filter only from 3.11.4.
            for member in tar:
                if member.isfile() and (source := tar.extractfile(member)):
                    with (draft / Path(member.name).name).open("wb") as file:
                        shutil.copyfileobj(source, file)
            if not (draft / "g2pw.onnx").exists():
                raise tarfile.ReadError("it has no g2pw.onnx")
            draft.rename(target)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise DownloadError(f"{archive} is damaged, so delete it: {error}") from error
    except OSError as error:
        # Another process may have been first.
        if not target.exists():
            raise FileError(f"cannot unpack {archive} into {target}: {error}") from error


def _start_phonemizer(voice: PiperVoice, name: str) -> None:
    """Does now what Piper leaves to the first sentence, so that loading is what fails."""
    kind = voice.config.phoneme_type.value
    if kind in _PHONEMIZERS:
        language, extra, modules = _PHONEMIZERS[kind]
        # Piper reads only g2pw's tables. To import it would need PyTorch, so it is only looked for.
        absent = ["g2pw"] if kind == "pinyin" and not find_spec("g2pw") else []
        for module in absent + modules:
            require(module, extra, f"a {language} Piper voice")
    if kind == "pinyin":
        voice.download_dir = _g2pw_folder()
    try:
        voice.phonemize("1")
    except Exception as error:
        raise InvalidModelError(f"cannot start the phonemizer of {name}: {error}") from error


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
        _start_phonemizer(voice, name)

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
