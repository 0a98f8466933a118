"""NumPy arrays as kernels share them with Python. Importing this does not load the compiler."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Record = Any  # one element of a structured array; a kernel reads its fields as attributes
Records = Any


def fields(kind: str, names: str) -> list[tuple[str, str]]:
    """Fields of one type, for `record`."""
    return [(name, kind) for name in names.split()]


def record(*groups: list[Any]) -> np.dtype[Any]:
    return np.dtype([*group for group in groups], align=True)


def address(array: Array) -> int:
    """Where an array's data is. The caller keeps the array alive for as long as the address is used."""
    return array.ctypes.data


def aligned_zeros(length: int, dtype: Any, alignment: int) -> Array:
    """An array whose address is a multiple of `alignment`."""
    size = length * np.dtype(dtype).itemsize
    room = np.zeros(size + alignment, np.uint8)
    return np.frombuffer(room.data, dtype, length, -address(room) % alignment)


def keep_freed_memory() -> None:
    """Call this before a series of large commits, or LMDB's copy of each is made in pages fresh from the system.

    Once glibc has freed a block of up to 32 MiB, it keeps twice that much for reuse (M_MMAP_THRESHOLD, in mallopt(3)).
    """
    np.empty(24 << 20, np.uint8)


def line_count(text: bytes) -> int:
    # Several times as fast as `bytes.count`, and it lets other threads run.
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == 0x0A))
