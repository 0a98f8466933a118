"""Lists of words and n-grams, best first. Ties go in order of their text, so batching never shows."""

import itertools
from typing import Any

import numpy as np

from streamlm.arrays import Array
from streamlm.layout import EXACT, FIRST_WORD
from streamlm.query.completion import completions, contenders
from streamlm.query.context import Context
from streamlm.query.plan import Plan
from streamlm.store.view import View
from streamlm.trie.spell import sort_keys, spell
from streamlm.trie.walk import Walk

# Texts, and the value of each.
type Listed[Value] = tuple[list[str], list[Value]]

_MANY_WORDS = 1000
# A walk for the most frequent reports often, since each report lets it skip more.
_LEAST_ROWS, _MOST_ROWS = 1 << 12, 1 << 22


def _ranked(runs: Array, rows: Array, values: Array, k: int | None) -> Listed[Any]:
    """`rows` are ids, or rows of them."""
    # Python sorts text several times as fast if its first bytes are already in order.
    many = rows.ndim == 1 and len(rows) > _MANY_WORDS
    order = sort_keys(runs, rows).argsort() if many else np.arange(len(rows))
    order = order[(-values[order]).argsort(kind="stable")]
    texts, values = spell(runs, rows[order]), values[order]
    steps = np.flatnonzero(values[1:] != values[:-1]) + 1
    for start, end in itertools.pairwise([0, *steps.tolist(), len(texts)]):
        texts[start:end] = sorted(texts[start:end])
    return texts[:k], values[:k].tolist()


def _best_words(runs: Array, ids: Array, values: Array, k: int | None) -> Listed[Any]:
    if k is not None and len(ids) > 2 * k:
        chosen = contenders(values, k)
        ids, values = ids[chosen], values[chosen]
        if len(ids) > 2 * k:
            # Many tie for last, so spell only those that can come first among them.
            tied = values == values.min()
            tied[tied] = ~np.asarray(contenders(~sort_keys(runs, ids[tied]), k))
            ids, values = ids[~tied], values[~tied]
    return _ranked(runs, ids, values, k)


def vocabulary(view: View, top: int | None, least: int, most: int) -> Listed[int]:
    ids, counts = [np.empty(0, np.uint32)], [np.empty(0, np.int64)]
    for words, found in Walk(view.runs, 1).chunks():
        chosen = (words[:, 0] >= FIRST_WORD) & (found["raw"] >= least) & (found["raw"] <= most)
        ids.append(words[:, 0][chosen])
        counts.append(found["raw"][chosen])
        if top and len(counts[-1]) >= top:
            least = np.partition(counts[-1], -top)[-top]
    return _best_words(view.runs, np.concatenate(ids), np.concatenate(counts), top)


def frequent(view: View, plan: Plan, start: bytes, length: int, k: int) -> list[tuple[str, int]]:
    """The rest of the most frequent n-grams that begin with the exact words of `start`."""
    with Context(plan, start, EXACT) as context:
        walk = Walk(context.nodes(context.length), length - context.length, from_root=context.length == 0)
    best: list[tuple[str, int]] = []
    walk.skip_below(1)
    for words, counts in walk.chunks(min(max(_LEAST_ROWS, 4 * k), _MOST_ROWS)):
        raw = counts["raw"]
        highest = contenders(raw, k)
        best += zip(*_ranked(view.runs, words[highest], raw[highest], k), strict=True)
        best = sorted(best, key=lambda pair: (-pair[1], pair[0]))[:k]
        if len(best) == k:
            walk.skip_below(int(best[-1][1]))
    return best


def predict(view: View, plan: Plan, line: bytes, k: int, prefix: str) -> Listed[float]:
    """The likeliest next words and </s>, without <unk> and without words that have no chance."""
    with Context(plan, line) as context:
        listed = None if prefix else context.shortlist(k)
        if listed is not None:
            return _best_words(view.runs, listed["word"], listed["probability"], k)
        ids, probabilities = completions(view, context, prefix, k)
    return _best_words(view.runs, ids[probabilities > 0], probabilities[probabilities > 0], k)
