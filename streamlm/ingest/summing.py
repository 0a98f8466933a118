"""Add one model's counts to another's, in two passes over both and no look-ups."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamlm.arrays import Array
from streamlm.ingest.counting import enlarged
from streamlm.ingest.merging import Guard, GuardedMerge, on_all_cores
from streamlm.ingest.windows import Read
from streamlm.layout import OVERLAP_BYTES
from streamlm.store.manifest import Manifest
from streamlm.trie.addend import addend_for, share
from streamlm.trie.loose import LooseRun, records
from streamlm.trie.merge import Adding, Merge
from streamlm.trie.node import NO_WORD
from streamlm.trie.overlap import Overlap

PART_BYTES = 16 << 20


@dataclass
class Staged:
    """A model as it would be."""

    manifest: Manifest
    runs: Array


def in_memory(manifest: Manifest, runs: Sequence[LooseRun]) -> Read:
    return lambda job, *arguments: job(Staged(manifest, records(runs)), *arguments)


def spilled(parts: Iterable[Array], folder: Path | None) -> LooseRun:
    """A run in a file with no name, which goes when the run does."""
    with tempfile.TemporaryFile(dir=folder) as file:
        size = sum(file.write(part.data) for part in parts)
        file.write(bytes(OVERLAP_BYTES))
        file.flush()
        return LooseRun(np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)[:size])


class Sum:
    def __init__(self, base: Staged, guard: Guard, other: Read, folder: Path | None) -> None:
        """`other` reads a model that has some text, and whose runs stay where they are. `folder` is for scratch."""
        self._base, self._folder, self._order = base, folder, base.manifest.settings.order
        self._added, runs = other(lambda counts: (counts.manifest, counts.runs))
        if len(runs) > 1:
            parts = GuardedMerge(lambda job: other(lambda _: job()), runs, self._order).parts(PART_BYTES)
            other = in_memory(self._added, [spilled(parts, folder)])
        self._guard: Guard = lambda job: other(lambda _: guard(job))
        self._addend = other(lambda counts: guard(lambda: addend_for(counts.runs, base.runs, self._order)))
        self.size, self.new_words = self._addend.size, self._addend.new_words
        self._tallies = self._added.tallies.copy()

    def parts(self, *, whole: bool) -> Iterator[Array]:
        """The bytes of the run that goes on top of the base's, or with `whole` of the one that replaces them."""
        self.manifest()  # refuses a sum that is past a limit
        overlap = Overlap(self._addend, self._base.runs, self._order, self._folder, self._guard)
        changes = np.zeros_like(self._tallies)

        def make(words: range) -> Merge:
            tallies = changes if words.stop > NO_WORD else np.zeros_like(changes)  # the root's merge gathers them all
            adding = Adding(share(self._addend, words), overlap.places(words.start), tallies, whole)
            return GuardedMerge(self._guard, self._base.runs, self._order, adding=adding, words=words)

        size = self.size + (int(self._base.runs["size"].sum()) if whole else 0)
        yield from on_all_cores(make, size, PART_BYTES)
        self._tallies += changes
        self._tallies[:, :, 0] = 0

    def manifest(self) -> Manifest:
        """The base's manifest with the sum's figures, which are complete once all the parts have been made."""
        return enlarged(self._base.manifest, self._added.lines, self._added.tokens, self.new_words, self._tallies)
