"""What questions answer with. The command line prints these same types as JSON."""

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
    ngrams: list[int]
    bytes: int  # the file
    live_bytes: int  # the part of it that holds counts
    runs: int
    discounts: list[Discounts]


class Learnt(msgspec.Struct, frozen=True):
    lines: int = 0
    tokens: int = 0

    def __add__(self, other: "Learnt") -> "Learnt":
        return Learnt(self.lines + other.lines, self.tokens + other.tokens)


class LineScore(msgspec.Struct, frozen=True, gc=False):
    log10: float
    tokens: int
    oov: int
    perplexity: float


class Evaluation(msgspec.Struct, frozen=True):
    """Perplexity, with what is needed to judge it: more unknown words flatter it."""

    perplexity: float
    perplexity_known: float
    tokens: int
    oov: int
    oov_rate: float
    log10: float
