"""Speech to text, with Whisper."""

from .._option_types import SubtitleOptions, TranscribeOptions
from ._context import WhisperContext, WhisperFullParams
from ._input import SAMPLE_RATE, load_audio
from ._microphone import Microphone
from ._results import Gap, Segment, Transcript, Word
from ._streams import AsyncSegmentStream, LiveTranscription, SegmentStream
from ._transcriber import DEFAULT_MODEL, Transcriber, transcribe

__all__ = [
    "DEFAULT_MODEL",
    "SAMPLE_RATE",
    "AsyncSegmentStream",
    "Gap",
    "LiveTranscription",
    "Microphone",
    "Segment",
    "SegmentStream",
    "SubtitleOptions",
    "TranscribeOptions",
    "Transcriber",
    "Transcript",
    "WhisperContext",
    "WhisperFullParams",
    "Word",
    "load_audio",
    "transcribe",
]
