"""Count text the way that a model's settings ask, and work out what a batch does to its figures."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from streamlm.arrays import Array, line_count
from streamlm.errors import InputError
from streamlm.layout import FIRST_WORD, MARKERS
from streamlm.limits import MAX_WORDS
from streamlm.store.manifest import Manifest
from streamlm.store.store import Store
from streamlm.trie.count import Batch, count_batch
from streamlm.trie.encode import encode
from streamlm.trie.join import History, identified, join
from streamlm.trie.node import MAX_COUNT

# Memory follows a batch's tokens times the order.
_BATCH_NGRAMS = 10_000_000
_BATCH_BYTES = 32 << 20


def batch_share(text: bytes, order: int) -> float:
    """How much of a full batch some tokenized lines take up."""
    tokens = int(np.count_nonzero(np.frombuffer(text, np.uint8) <= 0x20)) + 2 * line_count(text)
    return max(tokens * max(order, 3) / _BATCH_NGRAMS, len(text) / _BATCH_BYTES)


def gathered[Part](parts: Iterable[Part], share: Callable[[Part], float]) -> Iterator[list[Part]]:
    """Parts in groups that fill a batch."""
    group, filled = [], 0.0
    for part in parts:
        group.append(part)
        filled += share(part)
        if filled >= 1:
            yield group
            group, filled = [], 0.0
    if group:
        yield group


class Counter(Protocol):
    def __call__(self, text: bytes, counts: Array | None = None) -> Batch: ...


def counter_for(store: Store) -> Counter:
    def is_known(text: bytes, words: Array) -> Array:
        return store.read(lambda view: identified(text, words, view.runs))["known"]

    def count(text: bytes, counts: Array | None = None) -> Batch:
        manifest = store.manifest()
        return count_batch(text, manifest.settings.order, counts, is_known if manifest.closed_vocabulary else None)

    return count


def negated(batch: Batch) -> Batch:
    """The batch that takes this one out. It uses up this one's rows."""
    batch.rows["count"] *= -1
    return dataclasses.replace(batch, lines=-batch.lines, tokens=-batch.tokens)


def _left(batch: Batch, history: History, rows: slice) -> Array:
    return np.asarray(history.facts["raw"][history.slots[rows]] + batch.rows["count"][rows])


def _words_lost(batch: Batch, history: History) -> int:
    gone = _left(batch, history, slice(1, 1 + len(batch.words))) == 0
    return int(np.count_nonzero(gone & (batch.words["id"] >= FIRST_WORD)))


def _check_held(batch: Batch, history: History) -> None:
    short = np.flatnonzero(_left(batch, history, slice(1, -1)) < 0) + 1
    if not len(short):
        return
    # A word says more than <s> or </s> does.
    row, words = int(short[(batch.words["id"][batch.rows["word"][short]] >= FIRST_WORD).argmax()]), list[str]()
    while row:
        word, start, size, _, _ = batch.words[batch.rows["word"][row]].item()
        words.insert(0, batch.text[start : start + size].decode() if size else MARKERS[word])
        row = batch.rows["parent"][row]
    ngram = " ".join(words)
    raise InputError(
        f"the text has {ngram[:80] + '…' * (len(ngram) > 80)!r} more often than the model does; "
        "give only text that it learnt, in the same --format and --field"
    )


def _check_tokens(tokens: int) -> None:
    if tokens > MAX_COUNT:
        raise InputError(f"a model holds at most {MAX_COUNT:,} tokens; scale the counts down")


def enlarged(manifest: Manifest, lines: int, tokens: int, words: int, tallies: Array) -> Manifest:
    """The manifest with these added to its figures."""
    lines, tokens, words = manifest.lines + lines, manifest.tokens + tokens, manifest.words + words
    _check_tokens(tokens)
    if words > MAX_WORDS:
        raise InputError(f"a model holds at most {MAX_WORDS:,} distinct words; restrict its vocabulary")
    packed = (manifest.tallies + tallies).tobytes()
    return replace(manifest, lines=lines, tokens=tokens, words=words, packed_tallies=packed)


def as_run(batch: Batch, manifest: Manifest, runs: Array) -> tuple[Manifest, Array]:
    """The manifest with a batch's figures added, and the bytes of the run that goes on top of `runs` to match."""
    _check_tokens(manifest.tokens + batch.tokens)
    history = join(batch, runs)
    words = len(history.words) - int(np.count_nonzero(history.words["known"]))
    if batch.tokens < 0:
        _check_held(batch, history)
        words -= _words_lost(batch, history) if manifest.closed_vocabulary is None else 0
    content, tallies = encode(batch, history)
    return enlarged(manifest, batch.lines, batch.tokens, words, tallies), content
