"""What a check is."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Rows: TypeAlias = NDArray[np.float32]


class Outcome(NamedTuple):
    """What a device computed."""

    rows: Rows
    on_device: bool = True
    """False if the back end lacks the weights' type, and left them to the CPU."""


class NotExercisedError(Exception):
    """A run did not do what it is there to check."""


@dataclass(frozen=True)
class Case:
    """Its functions take a folder for their files, and are sent to another process."""

    name: str
    reference: Callable[[Path], Rows]
    run: Callable[[Path, str], Outcome]
    """Also takes a device's name."""
    limit: float
    """The largest `error` that passes."""
    needs_gpu: bool = False


def error(found: Rows, expected: Rows) -> float:
    """The largest distance between two rows, as a share of a usual row's length."""
    if found.shape != expected.shape or not np.isfinite(found).all():
        return float("inf")
    usual = np.sqrt(np.mean(np.square(expected).sum(axis=1)))
    return float(np.linalg.norm(found - expected, axis=1).max() / usual)


def centred(rows: Rows) -> Rows:
    """Logits mean the same whatever is added to a whole row."""
    result: Rows = rows - rows.mean(axis=1, keepdims=True)
    return result
