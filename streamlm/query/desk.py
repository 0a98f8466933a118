"""A query kernel's scratch space.

Passing a kernel an array costs more than scoring a word does, so kernels take a plan and a desk by address.
"""

import collections

import numpy as np

from streamlm.arrays import Record, Records, address, aligned_zeros, fields, record
from streamlm.layout import RUN
from streamlm.limits import MAX_ORDER
from streamlm.native import array_at, copy_bytes, inline, item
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
# One record is quick to compile, and one register finds all its parts. Each run's _NODES follow, then the cursors.
_WORK = record(
    [
        ("evidence", EVIDENCE, (MAX_ORDER,)),  # by level
        ("trial", EVIDENCE, (MAX_ORDER,)),  # for words tried in one context; only the counts are used
        ("totals", TOTALS, (MAX_ORDER, BLOCK)),  # by level and position in the block
        ("katz", _KATZ, (MAX_ORDER, BLOCK)),
        ("estimates", "f8", (BLOCK,)),
        ("levels", "i8", (BLOCK,)),  # how many a token's place in its line allows
        ("words", "i8", (BLOCK,)),  # the address of what is known of a token's word
        ("next_words", "i8", (2, BLOCK)),  # the id of the next token in the line, or -1; the first row is all -1
        ("contexts", _CONTEXT, (2, BLOCK)),  # those that are being read, and those being fetched
        ("lone", "u4", (BLOCK,)),  # the numbers of those with one follower
        ("others", "u4", (BLOCK,)),
        ("weighed", "i8", (BLOCK,)),  # the positions whose contexts Katz has to weigh
        ("probes", CURSOR, (BLOCK + 1,)),
        ("entries", ENTRY, (BLOCK + 1,)),
        ("plan", PLAN),  # a copy of the last that was opened
    ],
    fields("i8", "address cache stamp"),  # the stamp is that of the plan that was last gathered for
)
# By level and position: the end of the node of the n-gram that ends there, if above 0.
_NODES = record([("ends", "i8", (MAX_ORDER, BLOCK))])
_WORK_BYTES, _PLAN_BYTES, _NODES_BYTES, _CURSOR_BYTES = (part.itemsize for part in (_WORK, PLAN, _NODES, CURSOR))
_PLAN_AT = _WORK.fields["plan"][1]  # type: ignore[index]
Work = Record


@inline
def work_at(desk_at: int) -> Work:
    return array_at(desk_at, (1,), _WORK)[0]


@inline
def open_work(plan_at: int, desk_at: int) -> Work:
    if work_at(desk_at).plan.stamp != array_at(plan_at, (1,), PLAN)[0].stamp:
        copy_bytes(desk_at + _PLAN_AT, plan_at, _PLAN_BYTES)
    return work_at(desk_at)


@inline
def run_of(work: Work, run: int) -> Record:
    return item(array_at(work.plan.runs, (work.plan.run_count,), RUN), run)


@inline
def nodes_of(work: Work, run: int) -> Record:
    return array_at(work.address + _WORK_BYTES + run * _NODES_BYTES, (1,), _NODES)[0]


@inline
def cursors_of(work: Work) -> tuple[Records, Records]:
    """Two rows, with one for each run."""
    runs = work.plan.run_count
    rows = array_at(work.address + _WORK_BYTES + runs * _NODES_BYTES, (2, runs), CURSOR)
    return rows[0], rows[1]


class Desk:
    def __init__(self, runs: int) -> None:
        self.runs, self._cache = runs, WordCache(runs)
        self._bytes = aligned_zeros(_WORK_BYTES + runs * (_NODES_BYTES + 2 * _CURSOR_BYTES), np.uint8, 64)
        self.address, work = address(self._bytes), self._bytes[:_WORK_BYTES].view(_WORK)
        work["address"], work["cache"], work["next_words"] = self.address, self._cache.address, -1

    def give_back(self) -> None:
        _spare[self.runs].append(self)


# By how many runs they have room for.
_spare: dict[int, list[Desk]] = collections.defaultdict(list)


def borrow_desk(plan: Plan) -> Desk:
    try:
        return _spare[plan.desk_runs].pop()
    except IndexError:
        return Desk(plan.desk_runs)
