"""Judge lines.

A line's surprise is that of its most surprising token, in log10, which finds one wrong word in a familiar line. To it
are added the mean over its tokens, and a bonus for a line in which nearly every pair of neighbours is new. They rank a
foreign line above a new message in the stream's own layout.
"""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
import xxhash

from streamlm.arrays import Array
from streamlm.exploring import Exploring
from streamlm.layout import BOS, EOS, MARKERS
from streamlm.text.spaces import tokens_of
from streamlm.text.spans import span_of
from streamlm.watch.evidence import Evidence, distinct, expected_after, lines_learnt
from streamlm.watch.history import Bursts, Recent
from streamlm.watch.results import LineVerdict, Reporting

WARM_UP_LINES = 100
_FOREIGN_BONUS, _FOREIGN_POWER = 5.0, 4
# The threshold stands a margin above the usual surprise, and asks for ten times the rarity of a line seen once.
_RECENT_LINES, _USUAL_SHARE, _MARGIN = 1000, 0.75, 2.0
_RARER_THAN_SEEN = 10
# Each alert raises it by a step, which wears off over so many lines. That bounds the share of lines that raise alerts.
_STEP, _LINES_PER_STEP = 0.25, 100
_BURST_GAP = 1000


class LineState(msgspec.Struct):
    seen: int = 0
    raised: float = 0.0
    recent: Recent = msgspec.field(default_factory=Recent)
    bursts: Bursts = msgspec.field(default_factory=Bursts)


def _surprise(evidence: Evidence) -> Array:
    mean = evidence.total(evidence.surprise) / evidence.lengths
    # One new word makes two new pairs, and is not yet foreign.
    new_share = np.maximum(evidence.total(evidence.is_new_step) - 2, 0) / np.maximum(evidence.lengths - 2, 1)
    scores: Array = evidence.largest(evidence.surprise) + mean + _FOREIGN_BONUS * new_share**_FOREIGN_POWER
    return scores


class LineJudge:
    def __init__(self, state: LineState, reporting: Reporting) -> None:
        self.state, self._learn, self._fixed, self._all = state, reporting.learn, reporting.threshold, reporting.all

    def _floor(self, learnt: int) -> float:
        if self._fixed is not None:
            return self._fixed if learnt else math.inf
        if self._learn and learnt < WARM_UP_LINES:
            return math.inf
        return max(self.state.recent.quantile(_USUAL_SHARE) + _MARGIN, math.log10(_RARER_THAN_SEEN * (learnt + 1)))

    def judge(
        self, model: Exploring, texts: Sequence[str], sequences: Sequence[bytes]
    ) -> tuple[int, dict[int, LineVerdict]]:
        """Judge lines, given with their tokenized forms. Returns how many were judged, and verdicts by index.

        While learning, it stops short of a second anomaly, which may be none once the first is learnt.
        """
        state, learnt = self.state, lines_learnt(model)
        floor, scores, is_blank = self._floor(learnt), np.zeros(len(texts)), np.ones(len(texts), bool)
        if learnt or not self._learn:
            kinds, numbers = distinct(sequences)
            evidence = Evidence(model, kinds)
            is_blank, scores = (evidence.lengths == 1)[numbers], _surprise(evidence)[numbers]
            scores[is_blank] = 0.0

        raised = self._wearing_off(state.raised, len(texts) + 1)
        count, anomalies = len(texts), dict[int, LineVerdict]()
        for index in np.flatnonzero((scores >= floor) & ~is_blank).tolist():
            if scores[index] < floor + raised[index]:
                continue
            if anomalies and self._learn:
                count = index
                break
            threshold = floor + float(raised[index])
            verdict = LineVerdict(text=texts[index], surprise=float(scores[index]), threshold=threshold)
            kind = xxhash.xxh3_64_intdigest(sequences[index])
            state.bursts.note(verdict, kind, state.seen + index, gap=_BURST_GAP, allowed=1)
            if not verdict.muted:
                _explain(model, verdict, sequences[index], evidence.of(numbers[index], evidence.surprise))
                raised[index + 1 :] = self._wearing_off(raised[index] + _STEP, len(texts) - index)
            anomalies[index] = verdict

        is_usual = ~is_blank[:count]
        is_usual[list(anomalies)] = False
        state.recent.add(scores[:count][is_usual], keep=_RECENT_LINES)
        state.seen, state.raised = state.seen + count, float(raised[count])
        if not self._all:
            return count, {index: verdict for index, verdict in anomalies.items() if not verdict.muted}
        thresholds = (floor + raised).tolist() if floor < math.inf else [None] * count
        return count, {
            index: anomalies.get(index) or LineVerdict(text=texts[index], surprise=score, threshold=thresholds[index])
            for index, score in enumerate(scores[:count].tolist())
        }

    def _wearing_off(self, raised: float, lines: int) -> Array:
        if self._fixed is not None:
            return np.zeros(lines)
        return np.maximum(raised - np.arange(lines) * (_STEP / _LINES_PER_STEP), 0.0)


def _explain(model: Exploring, verdict: LineVerdict, sequence: bytes, surprises: Array) -> None:
    tokenizer, tokens = model._tokenizer, tokens_of(sequence)
    index = int(surprises.argmax()) + (tokens[0] == MARKERS[BOS])
    verdict.word = tokenizer.readable(tokens[index]) if index < len(tokens) else MARKERS[EOS]
    verdict.span = span_of(tokenizer, verdict.text, tokens, index)
    verdict.expected = expected_after(model, tokens[:index])
