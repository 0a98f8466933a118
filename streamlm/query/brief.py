"""Questions about a few words, which programs ask in loops. Making buffers for one takes longer than answering it."""

import math
from collections.abc import Callable
from typing import Any

from streamlm.arrays import Array
from streamlm.layout import BOS, EXACT, UNK
from streamlm.query.scorer import Scorer, Workspace
from streamlm.trie.tokens import PADDING, most_tokens

_BRIEF_BYTES = 4096


class _Columns(Workspace):
    """A workspace with views of its fields, which Python reads several times as fast as it does arrays."""

    def __init__(self, size: int, lines: int) -> None:
        super().__init__(most_tokens(size, lines), lines)
        self.known: Any = self.tokens["known"].data
        self.ends: Any = self.line_ends.data
        self.ids: Any = self.tokens["id"].data
        self.probabilities: Any = self.scored["probability"].data
        self.counts: Any = self.scored["count"].data
        self.matched: Any = self.scored["matched"].data


def _count(out: _Columns) -> tuple[int, int]:
    length = out.ends[0]
    return length, out.counts[length - 1] if length and all(out.known[:length]) else 0


def _is_word(out: _Columns) -> bool:
    return bool(out.ends[0] == 1 and out.ids[0] != UNK)


def _last_probability(out: _Columns) -> tuple[int, float]:
    last = out.ends[1] - 1
    return out.ends[0], 0.0 if last < 0 or out.ids[last] == BOS else out.probabilities[last]


def _full_scores(out: _Columns) -> list[tuple[float, int, bool]]:
    log10, tokens = math.log10, zip(out.ids[: out.ends[0]], out.probabilities, out.matched, strict=False)
    return [(log10(p) if p else -math.inf, matched, word == UNK) for word, p, matched in tokens if word != BOS]


_spare_columns: list[_Columns] = []


class BriefScorer(Scorer):
    """Text is lines that each end with LF."""

    def _answer[Answer](self, text: bytes, ends: int, read: Callable[[_Columns], Answer]) -> Answer:
        if len(text) > _BRIEF_BYTES:
            out = _Columns(len(text), text.count(b"\n"))
        else:
            try:
                out = _spare_columns.pop()
            except IndexError:
                out = _Columns(_BRIEF_BYTES, _BRIEF_BYTES)
        self._fill(out, text + PADDING, ends)
        answer = read(out)
        if len(text) <= _BRIEF_BYTES:
            _spare_columns.append(out)
        return answer

    def count(self, ngram: bytes) -> tuple[int, int]:
        """The number of words, and how often as many of the last as the order allows were seen."""
        return self._answer(ngram, EXACT, _count)

    def is_word(self, word: bytes) -> bool:
        return self._answer(word, EXACT, _is_word)

    def probability(self, word: bytes, context: bytes) -> tuple[int, float]:
        """The number of words in `word`, and the probability of the last."""
        return self._answer(word + context[:-1] + b" " + word, EXACT, _last_probability)

    def full_scores(self, line: bytes, ends: int) -> list[tuple[float, int, bool]]:
        return self._answer(line, ends, _full_scores)

    def sums(self, text: bytes, ends: int) -> Array:
        return super().sums(text, ends) if len(text) > _BRIEF_BYTES else self._answer(text, ends, _Columns.copy_lines)
