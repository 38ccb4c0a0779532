"""Captures a microphone, through miniaudio."""

from __future__ import annotations

import queue
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

from .._closing import Closing
from .._exit import close_at_exit
from .._extras import require
from ..errors import FileError, InvalidArgumentError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# miniaudio's resampler is linear, so sound is taken at the rate that devices have.
_RATE = 48_000
_PERIOD_MS = 50
_STALL_SECONDS = 5


def _library() -> tuple[Any, list[Any]]:
    """miniaudio, and its back ends without the one that gives silence for want of a device."""
    miniaudio = require("miniaudio", "mic", "the microphone")
    return miniaudio, [each for each in miniaudio.Backend if each.name not in ("NULL", "CUSTOM")]


def _inputs() -> list[dict[str, Any]]:
    miniaudio, backends = _library()
    try:
        return list(miniaudio.Devices(backends).get_captures())
    except miniaudio.MiniaudioError:
        return []


def _find(name: str) -> object:
    inputs = _inputs()
    for found in sorted(inputs, key=lambda each: each["name"] != name):
        if name.casefold() in found["name"].casefold():
            return found["id"]
    known = ", ".join(repr(each["name"]) for each in inputs) or "none"
    raise InvalidArgumentError(f"name: no input has {name!r} in its name; there are {known}")


def _receiver(pieces: queue.SimpleQueue[bytes | None]) -> Generator[None, Any, None]:
    while True:
        pieces.put(bytes((yield)))


class Microphone(Closing):
    """A microphone that is recording, until it is closed. It needs the extra `mic`.

    Each item is all that was recorded since the last, for `LiveTranscription.push`.

    Args:
        name: Part of an input's name. By default it is the system's choice.
    """

    sample_rate: int = _RATE
    """In hertz."""

    def __init__(self, name: str | None = None) -> None:
        if not isinstance(name, str | None):
            raise InvalidArgumentError(f"name: must be a str, not {type(name).__name__}")
        miniaudio, backends = _library()
        self._pieces: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._id = _find(name) if name else None
        next(receiver := _receiver(self._pieces))
        try:
            device = miniaudio.CaptureDevice(
                miniaudio.SampleFormat.FLOAT32, 1, _RATE, _PERIOD_MS, self._id, backends=backends
            )
            device.start(receiver)
        except miniaudio.MiniaudioError as error:
            raise FileError(
                "no microphone could be opened; check that one is connected, "
                f"and that this program may use it ({error.args[0]})"
            ) from error
        self._open = [device]
        close_at_exit(self)

    @staticmethod
    def names() -> list[str]:
        """The names of the inputs."""
        return [each["name"] for each in _inputs()]

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        import numpy as np

        while self._open or not self._pieces.empty():
            try:
                waiting = [self._pieces.get(timeout=_STALL_SECONDS)]
            except queue.Empty:
                self.close()
                raise FileError("the microphone stopped giving sound") from None
            waiting += [self._pieces.get() for _ in range(self._pieces.qsize())]
            if sound := bytearray().join(filter(None, waiting)):
                yield np.frombuffer(sound, np.float32)

    def close(self) -> None:
        """Stops recording, from any thread. A loop over it gets what is left, and ends."""
        try:
            device = self._open.pop()
        except IndexError:
            return
        device.close()
        self._pieces.put(None)
