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
from streamlm.layout import OVERLAP_BYTES, RUN
from streamlm.store.folder import reporting
from streamlm.store.manifest import Draft, Manifest, Run
from streamlm.store.pieces import Cutter, table_for
from streamlm.store.store import Store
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

    def _merged(self, spills: list[_Spill]) -> Iterator[tuple[Array, bool]]:
        merge = Merge(_records(spills), self.manifest.settings.order)
        while not merge.finished:
            yield merge.advance(_PART_BYTES), merge.finished

    def add(self, batches: Iterable[Batch]) -> None:
        """The batches are made on another thread."""
        with contextlib.closing(ahead(batches)) as counted:
            for batch in filter(lambda batch: len(batch.words), counted):
                self.manifest, content = self.read(lambda staged, new: as_run(new, staged.manifest, staged.runs), batch)
                self._spills.append(_Spill(self._store, [content]))
                del batch, content
                while count := len(merging.due([Run(0, spill.size) for spill in self._spills], bulk=True)):
                    merged = _Spill(self._store, (part for part, _ in self._merged(self._spills[-count:])))
                    self._spills[-count:] = [merged]

    def add_stage(self, other: "Stage", count: Counter) -> None:
        """Add all that a stage that is `alone` holds."""
        if not (self.manifest.runs or self._spills):
            self._spills = other._spills
            taken = {name: getattr(other.manifest, name) for name in ("lines", "tokens", "words", "packed_tallies")}
            self.manifest = replace(self.manifest, **taken) if other._spills else self.manifest
        else:
            windows = windows_of(Staged(other.manifest, _records(other._spills)), None)
            self.add(batches_of(windows, self.manifest.settings.order, count))

    def publish(self) -> None:
        """Store the staged runs as a draft, and make it part of the model with the last commit."""
        store, run = self._store, self.manifest.next_run
        draft, cutter = Draft(run, (), os.getpid(), time.time()), Cutter(run)
        try:
            with contextlib.closing(ahead(self._merged(self._spills))) as parts:
                for part, last in parts:
                    stored, pieces = store.manifest(), cutter.cut(part, last=last)
                    if last:
                        runs = (*self.manifest.runs, Run(run, cutter.size))
                        stored = replace(self.manifest, runs=runs, retired=stored.retired)
                    else:
                        stored = replace(stored, drafts=(*self.manifest.drafts, draft))
                    store.commit(replace(stored, next_run=run + 1), pieces)
        except BaseException:
            with contextlib.suppress(StoreError):
                if draft in store.manifest().drafts:
                    store.commit(merging.without_drafts(store.manifest(), [draft]))
            raise


@contextlib.contextmanager
def staged(store: Store) -> Iterator[Stage]:
    """What is added in the block is committed at its end, all or nothing. Other writers wait meanwhile."""
    with store.turn():
        stage = Stage(store)
        before = stage.manifest
        yield stage
        if stage.manifest is not before:
            stage.publish()
