"""Plays a recording to a live transcription in real time, and finds when each word first shows."""

import math
import time
from dataclasses import dataclass

import inferna

from .speech_corpus import RATE
from .speech_scores import distance
from .speech_sets import Recording, read_wav
from .speech_worker import Worker

_PIECE = RATE // 10


@dataclass(frozen=True)
class Update:
    """All the text on show, settled and provisional, at so many seconds into the recording."""

    at: float
    text: str


def play(transcriber: inferna.Transcriber, recording: Recording) -> list[Update]:
    """A piece is due once its last sample is spoken. What falls due during a push goes together."""
    samples = read_wav(recording.path)
    live = transcriber.live(RATE, provisional=True, language=recording.language)
    settled: list[str] = []
    updates, sent, began = [Update(0, "")], 0, time.perf_counter()

    def show(*texts: str) -> None:
        if (text := " ".join(" ".join(texts).split())) != updates[-1].text:
            updates.append(Update(time.perf_counter() - began, text))

    while sent < len(samples):
        time.sleep(max(0, began + (sent + _PIECE) / RATE - time.perf_counter()))
        due = max(sent + _PIECE, int((time.perf_counter() - began) * RATE) // _PIECE * _PIECE)
        segments, sent = live.push(samples[sent:due]), due
        settled += [segment.text for segment in segments if not segment.provisional]
        if segments:
            show(*settled, segments[-1].text if segments[-1].provisional else "")
    show(*settled, *(segment.text for segment in live.finish()))
    return updates[1:]


def lags(recording: Recording, updates: list[Update], tools: Worker) -> list[float]:
    """From the end of each word until it or a later one shows, which may be never.

    A text reaches as far as the shortest prefix of the truth that is nearest to it. So a misheard
    word counts only once a right one follows, and a stray "the" cannot match one far ahead.
    """
    said = [word.text for word in recording.words]
    texts = tools.ask(job="spell", texts=[update.text for update in updates], language="en")
    shown: list[float] = []
    for update, heard in zip(updates, texts, strict=True):
        begun = sum(it.start is not None and it.start < update.at for it in recording.words)
        distances = [distance(said[:count], heard) for count in range(begun + 1)]
        shown += [update.at] * (distances.index(min(distances)) - len(shown))
    shown += [math.inf] * (len(said) - len(shown))
    return [
        at - it.end for at, it in zip(shown, recording.words, strict=True) if it.end is not None
    ]
