"""The methods with which a model learns."""

import contextlib
import functools
import operator
import os
import threading
from typing import TYPE_CHECKING, Any, Unpack

from streamlm.errors import UsageError
from streamlm.progress import PaceReport, Progress
from streamlm.questions import Lines, Questions, blocks_of
from streamlm.results import Learnt
from streamlm.sources import Reader, ReadingOptions, Source
from streamlm.store.values import Values, checkpoint_key

if TYPE_CHECKING:
    from streamlm.ingest.writer import Writer


def refuse_closed(*_: Any) -> Any:
    raise UsageError("the model is closed; open it again")


class Learning(Questions):
    _writable: bool
    _own_writer: "Writer | None" = None

    def _check_open(self) -> None:
        if self._read is refuse_closed:
            refuse_closed()

    def _writer(self) -> "Writer":
        self._check_open()
        if not self._writable:
            raise UsageError("the model is open for reading; open it with write=True")
        if self._own_writer is None or self._own_writer.process != os.getpid():
            from streamlm.ingest.writer import Writer  # the compiler loads only when it is needed

            self._own_writer = Writer(self._store)
        return self._own_writer

    def add(self, lines: Lines, *, checkpoint: tuple[str, int] | None = None) -> Learnt:
        """Learn lines in one transaction, which is durable on return. One string is one line.

        `checkpoint` is a source's name and its position after these lines, such as a partition and an offset. It is
        stored in the same transaction. A batch whose position is not past the stored one is a replay, and is left out.
        """
        writer = self._writer()
        values = tuple if checkpoint is None else functools.partial(self._checkpoint_values, *_checked(checkpoint))
        return writer.commit(writer.count(b"".join(map(self._tokenizer.lines, blocks_of(lines)))), values)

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
        stop: threading.Event | None = None,
        progress: Progress | None = None,
        pace: PaceReport | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Learnt:
        """Learn files, folders, globs or standard input (`-`), over as many commits as it takes.

        A file is read on from where it was left, unless `again`. With `follow=True` this goes on as files grow, appear
        and are rotated. Once `stop` is set it commits what it has read, and returns.
        """
        writer = self._writer()
        from streamlm.ingest.bulk import load
        from streamlm.ingest.feed import Feed

        if len(sources) == 1 and isinstance(sources[0], Reader):
            if reading:
                raise UsageError(f"a Reader has its own options; give it {min(reading)} when you make it")
            reader = sources[0]
        else:
            reader = Reader(sources, progress=progress, **reading)  # type: ignore[arg-type]
        if "counts" in reader.formats:
            from streamlm.ingest.countfiles import load_counts

            learnt = load_counts(self._store, reader, again=again)
            writer.finish(progress)
            return learnt
        feed = Feed(reader, self._store, writer, again=again, stop=stop, pace=pace)
        load(feed, writer, self._tokenizer, self.order)
        writer.finish(progress)
        return feed.learnt


def _checked(checkpoint: tuple[str, int]) -> tuple[str, int]:
    with contextlib.suppress(TypeError, ValueError):
        name, position = checkpoint
        if isinstance(name, str):
            return name, operator.index(position)
    raise UsageError(
        f"a checkpoint cannot be {checkpoint!r}; give a name, and a whole number that grows with each batch"
    )
