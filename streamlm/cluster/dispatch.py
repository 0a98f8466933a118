"""Cut files into tasks, keep a bounded number of them running, and accept each file's results once and in order."""

import collections
import dataclasses
import functools
import itertools
import math
import tempfile
import time
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from distributed import Future

from streamlm.cluster import inputs
from streamlm.cluster.connection import POLL_SECONDS, Cluster
from streamlm.cluster.inputs import Unread
from streamlm.cluster.spans import Input, Job, Outcome, Reach, Span, work
from streamlm.ingest.spool import Spool
from streamlm.sources import Reader
from streamlm.sources.records import Place
from streamlm.sources.troubles import Troubles

_TASKS_PER_THREAD = 2
_MOST_FILES_PER_TASK = 1000
_COMPRESSION = 3  # about how many times smaller a compressed file is
_WIDEST_CHARACTER = 4


class Result(NamedTuple):
    """A job's value, with how far it takes each of its files."""

    value: Any
    reached: list[tuple[Input, Reach]]


class _Task(NamedTuple):
    spans: list[Span]
    future: Future[Any]
    worker: str | None  # the only one that may run it


def _midway(place: Place) -> Place:
    """All that matters of a place to the records after a whole line, but for their numbers."""
    return Place(1, place.layout, place.big_endian, False, place.unended, place.skipping)


