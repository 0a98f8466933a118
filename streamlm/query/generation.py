"""Draw words from a model, exactly, without rating them all.

Each context's most frequent followers, the head, are rated one by one. The rest are drawn by rejection, since no
estimator gives a word more than a floor plus a multiple of its count in each context. Rejections widen the head.
"""

import math
from typing import NamedTuple

import numpy as np

from streamlm.arrays import Array
from streamlm.layout import BOS, EOS, UNK
from streamlm.query.context import Context, distinct
from streamlm.query.plan import Plan
from streamlm.smoothing import Kind
from streamlm.store.view import View
from streamlm.trie.spell import spell
from streamlm.trie.walk import Walk

_FIRST_HEAD = 16
_LARGEST_RADIX_KEY = np.iinfo(np.uint16).max
# Contexts are remembered until they hold this many followers besides the vocabulary, at 28 bytes each.
_REMEMBERED_FOLLOWERS = 1 << 21
_OVERHEAD_IN_FOLLOWERS = 32


def _place_of(word: int, ids: Array) -> int | None:
    place = int(ids.searchsorted(np.uint32(word)))
    return place if place < len(ids) and ids[place] == word else None


class _Followers:
    """One context's, by count and then by id, so that batching never shows. `power` weighs their counts."""

    def __init__(self, walk: Walk, size: int, field: str, power: float) -> None:
        words, counts = next(walk.chunks(size))
        sayable = (words[:, 0] != BOS) & (words[:, 0] != UNK)
        self._ids, self._counts = words[:, 0][sayable], counts[field][sayable]
        # NumPy sorts 16-bit keys in linear time, and few counts are larger.
        self._ranked = np.minimum(self._counts, _LARGEST_RADIX_KEY).astype(np.uint16).argsort(kind="stable")
        large = self._ranked[len(self) - np.count_nonzero(self._counts >= _LARGEST_RADIX_KEY) :]
        large[:] = large[self._counts[large].argsort(kind="stable")]
        self._cumulative = (self._counts[self._ranked] ** power).cumsum()
        self.uncounted = len(self) - int(np.count_nonzero(self._counts))

    def __len__(self) -> int:
        return len(self._ids)

    def head(self, size: int) -> Array:
        return np.asarray(self._ids[self._ranked[-size:]])

    def count_of(self, word: int) -> int:
        place = _place_of(word, self._ids)
        return 0 if place is None else int(self._counts[place])

    def tail(self, head: int) -> tuple[int, float]:
        """The highest count outside the head, and the weight of all that are."""
        return self._counts.item(self._ranked[-head - 1]), self._cumulative.item(-head - 1)

    def draw(self, head: int, uniform: float) -> int:
        """A word outside the head, by weight."""
        return self.rarest(int(self._cumulative.searchsorted(uniform * self._cumulative[-head - 1], side="right")))

    def rarest(self, rank: int) -> int:
        return int(self._ids[self._ranked[rank]])


class _Remembered:
    """The followers of the contexts that one commit has been asked about."""

    def __init__(self, vocabulary: int) -> None:
        self._known: dict[tuple[bytes, str, float], _Followers] = {}
        self._held, self._most = 0, vocabulary + _REMEMBERED_FOLLOWERS

    def followers(self, context: Context, level: int, size: int, field: str, power: float) -> _Followers:
        nodes = context.nodes(level)
        key = nodes.tobytes(), field, power
        if (followers := self._known.get(key)) is None:
            if self._held > self._most:
                self._known, self._held = {}, 0
            followers = self._known[key] = _Followers(Walk(nodes, 1, from_root=level == 0), size, field, power)
            self._held += size + _OVERHEAD_IN_FOLLOWERS
        return followers


class _Bound(NamedTuple):
    """A word's probability is at most each slope times its count among those followers, plus the floor if it has it."""

    parts: list[tuple[float, _Followers]]
    vocabulary: _Followers
    floor: float
    counted_have_floor: bool  # under back-off, only the words with no count do


