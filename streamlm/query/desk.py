"""A query kernel's scratch space.

Passing a kernel an array costs more than scoring a word does, so kernels take a plan and a desk by address.
"""

import collections
from typing import NamedTuple

import numpy as np

from streamlm.arrays import Array, Records, address, aligned_zeros, fields, record
from streamlm.layout import RUN
from streamlm.limits import MAX_ORDER
from streamlm.native import array_at, inline, start_of
from streamlm.query.facts import EVIDENCE, TOTALS
from streamlm.query.frequent import WordCache
from streamlm.query.plan import PLAN, Plan
from streamlm.trie.node import CURSOR, ENTRY
from streamlm.trie.search import BLOCK

# Katz's two figures for a context: what is added to its total, and its back-off weight. Then sums over its followers:
# of their discounts, and of their discounts and counts in the shorter context.
_KATZ = record(fields("f8", "spare backoff taken taken_below"), fields("i8", "covered"))
# The node of the words before a token.
_CONTEXT = record(fields("i8", "end end_address"), fields("u4", "position word"))
# It is one stretch of memory, so that one register finds all its parts. What depends on the number of runs follows.
_DESK = record(
    [("evidence", EVIDENCE, (MAX_ORDER,)), ("trial", EVIDENCE, (MAX_ORDER,)), ("estimates", "f8", (BLOCK,))],
    [(name, "i8", (BLOCK,)) for name in ("levels", "words")] + [(name, "u4", (BLOCK,)) for name in ("lone", "others")],
    [("next_words", "i8", (2, BLOCK)), ("contexts", _CONTEXT, (2, BLOCK))],
    [("probes", CURSOR, (BLOCK + 1,)), ("entries", ENTRY, (BLOCK + 1,))],
    [("totals", TOTALS, (MAX_ORDER, BLOCK)), ("katz", _KATZ, (MAX_ORDER, BLOCK))],
    fields("i8", "cache stamp"),  # the stamp is that of the plan that last used it
)
_DESK_BYTES, _CURSORS_BYTES = _DESK.itemsize, 2 * CURSOR.itemsize


class Work(NamedTuple):
    plan: Records  # just one; Numba cannot return a record in a tuple
    desk: Records  # just one
    runs: Records
    evidence: Records  # by level
    trial: Records  # likewise, for words tried in one context; only the counts are used
    totals: Records  # by [level, position in the block]
    katz: Records  # likewise
    nodes: Array  # by [run, level, position]: the end of the node of the n-gram that ends there, if above 0
    estimates: Array  # by position
    levels: Array  # by position: how many levels its place in its line allows
    words: Array  # by position: the address of what is known of its word
    next_words: Array  # by position, the id of the next token in its line or -1; the first row is all -1
    contexts: Records  # two rows: those that are being read, and being fetched
    lone: Array  # the numbers of those with a lone follower
    others: Array
    probes: Records
    entries: Records
    cursors: Records  # two rows, with one for each run


@inline
def open_work(plan_at: int, desk_at: int) -> Work:
    plans, desks = array_at(plan_at, (1,), PLAN), array_at(desk_at, (1,), _DESK)
    desk, order, runs = desks[0], plans[0].order, plans[0].run_count
    return Work(
        plans,
        desks,
        array_at(plans[0].runs, (runs,), RUN),
        array_at(start_of(desk.evidence), (order,), EVIDENCE),
        array_at(start_of(desk.trial), (order,), EVIDENCE),
        array_at(start_of(desk.totals), (order, BLOCK), TOTALS),
        array_at(start_of(desk.katz), (order, BLOCK), _KATZ),
        array_at(desk_at + _DESK_BYTES + runs * _CURSORS_BYTES, (runs, order, BLOCK), np.int64),
        array_at(start_of(desk.estimates), (BLOCK,), np.float64),
        array_at(start_of(desk.levels), (BLOCK,), np.int64),
        array_at(start_of(desk.words), (BLOCK,), np.int64),
        array_at(start_of(desk.next_words), (2, BLOCK), np.int64),
        array_at(start_of(desk.contexts), (2, BLOCK), _CONTEXT),
        array_at(start_of(desk.lone), (BLOCK,), np.uint32),
        array_at(start_of(desk.others), (BLOCK,), np.uint32),
        array_at(start_of(desk.probes), (BLOCK + 1,), CURSOR),
        array_at(start_of(desk.entries), (BLOCK + 1,), ENTRY),
        array_at(desk_at + _DESK_BYTES, (2, runs), CURSOR),
    )


@inline
def reopened(work: Work) -> Work:
    """The same, for a routine with hot loops: the compiler then sees that the parts are at fixed distances."""
    return open_work(start_of(work.plan), start_of(work.desk))


class Desk:
    def __init__(self, runs: int) -> None:
        self.runs, self._cache = runs, WordCache(runs)
        self._bytes = aligned_zeros(_DESK_BYTES + runs * (_CURSORS_BYTES + 8 * MAX_ORDER * BLOCK), np.uint8, 64)
        desk = self._bytes[:_DESK_BYTES].view(_DESK)
        desk["cache"], desk["next_words"] = self._cache.address, -1
        self.address = address(self._bytes)

    def give_back(self) -> None:
        _spare[self.runs].append(self)


# By how many runs they have room for.
_spare: dict[int, list[Desk]] = collections.defaultdict(list)


def borrow_desk(plan: Plan) -> Desk:
    try:
        return _spare[plan.desk_runs].pop()
    except IndexError:
        return Desk(plan.desk_runs)
