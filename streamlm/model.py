"""The public handles: a live model, and a snapshot of one commit."""

import contextlib
import functools
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self, Unpack, cast

from msgspec.structs import asdict

from streamlm import cluster
from streamlm.arguments import as_path, check_whole
from streamlm.blocks import Lines, blocks_of
from streamlm.errors import UsageError
from streamlm.exploring import Exploring
from streamlm.learning import Learning, refuse_closed
from streamlm.progress import Progress
from streamlm.query.jobs import check_not_empty
from streamlm.results import Learnt
from streamlm.settings import Options, Settings, check_agreement, check_alike, given
from streamlm.sources import Source
from streamlm.store import copying
from streamlm.store import folder as folders
from streamlm.store.connection import let_go
from streamlm.store.store import Store
from streamlm.text.tokenizers import Tokenizer
from streamlm.wordlists import Words, read_words
lazy from streamlm.cluster.scoring import answers
lazy from streamlm.ingest import closing, reshaping
lazy from streamlm.query.checking import check_counts
lazy from streamlm.server import serve


def _snapshot_at(folder: Path) -> Snapshot:
    with Model(folder) as model:
        return model.snapshot()


def _on_cluster(
    asked: Exploring, question: Any, lines: Any, scheduler: cluster.Scheduler, *, in_order: bool = False
) -> Iterator[Any]:
    cluster.check(lines)
    return answers(asked, _snapshot_at, question, lines, scheduler, in_order=in_order)


class Snapshot(Exploring):
    """Answers from one commit, whatever is learnt meanwhile. Close it soon: until then the file cannot reuse space."""

    def __init__(self, model: Model) -> None:
        self._store, self._settings, self._tokenizer = model._store, model._settings, model._tokenizer
        self._pin = self._store.pin()
        self._read = self._read_with = functools.partial(self._store.read_pinned, self._pin)
        self._lease, self._shortcuts = functools.partial(self._store.lease, self._pin), {}
        self._release = weakref.finalize(self, let_go, self._store.unpin, self._pin)
        self._release.atexit = False

    def _one_commit(self) -> contextlib.AbstractContextManager[Self]:
        return contextlib.nullcontext(self)

    _on_cluster = _on_cluster

    def close(self) -> None:
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise UsageError("a snapshot cannot leave its process; send the model, and take a snapshot there")


