"""Counts as input. Each token of a text ends one window: an n-gram of the full order, or a shorter one from <s>.

Every n-gram's count is the sum over the windows that end with it, so the windows' counts say all that the text did.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from streamlm.arrays import Array
from streamlm.errors import UsageError
from streamlm.ingest.counting import Counter, batch_share, gathered
from streamlm.ingest.inputs import Inputs
from streamlm.layout import BOS, UNK
from streamlm.progress import Progress
from streamlm.query.plan import Counts
from streamlm.store.view import View
from streamlm.threads import ahead
from streamlm.trie.count import Batch
from streamlm.trie.spell import spell_rows
from streamlm.trie.walk import Walk

# Lines that each hold one window, and their counts.
Windows = tuple[bytes, Array]
# Runs `job(counts, *arguments)`, always on the same counts.
Read = Callable[..., Any]
_FILTER_SHIFT = 13  # ids share a flag in stretches, so that the flags stay in the cache


def check_source(view: View) -> None:
    """Make sure that a model's windows say all that its text did."""
    if view.manifest.pruned:
        raise UsageError("a pruned model no longer has all its counts; start from one that was not pruned")
    Inputs(view.manifest.runs).verify(view)


def windows_of(read: Read, progress: Progress | None, kept: Array | None = None) -> Iterator[Windows]:
    """Each step is a call of `read`, so a thread that is left making them cannot outlive the model's map.

    If only the words with the `kept` ids will count, most others are given as <unk>, which spares looking them up.
    """
    windows = read(_windows, progress, kept)
    return iter(lambda: read(lambda _: next(windows, None)), None)


def _needless_stretches(kept: Array) -> Array:
    """Whether each stretch of ids holds none of these."""
    flags = np.ones(1 << 32 - _FILTER_SHIFT, bool)
    flags[kept >> _FILTER_SHIFT] = False
    return flags


def _windows(counts: Counts, progress: Progress | None, kept: Array | None) -> Iterator[Windows]:
    order, is_needless = counts.manifest.settings.order, None if kept is None else _needless_stretches(kept)
    done, total = 0, sum(counts.manifest.ngrams)
    for length in range(1, order + 1):
        for words, found in Walk(counts.runs, length).chunks():
            chosen = (found["raw"] > 0) & ((words[:, 0] == BOS) | (length == order))
            ids = words.compress(chosen, axis=0)
            if is_needless is not None:
                np.putmask(ids, is_needless.take(ids >> _FILTER_SHIFT), UNK)
            yield spell_rows(counts.runs, ids), found["raw"][chosen]
            done += len(words)
            if progress:
                progress("n-grams", done, total)
            if length < order and words[-1, 0] != BOS:
                break  # <s> has the first id


def batches_of(windows: Iterable[Windows], order: int, count: Counter) -> Iterator[Batch]:
    # A line as short as a window has about half as many n-grams for each token as text has.
    for group in ahead(gathered(windows, lambda part: batch_share(part[0], order) / 2)):
        texts, counts = zip(*group, strict=True)
        yield count(b"".join(texts), np.concatenate(counts))
