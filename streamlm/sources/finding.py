"""Find the files that have something to learn: the sources, and what rotation has made of them."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator

from msgspec.structs import replace

from streamlm.errors import InputError
from streamlm.sources import names
from streamlm.sources.folders import oldest_first, status_of
from streamlm.sources.ledger import Ledger, Move, Position
from streamlm.sources.matching import Matcher, Verdict
from streamlm.sources.opening import POLL_SECONDS, CutShortError, File, Inode, inode_of
from streamlm.sources.reader import Reader
from streamlm.sources.tail import FRESH_SECONDS, LATE_SECONDS, Start, Step, Tail, age, renamed, stamp_of

# Looking again at a file that is not ready takes at most this share of the time.
_RETRY_SHARE = 0.05
_RETRY_FAILED_SECONDS = 1.0
_MOST_TOLD = 10
_MOST_MISSES = 20
_log = logging.getLogger("streamlm")


def _state_of(path: str, status: os.stat_result) -> object:
    return path, status.st_size, status.st_mtime_ns


class Known:
    """What had been learnt before."""

    def __init__(self) -> None:
        self._files = self._lines = 0

    def add(self, position: Position) -> None:
        self._files += position.offset > 0
        self._lines += position.place.lines

    def say(self) -> None:
        if lines := self._lines:
            known = f"{lines:,} line{'s' * (lines > 1)} of {self._files:,} file{'s' * (self._files > 1)}"
            _log.info("%s already learnt; only new lines are added, unless you give --again", known)


class Finder:
    """It opens tails. Whoever reads them hands each back to `close`."""

    def __init__(self, reader: Reader, ledger: Ledger, forget_before: float) -> None:
        self._reader, self._ledger, self._forget_before = reader, ledger, forget_before
        self.tails: dict[bytes, Tail] = {}
        self.known = Known()
        self._open: dict[Inode, Tail] = {}
        self._resting: dict[Inode, object] = {}  # nothing to read until their name, size or time changes
        self._retry_at: dict[Inode, float] = {}
        self._failures: dict[Inode, str] = {}
        self._watched: dict[str, float] = {}
        self._to_account_for: dict[str, None] = {}
        self._misses: dict[bytes, int] = {}  # how many looks in a row have not found a file
        self._begin_look(set())

    def _begin_look(self, wanted: set[str]) -> None:
        self._wanted = wanted  # the files that are to be learnt even if they are new
        self._matcher = Matcher(self._ledger, self.tails, wanted.__contains__, self._forget_before)
        self._seen: set[Inode] = set()
        self._matched: set[bytes] = set()
        self._unsure = False
        self._told = 0

    def close(self, tail: Tail) -> None:
        del self.tails[tail.position.id], self._open[tail.file.inode]
        if tail.replaced or tail.has_heir:
            self._retry_at.clear()  # what was a copy may now be the only one
        elif tail.at_end and (tail.file.compressed or not tail.behind):
            self._resting[tail.file.inode] = _state_of(tail.position.path, tail.status)
        tail.over = True
        tail.file.close()

    def set_aside(self, path: str, inode: Inode, error: InputError) -> None:
        """One bad file does not stop a follower."""
        self._resting.pop(inode, None)
        self._retry_at[inode] = max(self._retry_at.get(inode, 0), time.monotonic() + _RETRY_FAILED_SECONDS)
        status = status_of(path)
        if not status or inode_of(status) != inode or (isinstance(error, CutShortError) and age(status) < LATE_SECONDS):
            return
        if self._failures.get(inode) != str(error):
            self._failures[inode] = str(error)
            _log.warning("%s (the other files are still followed)", error)

    def look(self, paths: list[str]) -> Iterator[Tail | Step]:
        """New tails, a log's older generations first, and the moves of files that have nothing to read."""
        sources = {os.path.realpath(path): os.path.abspath(path) for path in paths}
        self._begin_look(set(sources))
        for path in oldest_first(list(sources)) if self._reader.follow else sources:
            yield from self._look_at_source(path, sources[path])
        for tail in list(self.tails.values()):
            if tail.file.inode not in self._seen:
                place = self._matcher.folders.locate(tail.file.inode, tail.position.path)
                tail.change(renamed(tail.position, place) if place else replace(tail.position, rotated=True))
        if not self._unsure:
            yield from self._account_for_losses()
        if self._told > _MOST_TOLD:
            _log.warning("%d more such messages about other files are left out", self._told - _MOST_TOLD)
        # Or else months of rotations would fill memory.
        for memory in (self._resting, self._retry_at, self._failures):
            for inode in memory.keys() - self._seen:
                del memory[inode]
        self._watched = {source: self._watched[source] for source in sources.values()}

    def _tell(self, message: str, *arguments: object) -> None:
        self._told += 1
        if self._told <= _MOST_TOLD:
            _log.warning(message, *arguments)

    def _field_of(self, path: str) -> str | None:
        return self._reader.reading_of(path).field

    def _earlier(self, source: str) -> list[Position]:
        return self._matcher.positions(self._ledger.with_path(source), self._field_of(source))

    def _look_at_source(self, path: str, source: str) -> Iterator[Tail | Step]:
        earlier: list[Position] = []
        if source not in self._watched:
            earlier = self._earlier(source)
            self._watched[source] = min((position.watched for position in earlier), default=time.time())
            if earlier:
                self._to_account_for[source] = None
        watched = self._watched[source]
        found = self._take(path, source, watched)
        if self._reader.follow or any(position.id not in self._matched for position in earlier):
            relatives = [each for each in self._matcher.folders.relatives(path) if each not in self._wanted]
            generations = [each for each in relatives if self._is_generation(each, path, watched)]
            self._wanted.update(generations)
            for relative in relatives:
                yield from self._take(relative, source, watched if relative in generations else None)
        yield from found

    def _is_generation(self, relative: str, path: str, watched: float) -> bool:
        """Whether a file, perhaps never seen, was written under the source's name after that was first read."""
        status = status_of(relative)
        # A corpus can have a dated neighbour without being a log.
        named_so = names.rotated_from(relative) == path and (self._reader.follow or relative.startswith(path))
        return named_so and status is not None and status.st_mtime > watched

    def _take(self, path: str, source: str, watched: float | None) -> list[Tail | Step]:
        status = status_of(path)
        if status is None or (inode := inode_of(status)) in self._seen:
            return []
        self._seen.add(inode)
        if tail := self._open.get(inode):
            if tail.position.path != path:
                tail.change(renamed(tail.position, path))
            return []
        began = time.monotonic()
        if self._resting.get(inode) == _state_of(path, status) or began < self._retry_at.get(inode, 0):
            return []
        try:
            outcome = self._open_file(path, inode, source, watched)
            while (
                outcome is Verdict.UNSURE and not self._reader.follow and time.monotonic() < began + 2 * FRESH_SECONDS
            ):
                time.sleep(POLL_SECONDS)
                outcome = self._open_file(path, inode, source, watched)
        except InputError as error:
            if not self._reader.follow:
                raise
            self._retry_at[inode] = began + (time.monotonic() - began) / _RETRY_SHARE
            self.set_aside(path, inode, error)
            return []
        if outcome is Verdict.STRANGER:
            self._resting[inode] = _state_of(path, status)
        elif isinstance(outcome, Verdict):
            self._unsure |= outcome is Verdict.UNSURE and self._reader.follow
            self._retry_at[inode] = began + (time.monotonic() - began) / _RETRY_SHARE
            if not self._reader.follow:
                self._tell("%s is a copy of the file that it is named after, so it is not learnt again", path)
        else:
            return outcome
        return []

    def _open_file(self, path: str, inode: Inode, source: str, watched: float | None) -> list[Tail | Step] | Verdict:
        with contextlib.ExitStack() as stack:
            file, field = stack.enter_context(File(path)), self._field_of(source)
            status = file.status()
            if file.inode != inode or (self._reader.follow and file.compressed and not status.st_size):
                return Verdict.UNSURE
            position = self._matcher.unchanged(inode, stamp_of(file, status), field)
            if position and (file.compressed or position.rotated or not self._reader.follow):
                self._count_as_known(position)
                self._resting[inode] = _state_of(path, status)
                self._reader.advance(status.st_size)
                after = renamed(position, path)
                return [] if after == position else [Step(None, self._ledger.note(Move(position, after)))]
            start = self._matcher.match(file, source, field, watched)
            if isinstance(start, Verdict):
                return start
            tail = self._start(file, source, start)
            stack.pop_all()
        return [tail]

    def _count_as_known(self, position: Position) -> None:
        self._matched.add(position.id)
        self.known.add(position)

    def _start(self, file: File, source: str, start: Start) -> Tail:
        before, after = start.move
        if before is None:
            if any(position.offset for position in self._earlier(source)):
                self._to_account_for[source] = None
            if names.rotated_from(file.path) == os.path.realpath(source):
                start = start._replace(move=Move(None, after := replace(after, rotated=True)))
        tail = Tail(file, start, self._reader.reading_of(source), self._ledger)
        self._count_as_known(after)
        self.tails[after.id] = self._open[file.inode] = tail
        return tail

    def _account_for_losses(self) -> Iterator[Tail | Step]:
        """Look for each file that a source's name once led to, and report those that may have taken lines with them."""
        sources, self._to_account_for = self._to_account_for, {}
        misses, self._misses = self._misses, {}
        for source in sources:
            for position in self._earlier(source):
                if position.gone or position.id in self._matched or position.id in self.tails:
                    continue
                self._matched.add(position.id)
                if holder := self._matcher.holder_of(position):
                    yield from self._take(holder, source, None)
                    continue
                # A look can miss a file that is on the move, so a follower looks again until the folder holds still.
                missed = misses.get(position.id, 0)
                is_sure = missed >= (1 if self._matcher.folders.is_current(position.path) else _MOST_MISSES)
                if self._reader.follow and not is_sure:
                    self._misses[position.id] = missed + 1
                    self._to_account_for[source] = None
                    self._retry_at.clear()
                    continue
                is_old = position.rotated or names.rotated_from(position.path) == position.path.rpartition(".")[0]
                if position.unread or (position.offset and not is_old):
                    self._tell(
                        "gap in %s: it was truncated, rewritten or rotated out of reach after line %d. "
                        "Any lines that followed are not learnt, and what it holds now is taken as new",
                        *(source, position.place.lines),
                    )
                yield Step(None, self._ledger.note(Move(position, replace(position, gone=True))))
