"""It is apart from `Context`, so that importing that does not import numpy."""

import numpy as np


class Embedding(np.ndarray[tuple[int], np.dtype[np.float32]]):
    """A numpy vector of length 1."""

    @property
    def dimension(self) -> int:
        """How many numbers it has."""
        return len(self)
