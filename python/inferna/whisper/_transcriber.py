"""A loaded Whisper model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Literal, Unpack, overload

from .. import _native
from .._arguments import ModelName
from .._closing import LoadedModel
from .._exit import close_at_exit
from .._option_types import SpeechLoadOptions, TranscribeOptions
from .._progress import ProgressBar
from .._specs import SPEECH
from ..errors import InvalidArgumentError
from ._input import SAMPLE_RATE, AudioInput, Source
from ._results import Transcript
from ._streams import AsyncSegmentStream, LiveTranscription, OnProgress, SegmentStream

DEFAULT_MODEL = _native.default_speech_model()
"""The model that transcribes when none is named."""


class _Options(TranscribeOptions, SpeechLoadOptions, total=False):
    pass


class Transcriber(LoadedModel):
    """A Whisper model that any number of threads and tasks can share, a batch of windows each.

    Args:
        model: A whisper.cpp file, a Hugging Face folder, a hub id or a short name such as
            `whisper:small`.
        **options: How to load the model, and defaults for how to transcribe.
    """

    _model: _native.Transcriber

    def __init__(self, model: ModelName = DEFAULT_MODEL, **options: Unpack[_Options]) -> None:
        with ProgressBar() as progress:
            self._model = _native.Transcriber(model, dict(options), progress)
        self._defaults = SPEECH.defaults(options)
        self._name = os.fspath(model)
        close_at_exit(self)

    @overload
    def transcribe(
        self,
        audio: AudioInput,
        *,
        stream: Literal[False] = False,
        sample_rate: int | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcript: ...

    @overload
    def transcribe(
        self,
        audio: AudioInput,
        *,
        stream: Literal[True],
        sample_rate: int | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> SegmentStream: ...

    def transcribe(
        self,
        audio: AudioInput,
        *,
        stream: bool = False,
        sample_rate: int | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcript | SegmentStream:
        """Transcribes a recording.

        Args:
            audio: A path, the bytes of a file, a binary file, or an array of samples.
            stream: Returns an iterator over the segments as they are found.
            sample_rate: An array's rate. Default 16,000.
            on_progress: Called on this thread with the seconds done, and the total if it is known.
            **options: How to transcribe it.
        """
        segments = SegmentStream(*self._start(audio, sample_rate, on_progress, options))
        return segments if stream else segments.result()

    async def atranscribe(
        self,
        audio: AudioInput,
        *,
        sample_rate: int | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcript:
        """As `transcribe`, without blocking the event loop. Cancelling the task stops the work."""
        import asyncio

        source: Any = await asyncio.to_thread(Source.of, audio, sample_rate)
        return await self.astream(source, on_progress=on_progress, **options).result()

    def astream(
        self,
        audio: AudioInput,
        *,
        sample_rate: int | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> AsyncSegmentStream:
        """Starts a transcription, to be read with `async for`."""
        return AsyncSegmentStream(*self._start(audio, sample_rate, on_progress, options))

    def live(
        self, sample_rate: int = SAMPLE_RATE, **options: Unpack[TranscribeOptions]
    ) -> LiveTranscription:
        """Starts to transcribe audio that is pushed as it is recorded."""
        return LiveTranscription(self._model.live(sample_rate, self._per_call(options)), self)

    def _start(
        self,
        audio: AudioInput,
        rate: int | None,
        on_progress: OnProgress | None,
        options: Mapping[str, object],
    ) -> tuple[_native.Transcription, OnProgress | None, object, object]:
        if on_progress is not None and not callable(on_progress):
            raise InvalidArgumentError("on_progress: must be a function")
        source = Source.of(audio, rate)
        work = self._model.start(source.data, source.rate, self._per_call(options))
        return work, on_progress, self, source

    def _per_call(self, options: Mapping[str, object]) -> dict[str, Any]:
        return SPEECH.for_call(self._defaults, options)

    def __repr__(self) -> str:
        return f"Transcriber({self._name!r})"


@overload
def transcribe(
    audio: AudioInput,
    model: ModelName = DEFAULT_MODEL,
    *,
    stream: Literal[False] = False,
    sample_rate: int | None = None,
    on_progress: OnProgress | None = None,
    **options: Unpack[_Options],
) -> Transcript: ...


@overload
def transcribe(
    audio: AudioInput,
    model: ModelName = DEFAULT_MODEL,
    *,
    stream: Literal[True],
    sample_rate: int | None = None,
    on_progress: OnProgress | None = None,
    **options: Unpack[_Options],
) -> SegmentStream: ...


def transcribe(
    audio: AudioInput,
    model: ModelName = DEFAULT_MODEL,
    *,
    stream: bool = False,
    sample_rate: int | None = None,
    on_progress: OnProgress | None = None,
    **options: Unpack[_Options],
) -> Transcript | SegmentStream:
    """Loads a model, transcribes one recording and frees it. To do more, keep a `Transcriber`.

    The arguments are those of `Transcriber` and of its `transcribe`.
    """
    source: Any = Source.of(audio, sample_rate)
    transcriber = Transcriber(model, **options)
    if stream:
        return transcriber.transcribe(source, stream=True, on_progress=on_progress)
    with transcriber:
        return transcriber.transcribe(source, on_progress=on_progress)
