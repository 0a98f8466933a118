"""Cut a run's bytes into equal values, and find them again in LMDB's map."""

import ctypes
from collections.abc import Iterator

import lmdb
import numpy as np

from streamlm.arrays import Array, address
from streamlm.errors import DamagedError
from streamlm.layout import OVERLAP_BYTES, PIECE_BYTES
from streamlm.store.manifest import Run
from streamlm.store.values import CHECKSUM_BYTES, Bytes, piece_key, unseal

_FULL_BYTES = PIECE_BYTES + OVERLAP_BYTES


class Cutter:
    """Turns a run's bytes, in whatever parts they come, into keys and pieces."""

    def __init__(self, run: int) -> None:
        self._run = run
        self._rest: Array = np.empty(0, np.uint8)
        self._pieces = 0
        self.size = 0

    def cut(self, part: Array, *, last: bool) -> list[tuple[bytes, Bytes]]:
        self.size += len(part)
        rest = np.concatenate((self._rest, part)) if len(self._rest) else part
        pieces: list[tuple[bytes, Bytes]] = []
        while len(rest) >= (1 if last else _FULL_BYTES):
            pieces.append((piece_key(self._run, self._pieces), rest[:_FULL_BYTES].data))
            self._pieces += 1
            rest = rest[PIECE_BYTES:]
        self._rest = rest
        return pieces


def _address_of(view: Bytes) -> int:
    return address(np.frombuffer(view, np.uint8))


def _first_pages(txn: lmdb.Transaction, run: Run, count: int) -> Iterator[int]:
    """The page at which each of a run's first pieces starts, without reading the pieces.

    py-lmdb touches every page of a value that it hands out, which would read a whole model to ask it one question. In
    LMDB 0.9's format a large value's page number follows its key in the leaf (MDB_node with F_BIGDATA, in mdb.c).
    """
    cursor = txn.cursor()
    found = cursor.set_range(piece_key(run.id, 0))
    for index in range(count):
        key = cursor.key()
        if not found or key != piece_key(run.id, index):
            raise DamagedError(f"piece {index} of run {run.id} is missing")
        yield int.from_bytes(ctypes.string_at(_address_of(key) + len(key), 8), "little")
        found = cursor.next()


class MappedRun:
    """A run's table of pieces. The addresses hold in any transaction that lists the run, until the map is resized."""

    def __init__(self, environment: lmdb.Environment, txn: lmdb.Transaction, run: Run) -> None:
        self.run = run
        last = (run.size - 1) // PIECE_BYTES
        self.table = np.empty(last + 1, np.int64)
        # The last piece may be small enough to live in a leaf, which moves from commit to commit. So it is copied.
        key = piece_key(run.id, last)
        self._tail = b"".join((unseal(key, txn.get(key)), bytes(OVERLAP_BYTES)))
        self.table[last] = _address_of(self._tail)
        if last:
            pages = np.fromiter(_first_pages(txn, run, last), np.uint64, last).astype(np.int64)
            if pages.min() < 0 or pages.max() > environment.info()["last_pgno"]:
                raise DamagedError(f"a piece of run {run.id} lies outside the file")
            key = piece_key(run.id, 0)
            first = _address_of(unseal(key, txn.get(key)))
            self.table[:last] = first + (pages - pages[0]) * environment.stat()["psize"]

    def verify(self, index: int) -> None:
        """Check a piece's checksum, unless it is the last piece, which was checked when it was copied."""
        if index < len(self.table) - 1:
            size = min(_FULL_BYTES, self.run.size - index * PIECE_BYTES) + CHECKSUM_BYTES
            value = (ctypes.c_ubyte * size).from_address(int(self.table[index]))
            unseal(piece_key(self.run.id, index), memoryview(value).cast("B"))

    def verify_all(self) -> None:
        for index in range(len(self.table)):
            self.verify(index)
