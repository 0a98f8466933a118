"""One open file, read on from its position."""

import os
import time
from typing import Any, NamedTuple

import xxhash
from msgspec.structs import replace

from streamlm.sources.fingerprints import Fingerprint
from streamlm.sources.ledger import Edges, Ledger, Move, Position
from streamlm.sources.names import uncompressed
from streamlm.sources.opening import File
from streamlm.sources.records import Block, Reading, Splitter

# A file's times are coarse, so one this fresh can change without their changing.
FRESH_SECONDS = 2.0
# How long a program may go on writing to a log that has been rotated or deleted, with a line half written.
LATE_SECONDS = 5.0
_TRAILER_BYTES = 64


class Step(NamedTuple):
    """Records with the move that accounts for them. Either can come alone."""

    block: Block | None
    move: Move | None


def age(status: os.stat_result) -> float:
    """The time since a file was written, renamed or deleted."""
    return abs(time.time() - status.st_ctime)


def stamp_of(file: File, status: os.stat_result) -> int:
    """Equal stamps mean equal content, unless they are 0."""
    if file.compressed:  # its last bytes hold a checksum, so the stamp can outlast a renaming
        proof: object = file.stored_bytes(max(0, status.st_size - _TRAILER_BYTES), _TRAILER_BYTES)
    elif age(status) > FRESH_SECONDS:
        proof = status.st_ctime_ns
    else:
        return 0
    return xxhash.xxh3_64_intdigest(repr((status.st_size, status.st_mtime_ns, proof)).encode())


def renamed(position: Position, path: str) -> Position:
    """The position of a file that is now at `path`."""
    same_name = uncompressed(os.path.basename(path)) == uncompressed(os.path.basename(position.path))
    return replace(
        position, name=os.fsencode(path), rotated=position.rotated or (position.offset > 0 and not same_name)
    )


class Start(NamedTuple):
    """Where to read a file from, and what it holds before that."""

    move: Move
    fingerprint: Fingerprint
    edges: Edges


class Tail:
    def __init__(self, file: File, start: Start, reading: Reading, ledger: Ledger) -> None:
        self.file, self._ledger, self.fingerprint, self._edges = file, ledger, start.fingerprint, start.edges
        before, self.position = start.move
        self.reading, self._splitter = reading, Splitter(file.path, reading, self.position.place)
        self._steps = [] if before == self.position else [Step(None, ledger.note(start.move))]
        self._idle_at: object = None  # the file's size and times when it last had nothing new
        self.status = file.status()
        self.at_end = self.over = self.replaced = False
        self.has_heir = False  # it is deleted, and another file has its content
        file.seek(self.position.offset)

    @property
    def behind(self) -> int:
        return max(0, self.status.st_size - self.file.stored_offset())

    def steps(self) -> list[Step]:
        """Those made since the last call. The ledger already counts on them, so they are due even after an error."""
        steps, self._steps = self._steps, []
        return steps

    def change(self, position: Position) -> None:
        if position != self.position:
            self._advance(None, position)

    def _advance(self, block: Block | None, position: Position) -> None:
        self._steps.append(Step(block, self._ledger.note(Move(self.position, position))))
        self.position = position

    def _take(self, block: Block | None) -> None:
        if block is None:
            return
        self.fingerprint.update(block.data)
        reached = self.position.read_to(self.fingerprint, self._splitter.place)
        unread = self.file.compressed or reached.offset < self.status.st_size
        self._advance(block, replace(reached, modified=self.status.st_mtime, unread=unread))

    def _is_intact(self) -> bool:
        if self.file.compressed:
            return True
        first, last = self._edges
        start = self.file.offset - len(last)
        return self.file.stored_bytes(0, len(first)) == first and self.file.stored_bytes(start, len(last)) == last

    def read(self, size: int, *, follow: bool) -> None:
        """Read once. Without `follow`, or once the file cannot grow, its end is the end of its last line."""
        status = self.status = self.file.status()
        state, data = (status.st_size, status.st_mtime_ns, status.st_ctime_ns), b""
        if state != self._idle_at:
            data = self.file.read(size)
            self._edges = self._edges.after(data)
            # Tested after the read, or else the file could be truncated and grow again between the two.
            if not self._is_intact():
                self.over = self.replaced = True
                return
        self.at_end = len(data) < size
        if data:
            self.status = self.file.status()
            self._take(self._splitter.feed(data))
        elif not follow or self.file.compressed:
            self._end(stamp=stamp_of(self.file, status))
            self.over = True
        elif self.has_heir:
            self.over = True
        else:
            self._wait(state)

    def _wait(self, state: object) -> None:
        self._take(self._splitter.pause())
        if age(self.status) > FRESH_SECONDS:
            self._idle_at = state
        if age(self.status) > LATE_SECONDS:
            if not self.status.st_nlink:
                self._end(gone=True)
                self.over = True
            elif self.position.rotated:
                self._end(stamp=self.position.stamp or stamp_of(self.file, self.status))

    def _end(self, **changes: Any) -> None:
        for block in self._splitter.end():
            self._take(block)
        self.change(replace(self.position, unread=False, **changes))