class Model(Learning, Exploring):
    """A live model: every call sees the newest commit. It can be pickled, forked and shared by threads."""

    def __init__(
        self,
        path: Source,
        *,
        write: bool = False,
        create: bool = True,
        vocab: Words | None = None,
        **options: Unpack[Options],
    ) -> None:
        """Open the model in a folder. With `write` it is created if need be, unless `create` is false.

        `order` (5) and `tokenizer` (space) are fixed at creation. Later they may be left out, and must agree if given.
        So is `vocab`, a file or a list of the only words to learn; all others are then <unk>.
        """
        self.path = as_path(path)
        fields = given(options)
        words = None if vocab is None else read_words(vocab)
        if write and create and folders.is_vacant(self.path):
            Tokenizer(Settings(**fields))
            folders.create(self.path, Settings(**fields))
        self._store = Store.acquire(self.path)
        self._release = weakref.finalize(self, let_go, self._store.release)
        self._release.atexit = False
        try:
            self._settings = self._store.manifest().settings
            check_agreement(self._settings, fields, path)
            self._tokenizer = Tokenizer(self._settings)
            if words is not None:
                closing.close_vocabulary(self._store, closing.stored_forms(words, self._tokenizer), may_write=write)
        except BaseException:
            self._release()
            raise
        self._read, self._read_with = self._store.read, self._store.read_with
        self._lease, self._shortcuts = self._store.lease, {}
        self._writable = write

    @property
    def settings(self) -> Options:
        """The options with which `open` makes a model like this one, but for any closed vocabulary."""
        return cast(Options, asdict(self._settings))

    def snapshot(self) -> Snapshot:
        self._check_open()
        return Snapshot(self)

    _one_commit = snapshot
    _on_cluster = _on_cluster

    def restrict(
        self,
        new: Source,
        *,
        top: int | None = None,
        min_count: int | None = None,
        vocab: Words | None = None,
        progress: Progress | None = None,
    ) -> Model:
        """Make the model that the same text gives with a closed vocabulary, and return it open for writing.

        Keep the `top` words, those seen at least `min_count` times, or those in `vocab`, a file or a list.
        """
        if (vocab is None) == (top is None and min_count is None):
            raise UsageError("say which words to keep; give --top or --min-count, or else --vocab")
        with self.snapshot() as frozen:
            frozen._read(check_not_empty)
            if vocab is None:
                words, _ = frozen._stored_vocabulary(top, min_count, None)
            else:
                words = closing.stored_forms(read_words(vocab), self._tokenizer)
            closing.restrict(frozen._read, as_path(new), words, self._store.pinned_positions(frozen._pin), progress)
        return Model(new, write=True)

    def forget(self, lines: Lines, *, progress: Progress | None = None) -> Learnt:
        """Take learnt text out, leaving the model that never saw it. If the counts do not hold it, nothing changes."""
        self._writer()
        if self._settings.trace:
            raise UsageError("a model of traces cannot forget lines; learn the rest into a new folder")
        return reshaping.forget(self._store, map(self._tokenizer.lines, blocks_of(lines)), progress)

    def prune(self, min_count: int, *, progress: Progress | None = None) -> int:
        """Drop the n-grams of order 2 and up that were seen fewer times than this. Returns how many."""
        check_whole(1, min_count=min_count)
        self._writer()
        return reshaping.prune(self._store, min_count, progress)

    def merge(self, *others: Source | Model, progress: Progress | None = None) -> Learnt:
        """Add other models' counts in one commit, as if their text had been learnt here."""
        writer = self._writer()
        with contextlib.ExitStack() as stack:
            snapshots, stores = [], {self._store}
            for other in others:
                model = other if isinstance(other, Model) else stack.enter_context(Model(other))
                if model._store in stores:
                    raise UsageError(f"{model.path} would be counted twice; name each model once")
                stores.add(model._store)
                check_alike(self._settings, self.path, model._settings, model.path)
                snapshots.append(stack.enter_context(model.snapshot())._read)
            learnt = reshaping.merge(self._store, snapshots, progress)
        writer.finish(progress)
        return learnt

    def compact(self, *, progress: Progress | None = None) -> None:
        """Merge everything into one run, the fastest form, and give the file's free space back. Readers carry on."""
        self._writer().compact(progress)

    def check(self, *, progress: Progress | None = None) -> None:
        """Raise `DamagedError` unless every checksum holds and the counts add up. Writers carry on."""
        self._check_open()
        self._store.verify_values()
        with self.snapshot() as frozen:
            check_counts(frozen._read(lambda view: view), progress)

    def backup(self, new: Source) -> None:
        """Copy the newest commit into a new folder, without the file's free space. Writers carry on."""
        self._check_open()
        copying.back_up(self._store, as_path(new))

    def serve(self, **options: Any) -> None:
        """Answer HTTP requests until a signal comes. `streamlm.server.serve` has the options."""
        self._check_open()
        serve(self.path, **options)

    def close(self) -> None:
        """Finish the merging that this handle's commits made due, and let go of the files."""
        try:
            if self._release.alive and self._own_writer:
                self._writer().finish()
        finally:
            self._read = self._read_with = refuse_closed
            self._shortcuts = {}
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self._own_writer = None  # leave promptly; the next writer does the merging
        self.close()

    def __reduce__(self) -> Any:
        return functools.partial(Model, write=self._writable, create=False), (self.path,)

    def __repr__(self) -> str:
        return f"<streamlm.Model {str(self.path)!r}, order {self.order}>"


open = Model
