"""Whole models in memory, which need no store: what one machine counts for another."""

from dataclasses import dataclass

import numpy as np

from streamlm.arrays import Array
from streamlm.ingest.counting import as_run
from streamlm.ingest.summing import Staged, Sum, in_memory
from streamlm.ingest.windows import Read
from streamlm.layout import OVERLAP_BYTES
from streamlm.settings import Settings
from streamlm.store.manifest import Manifest
from streamlm.trie.count import Batch
from streamlm.trie.loose import LooseRun, records


@dataclass(frozen=True)
class Part:
    manifest: Manifest
    content: Array  # one run, or nothing

    def reader(self) -> Read:
        padded = np.concatenate((self.content, np.zeros(OVERLAP_BYTES, np.uint8)))
        return in_memory(self.manifest, [LooseRun(padded[: len(self.content)])] if len(self.content) else [])


def part_of(batch: Batch, settings: Settings) -> Part:
    if not len(batch.words):
        return Part(Manifest(settings), np.empty(0, np.uint8))
    return Part(*as_run(batch, Manifest(settings), records([])))


def summed(one: Part, other: Part) -> Part:
    """The part that both texts together would give."""
    if not (one.manifest.tokens and other.manifest.tokens):
        return one if one.manifest.tokens else other
    read = one.reader()
    base: Staged = read(lambda counts: counts)
    total = Sum(base, lambda job: job(), other.reader(), None)
    content = np.concatenate(list(total.parts(whole=True)))
    return Part(total.manifest(), content)
