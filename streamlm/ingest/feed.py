"""Deliver a reader's records in batches, and commit each with the positions that it reached: every line once."""

import contextlib
import itertools
import logging
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from streamlm.errors import InputError
from streamlm.ingest.budget import Budget, Need, NoRoomError
from streamlm.ingest.writer import Writer
from streamlm.progress import Pace, PaceReport
from streamlm.results import Learnt
from streamlm.sources import Block, Reader
from streamlm.sources.follower import Follower
from streamlm.sources.ledger import Ledger, Move, OvertakenError, fold_into, values_for
from streamlm.sources.opening import READ_BYTES
from streamlm.sources.tail import Step
from streamlm.store.store import Store
from streamlm.store.values import Values, state_key
from streamlm.threads import ahead, close
from streamlm.trie.count import Batch

# A live source is committed this often. One that comes faster than it can be learnt is a bulk load, and waits longer.
_FLUSH_SECONDS = 0.06
_BULK_FLUSH_SECONDS = 1.0
_BULK_BYTES_PER_SECOND = 4 << 20
_BULK_BYTES = 4 << 20
_MOST_FILES_PER_COMMIT = 10_000
_FILE_BYTES = 200  # a file's position takes about as much room as the counts of this much text
_READS_PER_COMMIT = 4  # at least, so that the last cannot take a commit far past its size
_log = logging.getLogger("streamlm")


@dataclass
class Delivery[Content]:
    """What was read between two commits. It can be empty, when only a file's name has changed or the source is idle."""

    content: Content
    size: int = 0  # bytes
    began: float = 0.0  # when its first record was read, by the monotonic clock
    moves: dict[bytes, Move] = field(default_factory=dict)

    def add(self, step: Step) -> None:
        self.began = self.began or time.monotonic()
        self.size += len(step.block.data) if step.block else 0
        if step.move:
            fold_into(self.moves, step.move)


