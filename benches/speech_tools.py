"""Runs in its own environment, and does the jobs that must owe nothing to the engines on trial."""

import functools
import json
import operator
import re
import sys
import unicodedata
import wave
from collections.abc import Callable
from importlib import import_module
from typing import Any

Timed = list[tuple[str, float, float]]


@functools.cache
def _load(module: str, name: str, *arguments: str, **options: object) -> Any:
    return operator.attrgetter(name)(import_module(module))(*arguments, **options)


def spell(texts: list[str], language: str) -> list[list[str]]:
    """The words of each text, in lower case, with numbers in words and no punctuation."""
    in_words = functools.partial(import_module("num2words").num2words, lang=language)
    spelled = [re.sub(r"\d{1,9}", lambda it: f" {in_words(int(it[0]))} ", text) for text in texts]
    return [re.findall(r"\w+(?:'\w+)*", text.lower().replace("\u2019", "'")) for text in spelled]


def normalise(texts: list[str], language: str) -> list[list[str]]:
    """The words of each text by Whisper's own normalisers, which published error rates use.

    Only the English one knows numbers. Accents go, since the Spanish transcripts have none.
    """
    if language == "en":
        english = _load("whisper_normalizer.english", "EnglishTextNormalizer")
        return [english(text).split() for text in texts]
    basic = _load("whisper_normalizer.basic", "BasicTextNormalizer", remove_diacritics=True)
    plain = [basic(unicodedata.normalize("NFC", text)) for text in texts]
    return [basic(" ".join(words)).split() for words in spell(plain, language)]


def align(path: str, text: str) -> Timed | None:
    """Forced alignment of English, or None if the text does not fit the sound."""
    decoder = _load("pocketsphinx", "Decoder", lm=None, bestpath=False, loglevel="FATAL")
    [words] = spell([text], "en")
    if not all(map(decoder.lookup_word, words)):
        return None
    decoder.set_align_text(" ".join(words))
    with wave.open(path) as file:
        decoder.start_utt()
        decoder.process_raw(file.readframes(file.getnframes()), full_utt=True)
        decoder.end_utt()
    rate = decoder.config["frate"]
    found = [
        (re.sub(r"\(\d+\)", "", it.word), it.start_frame / rate, (it.end_frame + 1) / rate)
        for it in decoder.seg() or []
        if it.word[0].isalpha()
    ]
    return found if [word for word, _, _ in found] == words else None


def synthesize(path: str, text: str, voice: str) -> Timed | None:
    """Speaks a sentence into a file, and times its words by Piper's own phoneme durations."""
    piper = _load("piper", "PiperVoice.load", voice, include_alignments=True)
    # Piper takes no seed, so it repeats itself only without its noise.
    settings = import_module("piper").SynthesisConfig(noise_scale=0, noise_w_scale=0)
    with wave.open(path, "wb") as file:
        phonemes = piper.synthesize_wav(text, file, settings, include_alignments=True)
    spans: list[list[float]] = [[]]
    now, last = 0.0, ""
    for it in phonemes:
        start, now = now, now + int(it.num_samples) / piper.config.sample_rate
        if it.phoneme == " ":
            # A space has a duration, which is the next word's onset unless it follows a pause.
            spans.append([start] if last.isalpha() else [])
        elif it.phoneme.isalpha():
            spans[-1] += [start, now]
        last = it.phoneme
    [words], spans = spell([text], "en"), [span for span in spans if span]
    # espeak-ng runs some words together, such as "of the".
    if len(spans) != len(words):
        return None
    return [(word, span[0], span[-1]) for word, span in zip(words, spans, strict=True)]


def main() -> None:
    jobs: list[Callable[..., object]] = [spell, normalise, align, synthesize]
    by_name = {job.__name__: job for job in jobs}
    for request in map(json.loads, sys.stdin):
        print(json.dumps(by_name[request.pop("job")](**request)), flush=True)


if __name__ == "__main__":
    main()
