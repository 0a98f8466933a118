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
from streamlm.layout import BOS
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


def check_source(view: View) -> None:
    """Make sure that a model's windows say all that its text did."""
    if view.manifest.pruned:
        raise UsageError("a pruned model no longer has all its counts; start from one that was not pruned")
    Inputs(view.manifest.runs).verify(view)


def windows_of(read: Read, progress: Progress | None) -> Iterator[Windows]:
    """Each step is a call of `read`, so a thread that is left making them cannot outlive the model's map."""
    windows = read(_windows, progress)
    return iter(lambda: read(lambda _: next(windows, None)), None)


def _windows(counts: Counts, progress: Progress | None) -> Iterator[Windows]:
    order = counts.manifest.settings.order
    done, total = 0, sum(counts.manifest.ngrams)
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
    for group in ahead(gathered(windows, lambda part: batch_share(part[0], order))):
        texts, counts = zip(*group, strict=True)
        yield count(b"".join(texts), np.concatenate(counts))