class Feed:
    """Without a writer, it reads every source from its start and stores nothing."""

    def __init__(
        self,
        reader: Reader,
        store: Store,
        writer: Writer | None,
        *,
        again: bool = False,
        stop: threading.Event | None = None,
        pace: PaceReport | None = None,
        budget: Budget | None = None,
    ) -> None:
        self._reader, self._store, self._writer, self._pace = reader, store, writer, pace
        self._forget_before = time.time() if again else 0.0
        self._stop = stop or threading.Event()
        self._follower: Follower | None = None
        self._live = self._bulk = self._overtaken = False
        self._pipe_end: threading.Event | None = None  # stops the pipe that is being read
        self._budget, self.most_bytes = budget, budget.batch_bytes if budget else sys.maxsize
        self.learnt = Learnt()
        if writer:
            writer.stop = self._stop
            with store.turn():
                pass  # so that positions and states are read from the very last commit
            if budget:
                writer.make_room(budget, Need())

    def deliveries[Content, Part](
        self,
        prepare: Callable[[Block], tuple[Part, float]],
        combine: Callable[[list[Part]], Content],
        read_size: int = READ_BYTES,
    ) -> Generator[Delivery[Content]]:
        """Commit each before taking the next. Merging goes on while a live source keeps the caller waiting.

        `prepare` gives a block's part and its share of a full delivery. Both functions run ahead, on other threads.
        """
        read_size = min(read_size, 1 + self.most_bytes // _READS_PER_COMMIT)
        for is_pipe, paths in self._groups():
            self._live, self._overtaken = is_pipe or self._reader.follow, True
            while self._overtaken and not self._stop.is_set():
                self._overtaken = False
                ended = _Either(self._stop)
                self._pipe_end = ended if is_pipe else None
                steps = (
                    self._pipe_steps(paths[0], ended, read_size) if is_pipe else self._steps(paths, ended, read_size)
                )
                combined = self._combined(self._gather(steps, prepare), combine)
                idle = self._idle if self._live else None
                try:
                    with contextlib.closing(ahead(combined, idle)) as deliveries:
                        for delivery in deliveries:
                            yield delivery
                            del delivery
                            if self._overtaken:
                                break
                finally:
                    ended.set()
                    self._pipe_end = None
                if self._budget and self._budget.failure:
                    _log.warning("the pipe is read no further; %s lines are learnt", f"{self.learnt.lines:,}")
                    raise self._budget.failure

    def _idle(self) -> bool:
        return self._writer is not None and not self._bulk and self._writer.idle()

    def _groups(self) -> Iterator[tuple[bool, list[str]]]:
        """A pipe shares no commit with a file, which may have to be read again."""
        reader = self._reader
        if not reader.paths:
            yield False, []
        for is_pipe, group in itertools.groupby(reader.paths, reader.pipes.__contains__):
            paths = list(group)
            yield from [(True, [path]) for path in paths] if is_pipe else [(False, paths)]

    def _pipe_steps(self, name: str, stop: threading.Event, size: int) -> Iterator[Step | None]:
        return (Step(block, None) if block else None for block in self._reader.pipe_blocks(name, stop, size))

    def _steps(self, paths: list[str], stop: threading.Event, size: int) -> Iterator[Step | None]:
        ledger = Ledger(self._store.get if self._writer else lambda key: None)
        self._follower = Follower(self._reader, ledger, stop, size, self._forget_before)
        return self._follower.steps(paths)

    def _gather[Part](
        self, steps: Iterator[Step | None], prepare: Callable[[Block], tuple[Part, float]]
    ) -> Generator[Delivery[list[Part]]]:
        pending: Delivery[list[Part]] = Delivery([])
        fullness, sent, failure = 0.0, time.monotonic(), None
        try:
            for step in steps:
                if step:
                    if step.block and step.block.records:
                        part, share = prepare(step.block)
                        pending.content.append(part)
                        fullness += share
                    pending.add(step)
                is_full = fullness >= 1 or self._is_large(pending)
                if is_full or (self._live and _is_due(pending, sent, quiet=step is None)):
                    sent = time.monotonic()
                    yield pending
                    pending, fullness = Delivery([]), 0.0
        except InputError as error:
            # A file is left for a second run, in case mending it changes the lines before the fault.
            if not self._live:
                raise
            failure = error
        finally:
            close(steps)
        if pending.began:
            yield pending
        if failure:
            raise failure

    def _combined[Content, Part](
        self, gathered: Generator[Delivery[Any]], combine: Callable[[list[Part]], Content]
    ) -> Iterator[Delivery[Content]]:
        # A live source is read no further ahead, since its lines would only wait longer for their commit.
        with contextlib.closing(gathered if self._live else ahead(gathered)) as deliveries:
            for delivery in deliveries:
                delivery.content = combine(delivery.content)
                yield delivery
                del delivery
                if self._stop.is_set() and not self._live:
                    return  # what was only read ahead has moved no stored position, so the next run reads it again

    def _is_large(self, pending: Delivery[Any]) -> bool:
        files = len(pending.moves)
        return files >= _MOST_FILES_PER_COMMIT or pending.size + files * _FILE_BYTES >= self.most_bytes

    def state(self, name: str) -> bytes | None:
        """What a commit last stored under this name."""
        return self._store.get(state_key(name))

    def commit(
        self, delivery: Delivery[Any], batch: Batch | None, state: Mapping[str, bytes | None] | None = None
    ) -> bool:
        """Store a batch, the delivery's positions and the caller's state in one transaction. None deletes a state.

        Returns False, having stored nothing, if another writer has learnt from the same files meanwhile. The next
        deliveries then go on from where that one has got to.
        """

        def values() -> Values:
            named = [(state_key(name), value) for name, value in (state or {}).items()]
            return [*values_for(delivery.moves.values(), self._store.get).items(), *named]

        is_last = bool(self._budget and self._budget.failure)
        self._bulk = is_last or not self._live or delivery.size >= min(_BULK_BYTES, self.most_bytes)
        if self._writer and (batch or delivery.moves or state):
            try:
                self.learnt += self._writer.commit(
                    batch, values, bulk=self._bulk, merge_later=self._live, budget=self._budget
                )
            except OvertakenError:
                self._overtaken = True
                return False
            except NoRoomError as error:
                if is_last:
                    _log.warning("what was read after the first %s lines is lost", f"{self.learnt.lines:,}")
                if is_last or not (self._pipe_end and self._budget):
                    raise
                # A pipe cannot be read again. So stop reading and merging, learn what was read, and only then fail.
                self._pipe_end.set()
                self._writer.stop, self._budget.failure = self._pipe_end, error
                return self.commit(delivery, batch, state)
        if self._pace and self._live:
            lag = time.monotonic() - delivery.began if delivery.began else 0.0
            self._pace(Pace(self.learnt.lines, lag, self._follower.behind if self._follower else 0))
        return True


def _is_due(pending: Delivery[Any], sent: float, *, quiet: bool) -> bool:
    now = time.monotonic()
    if not pending.began:
        return now - sent >= _BULK_FLUSH_SECONDS
    waited = now - pending.began
    is_slow = quiet or pending.size < waited * _BULK_BYTES_PER_SECOND
    return waited >= _BULK_FLUSH_SECONDS or (is_slow and now - sent >= _FLUSH_SECONDS)


class _Either(threading.Event):
    """Set when another is, or by itself."""

    def __init__(self, other: threading.Event) -> None:
        super().__init__()
        self._other = other

    def is_set(self) -> bool:
        return super().is_set() or self._other.is_set()
