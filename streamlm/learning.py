"""The methods with which a model learns, and watches what it learns."""

import contextlib
import functools
import itertools
import math
import operator
import os
import threading
from collections.abc import Generator
from typing import Any, Unpack

from streamlm import cluster
from streamlm.blocks import Lines, blocks_of
from streamlm.errors import UsageError
from streamlm.exploring import Exploring
from streamlm.progress import PaceReport, Progress
from streamlm.results import Learnt
from streamlm.sizes import Size
from streamlm.sources import Reader, ReadingOptions, Source
from streamlm.store.values import Values, checkpoint_key, state_key
from streamlm.text.tokenizers import Line
from streamlm.watch.results import IDLE_SECONDS, Reporting
lazy from streamlm.cluster import counting
lazy from streamlm.ingest.budget import Budget
lazy from streamlm.ingest.bulk import load
lazy from streamlm.ingest.countfiles import load_counts
lazy from streamlm.ingest.feed import Feed
lazy from streamlm.ingest.writer import Writer
lazy from streamlm.watch import stream

_SILENTLY = Reporting(threshold=math.inf)


def refuse_closed(*_: Any) -> Any:
    raise UsageError("the model is closed; open it again")


class Learning(Exploring):
    _writable: bool
    _own_writer: Writer | None = None

    def _check_open(self) -> None:
        if self._read is refuse_closed:
            refuse_closed()

    def _writer(self) -> Writer:
        self._check_open()
        if not self._writable:
            raise UsageError("the model is open for reading; open it with write=True")
        if self._own_writer is None or self._own_writer.process != os.getpid():
            self._own_writer = Writer(self._store)
        return self._own_writer

    def add(self, lines: Lines, *, checkpoint: tuple[str, int] | None = None) -> Learnt:
        """Learn lines in one transaction, which is durable on return. One string is one line.

        `checkpoint` is a source's name and its position after these lines, such as a partition and an offset. It is
        stored in the same transaction. A batch whose position is not past the stored one is a replay, and is left out.
        """
        writer = self._writer()
        values = tuple if checkpoint is None else functools.partial(self._checkpoint_values, *_checked(checkpoint))
        if not self._settings.trace:
            return writer.commit(writer.count(b"".join(map(self._tokenizer.lines, blocks_of(lines)))), values)
        _, batch, state = stream.at_once(self, lines, writer.count, _SILENTLY)
        return writer.commit(batch, lambda: None if (new := values()) is None else [*new, *_state_values(state)])

    def _checkpoint_values(self, name: str, position: int) -> Values | None:
        stored = self._stored_checkpoint(name)
        return [(checkpoint_key(name), b"%d" % position)] if stored is None or position > stored else None

    def checkpoint(self, name: str) -> int | None:
        """The position that `add` last stored for a source, or None."""
        self._check_open()
        # A writer resumes from it, so it must be sure of the last commit.
        with self._store.turn() if self._writable else contextlib.nullcontext():
            return self._stored_checkpoint(_checked((name, 0))[0])

    def _stored_checkpoint(self, name: str) -> int | None:
        stored = self._store.get(checkpoint_key(name))
        return None if stored is None else int(stored)

    def ingest(
        self,
        *sources: Source | Reader,
        again: bool = False,
        max_size: Size | None = None,
        idle: float = IDLE_SECONDS,
        stop: threading.Event | None = None,
        progress: Progress | None = None,
        pace: PaceReport | None = None,
        scheduler: cluster.Scheduler | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Learnt:
        """Learn files, folders, globs or standard input (`-`), over as many commits as it takes.

        A file is read on from where it was left, unless `again`. With `follow=True` this goes on as files grow, appear
        and are rotated. Once `stop` is set it commits the batches under way, or all that it has read of a live stream,
        and returns. In a model of traces, a trace is learnt when the input ends, or in a live stream once it has had
        no event for `idle` seconds.

        With `max_size`, in bytes or such as "2G", rare n-grams are pruned as needed to keep the file under it.
        With a `scheduler`, a Dask cluster's workers read and count the sources, which may then be URLs too.
        """
        writer = self._writer()
        reader, stop = _reader_for(sources, progress, reading), stop or threading.Event()
        if scheduler is not None:
            cluster.check(reader)
            if max_size is not None:
                raise UsageError("workers' counts come in parts too large for --max-size; drop it, and then `prune`")
            learnt = counting.load(self._store, writer, reader, scheduler, again=again, stop=stop)
            writer.finish(progress)
            return learnt
        if "counts" in reader.formats:
            if max_size is not None:
                raise UsageError("a count file is learnt whole; ingest it without --max-size, and then `prune`")
            learnt = load_counts(self._store, reader, again=again, stop=stop)
            writer.finish(progress)
            return learnt
        budget = None if max_size is None else Budget(self._store, max_size, progress)
        feed = Feed(reader, self._store, writer, again=again, stop=stop, pace=pace, budget=budget)
        if self._settings.trace:
            for _ in stream.watch_traces(self, feed, writer.count, _SILENTLY, _idle_for(reader, idle), stop):
                pass
        else:
            load(feed, writer, self._tokenizer, self.order)
        writer.finish(progress)
        return feed.learnt

    def watch(self, *sources: Source | Reader | list[Line], **options: Any) -> Generator[Any]:
        """Score each line or trace against what came before, yield the surprising ones, and learn them all.

        It takes the arguments of `watch_blocks`, and gives a `LineVerdict` or a `TraceVerdict` at a time. Nothing is
        read until the result is iterated, and nothing is committed before its verdicts have been taken.
        """
        return _one_by_one(self.watch_blocks(*sources, **options))

    def watch_blocks(
        self,
        *sources: Source | Reader | list[Line],
        learn: bool = True,
        all: bool = False,
        threshold: float | None = None,
        idle: float = IDLE_SECONDS,
        again: bool = False,
        max_size: Size | None = None,
        stop: threading.Event | None = None,
        pace: PaceReport | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Generator[list[Any]]:
        """`watch`, in one list for each commit. Sources are as for `ingest`, or one list of lines as for `add`.

        Without `learn`, sources are read from their start and nothing is stored. `all` gives a verdict on everything.
        A `threshold` replaces the one that the stream sets, and needs no warm-up.
        """
        self._check_open()
        writer, reporting = self._writer() if learn else None, Reporting(learn=learn, threshold=threshold, all=all)
        budget = None if max_size is None else Budget(self._store, max_size)
        if len(sources) == 1 and isinstance(sources[0], list):
            return self._watch_at_once(sources[0], writer, reporting, budget)
        reader, stop = _reader_for(sources, None, reading), stop or threading.Event()
        if "counts" in reader.formats:
            raise UsageError("a count file has no lines to watch; give it to `ingest`")
        feed, count = (
            Feed(reader, self._store, writer, again=again, stop=stop, pace=pace, budget=budget),
            writer.count if writer else None,
        )
        if self._settings.trace:
            return stream.watch_traces(self, feed, count, reporting, _idle_for(reader, idle), stop)
        return stream.watch_lines(self, feed, count, reporting)

    def _watch_at_once(
        self, lines: list[Line], writer: Writer | None, reporting: Reporting, budget: Budget | None
    ) -> Generator[list[Any]]:
        verdicts, batch, state = stream.at_once(self, lines, writer.count if writer else None, reporting)
        yield verdicts
        if writer:
            writer.commit(batch, lambda: _state_values(state), budget=budget)


def _one_by_one(blocks: Generator[list[Any]]) -> Generator[Any]:
    with contextlib.closing(blocks):
        yield from itertools.chain.from_iterable(blocks)


def _state_values(state: dict[str, bytes | None]) -> Values:
    return [(state_key(name), value) for name, value in state.items()]


def _reader_for(sources: tuple[Any, ...], progress: Progress | None, reading: ReadingOptions) -> Reader:
    if unknown := set(reading) - set(ReadingOptions.__annotations__):
        raise UsageError(f"there is no option {min(unknown)!r}; use {', '.join(ReadingOptions.__annotations__)}")
    if not (len(sources) == 1 and isinstance(sources[0], Reader)):
        return Reader(sources, progress=progress, **reading)
    if reading:
        raise UsageError(f"a Reader has its own options; give it {min(reading)} when you make it")
    return sources[0]


def _idle_for(reader: Reader, idle: float) -> float:
    """What is learnt from plain files must not depend on how fast they are read."""
    if not (isinstance(idle, int | float) and idle > 0):
        raise UsageError(f"the idle time cannot be {idle!r}; use a number of seconds above 0")
    return idle if reader.may_wait else math.inf


def _checked(checkpoint: tuple[str, int]) -> tuple[str, int]:
    with contextlib.suppress(TypeError, ValueError):
        name, position = checkpoint
        if isinstance(name, str):
            return name, operator.index(position)
    raise UsageError(
        f"a checkpoint cannot be {checkpoint!r}; give a name, and a whole number that grows with each batch"
    )
