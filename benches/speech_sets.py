"""Builds the seeded recordings of `benches.speech`, each as a WAV file and a JSON file."""

import argparse
import json
import math
import re
import sys
import tempfile
import wave
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from huggingface_hub import hf_hub_download

from . import speech_corpus as corpus
from .speech_corpus import LANGUAGES, RATE, Samples, Utterance, decode
from .speech_worker import Worker, tools

# Raise it when a set changes, since sets are kept.
_VERSION = 1
_SNR_DB = 10
_CLIPS_PER_CONDITION = 24
_SPEECH_RMS, _FLOOR_RMS = 0.05, 0.0002
_FRAME = RATE // 100
_VOICES = ["en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"]

_T = TypeVar("_T")


class Word(NamedTuple):
    """A time that is not known is None."""

    text: str
    start: float | None
    end: float | None


@dataclass(frozen=True)
class Recording:
    path: Path
    text: str
    language: str | None
    words: list[Word]

    @property
    def name(self) -> str:
        return self.path.stem


@dataclass(frozen=True)
class _Take:
    samples: Samples
    text: str
    language: str | None = "en"
    words: tuple[Word, ...] = ()


_Set = Iterator[tuple[str, _Take]]


def write_wav(path: Path, samples: Samples) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.round(np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes())


def read_wav(path: Path) -> Samples:
    with wave.open(str(path)) as file:
        whole = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    return np.asarray(whole / 32768, np.float32)


def _shuffled(items: list[_T], rng: np.random.Generator) -> list[_T]:
    return [items[index] for index in rng.permutation(len(items))]


def _frame_powers(samples: Samples) -> Samples:
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    return np.asarray(np.mean(frames**2, axis=1))


def _active(samples: Samples) -> np.ndarray:
    """The frames within 30 dB of the loudest."""
    powers = _frame_powers(samples)
    return np.flatnonzero(powers > powers.max() / 1000)


def _levelled(samples: Samples) -> Samples:
    """Pauses do not count toward the level, so that a signal-to-noise ratio is of the speech."""
    return samples * (_SPEECH_RMS / math.sqrt(_frame_powers(samples)[_active(samples)].mean()))


def _take(utterance: Utterance, language: str = "en") -> _Take:
    return _Take(_levelled(decode(utterance.path)), utterance.text, language)


def _sentences(language: str, least_words: int) -> list[Utterance]:
    return [it for it in corpus.prompts(language) if len(it.text.split()) >= least_words]


def _english(rng: np.random.Generator, least_words: int) -> list[Utterance]:
    """The readings fall among the first prompts, so that even three minutes have them all."""
    prompts = _shuffled(_sentences("en", least_words), rng)
    return _shuffled(corpus.readings() + prompts[:20], rng) + prompts[20:]


