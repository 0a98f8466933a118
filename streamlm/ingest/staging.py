"""Learn any number of batches and models as one commit. Until then their runs wait in temporary files."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamlm.arrays import Array
from streamlm.errors import StoreError
from streamlm.ingest import drafts, merging, summing
from streamlm.ingest.counting import as_run, counter_for
from streamlm.ingest.inputs import Inputs
from streamlm.ingest.parts import Part
from streamlm.ingest.summing import Staged, Sum, spilled
from streamlm.ingest.windows import Read, batches_of, windows_of
from streamlm.layout import RAW_TALLY
from streamlm.progress import Progress
from streamlm.store.folder import reporting
from streamlm.store.manifest import Manifest, Run
from streamlm.store.store import Store
from streamlm.store.values import Values
from streamlm.store.view import View
from streamlm.threads import ahead
from streamlm.trie.count import Batch
from streamlm.trie.loose import LooseRun, records
from streamlm.trie.merge import Merge


def _reported(parts: Iterable[Array], progress: Progress | None) -> Iterator[Array]:
    done = 0
    for part in parts:
        yield part
        done += len(part)
        if progress:
            progress("writing", done, None)


def _sized(runs: Array) -> list[Run]:
    return [Run(0, size) for size in runs["size"].tolist()]


class Stage:
    def __init__(self, store: Store, *, alone: bool = False) -> None:
        """The caller holds the turn, unless the stage is `alone`: then it starts from nothing, and is only read."""
        self._store = store
        self.manifest = Manifest(store.manifest().settings) if alone else store.manifest()
        self._stored, self._spills = Inputs(self.manifest.runs), list[LooseRun]()

    def _guard[Result](self, job: Callable[[], Result]) -> Result:
        def run(view: View) -> Result:
            self._stored.locate(view)
            return job()

        return self._store.read(run) if self.manifest.runs else job()

    def _counts(self) -> Staged:
        return Staged(self.manifest, np.concatenate((self._stored.records, records(self._spills))))

    def read[Result](self, job: Callable[..., Result], *arguments: Any) -> Result:
        """Run `job(staged, *arguments)`."""
        return self._guard(lambda: job(self._counts(), *arguments))

    def _merged(self, spills: list[LooseRun]) -> Iterator[Array]:
        order, size = self.manifest.settings.order, sum(spill.size for spill in spills)
        return merging.on_all_cores(lambda words: Merge(records(spills), order, words=words), size, summing.PART_BYTES)

    def _spill(self, parts: Iterable[Array]) -> None:
        with reporting("write to", self._store.folder):
            self._spills.append(spilled(parts, self._store.folder))
            while count := len(merging.due(_sized(records(self._spills)), bulk=True)):
                self._spills[-count:] = [spilled(self._merged(self._spills[-count:]), self._store.folder)]

    def add(self, batches: Iterable[Batch]) -> None:
        """The batches are made on another thread."""
        with contextlib.closing(ahead(batches)) as counted:
            for batch in filter(lambda batch: len(batch.words), counted):
                self.manifest, content = self.read(lambda staged, new: as_run(new, staged.manifest, staged.runs), batch)
                del batch
                self._spill([content])
                del content

    def _sum_with(self, other: Read, progress: Progress | None) -> Sum | None:
        """None if that leaves nothing to do."""
        if not other(lambda counts: counts.manifest.tokens):
            return None
        with reporting("write to", self._store.folder):
            total = Sum(self._counts(), self._guard, other, self._store.folder)
        if not (self.manifest.closed_vocabulary and total.new_words):
            return total
        # Words that become <unk> make n-grams fall together, so these have to be counted again.
        self.add(batches_of(windows_of(other, progress), self.manifest.settings.order, counter_for(self._store)))
        return None

    def _add_sum(self, total: Sum | None, progress: Progress | None) -> None:
        if total:
            self._spill(_reported(total.parts(whole=False), progress))
            self.manifest = total.manifest()

    def add_model(self, other: Read, progress: Progress | None = None) -> None:
        """Add a model that has the same settings and is not pruned."""
        self._add_sum(self._sum_with(other, progress), progress)

    def add_part(self, part: Part) -> None:
        self.add_model(part.reader())

    def publish(self, values: Values = ()) -> None:
        """Commit the staged runs, as one, with the values."""
        if self._spills:
            runs = self.manifest.runs
            self._store_run(self._merged(self._spills), lambda run: replace(self.manifest, runs=(*runs, run)), values)

    def publish_with(self, other: Read, progress: Progress | None) -> None:
        """`add_model` and then `publish`. If all the runs would be due to become one, that one is written at once."""
        total = self._sum_with(other, progress)
        runs = [*_sized(self._counts().runs), Run(0, total.size if total else 0)]
        if total and (len(runs) == 1 or len(merging.due(runs)) == len(runs)):
            self._replace_runs(_reported(total.parts(whole=True), progress), total.manifest)
        else:
            self._add_sum(total, progress)
            self.publish()

    def rewrite(self, least: int, progress: Progress | None) -> None:
        """Commit the model's runs and the staged ones as one run, without the n-grams seen fewer than `least` times."""
        manifest, runs = self.manifest, self._counts().runs
        order, drops_words = manifest.settings.order, least == 1 and manifest.closed_vocabulary is None
        kept = np.zeros(order, np.int64)

        def figures() -> Manifest:
            dropped = manifest.tallies[1:, RAW_TALLY].sum(axis=1) - kept[1:]
            if least > 1 and dropped.any():
                return replace(manifest, pruned=max(least, manifest.pruned), dropped=(0, *dropped.tolist()))
            return manifest

        merge = merging.GuardedMerge(self._guard, runs, order, least=least, drops_words=drops_words, kept=kept)
        self._replace_runs(_reported(merge.parts(summing.PART_BYTES), progress), figures)

    def _replace_runs(self, parts: Iterable[Array], figures: Callable[[], Manifest]) -> None:
        def finished(run: Run) -> Manifest:
            manifest = drafts.without_drafts(figures(), self.manifest.drafts)
            return replace(manifest, runs=(run,), retired=(*manifest.retired, *(old.id for old in manifest.runs)))

        self._store.read(self._stored.verify)
        self._store_run(parts, finished, ())

    def _store_run(self, parts: Iterable[Array], finished: Callable[[Run], Manifest], values: Values) -> None:
        """The last commit puts in place the manifest that `finished` makes with the run."""
        draft = drafts.Drafting(self._store, self._store.manifest(), ())
        try:
            with reporting("write to", self._store.folder), contextlib.closing(ahead(parts)) as made:
                for part in made:
                    if pieces := draft.cutter.cut(part, last=False):
                        draft.extend(pieces)
            pieces = draft.cutter.cut(np.empty(0, np.uint8), last=True)
            self._store.commit(replace(finished(draft.run), next_run=draft.id + 1), [*pieces, *values])
        except BaseException:
            with contextlib.suppress(StoreError):
                draft.give_up()
            raise


@contextlib.contextmanager
def staged(store: Store) -> Iterator[Stage]:
    """A stage on top of the model, for the caller to publish or `rewrite`. Other writers wait meanwhile."""
    with store.turn():
        yield Stage(store)
