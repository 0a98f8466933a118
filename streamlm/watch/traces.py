"""Judge whole traces, by their shape and by the order of their events.

Concurrent events make the order noisy in one system, and loops make the shape noisy in another. So each kind of
surprise is measured from its own usual level, and the one that stands out more is the trace's.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import msgspec
import numpy as np
import xxhash

from streamlm.arrays import Array
from streamlm.exploring import Exploring
from streamlm.layout import EOS, MARKERS
from streamlm.watch.evidence import Evidence, distinct, expected_after, lines_learnt
from streamlm.watch.history import Bursts, Recent
from streamlm.watch.results import Reporting, TraceVerdict
from streamlm.watch.shapes import Shape, Shapes, StoredShapes, shape_of

WARM_UP_TRACES = 50
_RECENT_TRACES, _USUAL_SHARE, _MARGIN = 4000, 0.95, 2.0
# Each alert names another key, so a burst is muted later than one of lines, and ends sooner.
_BURST_GAP, _BURST_ALLOWED = 20, 20


class TraceState(msgspec.Struct):
    seen: int = 0
    by_shape: Recent = msgspec.field(default_factory=Recent)
    by_order: Recent = msgspec.field(default_factory=Recent)
    bursts: Bursts = msgspec.field(default_factory=Bursts)
    shapes: StoredShapes = msgspec.field(default_factory=StoredShapes)


def _one_by_one(scores: Array, kinds: Iterable[Hashable], learnt: int) -> Array:
    """About what a window's scores would be if each trace were learnt before the next: a repeat is no longer new."""
    seen = Counter[Hashable]()
    for index, kind in enumerate(kinds):
        if seen[kind]:
            scores[index] = min(scores[index], math.log10((learnt + index) / seen[kind]))
        seen[kind] += 1
    return scores


class TraceJudge:
    def __init__(self, state: TraceState, reporting: Reporting) -> None:
        self._state, self._learn, self._fixed, self._all = state, reporting.learn, reporting.threshold, reporting.all
        self._shapes = Shapes(state.shapes)

    @property
    def state(self) -> TraceState:
        self._state.shapes = self._shapes.stored()
        return self._state

    def judge(
        self, model: Exploring, keys: Sequence[str], sequences: Sequence[bytes]
    ) -> tuple[int, dict[int, TraceVerdict]]:
        """Judge traces, each given as its events with a space between them, and take in their shapes."""
        state, learnt = self._state, lines_learnt(model)
        kinds, numbers = distinct(sequences)
        shapes = [shape_of(sequence.split()) for sequence in kinds]
        explained = {shape: self._shapes.explain(shape) for shape in dict.fromkeys(shapes)}
        by_shape, by_order = np.array([explained[shape][0] for shape in shapes]), np.zeros(len(kinds))
        if learnt or not self._learn:
            evidence = Evidence(model, kinds)
            by_order = np.maximum(
                evidence.largest(evidence.surprise), evidence.total(evidence.surprise * evidence.is_new_step)
            )

        usual_shape, usual_order = state.by_shape.quantile(_USUAL_SHARE), state.by_order.quantile(_USUAL_SHARE)
        surprises = np.maximum(by_shape, by_order + usual_shape - usual_order).tolist()
        threshold: float | None = usual_shape + _MARGIN if self._fixed is None else self._fixed
        if self._learn and learnt < (WARM_UP_TRACES if self._fixed is None else 1):
            threshold = None

        verdicts = {}
        for index, (key, number) in enumerate(zip(keys, numbers.tolist(), strict=True)):
            shape, events = shapes[number], kinds[number].count(b" ") + 1
            verdict = TraceVerdict(key=key, events=events, surprise=surprises[number], threshold=threshold)
            if threshold is not None and verdict.surprise >= threshold:
                kind = xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(shape))
                state.bursts.note(verdict, kind, state.seen + index, gap=_BURST_GAP, allowed=_BURST_ALLOWED)
                if not verdict.muted:
                    steps = evidence.of(number, evidence.surprise)
                    _explain(model, verdict, kinds[number], steps, explained[shape][1])
            if self._all or (verdict.anomaly and not verdict.muted):
                verdicts[index] = verdict

        state.seen += len(keys)
        if self._learn:
            each_shape = [shapes[number] for number in numbers.tolist()]
            state.by_shape.add(_one_by_one(by_shape[numbers], each_shape, learnt), keep=_RECENT_TRACES)
            state.by_order.add(_one_by_one(by_order[numbers], sequences, learnt), keep=_RECENT_TRACES)
            for shape in each_shape:
                self._shapes.learn(shape)
        return len(keys), verdicts


def _explain(model: Exploring, verdict: TraceVerdict, sequence: bytes, steps: Array, nearest: Shape) -> None:
    readable = model._tokenizer.readable
    events, worst = sequence.decode().split(" "), int(steps.argmax())
    have, usual = Counter(map(readable, events)), Counter({readable(event.decode()): count for event, count in nearest})
    verdict.missing, verdict.extra = dict(usual - have), dict(have - usual)
    verdict.expected = expected_after(model, events[:worst])
    if have == usual:
        verdict.out_of_order = readable(events[worst]) if worst < len(events) else MARKERS[EOS]
