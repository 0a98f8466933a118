"""A slow, plain model made of dictionaries, which the product is compared with."""

import unicodedata
from collections import Counter, defaultdict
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
    def __init__(self, lines, order):
        self.order = order
        self.sequences = [(BOS, *words, EOS) for words in map(words_of, lines) if words]
        self.counts = Counter(
            sequence[start : start + n]
            for sequence in self.sequences
            for n in range(1, order + 1)
            for start in range(len(sequence) - n + 1)
        )
        self.vocabulary = sorted({word for sequence in self.sequences for word in sequence[1:]} | {EOS, UNK})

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

    def known(self, word):
        return word if word == BOS or word in self.vocabulary else UNK

    def prob(self, word, context=()):
        context = tuple(map(self.known, context))[max(0, len(context) - self.order + 1) :]
        return self.kneser_ney(self.known(word), context)

    def token_probs(self, line, **options):
        sequence = (BOS, *words_of(line), EOS)
        return [self.prob(sequence[at], sequence[:at], **options) for at in range(1, len(sequence))]
