"""Katz's back-off weights. Each depends on all of a context's followers, so it is worked out when it is asked for."""

import numpy as np

from streamlm.arrays import Record
from streamlm.layout import MIX
from streamlm.native import (
    c_entry,
    call_at,
    inline,
    item,
    load_item,
    prefetch,
    routine,
    shift_right,
    store,
    wrapping_multiply,
)
from streamlm.query.desk import Work, work_at
from streamlm.query.gathered import context_end, enter_context, try_words
from streamlm.query.plan import MEMO_ROW_BYTES, TOP_COUNT
from streamlm.trie.search import BLOCK
from streamlm.trie.walk import take

_MEMO_FOLLOWERS = 4  # a context with fewer is quicker to work out again
_CELLS = MEMO_ROW_BYTES // 16
_SPARE, _BACKOFF = 0, 1
_UNKNOWN = -1.0


@inline
def discount(plan: Record, level: int, context: Record, count: int) -> float:
    """Nothing is taken where every word has been seen, since no word could be given it."""
    return plan.discounts[level, min(count, TOP_COUNT)] if context.followers < plan.vocabulary else 0.0


@inline
def _memo_row(work: Work, level: int, position: int, figure: int) -> tuple[int, int]:
    """The address of the cells in which the plan may remember a figure of a context, and its key.

    Threads share the memo without a lock: a cell holds the value and the key XOR the value, so a torn one misses.
    """
    run = 0
    while context_end(work, level, run, position) <= 0:
        run += 1
    key = (context_end(work, level, run, position) * work.plan.run_count + run) * 2 + figure
    row = shift_right(wrapping_multiply(key, MIX), 32) & (work.plan.memo_rows - 1)
    return work.plan.memo + MEMO_ROW_BYTES * row, key


@inline
def _recall(work: Work, level: int, position: int, figure: int) -> float:
    found = _UNKNOWN
    if work.totals[level, position].followers >= _MEMO_FOLLOWERS:
        row, key = _memo_row(work, level, position, figure)
        for cell in range(_CELLS):
            bits, check = load_item(row, 2 * cell), load_item(row, 2 * cell + 1)
            found = np.int64(bits).view(np.float64) if bits ^ check == key else found
    return found


@inline
def _remember(work: Work, level: int, position: int, figure: int, value: float) -> float:
    followers = work.totals[level, position].followers
    if followers >= _MEMO_FOLLOWERS:
        row, key = _memo_row(work, level, position, figure)
        # A full row has a cell for each size of context, so that the many cheap ones leave the dear ones be.
        place = (followers >= 16) + (followers >= 128) + (followers >= 1024)
        for cell in range(_CELLS):
            place = place if load_item(row, 2 * cell + 1) else cell
        bits = int(np.float64(value).view(np.int64))
        store(row + 16 * place, bits)
        store(row + 16 * place + 8, bits ^ key)
    return value


@inline
def _spare(work: Work, level: int, position: int) -> float:
    """1 if no follower is discounted. Adding that to the total leaves something for the words not seen."""
    context, discounts = work.totals[level, position], work.plan.discounts[level]
    if level == 0:
        return 0.0 if work.plan.unigram_discount else 1.0
    if context.raw_dropped:
        return 0.0
    # The least count is at most the mean, and at most this token's.
    own = work.evidence[level].raw[position]
    if discounts[min(int(context.raw_total / context.followers), own or TOP_COUNT, TOP_COUNT)]:
        return 0.0
    spare = _recall(work, level, position, _SPARE)
    if spare != _UNKNOWN:
        return spare
    (cursors, room), entry, spare = enter_context(work, level, position), work.entries[BLOCK], 1.0
    while spare and take(cursors, entry, room):
        spare = 0.0 if discounts[min(entry.raw, TOP_COUNT)] else 1.0
    return _remember(work, level, position, _SPARE, spare)


