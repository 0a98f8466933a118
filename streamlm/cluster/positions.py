"""Where each file is to be learnt from, and the moves that a commit stores: the ledger of a local `ingest`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import xxhash
from msgspec.structs import replace

from streamlm.cluster import inputs, remote
from streamlm.cluster.inputs import Unread
from streamlm.cluster.spans import Input, Reach
from streamlm.sources import Reader
from streamlm.sources.finding import Finder
from streamlm.sources.fingerprints import Fingerprint
from streamlm.sources.ledger import Ledger, LookUp, Move, Position, fold_into
from streamlm.sources.matching import Matcher
from streamlm.sources.names import file_name, is_url, uncompressed
from streamlm.sources.tail import Step, Tail, stamp_of


@dataclass
class _Track:
    position: Position
    read: Fingerprint
    stamp: int  # as it was before any of it was read
    modified: float


def waves(files: list[str]) -> list[list[str]]:
    """Files that may turn out to be one, such as a.gz and a.xz, are kept apart, to be learnt one after the other."""
    found: list[list[str]] = []
    copies: dict[str, int] = {}
    paths = {uncompressed(os.path.basename(file)) for file in files if not is_url(file)}
    for file in dict.fromkeys(files):
        name = uncompressed(file_name(file))
        wave = copies[name] = copies.get(name, -1) + 1
        wave += is_url(file) and os.path.basename(name) in paths
        found += ([] for _ in range(wave + 1 - len(found)))
        found[wave].append(file)
    return found


class Positions:
    def __init__(self, reader: Reader, look_up: LookUp, forget_before: float) -> None:
        self._reader, self._ledger = reader, Ledger(look_up)
        self._finder = Finder(reader, self._ledger, forget_before)
        self._matcher = Matcher(self._ledger, {}, lambda _: False, forget_before)
        self._tracks: dict[int, _Track] = {}
        self._moves: dict[bytes, Move] = {}
        self.known = self._finder.known

    def _note(self, move: Move | None) -> None:
        if move and move.before != move.after:
            fold_into(self._moves, move)

    def moves(self) -> list[Move]:
        """Those made since the last call."""
        moves, self._moves = self._moves, {}
        return list(moves.values())

    def unread(self, files: list[str]) -> Iterator[Unread]:
        for found in self._finder.look([file for file in files if not is_url(file)]):
            if isinstance(found, Step):
                self._note(found.move)
            else:
                yield self._of_tail(found)
        yield from filter(None, map(self._of_url, filter(is_url, files)))

    def _of_tail(self, tail: Tail) -> Unread:
        file, position, status = tail.file, tail.position, tail.status
        try:
            for step in tail.steps():
                self._note(step.move)
            size, place = status.st_size, position.place
            rest = inputs.unread(file, file.path, tail.reading, size, position.offset, place)
            track = _Track(position, tail.fingerprint, stamp_of(file, status), status.st_mtime)
        finally:
            self._finder.close(tail)
        self._tracks[rest.span.input.number] = track
        return rest

    def _of_url(self, url: str) -> Unread | None:
        reading = self._reader.reading_of(url)
        inode, (size, stamp) = (0, xxhash.xxh3_64_intdigest(os.fsencode(url))), remote.size_and_stamp(url)
        if position := self._matcher.unchanged(inode, stamp, reading.field):
            self.known.add(position)
            self._reader.advance(size)
            return None
        with remote.opened(url) as content:
            move, read, _ = self._matcher.match_url(content, inode, reading.field)
            position = move.after
            rest = inputs.unread(content, url, reading, size, position.offset, position.place)
        self.known.add(position)
        self._note(self._ledger.note(move))
        self._tracks[rest.span.input.number] = _Track(position, read, stamp, position.since)
        return rest

    def advance(self, input: Input, reach: Reach) -> None:
        track = self._tracks[input.number]
        track.read.extend(reach.stretch)
        before, after = track.position, track.position.read_to(track.read, reach.place)
        stamp = track.stamp if reach.at_end else 0
        track.position = replace(after, modified=track.modified, unread=not reach.at_end, stamp=stamp)
        self._note(self._ledger.note(Move(before, track.position)))
        if reach.at_end:
            del self._tracks[input.number]
