"""What questions answer with. The command line prints these same types as JSON."""

import math

import msgspec


class Discounts(msgspec.Struct, frozen=True):
    """What Kneser-Ney takes from counts of 1, 2 and more at one order."""

    one: float
    two: float
    more: float
    fallback: bool  # too little text, or too regular, to estimate them


class Stats(msgspec.Struct, frozen=True):
    order: int
    tokenizer: str
    lines: int
    tokens: int
    vocabulary: int
    closed_vocabulary: bool
    ngrams: list[int]
    pruned: int  # the highest least count that it was pruned to, or 0
    bytes: int  # the file
    live_bytes: int  # the part of it that holds counts
    runs: int
    discounts: list[Discounts]


class Learnt(msgspec.Struct, frozen=True):
    lines: int = 0
    tokens: int = 0

    def __add__(self, other: Learnt) -> Learnt:
        return Learnt(self.lines + other.lines, self.tokens + other.tokens)


class TokenScore(msgspec.Struct, frozen=True, gc=False):
    token: str
    surprise: float  # minus its log10 probability
    matched: int  # the length of the longest n-gram seen that it ends
    unknown: bool


class LineScore(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    log10: float
    tokens: int
    oov: int
    perplexity: float
    explain: list[TokenScore] | None = None


class Evaluation(msgspec.Struct, frozen=True):
    """Perplexity, with what is needed to judge it: more unknown words flatter it."""

    perplexity: float
    perplexity_known: float
    tokens: int
    oov: int
    oov_rate: float
    log10: float


class Probability(msgspec.Struct, frozen=True):
    prob: float
    log10: float

    @classmethod
    def of(cls, probability: float) -> Probability:
        return cls(probability, math.log10(probability) if probability else -math.inf)


class Ranked(msgspec.Struct, frozen=True):
    text: str
    log10: float
    perplexity: float


class Prediction(msgspec.Struct, frozen=True):
    word: str
    prob: float


class WordCount(msgspec.Struct, frozen=True, gc=False):
    word: str
    count: int


class NgramCount(msgspec.Struct, frozen=True, gc=False):
    ngram: str
    count: int


class Tuned(msgspec.Struct, frozen=True):
    smoothing: str  # ready to use
    perplexity: float
    perplexity_known: float
    oov_rate: float
