"""Columns of numbers as text, just as Python formats them, which would take longer than scoring a short line does."""

from collections.abc import Sequence

import numpy as np

from streamlm.arrays import Array, Records, address
from streamlm.layout import LINE_FEED
from streamlm.native import kernel
from streamlm.trie.node import OUTPUT
from streamlm.trie.spell import put, put_number

_TAB = ord("\t")
_FORMAT, _DECIMALS_SHIFT = int.from_bytes(b"%.0f", "little"), 16
_CELL_BYTES = 24
# Below this, scaling errs by far less than the margin that is kept from a tie.
_LARGEST, _MARGIN = 2.0**36, 1e-4


@kernel
def _write(columns: Array, decimals: Array, outputs: Records, left: Array) -> int:
    """Where rounding is in any doubt, write a format and leave its value in `left`. Returns how many were left."""
    output, count = outputs[0], 0
    for row in range(columns.shape[1]):
        for column in range(len(columns)):
            value = scaled = columns[column, row]
            for _ in range(decimals[column]):
                scaled *= 10
            whole = np.rint(scaled)
            if abs(whole) < _LARGEST and abs(scaled - whole) < 0.5 - _MARGIN and (whole or not np.signbit(value)):
                put_number(output, int(whole), decimals[column])
            else:
                put(output, _FORMAT + (decimals[column] << _DECIMALS_SHIFT), 4)
                left[count] = value
                count += 1
            put(output, _TAB if column + 1 < len(columns) else LINE_FEED, 1)
    return count


def table(columns: Sequence[Sequence[float]], decimals: Sequence[int]) -> bytes:
    """A line for each row, with tabs between its numbers. Each column has from 0 to 9 decimals."""
    values = np.array([np.fromiter(column, np.float64, len(column)) for column in columns])
    buffer, left = np.empty(_CELL_BYTES * values.size, np.uint8), np.empty(values.size)
    output = np.array([(address(buffer), 0)], OUTPUT)
    count = _write(values, np.array(decimals), output, left)
    return buffer[: output[0][1]].tobytes() % tuple(left[:count].tolist())
