"""Count text the way that a model's settings ask, and work out what a batch does to its figures."""

from typing import Protocol

import numpy as np
from msgspec.structs import replace

from streamlm.arrays import Array
from streamlm.errors import InputError
from streamlm.limits import MAX_WORDS
from streamlm.store.manifest import Manifest
from streamlm.store.store import Store
from streamlm.trie.count import Batch, count_batch
from streamlm.trie.encode import encode
from streamlm.trie.join import identified, join
from streamlm.trie.node import MAX_COUNT


class Counter(Protocol):
    def __call__(self, text: bytes, counts: Array | None = None) -> Batch: ...


def counter_for(store: Store) -> Counter:
    def is_known(text: bytes, words: Array) -> Array:
        return store.read(lambda view: identified(text, words, view.runs))["known"]

    def count(text: bytes, counts: Array | None = None) -> Batch:
        manifest = store.manifest()
        return count_batch(text, manifest.settings.order, counts, is_known if manifest.closed_vocabulary else None)

    return count


def as_run(batch: Batch, manifest: Manifest, runs: Array) -> tuple[Manifest, Array]:
    """The manifest with a batch's figures added, and the bytes of the run that goes on top of `runs` to match."""
    if manifest.tokens + batch.tokens > MAX_COUNT:
        raise InputError(f"a model holds at most {MAX_COUNT:,} tokens; scale the counts down")
    history = join(batch, runs)
    words = manifest.words + len(history.words) - int(np.count_nonzero(history.words["known"]))
    if words > MAX_WORDS:
        raise InputError(f"a model holds at most {MAX_WORDS:,} distinct words; restrict its vocabulary")
    content, tallies = encode(batch, history)
    lines, tokens = manifest.lines + batch.lines, manifest.tokens + batch.tokens
    packed = (manifest.tallies + tallies).tobytes()
    return replace(manifest, lines=lines, tokens=tokens, words=words, packed_tallies=packed), content
