"""Read files from their positions: once to their ends, or for as long as they grow."""

import logging
import os
import resource
import threading
import time
from collections.abc import Iterator

from streamlm.errors import InputError
from streamlm.sources import names
from streamlm.sources.finding import Finder
from streamlm.sources.ledger import Ledger
from streamlm.sources.opening import POLL_SECONDS
from streamlm.sources.reader import Reader
from streamlm.sources.tail import Step, Tail

_LOOK_SECONDS = 0.05
# Looking for new files takes at most this share of the time.
_LOOK_SHARE = 0.1
_MOST_OPEN = 4096
_log = logging.getLogger("streamlm")


class Follower:
    def __init__(self, reader: Reader, ledger: Ledger, stop: threading.Event, size: int, forget_before: float) -> None:
        """It reads `size` bytes at a time."""
        self._reader, self._stop, self._size = reader, stop, size
        self._finder = Finder(reader, ledger, forget_before)
        self._has_read = False
        self._look_seconds = 0.0, 0.0  # the last two, since one that finds files also spends time on them
        self._most_open = min(_MOST_OPEN, resource.getrlimit(resource.RLIMIT_NOFILE)[0] % (1 << 32) // 2)
        self.behind = 0  # bytes

    def steps(self, paths: list[str]) -> Iterator[Step | None]:
        """None comes whenever a follower has caught up."""
        self._reader.refuse_urls()
        try:
            yield from self._follow() if self._reader.follow else self._read_once(paths)
        finally:
            for tail in list(self._finder.tails.values()):
                self._finder.close(tail)

    def _read_once(self, paths: list[str]) -> Iterator[Step]:
        for found in self._finder.look(paths):
            if isinstance(found, Step):
                yield found
                continue
            counted = 0
            while not (found.over or self._stop.is_set()):
                found.read(self._size, follow=False)
                self._reader.advance(found.file.stored_offset() - counted)
                counted = found.file.stored_offset()
                yield from found.steps()
            if self._stop.is_set():
                return
            if found.replaced:
                _log.warning("%s was rewritten while it was being read; run again to go on", found.file.path)
            self._finder.close(found)
        self._finder.known.say()

    def _follow(self) -> Iterator[Step | None]:
        yield from self._look()
        self._finder.known.say()
        for name in self._reader.names:
            if not any(map(os.path.exists, names.expand(name))):
                _log.info("waiting for %s to appear", name)
        look_at = 0.0
        while True:
            stopping, began = self._stop.is_set(), time.monotonic()
            if began >= look_at or stopping:
                yield from self._look()
                look_at = began + max(_LOOK_SECONDS, min(self._look_seconds) / _LOOK_SHARE)
            busy: set[str] = set()
            for tail in sorted(self._finder.tails.values(), key=lambda tail: not tail.position.rotated):
                log = names.rotated_from(tail.position.path) or tail.position.path
                # A log's generations are read in order.
                if log not in busy or tail.position.path != log:
                    yield from self._read(tail)
                if not tail.at_end:
                    busy.add(log)
            self.behind = sum(tail.behind for tail in self._finder.tails.values())
            if stopping:
                return
            if not busy:
                yield None
                time.sleep(POLL_SECONDS)

    def _look(self) -> Iterator[Step]:
        began = time.thread_time()
        paths = [*names.expand(name) for name in self._reader.names]
        for found in self._finder.look(paths):
            if isinstance(found, Step):
                yield found
            elif len(self._finder.tails) <= self._most_open:
                yield from found.steps()
            else:
                yield from self._make_room()
        self._look_seconds = self._look_seconds[1], time.thread_time() - began

    def _make_room(self) -> Iterator[Step]:
        """Finish and close the quietest files. Each is opened again when it changes."""
        tails = sorted(self._finder.tails.values(), key=lambda tail: tail.status.st_mtime)
        for tail in tails[: 1 + len(tails) // 4]:
            yield from self._read(tail)
            while not (tail.at_end or tail.over or self._stop.is_set()):
                yield from self._read(tail)
            if not tail.over:
                self._finder.close(tail)

    def _read(self, tail: Tail) -> Iterator[Step]:
        failure = None
        try:
            tail.read(self._size, follow=True)
        except InputError as error:
            # A wrong option shows at once, in a file that was asked for by name.
            is_named = tail.position.source in (os.fsencode(os.path.abspath(name)) for name in self._reader.names)
            if self._reader.reading_of(tail.file.path).errors == "strict" or (is_named and not self._has_read):
                raise
            failure, tail.over = error, True
        for step in tail.steps():
            self._has_read |= step.block is not None
            yield step
        if tail.over:
            self._finder.close(tail)
        if failure:
            self._finder.set_aside(tail.position.path, tail.file.inode, failure)
