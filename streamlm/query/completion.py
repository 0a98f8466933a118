"""The words that start with a prefix and may be among the likeliest in a context."""

import weakref
from typing import NamedTuple

import numpy as np

from streamlm.arrays import Array
from streamlm.layout import FIRST_WORD, UNK
from streamlm.query.context import Context, distinct
from streamlm.store.pieces import MappedRun
from streamlm.store.view import View
from streamlm.trie.spell import KEY_BYTES, key_of, sort_keys, spell
from streamlm.trie.walk import Walk

# So many words are rated sooner than they are narrowed down.
_FEW_WORDS = 1024


class _Lexicon(NamedTuple):
    """One run's words, in order of their text."""

    keys: Array
    ids: Array
    counts: Array


# Each lasts as long as its run does.
_lexicons: weakref.WeakKeyDictionary[MappedRun, _Lexicon] = weakref.WeakKeyDictionary()


def _lexicon_of(run: Array) -> _Lexicon:
    words, counts = Walk(run, 1).whole()
    keys = sort_keys(run, words[:, 0])
    by_key = keys.argsort()
    return _Lexicon(keys[by_key], words[:, 0][by_key], counts["raw"][by_key])


def _with_keys(view: View, limits: Array) -> tuple[Array, Array]:
    """The ids and counts of the words whose keys are within limits. A word comes once for each run that has it."""
    ids, counts = [], []
    for number, run in enumerate(view.mapped.values()):
        if (lexicon := _lexicons.get(run)) is None:
            lexicon = _lexicons[run] = _lexicon_of(view.runs[number : number + 1])
        low, high = lexicon.keys.searchsorted(limits)
        ids.append(lexicon.ids[low:high])
        counts.append(lexicon.counts[low:high])
    return np.concatenate(ids), np.concatenate(counts)


def contenders(values: Array, k: int | None) -> Array | slice:
    """Chooses the k highest, and what ties with them."""
    return slice(None) if k is None or len(values) <= k else values >= np.partition(values, -k)[-k]


def completions(view: View, context: Context, prefix: str, k: int) -> tuple[Array, Array]:
    """Ids and probabilities that include the k likeliest words with the prefix, and their ties."""
    start = prefix.encode(errors="surrogatepass")
    limits = np.array([key_of(start), key_of(start, b"\xff")], np.uint64)

    def rated(*parts: Array) -> tuple[Array, Array]:
        ids = distinct(list(parts))
        ids = ids[ids >= FIRST_WORD] if prefix else ids[ids != UNK]
        if len(start) > KEY_BYTES:
            ids = ids[[word.startswith(prefix) for word in spell(view.runs, ids)]]
        return ids, context.probabilities(ids)

    ids, counts = _with_keys(view, limits)
    if len(ids) <= _FEW_WORDS:
        return rated(ids)
    # A narrow context's followers are all rated. In a wide one, a word has at most its count in the whole text.
    levels, floor, counted_have_floor = context.bounds()
    wide = next((level for level, (_, size) in enumerate(levels) if level and 8 * size < len(ids)), len(levels))
    first = [ids[contenders(counts, 4 * k)]]
    if wide < len(levels):
        followers = Walk(context.nodes(wide), 1, from_root=False).whole()[0][:, 0]
        keys = sort_keys(view.runs, followers)
        first.append(followers[(limits[0] <= keys) & (keys < limits[1])])
    probabilities = rated(*first)[1]
    to_beat = np.partition(probabilities, -k)[-k] * (1 - 1e-9) if len(probabilities) >= k else 0.0
    slope = sum(slope for slope, _ in levels[:wide])
    return rated(*first, ids[(slope * counts >= to_beat - floor * counted_have_floor) | (counts == 0)])
