"""Tell whether a file has been learnt before, under this name or another, and so where to read it from."""

import contextlib
import enum
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from streamlm.errors import InputError
from streamlm.sources.fingerprints import Fingerprint
from streamlm.sources.folders import Folders
from streamlm.sources.formats import folded
from streamlm.sources.ledger import Edges, Ledger, Move, Position, new_id
from streamlm.sources.names import is_url, origins, rotated_from, uncompressed
from streamlm.sources.opening import READ_BYTES, Content, CutShortError, File, Inode
from streamlm.sources.tail import FRESH_SECONDS, Start, Tail, age, renamed, stamp_of

_FIRST_READ_BYTES = 4096


class Verdict(enum.Enum):
    UNSURE = enum.auto()  # a rotation seems to be under way
    COPY = enum.auto()  # its lines are in a file that is being learnt
    STRANGER = enum.auto()  # it is new, and only a known file was wanted


class _Match(NamedTuple):
    position: Position
    fingerprint: Fingerprint
    edges: Edges


def _shared_start(file: File, other: File) -> tuple[bool, bool]:
    """Whether `file` is a beginning of `other`, and whether the reverse holds."""
    file.seek(0)
    size = _FIRST_READ_BYTES
    while True:
        start = file.offset
        mine = file.read(size)
        theirs = other.read(size) if other.compressed else other.stored_bytes(start, size)
        if mine != theirs or not mine:
            return theirs.startswith(mine), mine.startswith(theirs)
        size = READ_BYTES


def _are_twins(one: Position, other: Position) -> bool:
    """A URL may serve a file that is at hand too, and its query may change. Such a pair is known by its names."""
    if is_url(one.path) and is_url(other.path):
        return one.path == other.path and one.inode != other.inode
    same_name = uncompressed(os.path.basename(one.path)) == uncompressed(os.path.basename(other.path))
    return same_name and is_url(one.path) != is_url(other.path)


def _past_twins(start: Start, matches: list[_Match]) -> Start:
    """Each twin keeps a position of its own, since either can grow without the other."""
    before, after = start.move
    further = [each for each in matches if each.position.offset > after.offset and _are_twins(each.position, after)]
    if not further:
        return start
    twin, read, edges = max(further, key=lambda match: match.position.offset)
    return Start(Move(before, after.read_to(read, twin.place)), read, edges)