def _try_drawing(
    context: Context, depth: int, bound: _Bound, head: int, sharpness: float, chance: np.random.Generator
) -> int | None:
    """A word, by its probability to the power of `sharpness`. None after too many rejections, <s> if none has any."""
    vocabulary, power = bound.vocabulary, min(sharpness, 1.0)
    ids = distinct([vocabulary.head(head), *(each.head(head) for _, each in bound.parts)])
    probabilities = context.probabilities(ids, depth=depth)
    parts = [(slope, each, *each.tail(head)) for slope, each in bound.parts if len(each) > head]
    floored = max(min(len(vocabulary) - head, len(vocabulary) if bound.counted_have_floor else vocabulary.uncounted), 0)
    ceiling = ((bound.floor if floored else 0.0) + sum(slope * highest for slope, _, highest, _ in parts)) * (1 + 1e-12)
    top = max(probabilities.max(), ceiling)
    if top == 0:
        return BOS
    weights = [(probabilities / top) ** sharpness]
    if ceiling:
        # Outside the head, (P / ceiling) ** sharpness is at most the sum of each (term / ceiling) ** power.
        terms = *((slope, weight) for slope, _, _, weight in parts), (bound.floor, floored)
        weights.append([(ceiling / top) ** sharpness * (term / ceiling) ** power * weight for term, weight in terms])
    cumulative = np.concatenate(weights).cumsum()
    for _ in range(8 + head // 256):
        part = int(cumulative.searchsorted(chance.random() * cumulative[-1], side="right")) - len(ids)
        if part < 0:
            return int(ids[part + len(ids)])
        uniform = chance.random()
        word = parts[part][1].draw(head, uniform) if part < len(parts) else vocabulary.rarest(int(uniform * floored))
        if _place_of(word, ids) is not None:
            continue
        floor = bound.floor if bound.counted_have_floor or not vocabulary.count_of(word) else 0.0
        own_terms = floor, *(slope * each.count_of(word) for slope, each, _, _ in parts)
        envelope = sum((term / ceiling) ** power for term in own_terms)
        if chance.random() * envelope < (context.probabilities([word], depth=depth).item() / ceiling) ** sharpness:
            return word
    return None


def _draw(view: View, context: Context, field: str, sharpness: float, chance: np.random.Generator) -> int:
    if (remembered := view.derived.get(_Remembered)) is None:
        remembered = view.derived[_Remembered] = _Remembered(view.manifest.vocabulary)
    weighing = field, min(sharpness, 1.0)
    vocabulary = remembered.followers(context, 0, view.manifest.vocabulary + 1, *weighing)
    # Go on from the longest context that was seen and that leaves some word a chance.
    for depth in range(context.depth, 0, -1):
        levels, floor, counted_have_floor = context.bounds(depth=depth)
        parts = [
            (slope, remembered.followers(context, level, size, *weighing) if level else vocabulary)
            for level, (slope, size) in enumerate(levels)
            if slope > 0 and size
        ]
        bound, head = _Bound(parts, vocabulary, floor, counted_have_floor), _FIRST_HEAD
        while (word := _try_drawing(context, depth, bound, head, sharpness, chance)) is None:
            head *= 4
        if word != BOS:
            return word
    return EOS


def generate(
    view: View, plan: Plan, prompt: bytes, temperature: float, max_tokens: int, chance: np.random.Generator
) -> list[str]:
    """The words that continue a tokenized line, up to its </s>."""
    field, words = "adjusted" if plan.kind == Kind.KNESER_NEY else "raw", list[str]()
    while len(words) < max_tokens:
        recent = " ".join(words[-plan.order :]).encode() + b"\n"
        with Context(plan, recent if len(words) >= plan.order else prompt[:-1] + b" " + recent) as context:
            word = _draw(view, context, field, 1 / temperature if temperature else math.inf, chance)
        if word == EOS:
            break
        words += spell(view.runs, np.array([word], np.uint32))
    return words
