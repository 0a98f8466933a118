"""Katz's back-off weights. Each depends on all of a context's followers, so it is worked out when it is asked for."""

import numpy as np

from streamlm.arrays import Record
from streamlm.native import array_at, inline, routine, shift_right, wrapping_multiply
from streamlm.query.evidence import context_end, enter_context, try_words
from streamlm.query.plan import MEMO_SLOTS, TOP_COUNT, Work
from streamlm.trie.search import BLOCK
from streamlm.trie.walk import take

_MEMO_FOLLOWERS = 4  # a context with fewer is quicker to work out again
_SPARE, _BACKOFF = 0, 1


@inline
def follower_count(facts: Record) -> int:
    return facts.ones + facts.twos + facts.more  # type: ignore[no-any-return]


@inline
def discount(plan: Record, level: int, context: Record, count: int) -> float:
    """Nothing is taken where every word has been seen, since no word could be given it."""
    return plan.discounts[level, min(count, TOP_COUNT)] if follower_count(context) < plan.vocabulary else 0.0


@routine
def _find_spare(work: Work, level: int, position: int) -> float:
    """1 if no follower is discounted. Adding that to the total leaves something for the words not seen."""
    cursors = work.cursors[0][: enter_context(work, level, position, work.trial[0, 0])]
    while take(cursors, work.entries[0], work.cursors[1]):
        if work.plan[0].discounts[level, min(work.entries[0].raw, TOP_COUNT)]:
            return 0.0
    return 1.0


@routine
def _find_backoff(work: Work, level: int, position: int) -> float:
    """What the context leaves over, divided by what the shorter context gives to the words that this one lacks."""
    plan, context, shorter = work.plan[0], work.evidence[level, position], work.evidence[level - 1, position]
    cursors = work.cursors[0][: enter_context(work, level, position, work.trial[0, 0])]
    # Whole counts and discounts are summed apart, or the difference of two large sums would lose its digits.
    taken, uncovered, taken_below = work.katz[level].spare, shorter.raw_total, work.katz[level - 1].spare
    count = BLOCK
    while count == BLOCK:
        count = 0
        while count < BLOCK and take(cursors, work.entries[count], work.cursors[1]):
            count += 1
        try_words(work, level - 1, position, count)
        for number in range(count):
            below = work.trial[level - 1, number].raw
            taken += discount(plan, level, context, work.entries[number].raw)
            taken_below += discount(plan, level - 1, shorter, below)
            uncovered -= below
    left_over = taken / (context.raw_total + work.katz[level].spare)
    return left_over * (shorter.raw_total + work.katz[level - 1].spare) / (uncovered + taken_below)  # type: ignore[no-any-return]


@routine
def _remembered(work: Work, level: int, position: int, figure: int) -> float:
    """A figure of a context, from the plan's memo if it is there.

    Threads share the memo without a lock: a slot holds the value and the key XOR the value, so a torn one misses.
    """
    run = 0
    while context_end(work, level, run, position) <= 0:
        run += 1
    key = (context_end(work, level, run, position) * len(work.runs) + run) * 2 + figure
    slot = work.plan[0].memo + 16 * (shift_right(wrapping_multiply(key, 0x2545F4914F6CDD1D), 40) & (MEMO_SLOTS - 1))
    cell = array_at(slot, (2,), np.int64)
    worthwhile = follower_count(work.evidence[level, position]) >= _MEMO_FOLLOWERS
    if worthwhile:
        bits = cell[0]
        if bits ^ cell[1] == key:
            return np.int64(bits).view(np.float64)
    value = _find_spare(work, level, position) if figure == _SPARE else _find_backoff(work, level, position)
    if worthwhile:
        bits = np.float64(value).view(np.int64)
        cell[0], cell[1] = bits, bits ^ key
    return value


@routine
def weigh_contexts(work: Work, position: int, matched: int, depth: int) -> None:
    """Fill `work.katz` for a token that `depth` contexts may back off through, and that the first `matched` have."""
    plan = work.plan[0]
    for level in range(max(matched - 1, 0), depth):
        context, katz = work.evidence[level, position], work.katz[level]
        followers = follower_count(context)
        if followers >= plan.vocabulary:
            katz.spare, katz.backoff = 0.0, 1.0
            continue
        if level == 0:
            katz.spare = plan.unigram_discount == 0
            left_over = (plan.unigram_discount + katz.spare) / (context.raw_total + katz.spare)
            katz.backoff = left_over * plan.vocabulary / (plan.vocabulary - followers)
            continue
        # The least count is at most the mean, and at most this token's.
        least = min(context.raw_total // followers, context.raw or TOP_COUNT, TOP_COUNT)
        katz.spare = 0.0 if plan.discounts[level, least] else _remembered(work, level, position, _SPARE)
        if level >= matched:
            katz.backoff = _remembered(work, level, position, _BACKOFF)
