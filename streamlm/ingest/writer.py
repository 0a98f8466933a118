"""Commit batches, and do the merging that they make due."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from streamlm.errors import StoreError
from streamlm.ingest import drafts, merging
from streamlm.ingest.counting import as_run, counter_for
from streamlm.ingest.drafts import LongMerge, Pieces
from streamlm.ingest.inputs import Inputs
from streamlm.ingest.merging import STEP_BYTES
from streamlm.progress import Progress
from streamlm.results import Learnt
from streamlm.store import copying
from streamlm.store.manifest import Manifest, Run
from streamlm.store.pieces import Cutter
from streamlm.store.store import Store
from streamlm.store.values import Values
from streamlm.store.view import View
from streamlm.threads import ahead
from streamlm.trie.count import Batch
from streamlm.trie.loose import LooseRun, records
from streamlm.trie.merge import Merge
lazy from streamlm.ingest.budget import Budget, Need

# With more runs than this, learning waits for merging to catch up.
_MOST_RUNS = 16
_SWEEPS_PER_STEP = 8
_UNHURRIED_STEP_BYTES = 4 * STEP_BYTES
_REWRITES = 16
_ROW_BYTES = 16  # about what an n-gram takes in a small run
_POSTPONED_SECONDS = 30.0
_log = logging.getLogger("streamlm")


def _with_batch(view: View, batch: Batch, bulk: bool) -> tuple[Manifest, Pieces]:
    """The manifest and the pieces that add a batch. Small runs are merged with it in the same commit."""
    manifest, content = as_run(batch, view.manifest, view.runs)
    run = Run(manifest.next_run, len(content))
    manifest = replace(manifest, runs=(*manifest.runs, run), next_run=run.id + 1)
    inputs = merging.due(merging.free_runs(manifest), bulk=bulk)
    if inputs and sum(each.size for each in inputs) <= STEP_BYTES:
        Inputs(inputs[:-1]).verify(view)
        newest = LooseRun(content)
        runs = np.concatenate((view.runs[1 - len(inputs) :], records([newest])))
        content = Merge(runs, batch.order).advance(2 * STEP_BYTES)
        manifest = replace(manifest, runs=manifest.runs[:-1])
        manifest = merging.substitute(manifest, [older.id for older in inputs[:-1]], Run(run.id, len(content)))
    return manifest, Cutter(run.id).cut(content, last=True)


def _steps_owed(batch: Batch, pieces: Pieces) -> int:
    """Merging rewrites each byte many times over, and has to keep up."""
    stored = sum(len(piece) for _, piece in pieces)
    # The pieces can be mostly older runs that were merged in, and a small batch must not wait long on their account.
    return 1 + min(_REWRITES * stored // STEP_BYTES, 2 + _REWRITES * _ROW_BYTES * len(batch.rows) // STEP_BYTES)


class Writer:
    """One handle's writing. Any number of writers, in any processes, can work on one model."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.count = counter_for(store)  # from tokenized lines to a batch; it needs no turn
        self.process = os.getpid()
        self._merges: list[LongMerge] = []  # the newest, which is the smallest, last
        self._merging = threading.Lock()
        self._merge_from = 0.0
        self._budget: Budget | None = None  # the last commit's, which also binds the merging that it made due
        self.stop = threading.Event()  # once it is set, merging is left to the next writer

    def commit(
        self,
        batch: Batch | None,
        values: Callable[[], Values | None] = tuple,
        *,
        bulk: bool = False,
        merge_later: bool = False,
        budget: Budget | None = None,
    ) -> Learnt:
        """Learn a batch durably, and then merge a little. After `bulk` commits, call `settle`.

        `values` is called under the turn, for what to store in the same transaction. If it gives None, nothing is
        stored. With `merge_later`, the caller will call `idle` whenever it has time. With a `budget`, the model is
        first pruned if that is what it takes.
        """
        if batch is not None and not len(batch.words):
            batch = None
        self._budget = budget
        while True:
            with self._store.turn():
                if (others := values()) is None or not (batch or others):
                    return Learnt()
                manifest, pieces = self._store.read(_with_batch, batch, bulk) if batch else (self._store.manifest(), [])
                if not budget or budget.admits(need := budget.need(manifest, pieces, others)):
                    self._store.commit(manifest, [*pieces, *others])
                    break
            self.make_room(budget, need)
        # The batch is learnt, so an error from here on must not make the caller send it again.
        with self._postponing_failure():
            if bulk:
                self.settle(bulk=True)
            else:
                owed = 0 if merge_later or not batch else _steps_owed(batch, pieces)
                while (owed > 0 or len(self._store.manifest().runs) > _MOST_RUNS) and self.step():
                    owed -= 1
        return Learnt(batch.lines, batch.tokens) if batch else Learnt()

    def make_room(self, budget: Budget, need: Need) -> None:
        self._budget = budget
        with self._merging:
            budget.make_room(need, lambda: self._merge_all(None))

    def idle(self) -> bool:
        """`step`, for a caller that has more to learn whatever comes of it."""
        if time.monotonic() >= self._merge_from and not self.stop.is_set():
            with self._postponing_failure():
                return self.step()
        return False

    @contextlib.contextmanager
    def _postponing_failure(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            _log.warning("the text is learnt, but merging is put off: %s", error)
            self._merge_from = time.monotonic() + _POSTPONED_SECONDS

    def _plan(self, manifest: Manifest) -> Manifest:
        mine = {merge.id for merge in self._merges}
        left = [draft for draft in manifest.drafts if draft.id not in mine and drafts.is_abandoned(draft)]
        return drafts.without_drafts(manifest, left) if left else manifest

    def _next_merge(self, bulk: bool) -> LongMerge | None:
        if merging.due(merging.free_runs(self._plan(self._store.manifest())), bulk=bulk):
            with self._store.turn():
                manifest = self._plan(self._store.manifest())
                if inputs := merging.due(merging.free_runs(manifest), bulk=bulk):
                    self._merges.append(LongMerge(self._store, manifest, inputs))
        return self._merges[-1] if self._merges else None

    @contextlib.contextmanager
    def _working_on(self, merge: LongMerge) -> Iterator[None]:
        try:
            yield
        except BaseException:
            # It may have made pieces that were never stored, so it cannot go on.
            with contextlib.suppress(StoreError):
                merge.cancel()
            raise
        finally:
            if merge.over:
                self._merges.remove(merge)

    def step(self) -> bool:
        """Do a bounded piece of merging. Returns whether there was any to do."""
        with self._merging:
            if drafts.sweep(self._store, _SWEEPS_PER_STEP):
                return True
            merge = self._next_merge(bulk=False)
            if merge is None:
                return False
            with self._working_on(merge):
                self._save(merge, *next(merge.parts()))
        return True

    def _save(self, merge: LongMerge, pieces: Pieces, last: bool) -> None:
        if self._budget:
            self._budget.before_merging(pieces)
        merge.save(pieces, last)

    def _finish(self, merge: LongMerge, progress: Progress | None, stop: threading.Event | None = None) -> None:
        parts = ahead(merge.parts(_UNHURRIED_STEP_BYTES, all_cores=True))
        with self._working_on(merge), contextlib.closing(parts):
            for pieces, last in parts:
                if stop and stop.is_set():
                    merge.cancel()
                    return
                self._save(merge, pieces, last)
                if progress:
                    progress("merging", merge.input_bytes if last else merge.output_bytes, merge.input_bytes)

    def settle(self, *, bulk: bool = False, progress: Progress | None = None) -> None:
        """Do all the merging that is due."""
        with self._merging:
            while not self.stop.is_set() and (merge := self._next_merge(bulk)):
                self._finish(merge, progress, self.stop)
                drafts.sweep(self._store)

    def finish(self, progress: Progress | None = None) -> None:
        """`settle`, for a caller whose text is learnt whatever comes of it."""
        with self._postponing_failure():
            self.settle(progress=progress)

    def _merge_all(self, progress: Progress | None) -> None:
        while True:
            with self._store.turn():
                manifest = self._store.manifest()
                if len(manifest.runs) < 2:
                    return
                merge = LongMerge(self._store, drafts.without_drafts(manifest, manifest.drafts), manifest.runs)
                self._merges = [merge]
            self._finish(merge, progress)
            if merge.published:
                return

    def compact(self, progress: Progress | None = None) -> None:
        """Merge all runs into one, in place of whatever merges are under way, and then shrink the file."""
        self.stop, self._budget = threading.Event(), None
        with self._merging:
            self._merge_all(progress)
            copying.shrink(self._store, progress)