@routine
def _add_followers(work: Work, level: int, count: int) -> None:
    """Add the first `entries` to the sums of the contexts that they follow."""
    try_words(work, level - 1, count)
    for number in range(count):
        entry, below = work.entries[number], work.trial[level - 1].raw[number]
        katz = work.katz[level, entry.row]
        katz.taken += discount(work.plan, level, work.totals[level, entry.row], entry.raw)
        katz.taken_below += discount(work.plan, level - 1, work.totals[level - 1, entry.row], below)
        katz.covered += below


@inline
def _backoff(work: Work, level: int, position: int) -> float:
    """What the context leaves over, divided by what the shorter context gives to the words that this one lacks."""
    katz, total = work.katz[level, position], work.totals[level, position].raw_total
    spare_below, total_below = work.katz[level - 1, position].spare, work.totals[level - 1, position].raw_total
    # Whole counts and discounts are summed apart, or the difference of two large sums would lose its digits.
    lacking = (total_below - katz.covered + (katz.taken_below + spare_below)) / (total_below + spare_below)
    return (katz.taken + katz.spare) / (total + katz.spare) / lacking  # type: ignore[no-any-return]


@inline
def _list_needed(work: Work, level: int, start: int, stop: int) -> int:
    """List the tokens whose context was seen, unless a longer one settles their probability. Returns how many."""
    count, has_longer = 0, level + 1 < work.plan.order
    longer = work.evidence[level + has_longer].raw
    for position in range(start, stop):
        work.katz[level, position].spare, work.katz[level, position].backoff = 0.0, 1.0
        work.weighed[np.uint64(count)] = position
        count += (work.totals[level, position].raw_total > 0) & ((item(longer, position) == 0) | (not has_longer))
    for number in range(count if level else 0):
        position = work.weighed[number]
        if (work.totals[level, position].followers >= _MEMO_FOLLOWERS) & (work.evidence[level].raw[position] == 0):
            prefetch(_memo_row(work, level, position, _BACKOFF)[0])
    return count


@inline
def _start(work: Work, level: int, position: int) -> None:
    """Set a context's figures. Its back-off weight stays _UNKNOWN if it is needed and its followers must be summed."""
    plan, context, katz = work.plan, work.totals[level, position], work.katz[level, position]
    if context.followers >= plan.vocabulary:
        katz.spare = -context.raw_dropped  # no word is left to take it
        return
    katz.spare = _spare(work, level, position)
    if level == 0:
        left_over = (plan.unigram_discount + katz.spare) / (context.raw_total + katz.spare)
        katz.backoff = left_over * plan.vocabulary / (plan.vocabulary - context.followers)
    elif work.evidence[level].raw[position] == 0:
        katz.backoff = _recall(work, level, position, _BACKOFF)
        katz.taken, katz.taken_below, katz.covered = context.raw_dropped, 0.0, 0


def _weigh(desk_at: int, start: int, stop: int) -> int:
    """The contexts' followers are looked up a block at a time."""
    work = work_at(desk_at)
    for level in range(work.plan.order):
        needed, unknown, count = _list_needed(work, level, start, stop), 0, 0
        for number in range(needed):
            work.weighed[np.uint64(unknown)] = position = work.weighed[number]
            _start(work, level, position)
            unknown += work.katz[level, position].backoff == _UNKNOWN
        for number in range(unknown):
            position = work.weighed[number]
            cursors, room = enter_context(work, level, position)
            while take(cursors, work.entries[count], room):
                work.entries[count].row = position
                count += 1
                if count == BLOCK:
                    _add_followers(work, level, count)
                    count = 0
        if count:
            _add_followers(work, level, count)
        for number in range(unknown):
            position = work.weighed[number]
            backoff = _backoff(work, level, position)
            work.katz[level, position].backoff = _remember(work, level, position, _BACKOFF, backoff)
    return 0


def weigher() -> int:
    """The code that a Katz plan points to. It would be a quarter of what every other estimator has to compile."""
    return c_entry(_weigh)


@inline
def weigh_contexts(work: Work, start: int, stop: int) -> None:
    """Fill `work.katz` for a range of gathered tokens."""
    call_at(work.plan.weigher, work.address, start, stop)
