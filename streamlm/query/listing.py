"""Lists of words and n-grams, best first. Ties go in order of their text, so batching never shows."""

import heapq
import weakref
from collections.abc import Iterable

import numpy as np

from streamlm.arrays import Array
from streamlm.layout import EXACT, FIRST_WORD, UNK
from streamlm.query.context import Context, distinct
from streamlm.query.plan import Plan
from streamlm.store.pieces import MappedRun
from streamlm.store.view import View
from streamlm.trie.spell import KEY_BYTES, key_of, sort_keys, spell
from streamlm.trie.walk import Walk

# Each run's ids in order of their words, with the sort keys. It lasts as long as the run does.
_lexicons: weakref.WeakKeyDictionary[MappedRun, tuple[Array, Array]] = weakref.WeakKeyDictionary()


def _contenders(values: Array, k: int | None) -> Array | slice:
    return slice(None) if k is None or len(values) <= k else values >= np.partition(values, -k)[-k]


def _ranked(texts: Iterable[str], values: Array, k: int | None) -> list[tuple[str, float]]:
    pairs = list(zip((-values).tolist(), texts, strict=True))
    return [(text, -value) for value, text in (sorted(pairs) if k is None else heapq.nsmallest(k, pairs))]


def best_words(runs: Array, ids: Array, values: Array, k: int | None) -> list[tuple[str, float]]:
    if k is not None and len(ids) > 2 * k:
        chosen = _contenders(values, k)
        ids, values = ids[chosen], values[chosen]
        if len(ids) > 2 * k:
            # Many tie for last, so spell only those that can come first among them.
            tied = values == values.min()
            tied[tied] = ~np.asarray(_contenders(~sort_keys(runs, ids[tied]), k))
            ids, values = ids[~tied], values[~tied]
    return _ranked(spell(runs, ids), values, k)


def vocabulary(view: View, top: int | None, least: int, most: int) -> list[tuple[str, float]]:
    words, counts = Walk(view.runs, 1).whole()
    chosen = (words[:, 0] >= FIRST_WORD) & (counts["raw"] >= least) & (counts["raw"] <= most)
    return best_words(view.runs, words[chosen, 0], counts["raw"][chosen], top)


def frequent(view: View, plan: Plan, start: bytes, length: int, k: int) -> list[tuple[str, float]]:
    """The rest of the most frequent n-grams that begin with the exact words of `start`."""
    with Context(plan, start, EXACT) as context:
        walk = Walk(context.nodes(context.length), length - context.length, from_root=context.length == 0)
    best: list[tuple[str, float]] = []
    for words, counts in walk.chunks(max(1 << 17, min(k, 1 << 22))):
        chosen = counts["raw"] >= (best[-1][1] if len(best) == k else 1)
        words, raw = words[chosen], counts["raw"][chosen]
        contenders = _contenders(raw, k)
        best += _ranked(spell(view.runs, words[contenders]), raw[contenders], k)
        best = sorted(best, key=lambda pair: (-pair[1], pair[0]))[:k]
    return best


def _starting_with(view: View, prefix: str) -> Array:
    start, parts = prefix.encode(errors="surrogatepass"), []
    for number, run in enumerate(view.mapped.values()):
        if run not in _lexicons:
            ids = Walk(view.runs[number : number + 1], 1).whole()[0][:, 0]
            keys = sort_keys(view.runs[number : number + 1], ids)
            by_key = keys.argsort()
            _lexicons[run] = ids[by_key], keys[by_key]
        ids, keys = _lexicons[run]
        low, high = keys.searchsorted(np.array([key_of(start), key_of(start, b"\xff")], np.uint64))
        parts.append(ids[low:high])
    ids = distinct(parts)
    ids = ids[ids >= FIRST_WORD] if prefix else ids[ids != UNK]
    if len(start) > KEY_BYTES:
        ids = ids[[word.startswith(prefix) for word in spell(view.runs, ids)]]
    return np.asarray(ids)


def predict(view: View, plan: Plan, line: bytes, k: int, prefix: str) -> list[tuple[str, float]]:
    """The likeliest next words and </s>, without <unk> and without words that have no chance."""
    with Context(plan, line) as context:
        listed = None if prefix else context.shortlist(k)
        if listed is not None:
            return best_words(view.runs, listed["word"], listed["probability"], k)
        ids = _starting_with(view, prefix)
        probabilities = context.probabilities(ids)
    return best_words(view.runs, ids[probabilities > 0], probabilities[probabilities > 0], k)
