"""Gather events into traces, within bounds, and keep the unfinished ones in a journal that a restart reads back."""

import contextlib
import fcntl
import itertools
import logging
import re
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from streamlm.errors import StoreError
from streamlm.limits import MAX_OPEN_TRACE_BYTES, MAX_OPEN_TRACES, MAX_TRACE_BYTES
from streamlm.store.folder import reporting

State = dict[str, bytes | None]

_JOURNAL = "open traces"
_MOST_PAGES, _SLACK_BYTES = 2048, 1 << 20
_MOST_SHARED_EVENTS = 1 << 14
_SUSPICIOUS_LINES = 100
_EVENT_OVERHEAD = 48  # what Python spends on an event beside its text
_log = logging.getLogger("streamlm")


@contextlib.contextmanager
def sole_keeper(folder: Path) -> Iterator[None]:
    """Two writers that read one journal back would each learn its traces."""
    with reporting("write to", folder):
        lock = (folder / "traces.lock").open("a")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(
                f"another process is learning traces into {folder}; give one process all the sources"
            ) from None
        yield


@dataclass(slots=True)
class Trace:
    number: int
    key: str
    events: list[bytes] = field(default_factory=list)
    size: int = 0  # bytes, as the limits count them
    saved: int = 0  # how many of its events are in the journal
    active: float = 0.0  # by the monotonic clock


class _Page(msgspec.Struct, array_like=True):
    """What changed in one commit."""

    events: list[bytes]
    grown: list[tuple[int, str, list[int]]]  # a trace's number, its key, and its new events as indexes into `events`
    learnt: list[int]


def _pages_in(head: bytes | None) -> list[str]:
    return [f"{_JOURNAL} {number}" for number in range(int(head or 0))]


class OpenTraces:
    def __init__(self, pattern: str, stored: Callable[[str], bytes | None] = lambda name: None) -> None:
        self._pattern = re.compile(pattern)
        self._key_group = self._pattern.groupindex.get("key", 0)
        self._open = OrderedDict[str, Trace]()  # the longest idle first
        self._ended = deque[Trace]()
        self._size = self._next_number = self._journal_size = 0
        self._shared: dict[bytes, bytes] = {}
        self._grown: dict[int, Trace] = {}
        self._learnt: list[int] = []
        self._has_overflowed = False
        self.keyless_lines = 0
        self._pages = _pages_in(stored(_JOURNAL))
        self._read_back(filter(None, map(stored, self._pages)))

    def _read_back(self, pages: Iterable[bytes]) -> None:
        traces: dict[int, Trace] = {}
        for packed in pages:
            page = msgspec.msgpack.decode(packed, type=_Page)
            self._journal_size += len(packed)
            for number, key, indexes in page.grown:
                traces[number] = trace = traces.pop(number, None) or Trace(number, key)
                trace.events += (page.events[index] for index in indexes)
                self._next_number = max(self._next_number, number + 1)
            for number in page.learnt:
                del traces[number]
        for trace in traces.values():
            if trace.key in self._open:  # it had ended, and its key came again
                self._end(trace.key)
            # The time that the process was stopped is not idle time: the next events may be waiting to be read.
            trace.saved, trace.active = len(trace.events), time.monotonic()
            trace.size = len(trace.key) + sum(map(len, trace.events)) + _EVENT_OVERHEAD * len(trace.events)
            self._open[trace.key] = trace
            self._size += trace.size

    def add(self, lines: Iterable[str], events: Iterable[bytes]) -> None:
        """A line's event joins the trace of each key that the line names."""
        now = time.monotonic()
        if len(self._shared) > _MOST_SHARED_EVENTS:
            self._shared.clear()
        for line, event in zip(lines, events, strict=True):
            keys = dict.fromkeys(filter(None, (found[self._key_group] for found in self._pattern.finditer(line))))
            if not (keys and event):
                self.keyless_lines += bool(event)
                if event and self.keyless_lines == _SUSPICIOUS_LINES and not self._next_number:
                    _log.warning("none of the first %d lines has a match of --trace; check it", _SUSPICIOUS_LINES)
                continue
            event = self._shared.setdefault(event, event)
            for key in keys:
                self._extend(key, event, now)

    def _extend(self, key: str, event: bytes, now: float) -> None:
        size, trace = len(event) + _EVENT_OVERHEAD, self._open.get(key)
        if trace is None:
            trace = self._open[key] = Trace(self._next_number, key)
            self._next_number, size = self._next_number + 1, size + len(key)
        self._open.move_to_end(key)
        trace.events.append(event)
        trace.size, trace.active, self._size = trace.size + size, now, self._size + size
        self._grown[trace.number] = trace
        if trace.size > MAX_TRACE_BYTES:
            self._overflow(key)
        while len(self._open) > MAX_OPEN_TRACES or self._size > MAX_OPEN_TRACE_BYTES:
            self._overflow(next(iter(self._open)))

    def _overflow(self, key: str) -> None:
        if not self._has_overflowed:
            _log.warning("open traces are too many or too long, so some end early, starting with %.100s", key)
        self._has_overflowed = True
        self._end(key)

    def _end(self, key: str) -> None:
        self._ended.append(self._open.pop(key))
        self._size -= self._ended[-1].size

    def end_idle(self, seconds: float) -> None:
        """End the traces that have had no event for so long. 0 ends them all."""
        latest = time.monotonic() - seconds
        for trace in list(itertools.takewhile(lambda trace: trace.active <= latest, self._open.values())):
            self._end(trace.key)

    def take(self, size: float) -> list[Trace]:
        """About `size` bytes of the traces that have ended. They leave the journal with the next `changes`."""
        taken: list[Trace] = []
        while self._ended and size > 0:
            taken.append(trace := self._ended.popleft())
            size -= trace.size
            self._grown.pop(trace.number, None)
            if trace.saved:
                self._learnt.append(trace.number)
        return taken

    def changes(self) -> State:
        """What a commit must store. A journal that is mostly history is written afresh."""
        if not (self._grown or self._learnt):
            return {}
        state: State = {}
        is_empty = not (self._open or self._ended)
        held = self._size + sum(trace.size for trace in self._ended)
        if is_empty or len(self._pages) >= _MOST_PAGES or self._journal_size > 2 * held + _SLACK_BYTES:
            state, self._pages, self._journal_size, self._learnt = dict.fromkeys(self._pages), [], 0, []
            self._grown = {trace.number: trace for trace in (*self._ended, *self._open.values())}
            for trace in self._grown.values():
                trace.saved = 0
        if not is_empty:
            self._pages.append(f"{_JOURNAL} {len(self._pages)}")
            state[self._pages[-1]] = page = self._next_page()
            self._journal_size += len(page)
        return state | {_JOURNAL: b"%d" % len(self._pages)}

    def _next_page(self) -> bytes:
        indexes: dict[bytes, int] = {}
        grown = []
        for trace in self._grown.values():
            new, trace.saved = trace.events[trace.saved :], len(trace.events)
            grown.append((trace.number, trace.key, [indexes.setdefault(event, len(indexes)) for event in new]))
        page, self._grown, self._learnt = _Page(list(indexes), grown, self._learnt), {}, []
        return msgspec.msgpack.encode(page)