class _Lane:
    """Files whose results must be taken in order: a large one, or several small ones."""

    def __init__(self, files: list[Unread], task_bytes: int) -> None:
        self.unread = [file.span for file in files]  # the first begins where the next result must
        self.running: collections.deque[_Task] = collections.deque()
        self.waiting: Spool[Result] | None = None
        self._guess = _midway(files[0].guess)
        self._troubles: Troubles | None = None
        self._stored_offset = 0
        self.planned = self._plan(task_bytes)

    def _plan(self, task_bytes: int) -> Iterator[list[Span]]:
        first, *others = self.unread
        size = first.input.size - first.offset if first.input.splits and not others else 0
        tasks = math.ceil(size / task_bytes)
        cuts = (first.offset + size * each // tasks for each in range(1, tasks))
        limits = itertools.chain((cut - cut % _WIDEST_CHARACTER for cut in cuts), [None])
        start = next(limits)
        yield [dataclasses.replace(first, limit=start), *others]
        for limit in limits:
            if not self.unread or start is None:
                return
            yield [Span(first.input, start, self._guess, limit, guessed=True)]
            start = limit

    def rest_of(self, task: _Task) -> list[Span]:
        """What is still to be read in a task's stead."""
        first, *others = self.unread
        return [dataclasses.replace(first, limit=task.spans[0].limit), *others]

    def follows_on(self, span: Span, outcome: Outcome) -> bool:
        """Whether a guess was right. A failure needs the true number of its line, so it is tried again too."""
        due = self.unread[0]
        return not span.guessed or (
            not outcome.failure and (outcome.reached[0].stretch.start, span.place) == (due.offset, _midway(due.place))
        )

    def accept(self, span: Span, reach: Reach, reader: Reader) -> tuple[Input, Reach]:
        input, shift = span.input, self.unread[0].place.lines - span.place.lines
        place = msgspec.structs.replace(reach.place, lines=reach.place.lines + shift)
        self._troubles = self._troubles or Troubles(input.label, live=False, errors=input.reading.errors)
        self._troubles.take_over(reach.troubles, shift)
        reader.advance(reach.stored_offset - self._stored_offset)
        self._stored_offset = reach.stored_offset
        if reach.at_end:
            self._troubles.sum_up(now=True)
            self._troubles, self._stored_offset = None, 0
            del self.unread[0]
        else:
            self.unread[0], self._guess = Span(input, reach.stretch.end, place), _midway(place)
        return input, reach._replace(place=place)


def _grouped(files: Iterable[Unread], task_bytes: int) -> Iterator[list[Unread]]:
    group: list[Unread] = []
    filled = 0
    for file in files:
        input = file.span.input
        size = input.size - file.span.offset if input.splits else input.size * _COMPRESSION
        if not (input.size or input.splits):
            size = task_bytes  # for all that is known
        if group and (filled + size > task_bytes or len(group) == _MOST_FILES_PER_TASK):
            yield group
            group, filled = [], 0
        group.append(file)
        filled += size
    if group:
        yield group


def task_bytes_for(cluster: Cluster, files: list[str], most: int) -> int:
    """As large as memory allows, so long as every thread has as many tasks."""
    size, threads = inputs.stored_bytes(files), cluster.threads()
    share = math.ceil(size / (threads * math.ceil(size / threads / most))) if size else most
    return min(most, max(share, inputs.LEAST_TASK_BYTES))


class Dispatch:
    def __init__(self, cluster: Cluster, reader: Reader, job: Job, task_bytes: int) -> None:
        self._cluster, self._reader, self._job, self._task_bytes = cluster, reader, job, task_bytes
        self._lanes: list[_Lane] = []

    def results(self, files: Iterable[Unread], *, in_order: bool = False) -> Generator[Result]:
        """They end early once the cluster's `stop` is set. With `in_order`, later files' wait in temporary files."""
        lanes = (_Lane(group, self._task_bytes) for group in _grouped(files, self._task_bytes))
        try:
            while not self._cluster.stop.is_set() and self._fill(lanes):
                lane = next((lane for lane in self._lanes if lane.running and self._is_over(lane.running[0])), None)
                if lane is None:
                    time.sleep(POLL_SECONDS)
                elif result := self._take(lane):
                    if in_order and lane is not self._lanes[0]:
                        lane.waiting = lane.waiting or Spool(Path(tempfile.gettempdir()))
                        lane.waiting.append(result)
                    else:
                        yield result
                    del result
                yield from self._retire(in_order)
        finally:
            self._lanes.clear()  # Dask drops the tasks whose futures are let go

    def _retire(self, in_order: bool) -> Iterator[Result]:
        if not in_order:
            self._lanes = [lane for lane in self._lanes if lane.unread]
        while self._lanes:
            first = self._lanes[0]
            waiting, first.waiting = first.waiting, None
            yield from waiting or ()
            if first.unread:
                return
            del self._lanes[0]

    def _fill(self, lanes: Iterator[_Lane]) -> bool:
        """Start as many tasks as there is room for. Returns whether anything is left to do."""
        most = _TASKS_PER_THREAD * self._cluster.threads()
        while sum(max(1, len(lane.running)) for lane in self._lanes) < most:
            if not (self._lanes and (spans := next(self._lanes[-1].planned, None))):
                if (lane := next(lanes, None)) is None:
                    break
                self._lanes.append(lane)
                spans = next(lane.planned)
            self._lanes[-1].running.append(self._start(spans))
        return bool(self._lanes)

    def _start(self, spans: list[Span], worker: str | None = None, *, urgent: bool = False) -> _Task:
        # A planned span runs a line past its size, and must not be cut short for that.
        most = self._task_bytes * (2 if spans[0].input.splits else 1)
        job = functools.partial(work, self._job, spans, self._cluster.lease, most)
        return _Task(spans, self._cluster.submit(job, worker, urgent=urgent), worker)

    def _is_stranded(self, task: _Task) -> bool:
        return task.worker is not None and task.worker not in self._cluster.workers()

    def _is_over(self, task: _Task) -> bool:
        return task.future.status not in ("pending", "lost") or self._is_stranded(task)

    def _take(self, lane: _Lane) -> Result | None:
        task = lane.running.popleft()
        outcome: Outcome | None = self._cluster.result(
            task.future, lambda: self._is_stranded(task) or self._cluster.stop.is_set()
        )
        if outcome is None or not lane.follows_on(task.spans[0], outcome):
            lane.running.appendleft(self._start(lane.rest_of(task), urgent=True))
            return None
        if outcome.failure:
            raise outcome.failure
        reached = [lane.accept(*pair, self._reader) for pair in zip(task.spans, outcome.reached, strict=False)]
        input, last = reached[-1]
        if not lane.unread:
            lane.running.clear()
        elif not last.at_limit:
            # Only the worker that has a stream open can read on without starting over.
            holder = None if input.splits or last.at_end else outcome.worker
            lane.running.appendleft(self._start(lane.rest_of(task), holder, urgent=input.splits))
        return Result(outcome.value, reached)