def _joined(
    takes: Iterable[_Take], seconds: int, pauses: tuple[float, float], rng: np.random.Generator
) -> _Take:
    """Lays takes end to end with pauses, over the hiss of a quiet room, until they are enough."""
    pieces: list[Samples] = []
    texts, words, length = [], [], 0
    for take in takes:
        pause = np.zeros(int(rng.uniform(*pauses) * RATE), np.float32)
        offset = (length + len(pause)) / RATE
        for text, *times in take.words:
            start, end = (None if it is None else round(it + offset, 3) for it in times)
            words.append(Word(text, start, end))
        pieces += [pause, take.samples]
        texts.append(take.text if take.text[-1] in ".?!," else f"{take.text}.")
        length += len(pause) + len(take.samples)
        if length >= seconds * RATE:
            samples = np.concatenate([*pieces, np.zeros(RATE // 2, np.float32)])
            samples += _FLOOR_RMS * rng.standard_normal(len(samples), np.float32)
            return _Take(samples, " ".join(texts), take.language, tuple(words))
    raise RuntimeError(f"there are only {length // RATE} of {seconds} seconds of speech")


class _Noise:
    """Music, and the babble of eight talkers. They speak backwards, so they have no words."""

    def __init__(self, rng: np.random.Generator) -> None:
        talkers = [
            np.concatenate([_take(it).samples for it in _shuffled(_sentences(code, 8), rng)[:12]])
            for code in [*LANGUAGES, *LANGUAGES[1:4]]
        ]
        self.babble = np.sum([np.resize(it[::-1], 90 * RATE) for it in talkers], axis=0)
        self.music = np.concatenate([_levelled(decode(path)) for path in corpus.music()])
        self._rng = rng

    def under(self, take: _Take, noise: Samples) -> _Take:
        at = self._rng.integers(len(noise)) + np.arange(len(take.samples))
        piece = _levelled(noise.take(at, mode="wrap")) * 10 ** (-_SNR_DB / 20)
        return replace(take, samples=take.samples + piece)


def _talks(rng: np.random.Generator) -> _Set:
    """Five minutes of English. The noisy talk has babble in one half and music in the other."""
    noise = _Noise(rng)
    yield "clean", _joined(map(_take, _english(rng, 6)), 300, (0.1, 0.7), rng)
    talk = _joined(map(_take, _english(rng, 6)), 300, (0.1, 0.7), rng)
    babble, music = (noise.under(talk, it).samples for it in (noise.babble, noise.music))
    half = len(babble) // 2
    yield "noisy", replace(talk, samples=np.concatenate([babble[:half], music[half:]]))


def _clips(rng: np.random.Generator) -> _Set:
    """Separate utterances. None is both clean and noisy, so that their errors are independent."""
    noise = _Noise(rng)
    for language in LANGUAGES:
        found = _english(rng, 8) if language == "en" else _shuffled(_sentences(language, 8), rng)
        for index, utterance in enumerate(found[: 2 * _CLIPS_PER_CONDITION]):
            take = _take(utterance, language)
            if index % 2:
                take = noise.under(take, noise.babble if index % 4 == 1 else noise.music)
            yield f"{language}-{'noisy' if index % 2 else 'clean'}-{index // 2:02}", take


def _trimmed(utterance: Utterance) -> _Take:
    """Cut to its sound, which times the start of its first word and the end of its last."""
    samples = _levelled(decode(utterance.path))
    first, last = _active(samples)[[0, -1]]
    samples = samples[first * _FRAME : (last + 1) * _FRAME]
    texts = utterance.text.split()
    words = (
        Word(text, None if n else 0.0, len(samples) / RATE if n == len(texts) - 1 else None)
        for n, text in enumerate(texts)
    )
    return _Take(samples, utterance.text, words=tuple(words))


def _aligned(utterances: list[Utterance], worker: Worker, path: Path) -> Iterator[_Take]:
    for take in map(_take, utterances):
        write_wav(path, take.samples)
        if words := worker.ask(job="align", path=path, text=take.text):
            yield replace(take, words=tuple(map(Word._make, words)))


def _synthetic(texts: list[str], worker: Worker, path: Path) -> Iterator[_Take]:
    voices = []
    for name in _VOICES:
        file = f"en/{name.replace('-', '/')}/{name}.onnx"
        hf_hub_download("rhasspy/piper-voices", f"{file}.json")
        voices.append(hf_hub_download("rhasspy/piper-voices", file))
    for index, text in enumerate(texts):
        voice = voices[index % len(voices)]
        if words := worker.ask(job="synthesize", path=path, text=text, voice=voice):
            yield _Take(_levelled(decode(path)), text, words=tuple(map(Word._make, words)))


def _times(rng: np.random.Generator) -> _Set:
    """English whose words' times owe nothing to Whisper.

    pauses     Real words and phrases, cut to their onsets, after pauses of up to two seconds
    fluent     Real sentences, with pocketsphinx's forced alignment of their transcripts
    synthetic  Piper's sentences, with its own durations
    """
    noise = _Noise(rng)
    short = [
        it
        for it in corpus.prompts("en")
        if re.match(r"digits/(day|mon|\d$|to|yes)|vm-|queue-|conf", it.name)
        and len(it.text.split()) <= 3
    ]
    texts = (corpus.TEST_DATA / "sentences.txt").read_text().splitlines()
    texts += [it.text for it in _sentences("en", 6) if re.fullmatch(r"[\w ,']+\.", it.text)]
    with tools() as worker, tempfile.TemporaryDirectory() as work:
        path = Path(work, "take.wav")
        twice = _shuffled(short, rng) + _shuffled(short, rng)
        for name, takes, pauses in (
            ("pauses", map(_trimmed, twice), (0.0, 2.0)),
            ("fluent", _aligned(_english(rng, 8), worker, path), (0.0, 1.0)),
            ("synthetic", _synthetic(_shuffled(texts, rng), worker, path), (0.2, 1.0)),
        ):
            take = _joined(takes, 180, pauses, rng)
            yield f"{name}-clean", take
            under = noise.music if name == "synthetic" else noise.babble
            yield f"{name}-noisy", noise.under(take, under)


def _live(rng: np.random.Generator) -> _Set:
    """A minute of aligned sentences. Few of its pauses are long enough to settle a segment."""
    with tools() as worker, tempfile.TemporaryDirectory() as work:
        takes = _aligned(_english(rng, 8), worker, Path(work, "take.wav"))
        yield "talk", _joined(takes, 60, (0.0, 0.8), rng)


def _wordless(rng: np.random.Generator) -> _Set:
    """Sounds at the level of speech, with a second of quiet on each side."""
    found = [
        (f"{kind}-{path.stem.lower()}", decode(path))
        for kind, paths in corpus.sounds().items()
        for path in paths
    ]
    for path in corpus.music():
        music = decode(path)
        found.append((f"music-{path.stem}-start", music[: 10 * RATE]))
        found.append((f"music-{path.stem}-middle", music[30 * RATE : 55 * RATE]))
    found.append(("noises-white", rng.standard_normal(10 * RATE, np.float32)))
    for name, sound in found:
        samples = np.pad(_levelled(sound), RATE)
        samples += _FLOOR_RMS * rng.standard_normal(len(samples), np.float32)
        yield name, _Take(samples, "", None)


def _bilingual(rng: np.random.Generator) -> _Set:
    """45 seconds of English and then of another language, with each half also by itself."""
    for other in ("fr", "es"):
        halves = []
        for language in ("en", other):
            takes = [_take(it, language) for it in _shuffled(_sentences(language, 8), rng)[:20]]
            halves.append(_joined(takes, 45, (0.3, 0.9), rng))
            yield f"en-{other}-half-{language}", halves[-1]
        samples = np.concatenate([half.samples for half in halves])
        yield f"en-{other}", _Take(samples, " ".join(half.text for half in halves), None)


_SETS: dict[str, Callable[[np.random.Generator], _Set]] = {
    "times": _times,
    "wordless": _wordless,
    "talks": _talks,
    "bilingual": _bilingual,
    "live": _live,
    "clips": _clips,
}


def recordings(name: str) -> list[Recording]:
    """A set, which is built the first time."""
    folder = corpus.FOLDER / f"sets-{_VERSION}" / name
    if not folder.exists():
        print(f"Building {folder}", file=sys.stderr)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            (made := Path(work, name)).mkdir()
            for stem, take in _SETS[name](np.random.default_rng(list(name.encode()))):
                write_wav(made / f"{stem}.wav", take.samples)
                words = [word._asdict() for word in take.words]
                truth = {"text": take.text, "language": take.language, "words": words}
                (made / f"{stem}.json").write_text(json.dumps(truth))
            made.rename(folder)
    found = []
    for path in sorted(folder.glob("*.wav")):
        truth = json.loads(path.with_suffix(".json").read_text())
        timed = [Word(**word) for word in truth["words"]]
        found.append(Recording(path, truth["text"], truth["language"], timed))
    return found


def main() -> None:
    argparse.ArgumentParser(prog="python -m benches.speech_sets", description=__doc__).parse_args()
    for name in _SETS:
        found = recordings(name)
        seconds = sum(len(read_wav(it.path)) for it in found) / RATE
        words = sum(len(it.text.split()) for it in found)
        print(f"{found[0].path.parent}: {len(found)} files, {seconds:.0f} s, {words} words")


if __name__ == "__main__":
    main()
