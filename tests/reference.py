"""A slow, plain model made of dictionaries, which the product is compared with."""

import unicodedata
from collections import Counter, defaultdict
from fractions import Fraction
from functools import cached_property

BOS, EOS, UNK = "<s>", "</s>", "<unk>"


def words_of(line):
    line = unicodedata.normalize("NFC", line)
    words = "".join(" " if unicodedata.category(c) == "Cc" or c == "\ufeff" else c for c in line).split()
    if words[:1] == [BOS]:
        words.pop(0)
    if words[-1:] == [EOS]:
        words.pop()
    return [UNK if word in (BOS, EOS, "<UNK>") else word for word in words]


class Reference:
    def __init__(self, lines, order, closed=None):
        self.order, self._katz = order, {}
        self.sequences = [(BOS, *words, EOS) for words in map(words_of, lines) if words]
        if closed is not None:
            kept = {BOS, EOS, *closed}
            self.sequences = [tuple(word if word in kept else UNK for word in line) for line in self.sequences]
        self.counts = Counter(
            sequence[start : start + n]
            for sequence in self.sequences
            for n in range(1, order + 1)
            for start in range(len(sequence) - n + 1)
        )
        self.vocabulary = sorted(
            {word for sequence in self.sequences for word in sequence[1:]} | {EOS, UNK, *(closed or ())}
        )

    @property
    def tokens(self):
        return sum(len(sequence) - 1 for sequence in self.sequences)

    @property
    def ngrams(self):
        return [sum(len(ngram) == n for ngram in self.counts) for n in range(1, self.order + 1)]

    @cached_property
    def adjusted(self):
        preceded = Counter(ngram[1:] for ngram in self.counts)
        return {
            ngram: count if len(ngram) == self.order or ngram[0] == BOS else preceded[ngram]
            for ngram, count in self.counts.items()
            if ngram != (BOS,)
        }

    @cached_property
    def followers(self):
        followers = defaultdict(list)
        for ngram in self.adjusted:
            followers[ngram[:-1]].append(ngram[-1])
        return followers

    @cached_property
    def discounts(self):
        result = []
        for n in range(1, self.order + 1):
            seen = Counter(count for ngram, count in self.adjusted.items() if len(ngram) == n)
            discounts = [0, 0.5, 1, 1.5]
            if seen[1] and seen[2] and seen[3]:
                y = seen[1] / (seen[1] + 2 * seen[2])
                estimated = [c - (c + 1) * y * seen[c + 1] / seen[c] for c in (1, 2, 3)]
                if min(estimated) > 1e-9:
                    discounts = [0, *estimated]
            result.append(discounts)
        return result

    def kneser_ney(self, word, context):
        lower = self.kneser_ney(word, context[1:]) if context else 1 / len(self.vocabulary)
        counts = {follower: self.adjusted[(*context, follower)] for follower in self.followers[context]}
        if not counts:
            return lower
        discount = self.discounts[len(context)]
        count, left_over = counts.get(word, 0), sum(discount[min(c, 3)] for c in counts.values())
        return (count - discount[min(count, 3)] + left_over * lower) / sum(counts.values())

    def total(self, context):
        return sum(self.counts[(*context, follower)] for follower in self.followers[context])

    def mle(self, word, context):
        return self.counts[(*context, word)] / (self.total(context) or 1)

    def add_k(self, word, context, k):
        return (self.counts[(*context, word)] + k) / (self.total(context) + k * len(self.vocabulary))

    def laplace(self, word, context):
        return self.add_k(word, context, 1)

    def stupid_backoff(self, word, context, factor=0.4):
        lower = self.stupid_backoff(word, context[1:], factor) if context else 1 / self.tokens
        return self.mle(word, context) or factor * lower

    def interpolate(self, word, context, *weights):
        weights = weights or [0.95 / self.order] * self.order + [0.05]
        result = passed = 0
        for length, weight in zip(range(self.order - 1, -1, -1), weights, strict=False):
            passed += weight
            if length <= len(context) and self.total(shorter := context[len(context) - length :]):
                result, passed = result + passed * self.mle(word, shorter), 0
        return result + sum(weights[self.order :]) / len(self.vocabulary)

    def witten_bell(self, word, context):
        lower = self.witten_bell(word, context[1:]) if context else 1 / len(self.vocabulary)
        types = len(self.followers[context])
        return (self.counts[(*context, word)] + types * lower) / (self.total(context) + types) if types else lower

    @cached_property
    def good_turing(self):
        """For each order, the factor by which each small count is multiplied, or None if there is no valid set."""
        result = []
        for n in range(1, self.order + 1):
            seen = Counter(self.counts[ngram] for ngram in self.adjusted if len(ngram) == n)
            valid = None
            for k in range(2, 6):
                if all(seen[r] for r in range(1, k + 2)) and (top := Fraction((k + 1) * seen[k + 1], seen[1])) != 1:
                    factors = {
                        r: (Fraction((r + 1) * seen[r + 1], r * seen[r]) - top) / (1 - top) for r in range(1, k + 1)
                    }
                    valid = factors if all(0 < factor < 1 for factor in factors.values()) else valid
            result.append(valid)
        return result

    def katz_distribution(self, context):
        if context not in self._katz:
            uniform = dict.fromkeys(self.vocabulary, 1 / len(self.vocabulary))
            lower = self.katz_distribution(context[1:]) if context else uniform
            counts = {word: self.counts[(*context, word)] for word in self.followers[context]}
            factors, total = self.good_turing[len(context)], self.total(context)
            if len(counts) < len(self.vocabulary):
                counts = {word: c * factors.get(c, 1) if factors else c - 0.5 for word, c in counts.items()}
                total += sum(counts.values()) == total
            left_over = float(1 - sum(counts.values()) / total)
            unseen = sum(p for word, p in lower.items() if word not in counts)
            self._katz[context] = {
                word: float(counts[word] / total) if word in counts else left_over * p / unseen
                for word, p in lower.items()
            }
        return self._katz[context]

    def katz(self, word, context):
        return self.katz_distribution(context)[word]

    def known(self, word):
        return word if word == BOS or word in self.vocabulary else UNK

    def prob(self, word, context=(), smoothing="kneser-ney"):
        context = tuple(map(self.known, context))[max(0, len(context) - self.order + 1) :]
        name, _, numbers = smoothing.partition(":")
        estimator = getattr(self, name.replace("-", "_"))
        return estimator(self.known(word), context, *(map(float, numbers.split(",")) if numbers else ()))

    def token_probs(self, line, **options):
        sequence = (BOS, *words_of(line), EOS)
        return [self.prob(sequence[at], sequence[:at], **options) for at in range(1, len(sequence))]
