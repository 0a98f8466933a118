"""Runs that are not in a store."""

from collections.abc import Iterable

import numpy as np

from streamlm.arrays import Array, address
from streamlm.layout import PIECE_BYTES, RUN


class LooseRun:
    def __init__(self, content: Array) -> None:
        """`content` is the start of a larger buffer, because kernels read a little past a run's end."""
        self._content, self.size = content, len(content)
        self.table = np.full(-(-self.size // PIECE_BYTES), address(content), np.int64)


def records(runs: Iterable[LooseRun]) -> Array:
    """The RUN records that kernels take. They hold for as long as the runs are kept."""
    return np.array([(address(run.table), run.size) for run in runs], RUN)
