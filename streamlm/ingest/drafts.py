"""Runs that are written over many commits, and taking them back."""

import functools
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamlm.arrays import Array
from streamlm.ingest.inputs import Inputs
from streamlm.ingest.merging import STEP_BYTES, GuardedMerge, on_all_cores, substitute
from streamlm.store.manifest import Draft, Manifest, Run
from streamlm.store.pieces import Cutter
from streamlm.store.store import Store
from streamlm.store.values import Bytes
from streamlm.store.view import View
from streamlm.trie.merge import ALL_WORDS, Merge

_PIECES_VERIFIED_PER_STEP = 256
_IDLE_DRAFT_SECONDS = 60.0

Pieces = list[tuple[bytes, Bytes]]


def without_drafts(manifest: Manifest, dropped: Sequence[Draft]) -> Manifest:
    drafts = tuple(draft for draft in manifest.drafts if draft not in dropped)
    return replace(manifest, drafts=drafts, retired=(*manifest.retired, *(draft.id for draft in dropped)))


def is_abandoned(draft: Draft) -> bool:
    """A wrong guess only wastes work: an owner that finds its draft gone gives it up."""
    try:
        os.kill(draft.owner, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass  # alive, and another user's
    return abs(time.time() - draft.advanced) > _IDLE_DRAFT_SECONDS


def sweep(store: Store, commits: int = sys.maxsize) -> bool:
    """Delete the pieces of retired runs, in at most so many commits. Returns whether there were any."""
    for done in range(commits):
        if not store.manifest().retired:
            return done > 0
        with store.turn():
            store.commit(store.manifest())
    return True


def _stands(draft: int, manifest: Manifest) -> bool:
    return any(each.id == draft for each in manifest.drafts)


class Drafting:
    """A run that is stored over many commits, and that readers ignore until the last. The caller holds the turn."""

    def __init__(self, store: Store, manifest: Manifest, inputs: Sequence[Run]) -> None:
        """No other merge will take the `inputs`."""
        self._store, self.id = store, manifest.next_run
        self.cutter = Cutter(self.id)
        self._draft = Draft(self.id, tuple(run.id for run in inputs), os.getpid(), time.time())
        store.commit(replace(manifest, drafts=(*manifest.drafts, self._draft), next_run=self.id + 1))

    @property
    def run(self) -> Run:
        return Run(self.id, self.cutter.size)

    def _without_draft(self) -> Manifest:
        manifest = self._store.manifest()
        return replace(manifest, drafts=tuple(draft for draft in manifest.drafts if draft.id != self.id))

    def extend(self, pieces: Pieces) -> None:
        manifest, draft = self._without_draft(), replace(self._draft, advanced=time.time())
        self._store.commit(replace(manifest, drafts=(*manifest.drafts, draft)), pieces)

    def give_up(self) -> None:
        manifest = self._store.manifest()
        self._store.commit(without_drafts(manifest, [draft for draft in manifest.drafts if draft.id == self.id]))


def _stored_merge(read: Callable[..., Any], runs: Sequence[Run], order: int, words: range) -> Merge:
    """Each call is a transaction. It has tables of pieces of its own, so any thread can advance it."""
    inputs = Inputs(runs)

    def located(view: View, job: Callable[[], Any]) -> Any:
        inputs.locate(view)
        return job()

    return GuardedMerge(functools.partial(read, located), inputs.records, order, words=words)


class _DroppedError(Exception):
    """Another writer has dropped the draft, so the inputs may be gone."""


def _read_for[Result](store: Store, draft: int, job: Callable[..., Result], *arguments: Any) -> Result:
    """Not a method, or a merge and its owner would keep each other's buffers until the collector came round."""

    def guarded(view: View) -> Result:
        if not _stands(draft, view.manifest):
            raise _DroppedError
        return job(view, *arguments)

    return store.read(guarded)


class LongMerge(Drafting):
    """Each step takes a turn of its own to store some pieces, and the last commit swaps the result in."""

    def __init__(self, store: Store, manifest: Manifest, inputs: Sequence[Run]) -> None:
        """The caller holds the turn."""
        self._unverified = Inputs(inputs)
        self._runs, self._order = inputs, manifest.settings.order
        self.input_bytes = sum(run.size for run in inputs)
        self.over = self.published = False
        self._begun: Merge | None = None  # by steps on one core
        super().__init__(store, manifest, inputs)
        self._read = functools.partial(_read_for, store, self.id)

    @property
    def output_bytes(self) -> int:
        return self.cutter.size

    def _contents(self, size: int, all_cores: bool) -> Iterator[Array]:
        while not self._read(self._unverified.verify, _PIECES_VERIFIED_PER_STEP):
            yield np.empty(0, np.uint8)
        make = functools.partial(_stored_merge, self._read, self._runs, self._order)
        if all_cores and not self._begun:
            yield from on_all_cores(make, self.input_bytes, size)
        else:
            self._begun = self._begun or make(ALL_WORDS)
            yield from self._begun.parts(size)

    def parts(self, size: int = STEP_BYTES, *, all_cores: bool = False) -> Iterator[tuple[Pieces, bool]]:
        """The work for each `save` that is left. Making it does not need the turn.

        With `all_cores` parts are made ahead, so a caller that does not save them all must `cancel`.
        """
        try:
            for content in self._contents(size, all_cores):
                yield self.cutter.cut(content, last=False), False
            yield self.cutter.cut(np.empty(0, np.uint8), last=True), True
        except _DroppedError:
            yield [], True

    def save(self, pieces: Pieces, last: bool) -> None:
        with self._store.turn():
            if not _stands(self.id, self._store.manifest()):
                self.over = True
                return
            if last:
                self._store.commit(substitute(self._without_draft(), self._draft.inputs, self.run), pieces)
            else:
                self.extend(pieces)
        self.over = self.published = last

    def cancel(self) -> None:
        self.over = True
        with self._store.turn():
            self.give_up()
