"""Draw words from a model. A draw costs as much as the last word has followers, whatever the vocabulary."""

import numpy as np

from streamlm.arrays import Array
from streamlm.layout import BOS, EOS, UNK
from streamlm.query.context import Context
from streamlm.query.plan import Plan
from streamlm.smoothing import Kind
from streamlm.store.view import View
from streamlm.trie.spell import spell
from streamlm.trie.walk import Walk


def _sayable(ids: Array) -> Array:
    return np.asarray((ids != BOS) & (ids != UNK))


class _Classes:
    """The vocabulary by unigram count. Words of one class that the context has not seen are equally likely."""

    def __init__(self, view: View, field: str) -> None:
        words, counts = Walk(view.runs, 1).whole()
        sayable = _sayable(words[:, 0])
        self.ids = words[sayable, 0]
        _, first, self.of_word, self.sizes = np.unique(counts[field][sayable], True, True, True)
        self.examples = self.ids[first]
        self._members, self._ends = self.ids[self.of_word.argsort(kind="stable")], self.sizes.cumsum()

    def members(self, number: int) -> Array:
        return np.asarray(self._members[self._ends[number] - self.sizes[number] : self._ends[number]])


def _draw(context: Context, classes: _Classes, temperature: float, chance: np.random.Generator) -> int:
    followers = Walk(context.nodes(1) if context.depth > 1 else context.nodes(0)[:0], 1, from_root=False).whole()[0][
        :, 0
    ]
    followers = followers[_sayable(followers)]
    follower_classes = classes.of_word[classes.ids.searchsorted(followers)]
    others = classes.sizes - np.bincount(follower_classes, minlength=len(classes.sizes))
    sizes = np.concatenate((np.ones(len(followers)), others))
    # Go on from the longest context that was seen and that leaves some word a chance.
    for depth in range(context.depth, 0, -1):
        seen = context.probabilities(followers, depth=depth)
        unseen = context.probabilities(classes.examples, depth=depth, unigrams_only=True)
        probabilities = np.concatenate((seen, unseen)) * (sizes > 0)
        if probabilities.any():
            break
    ratios = probabilities / probabilities.max()
    cumulative = np.cumsum(sizes * (ratios ** (1 / temperature) if temperature else ratios == 1))
    drawn = int(cumulative.searchsorted(chance.random() * cumulative[-1], side="right"))
    if drawn < len(followers):
        return int(followers[drawn])
    number = drawn - len(followers)
    members = classes.members(number)
    members = np.delete(members, members.searchsorted(followers[follower_classes == number]))
    return int(members[int(chance.random() * len(members))])


def generate(
    view: View, plan: Plan, prompt: bytes, temperature: float, max_tokens: int, chance: np.random.Generator
) -> list[str]:
    """The words that continue a tokenized line, up to its </s>."""
    field = "adjusted" if plan.kind == Kind.KNESER_NEY else "raw"
    classes, words = view.derived.get((_Classes, field)), list[str]()
    if classes is None:
        classes = view.derived[_Classes, field] = _Classes(view, field)
    while len(words) < max_tokens:
        recent = " ".join(words[-plan.order :]).encode() + b"\n"
        with Context(plan, recent if len(words) >= plan.order else prompt[:-1] + b" " + recent) as context:
            word = _draw(context, classes, temperature, chance)
        if word == EOS:
            break
        words += spell(view.runs, np.array([word], np.uint32))
    return words
