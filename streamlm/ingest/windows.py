"""Counts as input. Each token of a text ends one window: an n-gram of the full order, or a shorter one from <s>.

Every n-gram's count is the sum over the windows that end with it, so the windows' counts say all that the text did.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from streamlm.arrays import Array
from streamlm.ingest.counting import Counter
from streamlm.layout import BOS, RAW_TALLY
from streamlm.progress import Progress
from streamlm.query.plan import Counts
from streamlm.trie.count import Batch
from streamlm.trie.spell import spell_rows
from streamlm.trie.walk import Walk

_BATCH_NGRAMS = 10_000_000
_BATCH_BYTES = 32 << 20

# Lines that each hold one window, and their counts.
Windows = tuple[bytes, Array]


def windows_of(counts: Counts, progress: Progress | None) -> Iterator[Windows]:
    order = counts.manifest.settings.order
    done, total = 0, int(counts.manifest.tallies[:, RAW_TALLY].sum())
    for length in range(1, order + 1):
        for words, found in Walk(counts.runs, length).chunks():
            chosen = (found["raw"] > 0) & ((words[:, 0] == BOS) | (length == order))
            yield spell_rows(counts.runs, words[chosen]), found["raw"][chosen]
            done += len(words)
            if progress:
                progress("n-grams", done, total)
            if length < order and words[-1, 0] != BOS:
                break  # <s> has the first id


def batches_of(windows: Iterable[Windows], order: int, count: Counter) -> Iterator[Batch]:
    texts: list[bytes] = []
    counts: list[Array] = []
    for text, found in windows:
        texts.append(text)
        counts.append(found)
        # A window has about half as many n-grams for each of its tokens as text has.
        if sum(map(len, counts)) * order * (order + 1) // 2 >= _BATCH_NGRAMS or sum(map(len, texts)) >= _BATCH_BYTES:
            yield count(b"".join(texts), np.concatenate(counts))
            texts, counts = [], []
    if texts:
        yield count(b"".join(texts), np.concatenate(counts))
