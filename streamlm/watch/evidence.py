"""The n-gram model's view of some sequences: each token's surprise, and what was expected in its place."""

from collections.abc import Sequence

import numpy as np

from streamlm.arrays import Array
from streamlm.exploring import Exploring
from streamlm.layout import BOS, BOTH_ENDS
from streamlm.query.jobs import scored
from streamlm.questions import Questions
from streamlm.smoothing import DEFAULT_SMOOTHING

_MOST_EXPECTED = 3
# A word is left out of what was expected if the likeliest is this many times as likely.
_EXPECTED_ODDS = 20


def lines_learnt(model: Questions) -> int:
    lines: int = model._read(lambda view: view.manifest.lines)
    return lines


def as_text(sequences: Sequence[bytes]) -> bytes:
    return b"\n".join([*sequences, b""])


def distinct(sequences: Sequence[bytes]) -> tuple[list[bytes], Array]:
    """Logs repeat themselves, so each sequence is scored once. Returns them, and the index of each among them."""
    numbers = {sequence: number for number, sequence in enumerate(dict.fromkeys(sequences))}
    return list(numbers), np.fromiter(map(numbers.__getitem__, sequences), np.intp, len(sequences))


class Evidence:
    """The tokens of tokenized sequences, end to end, each sequence with its <s> and </s>."""

    def __init__(self, model: Questions, sequences: Sequence[bytes]) -> None:
        work = model._read(scored, as_text(sequences), BOTH_ENDS, DEFAULT_SMOOTHING)
        is_start = work.tokens["id"] == BOS
        self._starts = np.flatnonzero(is_start)
        self.lengths: Array = work.lines["tokens"]
        self.surprise: Array = np.where(is_start, 0.0, -np.log10(work.scored["probability"]))
        # Whether a token has never followed the one before it.
        self.is_new_step: Array = (work.scored["matched"] < min(2, model.order)) & ~is_start

    def largest(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self._starts)

    def total(self, values: Array) -> Array:
        return np.add.reduceat(values, self._starts, dtype=np.float64)

    def of(self, number: int, values: Array) -> Array:
        """One sequence's part of the values, from its first word to </s>."""
        first = self._starts[number] + 1
        return values[first : first + self.lengths[number]]


def expected_after(model: Exploring, context: Sequence[str]) -> tuple[str, ...]:
    """The likeliest tokens after the stored tokens that a sequence starts with."""
    readable = [model._tokenizer.readable(token) for token in context[-model.order :]]
    guesses = model.predict(readable, k=_MOST_EXPECTED)
    return tuple(guess.word for guess in guesses if guess.prob * _EXPECTED_ODDS >= guesses[0].prob)
