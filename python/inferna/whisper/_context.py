"""The interface of whisper.cpp's C library, over a `Transcriber`."""

from dataclasses import asdict, dataclass

from .._arguments import ModelName, expect
from .._option_types import TranscribeFields
from ..errors import InvalidArgumentError
from ._input import AudioInput
from ._results import Segment, Transcript
from ._transcriber import DEFAULT_MODEL, Transcriber


@dataclass(kw_only=True, slots=True)
class WhisperFullParams(TranscribeFields):
    """`TranscribeOptions` as an object. None stands for the default."""


class WhisperContext:
    """A model, and the result of its last `full`. Times are in hundredths of a second."""

    def __init__(
        self,
        model_path: ModelName = DEFAULT_MODEL,
        n_threads: int | None = None,
        *,
        adaptive_threads: bool | None = None,
        kernels: bool | None = None,
    ) -> None:
        self._transcriber = Transcriber(
            model_path, n_threads=n_threads, adaptive_threads=adaptive_threads, kernels=kernels
        )
        self.transcript: Transcript | None = None
        """The result of the last `full`."""

    def full(self, samples: AudioInput, params: WhisperFullParams | None = None) -> int:
        """Transcribes samples at 16 kHz. It returns 0, since a failure raises."""
        options = {} if params is None else asdict(expect("params", params, WhisperFullParams))
        self.transcript = None
        self.transcript = self._transcriber.transcribe(samples, **options)
        return 0

    def full_n_segments(self) -> int:
        """The segments in the result."""
        return len(self.transcript.segments) if self.transcript else 0

    def full_get_segment_t0(self, index: int) -> int:
        """When a segment starts."""
        return int(self._segment(index).start * 100 + 1e-6)

    def full_get_segment_t1(self, index: int) -> int:
        """When a segment ends."""
        return int(self._segment(index).end * 100 + 1e-6)

    def full_get_segment_text(self, index: int) -> str:
        """What is said in a segment."""
        return self._segment(index).text

    def _segment(self, index: int) -> Segment:
        if self.transcript is None or index not in range(self.full_n_segments()):
            raise InvalidArgumentError(f"index: there are {self.full_n_segments()} segments")
        return self.transcript.segments[index]

    def close(self) -> None:
        """Frees the model now."""
        self._transcriber.close()
