"""Learn any number of batches as one commit. Until then their runs wait in temporary files."""

import contextlib
import mmap
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from streamlm.arrays import Array, address
from streamlm.errors import StoreError
from streamlm.ingest import merging
from streamlm.ingest.counting import Counter, as_run
from streamlm.ingest.windows import batches_of, windows_of
from streamlm.layout import OVERLAP_BYTES, RAW_TALLY, RUN
from streamlm.progress import Progress
from streamlm.store.folder import reporting
from streamlm.store.manifest import Draft, Manifest, Run
from streamlm.store.pieces import Cutter, table_for
from streamlm.store.store import Store
from streamlm.store.values import Values
from streamlm.store.view import View
from streamlm.threads import ahead
from streamlm.trie.count import Batch
from streamlm.trie.merge import Merge

Result = TypeVar("Result")
_PART_BYTES = 16 << 20


@dataclass
class Staged:
    """The model as it would be."""

    manifest: Manifest
    runs: Array


class _Spill:
    def __init__(self, store: Store, parts: Iterable[Array]) -> None:
        with reporting("write to", store.folder), tempfile.TemporaryFile(dir=store.folder) as file:
            self.size = sum(file.write(part.data) for part in parts)
            file.write(bytes(OVERLAP_BYTES))
            file.flush()
            self._content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        self.table = table_for(self._content)


def _records(spills: list[_Spill]) -> Array:
    return np.array([(address(spill.table), spill.size) for spill in spills], RUN)


class Stage:
    def __init__(self, store: Store, *, alone: bool = False) -> None:
        """The caller holds the turn, unless the stage is `alone`: then it starts from nothing, and is only read."""
        self._store, self._alone = store, alone
        self._spills: list[_Spill] = []
        self.manifest = Manifest(store.manifest().settings) if alone else store.manifest()

    def read(self, job: Callable[..., Result], *arguments: Any) -> Result:
        """Run `job(staged, *arguments)`."""

        def run(view: View) -> Result:
            runs = np.concatenate((view.runs[: 0 if self._alone else None], _records(self._spills)))
            return job(Staged(self.manifest, runs), *arguments)

        return self._store.read(run)

    def _merged(self, spills: list[_Spill]) -> Iterator[Array]:
        merge = Merge(_records(spills), self.manifest.settings.order)
        while not merge.finished:
            yield merge.advance(_PART_BYTES)

    def add(self, batches: Iterable[Batch]) -> None:
        """The batches are made on another thread."""
        with contextlib.closing(ahead(batches)) as counted:
            for batch in filter(lambda batch: len(batch.words), counted):
                self.manifest, content = self.read(lambda staged, new: as_run(new, staged.manifest, staged.runs), batch)
                self._spills.append(_Spill(self._store, [content]))
                del batch, content
                while count := len(merging.due([Run(0, spill.size) for spill in self._spills], bulk=True)):
                    merged = _Spill(self._store, self._merged(self._spills[-count:]))
                    self._spills[-count:] = [merged]

    def add_stage(self, other: "Stage", count: Counter, progress: Progress) -> None:
        """Add all that a stage that is `alone` holds."""
        if not (self.manifest.runs or self._spills):
            self._spills = other._spills
            taken = {name: getattr(other.manifest, name) for name in ("lines", "tokens", "words", "packed_tallies")}
            self.manifest = replace(self.manifest, **taken) if other._spills else self.manifest
        else:
            windows = windows_of(other.read, progress)
            self.add(batches_of(windows, self.manifest.settings.order, count))

    def publish(self, values: Values = ()) -> None:
        """Commit the staged runs, as one, with the values."""
        if self._spills:
            self._store_run(
                self._merged(self._spills), lambda run: replace(self.manifest, runs=(*self.manifest.runs, run)), values
            )

    def rewrite(self, least: int, progress: Progress | None) -> None:
        """Commit the model's runs and the staged ones as one run, without the n-grams seen fewer than `least` times."""
        manifest, store = self.manifest, self._store
        # The map may move between commits, so the merge reads through tables of its own.
        tables = store.read(lambda view: [each.table.copy() for each in view.mapped.values()])
        runs = [(address(table), run.size) for table, run in zip(tables, manifest.runs, strict=True)]
        inputs = np.concatenate((np.array(runs, RUN), _records(self._spills)))
        drops_words = least == 1 and manifest.closed_vocabulary is None

        def in_place(view: View, job: Callable[[], Result]) -> Result:
            for table, each in zip(tables, view.mapped.values(), strict=True):
                table[:] = each.table
            return job()

        store.read(lambda view: [each.verify_all() for each in view.mapped.values()])
        merge = store.read(
            in_place, lambda: Merge(inputs, manifest.settings.order, least=least, drops_words=drops_words)
        )

        def parts() -> Iterator[Array]:
            done = 0
            while not merge.finished:
                yield (part := store.read(in_place, lambda: merge.advance(_PART_BYTES)))
                done += len(part)
                if progress:
                    progress("writing", done, None)

        def finished(run: Run) -> Manifest:
            result = replace(merging.without_drafts(manifest, manifest.drafts), runs=(run,))
            if least > 1:
                dropped = manifest.tallies[1:, RAW_TALLY].sum(axis=1) - merge.kept[1:]
                if dropped.any():
                    result = replace(result, pruned=max(least, manifest.pruned), dropped=(0, *dropped.tolist()))
            return replace(result, retired=(*result.retired, *(each.id for each in manifest.runs)))

        self._store_run(parts(), finished, ())

    def _store_run(self, parts: Iterable[Array], finished: Callable[[Run], Manifest], values: Values) -> None:
        """Store a run as a draft. The last commit puts the manifest in place that `finished` makes with it."""
        store, run = self._store, self.manifest.next_run
        draft, cutter = Draft(run, (), os.getpid(), time.time()), Cutter(run)
        try:
            with contextlib.closing(ahead(parts)) as made:
                for part in made:
                    if pieces := cutter.cut(part, last=False):
                        drafts = (*self.manifest.drafts, draft)
                        store.commit(replace(store.manifest(), drafts=drafts, next_run=run + 1), pieces)
            pieces = cutter.cut(np.empty(0, np.uint8), last=True)
            store.commit(replace(finished(Run(run, cutter.size)), next_run=run + 1), [*pieces, *values])
        except BaseException:
            with contextlib.suppress(StoreError):
                if draft in store.manifest().drafts:
                    store.commit(merging.without_drafts(store.manifest(), [draft]))
            raise


@contextlib.contextmanager
def staged(store: Store) -> Iterator[Stage]:
    """A stage on top of the model, for the caller to `publish` or `rewrite`. Other writers wait meanwhile."""
    with store.turn():
        yield Stage(store)