class Matcher:
    """For one look at the sources."""

    def __init__(
        self, ledger: Ledger, tails: Mapping[bytes, Tail], is_wanted: Callable[[str], bool], forget_before: float
    ) -> None:
        """`tails` are those that are open, by id. Positions older than `forget_before` do not count."""
        self._ledger, self._tails, self._is_wanted, self._forget_before = ledger, tails, is_wanted, forget_before
        self._deleted = [tail for tail in tails.values() if not tail.file.status().st_nlink]
        self.folders = Folders()

    def positions(self, ids: Iterable[bytes], field: str | None) -> list[Position]:
        """Another field of a file is other text, and has a position of its own."""
        return [
            position
            for position in self._ledger.positions(ids)
            if position.since >= self._forget_before
            and (folded(position.field or "") == folded(field or "") or (field is None and position.place.layout))
        ]

    def unchanged(self, inode: Inode, stamp: int, field: str | None) -> Position | None:
        """The position of a file that was read to its end and has not been touched since."""
        own = self.positions(self._ledger.with_inode(inode), field)[:1]
        return own[0] if own and own[0].inode == inode and 0 != own[0].stamp == stamp else None

    def match_url(self, content: Content, inode: Inode, field: str | None) -> Start:
        """`match` for what is neither renamed nor rotated. Its `inode` is anything that tells it from other URLs."""
        earlier, name, now = self._ledger.with_inode(inode), os.fsencode(content.path), time.time()
        matches, _ = self._survey(content, earlier, field)
        if own := [each for each in matches if each.position.inode == inode]:
            position, read, edges = max(own, key=lambda match: match.position.since)
            return _past_twins(Start(Move(position, position), read, edges), matches)
        new = Position(new_id(inode, earlier), name, name, inode, now, now, field)
        return _past_twins(Start(Move(None, new), Fingerprint(), Edges()), matches)

    def match(self, file: File, source: str, field: str | None, watched: float | None) -> Start | Verdict:
        """Without `watched`, the time that a new position would have as such, only a known file is wanted."""
        status, earlier = file.status(), self._ledger.with_inode(file.inode)
        ids = [
            *earlier,
            *(each for path in {file.path, uncompressed(file.path)} for each in self._ledger.with_path(path)),
        ]
        matches, outlasting = self._survey(file, ids, field)
        matches.sort(key=lambda match: (match.position.offset, match.position.since), reverse=True)
        own = sorted((each for each in matches if each.position.inode == file.inode), key=lambda m: -m.position.since)
        found = next((match for match in own if match.position.offset), None)
        if found is None:
            if verdict := self._as_copy(file, field):
                return verdict
            found = next((each for each in matches if each.position.offset and self._may_inherit(file, each)), None)
            shorter = (each for each in outlasting if self._is_cut_copy(file, each.position))
            found = next((each for each in shorter if self._may_inherit(file, each)), found)
            # A copy that was still being made may have been judged by a part of it.
            still_growing = file.status().st_size != status.st_size and (rotated_from(file.path) or file.compressed)
            if (found and found.position.id in self._tails) or (still_growing and self._has_origin(file)):
                return Verdict.UNSURE
        if found := found or next(iter(own), None):
            before, read = found.position, found.fingerprint
            after = replace(renamed(before, file.path), inode=file.inode, gone=False)
            if read.size < before.offset:
                after = replace(after, offset=read.size, digest=read.digest, marks=read.marks, unread=False)
            return _past_twins(Start(Move(before, after), read, found.edges), matches)
        if watched is None:
            return Verdict.STRANGER
        names = os.fsencode(file.path), os.fsencode(source)
        new = Position(new_id(file.inode, earlier), *names, file.inode, time.time(), watched, field)
        return _past_twins(Start(Move(None, replace(new, modified=status.st_mtime)), Fingerprint(), Edges()), matches)

    def _survey(self, file: Content, ids: list[bytes], field: str | None) -> tuple[list[_Match], list[_Match]]:
        """The positions that the file reaches, and those that it agrees with until it ends. One pass finds them."""
        seen, hopeful = set(ids), self.positions(ids, field)
        matches: list[_Match] = []
        read, edges, more_known = Fingerprint(), Edges(), True
        file.seek(0)
        while True:
            for position in hopeful:
                if position.offset == read.size and (not read.size or position.digest == read.digest):
                    matches.append(_Match(position, read.copy(), edges))
            marks = read.marks
            hopeful = [each for each in hopeful if each.offset > read.size and each.marks[: len(marks)] == marks]
            if not (hopeful or more_known):
                return matches, []
            stop = min(read.next_mark, read.size + READ_BYTES, *(position.offset for position in hopeful))
            if not (data := file.read(stop - read.size)):
                return matches, [_Match(position, read, edges) for position in hopeful if marks]
            read.update(data)
            edges = edges.after(data)
            if read.marks != marks:
                listed = self._ledger.with_mark(read.marks[-1])
                hopeful += self.positions((each for each in listed if each not in seen), field)
                seen.update(listed)
                more_known = bool(listed)

    def _has_origin(self, file: File) -> bool:
        return any(map(os.path.isfile, origins(file.path)))

    def _as_copy(self, file: File, field: str | None) -> Verdict | None:
        """Whether it is a copy, perhaps unfinished, of a file that is learnt in its own right."""
        for path in filter(os.path.isfile, origins(file.path)):
            try:
                original = File(path)
            except InputError:
                continue  # it has just been rotated away, or is not ours to read
            with original:
                known = self.positions(self._ledger.with_inode(original.inode), field)
                if not (known or self._is_wanted(path)):
                    continue
                with contextlib.suppress(CutShortError):
                    if not _shared_start(file, original)[0]:
                        continue
            status = file.status()
            if uncompressed(file.path) == path or (known and status.st_mtime > known[0].since):
                return Verdict.COPY
            # An older file that begins alike is a log of its own, unless the other is about to be truncated.
            if age(status) < FRESH_SECONDS:
                return Verdict.UNSURE
        return Verdict.UNSURE if self._is_heir(file) else None

    def _is_heir(self, file: File) -> bool:
        """Whether it has the content of a deleted file that is still open, which must then be finished first."""
        # An original can be deleted just as its compressed copy is looked at.
        for tail in self._tails.values() if file.compressed else self._deleted:
            if tail.over or tail.file.compressed or (status := tail.file.status()).st_nlink:
                continue
            if status.st_size and file.status().st_size and any(_shared_start(file, tail.file)):
                tail.has_heir = True
                return True
        return False

    def _is_cut_copy(self, file: File, position: Position) -> bool:
        """A log's last lines can be read after it is copied and before it is truncated. The copy then lacks them."""
        is_related = not {position.path, *origins(position.path)}.isdisjoint(origins(file.path))
        is_generation = rotated_from(file.path) or file.compressed
        made = file.status().st_mtime
        made_meanwhile = position.since - FRESH_SECONDS <= made <= position.modified + FRESH_SECONDS
        return bool(is_related and is_generation and made_meanwhile)

    def _may_inherit(self, file: File, match: _Match) -> bool:
        """Whether the file takes the place of the one that had this content. Beside that one it is a second file."""
        position = match.position
        if is_url(position.path):
            return False
        if rotated_from(position.path) == file.path or (position.gone and position.path == file.path):
            return False  # a log's next generation, which happens to say the same
        holder = self.holder_of(position)
        return holder is None or uncompressed(holder) == uncompressed(file.path)

    def holder_of(self, position: Position) -> str | None:
        """Where the file is that was read to this position, if it still holds what was read."""
        for folders in (self.folders, Folders()):
            if (path := folders.locate(position.inode, position.path)) is None:
                return None
            with contextlib.suppress(InputError), File(path) as file:
                if file.inode == position.inode:
                    return path if _holds(file, position) else None
        return None


def _holds(file: File, position: Position) -> bool:
    if 0 != position.stamp == stamp_of(file, file.status()):
        return True
    read = Fingerprint()
    while read.marks == position.marks[: len(read.marks)] and (
        data := file.read(min(READ_BYTES, position.offset - read.size))
    ):
        read.update(data)
    return read.size == position.offset and (not read.size or read.digest == position.digest)
