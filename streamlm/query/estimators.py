"""Every estimator's formula, as one step of one recursion: P(w | h) = share + carry * P(w | h less its first word).

docs/estimators.md states them.
"""

from typing import Any

import numpy as np

from streamlm.arrays import Record, Records
from streamlm.native import inline, item
from streamlm.query.desk import Work
from streamlm.query.katz import discount, weigh_contexts
from streamlm.smoothing import Kind

KNESER_NEY, _WITTEN_BELL, _KATZ, _INTERPOLATE, _ADD_K, _STUPID_BACKOFF, _MLE = map(int, Kind)
OWN = -1


@inline
def ranks_by_adjusted(plan: Record) -> bool:
    return plan.kind == KNESER_NEY  # type: ignore[no-any-return]


@inline
def _weight(work: Work, position: int, level: int, levels: int) -> float:
    """A level's own weight, with what longer contexts pass down: all of it if unseen, else their pruned part."""
    plan = work.plan
    weight, passed = plan.weights[level], 1.0
    for longer in range(level + 1, plan.order):
        context = work.totals[longer, position]
        if longer >= levels or context.raw_total == 0:
            return weight + passed * plan.weights_from[longer]  # type: ignore[no-any-return]
        if context.raw_dropped == 0:
            break
        passed *= context.raw_dropped / context.raw_total
        weight += passed * plan.weights[longer]
    return weight  # type: ignore[no-any-return]


@inline
def step(work: Work, kind: int, position: int, raw: int, kept: float, level: int, levels: int) -> tuple[float, float]:
    """A word's share and carry in a token's seen context of `level` words, which is one of `levels`."""
    plan, context = work.plan, work.totals[level, position]
    total = context.raw_total
    if kind == KNESER_NEY:
        return kept * work.evidence[level].scale[position], work.evidence[level].carry[position]
    if kind == _WITTEN_BELL:
        scale = 1 / (total + context.followers)
        return raw * scale, (context.followers + context.raw_dropped) * scale
    if kind == _KATZ:
        katz = work.katz[level, position]
        return (raw - discount(plan, level, context, raw)) / (total + katz.spare), 0.0 if raw else katz.backoff
    if kind == _INTERPOLATE:
        return _weight(work, position, level, levels) * raw / total, 1.0
    if kind == _ADD_K:
        scale = 1 / (total + plan.number)
        return (raw * scale, (plan.number + context.raw_dropped) * scale) if level == levels - 1 else (0.0, 1.0)
    if kind == _STUPID_BACKOFF:
        return raw / total, 0.0 if raw else plan.number
    return raw / total, context.raw_dropped / total


@inline
def beyond(plan: Record, depth: int, levels: int) -> float:
    """The carry of all the contexts that were never seen."""
    carry = 1.0
    if plan.unseen_carry != 1:
        for _ in range(depth, levels):
            carry *= plan.unseen_carry
    return carry


@inline
def prepare(work: Work, start: int, stop: int) -> None:
    """Call this on a range of gathered tokens, before anything else here."""
    if work.plan.kind == _KATZ:
        weigh_contexts(work, start, stop)


@inline
def estimate(work: Work, kind: int, counts: Records, columns: range, levels: int, position: int) -> None:
    """Take some of `work.estimates` from the base up through so many levels, for the words in columns of `counts`.

    They follow the contexts of the token at a position, or with OWN each is the gathered token of its column.
    `kind` is the plan's; given as a constant, it lets the compiler leave the other formulas out.
    """
    for level in range(levels):
        raw, kept = counts[level].raw, counts[level].kept
        for column in columns:
            token: Any = np.uint64(column if position == OWN else position)
            own_levels = min(work.levels[token], levels)
            # Kneser-Ney's step in an unseen context changes nothing, so neighbours can take it together.
            if kind == KNESER_NEY or work.totals[level, token].raw_total:
                share, carry = step(work, kind, token, item(raw, column), item(kept, column), level, own_levels)
            else:
                share, carry = 0.0, work.plan.unseen_carry if level < own_levels else 1.0
            work.estimates[np.uint64(column)] = share + carry * item(work.estimates, column)


@inline
def start_estimates(work: Work) -> None:
    base = work.plan.base
    for column in range(len(work.estimates)):
        work.estimates[column] = base
