"""One task on a worker: read spans of files, and hand their records to a job.

A span in the middle of a file rests on a guess: that a record starts after the first line end there, and that the file
is laid out as at its top. The client checks each guess against where the span before it ended.
"""

import contextlib
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from distributed import get_worker

from streamlm.cluster import leases, remote
from streamlm.errors import ClusterError, Error, InputError, cause_of
from streamlm.sources import Block
from streamlm.sources.fingerprints import Stretch
from streamlm.sources.names import is_url
from streamlm.sources.opening import READ_BYTES, Content, File
from streamlm.sources.records import Place, Reading, Splitter
from streamlm.sources.troubles import Noted


@dataclass(frozen=True)
class Input:
    """A file, as the client saw it."""

    number: int
    address: str  # an absolute path, or a URL
    label: str  # for messages
    reading: Reading
    size: int  # as stored, or 0 if it is not known
    beginning: bytes
    splits: bool  # it can be read from the middle


@dataclass(frozen=True)
class Span:
    """The records from `offset` until the first line end after `limit`, or else to the end of the file."""

    input: Input
    offset: int  # in the decompressed bytes
    place: Place
    limit: int | None = None
    guessed: bool = False


class Reach(NamedTuple):
    """What was read of a span."""

    stretch: Stretch
    place: Place
    troubles: Noted
    stored_offset: int
    at_limit: bool
    at_end: bool


class Outcome(NamedTuple):
    value: Any
    reached: list[Reach]  # a task that is full leaves the last of these unfinished, and any other spans unread
    worker: str
    failure: Error | None = None


class _Cursor(NamedTuple):
    content: Content
    held: bytes  # read from it, and not used yet

    def close(self) -> None:
        self.content.close()


def _not_the_same(input: Input) -> ClusterError:
    return ClusterError(
        f"on {socket.gethostname()}, {input.label} is not what the client saw; "
        "give workers the same files at the same paths, and run again"
    )


def _opened(input: Input) -> Content:
    try:
        content = remote.opened(input.address, ranges=input.splits) if is_url(input.address) else File(input.address)
    except InputError as error:
        cause = cause_of(error)
        raise ClusterError(
            f"a worker on {socket.gethostname()} {cause}; give workers the same files at the same paths, or a URL"
        ) from None
    with contextlib.ExitStack() as failing:
        failing.push(content)
        if content.read(len(input.beginning)) != input.beginning:
            raise _not_the_same(input)
        failing.pop_all()
    return content


class Spans:
    """A task's records. They end early once it has read `most` bytes, or the job says that it `is_full`."""

    def __init__(self, spans: Sequence[Span], lease: str, most: int) -> None:
        self._spans, self._lease, self._left = spans, lease, most
        self.reached: list[Reach] = []
        self.is_full = False

    def __iter__(self) -> Iterator[Block]:
        for span in self._spans:
            yield from (block for block in self._blocks(span) if block.texts or block.header)
            if self.is_full or not self.reached[-1].at_end:
                return

    def _blocks(self, span: Span) -> Iterator[Block]:
        input = span.input
        troubles = Noted(input.label, input.reading.errors)
        splitter = Splitter(input.label, input.reading, span.place, troubles)
        content, held = leases.take(self._lease, (input.number, span.offset)) or (_opened(input), None)
        with contextlib.ExitStack() as closing:
            closing.push(content)
            stretch = Stretch(splitter.line_end_from(content, span.offset) if span.guessed else span.offset)
            stop = sys.maxsize if span.limit is None else splitter.line_end_from(content, span.limit)
            if held is None:
                content.seek(stretch.start)
            at_end = False
            while not (at_end or (splitter.can_hand_over and (stretch.end >= stop or self._has_enough(stretch)))):
                # Past the stop, it is only to finish a record.
                data = held or content.read(min(READ_BYTES, max(0, stop - content.offset)) or READ_BYTES)
                held, at_end = None, not data
                for block in _cut(splitter, data, pause=content.offset == stop):
                    stretch.update(block.data)
                    self._left -= len(block.data)
                    self.is_full |= self._left <= 0
                    yield block
            if at_end and input.splits and stretch.end < input.size:
                raise _not_the_same(input)
            reach = Reach(stretch, splitter.place, troubles, content.stored_offset(), stretch.end >= stop, at_end)
            self.reached.append(reach)
            if not (at_end or input.splits):
                # To open it again would mean reading all of it up to here.
                leases.keep(self._lease, (input.number, stretch.end), _Cursor(content, splitter.held))
                closing.pop_all()

    def _has_enough(self, stretch: Stretch) -> bool:
        return self.is_full and stretch.end > stretch.start


def _cut(splitter: Splitter, data: bytes, *, pause: bool) -> Iterator[Block]:
    if not data:
        yield from splitter.end()
    elif block := splitter.feed(data):
        yield block
    if data and pause and (block := splitter.pause()):
        yield block


Job = Callable[[Spans], Any]


def work(job: Job, spans: Sequence[Span], lease: str, most: int) -> Outcome:
    records, worker = Spans(spans, lease, most), get_worker().address
    try:
        return Outcome(job(records), records.reached, worker)
    except Error as error:  # it may only come of a wrong guess
        return Outcome(None, [], worker, error.with_traceback(None))
