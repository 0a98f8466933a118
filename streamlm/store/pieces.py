"""Cut a run's bytes into equal values, and find them again in LMDB's map."""

import contextlib
import ctypes
import mmap
from collections.abc import Iterator

import lmdb
import numpy as np

from streamlm.arrays import Array, address
from streamlm.errors import DamagedError
from streamlm.layout import OVERLAP_BYTES, PIECE_BYTES
from streamlm.store.manifest import Run
from streamlm.store.values import CHECKSUM_BYTES, Bytes, piece_key, unseal

_FULL_BYTES = PIECE_BYTES + OVERLAP_BYTES
# The sizes of LMDB's headers, and where a page says how far its list of nodes goes.
_PAGE_HEADER, _NODE_HEADER, _POINTERS_END = 16, 8, 12
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Cutter:
    """Turns a run's bytes, in whatever parts they come, into keys and pieces."""

    def __init__(self, run: int) -> None:
        self._run = run
        self._rest: Array = np.empty(0, np.uint8)
        self._pieces = 0
        self.size = 0

    def cut(self, part: Array, *, last: bool) -> list[tuple[bytes, Bytes]]:
        self.size += len(part)
        held, total = len(self._rest), len(self._rest) + len(part)
        # Only the pieces that begin in what was held need a copy.
        seam = np.concatenate((self._rest, part[:_FULL_BYTES])) if held else self._rest
        pieces: list[tuple[bytes, Bytes]] = []
        while True:
            start = len(pieces) * PIECE_BYTES
            rest = seam[start:] if start < held else part[start - held :]
            if total - start < (1 if last else _FULL_BYTES):
                self._rest = rest
                return pieces
            pieces.append((piece_key(self._run, self._pieces), rest[:_FULL_BYTES].data))
            self._pieces += 1


def _address_of(view: Bytes) -> int:
    return address(np.frombuffer(view, np.uint8))


def _page_after(key: Bytes) -> int:
    """In LMDB 0.9's format a large value's page number follows its key in the leaf (MDB_node with F_BIGDATA)."""
    return int.from_bytes(ctypes.string_at(_address_of(key) + len(key), 8), "little")


@contextlib.contextmanager
def _without_reading_ahead(start: int, size: int) -> Iterator[None]:
    _madvise(start, size, mmap.MADV_RANDOM)
    try:
        yield
    finally:
        _madvise(start, size, mmap.MADV_NORMAL)


def _find(cursor: lmdb.Cursor, run: Run, index: int) -> Bytes:
    """A piece's key, where it stands in the map."""
    if not cursor.set_range(piece_key(run.id, index)) or cursor.key() != piece_key(run.id, index):
        raise DamagedError(f"piece {index} of run {run.id} is missing")
    return cursor.key()


def _addresses(environment: lmdb.Environment, txn: lmdb.Transaction, run: Run, count: int) -> Array:
    """Where a run's first pieces are, found without reading them.

    A cursor touches each value that it passes, which would read a whole model to ask it one question. So it only finds
    each leaf, and the keys there are read in place (MDB_page, in mdb.c).
    """
    cursor, page_bytes, last_page = txn.cursor(), environment.stat()["psize"], environment.info()["last_pgno"]
    pages = [_page_after(_find(cursor, run, 0))]
    map_start = _address_of(unseal(piece_key(run.id, 0), cursor.value())) - _PAGE_HEADER - pages[0] * page_bytes
    with _without_reading_ahead(map_start, last_page * page_bytes):
        while len(pages) < count:
            key_at = _address_of(key := _find(cursor, run, len(pages)))
            offset = (key_at - map_start) % page_bytes
            leaf = memoryview((ctypes.c_ubyte * page_bytes).from_address(key_at - offset)).cast("B")
            header = leaf.cast("H")
            nodes = header[_PAGE_HEADER // 2 : header[_POINTERS_END // 2] // 2].tolist()
            for node in nodes[nodes.index(offset - _NODE_HEADER) :][: count - len(pages)]:
                stored = leaf[node + _NODE_HEADER :][: len(key)]
                if stored != piece_key(run.id, len(pages)):
                    break
                pages.append(_page_after(stored))
    if max(pages) > last_page:
        raise DamagedError(f"a piece of run {run.id} lies outside the file")
    return map_start + _PAGE_HEADER + np.array(pages, np.int64) * page_bytes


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
            self.table[:last] = _addresses(environment, txn, run, last)
        self.table -= np.arange(0, run.size, PIECE_BYTES)

    def verify(self, index: int) -> None:
        """Check a piece's checksum, unless it is the last piece, which was checked when it was copied."""
        if index < len(self.table) - 1:
            size = min(_FULL_BYTES, self.run.size - index * PIECE_BYTES) + CHECKSUM_BYTES
            value = (ctypes.c_ubyte * size).from_address(int(self.table[index]) + index * PIECE_BYTES)
            unseal(piece_key(self.run.id, index), memoryview(value).cast("B"))
