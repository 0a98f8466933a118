"""Every estimator's formula, as one step of one recursion: P(w | h) = share + carry * P(w | h less its first word).

docs/estimators.md states them.
"""

import numpy as np

from streamlm.arrays import Record, Records
from streamlm.native import inline, item
from streamlm.query.katz import discount, weigh_contexts
from streamlm.query.plan import Work
from streamlm.smoothing import Kind

KNESER_NEY, _WITTEN_BELL, _KATZ, _INTERPOLATE, _ADD_K, _STUPID_BACKOFF, _MLE = map(int, Kind)


@inline
def ranks_by_adjusted(plan: Record) -> bool:
    return plan.kind == KNESER_NEY  # type: ignore[no-any-return]


@inline
def _weight(work: Work, position: int, level: int, levels: int) -> float:
    """A level's own weight, with what longer contexts pass down: all of it if unseen, else their pruned part."""
    plan = work.plan[0]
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
def step(work: Work, kind: int, position: int, raw: int, adjusted: int, level: int, levels: int) -> tuple[float, float]:
    """A word's share and carry in a token's seen context of `level` words, which is one of `levels`."""
    plan, context = work.plan[0], work.totals[level, position]
    total = context.raw_total
    if kind == KNESER_NEY:
        factors = work.evidence[level, position]
        return (adjusted - item(plan.discounts[level], min(adjusted, 3))) * factors.scale, factors.carry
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
    if work.plan[0].kind == _KATZ:
        weigh_contexts(work, start, stop)


@inline
def estimate(work: Work, kind: int, position: int, counts: Records, column: int, levels: int, unknown: bool) -> float:
    """The probability, in a gathered token's contexts, of the word whose counts are `counts[:, column]`.

    `kind` is the plan's; given as a constant, it lets the compiler leave the other formulas out.
    """
    plan = work.plan[0]
    level, probability, portion = 0, float(plan.starts[np.uint8(unknown)]), float(plan.portions[np.uint8(unknown)])
    # Kneser-Ney's step in an unseen context changes nothing, and takes less time than a mispredicted branch.
    while level < levels and (kind == KNESER_NEY or work.totals[level, position].raw_total):
        word = counts[level, column]
        share, carry = step(work, kind, position, word.raw, word.adjusted, level, levels)
        probability = share + carry * probability
        level += 1
    return probability * portion * beyond(plan, level, levels)
