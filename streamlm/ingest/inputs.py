"""Stored runs that are read over many transactions."""

import sys
from collections.abc import Sequence

import numpy as np

from streamlm.arrays import address
from streamlm.layout import PIECE_BYTES, RUN
from streamlm.store.manifest import Run
from streamlm.store.view import View


class Inputs:
    """The map may move between transactions, so kernels read the runs through tables of their own."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._tables = {run.id: np.empty(-(-run.size // PIECE_BYTES), np.int64) for run in runs}
        self._unverified = ((run, index) for run, table in self._tables.items() for index in range(len(table)))
        self.records = np.array([(address(self._tables[run.id]), run.size) for run in runs], RUN)

    def verify(self, view: View, most_pieces: int = sys.maxsize) -> bool:
        """Call this before rewriting them, or damage would get a fresh checksum. Returns whether all is checked."""
        for done, (run, index) in enumerate(self._unverified, 1):
            view.mapped[run].verify(index)
            if done == most_pieces:
                return False
        return True

    def locate(self, view: View) -> None:
        """Call this in each transaction, before reading `records`."""
        for run, table in self._tables.items():
            table[:] = view.mapped[run].table
