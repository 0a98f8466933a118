"""What a query kernel works with: a plan, which is one estimator on one commit, and a desk of scratch space.

Passing a kernel an array costs more than scoring a word does, so kernels take these two by address.
"""

import itertools
from typing import NamedTuple, Protocol

import numpy as np

from streamlm.arrays import Array, Record, Records, address, aligned_zeros, fields, record
from streamlm.errors import UsageError
from streamlm.layout import RAW_TALLY, RUN
from streamlm.limits import MAX_ORDER
from streamlm.native import array_at, inline
from streamlm.query.facts import EVIDENCE, TOTALS
from streamlm.query.frequent import WordCache
from streamlm.smoothing import KATZ_LIMIT, Kind, Smoothing, katz_discounts, kneser_ney_discounts
from streamlm.store.manifest import Manifest
from streamlm.trie.node import COUNTS, CURSOR, ENTRY
from streamlm.trie.search import BLOCK

TOP_COUNT = KATZ_LIMIT + 1  # counts from here up share a discount
_MOST_MEMO_BITS = 20
_PLAN = record(
    fields("i8", "stamp order runs run_count kind vocabulary memo memo_slots weigher"),
    fields("f8", "base"),  # every word's probability before the unigrams have their say
    fields("f8", "unseen_carry"),  # what a context that was never seen does to the probability
    # For a word and for <unk>, which may stand for many: the probability to start from, and its share of the result.
    [("starts", "f8", (2,)), ("portions", "f8", (2,))],
    fields("f8", "number"),  # k times V, or stupid back-off's factor
    fields("f8", "unigram_discount"),  # all that Katz takes from the unigrams
    [("discounts", "f8", (MAX_ORDER, TOP_COUNT + 1))],  # by level and count
    [("weights", "f8", (MAX_ORDER,)), ("weights_from", "f8", (MAX_ORDER,))],  # a level's, and with all above it
)
# Katz's two figures for a context: what is added to its total, and its back-off weight. Then sums over its followers:
# of their discounts, and of their discounts and counts in the shorter context.
_KATZ = record(fields("f8", "spare backoff taken taken_below"), fields("i8", "covered"))
# The node of the words before a token.
_CONTEXT = record(fields("i8", "end end_address"), fields("u4", "position word"))
_DESK = record(
    fields("i8", "evidence totals trial katz probes entries nodes cursors words contexts next_words cache stamp")
)
_stamps = itertools.count(1)


class Counts(Protocol):
    """A commit, or one that is being prepared."""

    manifest: Manifest
    runs: Array


class Work(NamedTuple):
    plan: Records  # just one; Numba cannot return a record in a tuple
    desk: Records  # just one; `stamp` is that of the plan that last used it
    runs: Records
    evidence: Records  # by [level, position in the block]
    totals: Records  # likewise
    trial: Records  # COUNTS likewise, for words tried in one context
    katz: Records  # by [level, position]
    probes: Records
    entries: Records
    nodes: Array  # by [position, run, level]: the end of the node of the n-gram that ends there, if above 0
    cursors: Records  # two rows, with one for each run
    words: Array  # by position: the address of what is known of its word
    contexts: Records  # those that are being fetched
    next_words: Array  # by position, the id of the next token in its line or -1; the first row is all -1


@inline
def open_work(plan_at: int, desk_at: int) -> Work:
    plan, desk = array_at(plan_at, (1,), _PLAN)[0], array_at(desk_at, (1,), _DESK)[0]
    return Work(
        array_at(plan_at, (1,), _PLAN),
        array_at(desk_at, (1,), _DESK),
        array_at(plan.runs, (plan.run_count,), RUN),
        array_at(desk.evidence, (plan.order, BLOCK), EVIDENCE),
        array_at(desk.totals, (plan.order, BLOCK), TOTALS),
        array_at(desk.trial, (plan.order, BLOCK), COUNTS),
        array_at(desk.katz, (plan.order, BLOCK), _KATZ),
        array_at(desk.probes, (BLOCK + 1,), CURSOR),
        array_at(desk.entries, (BLOCK + 1,), ENTRY),
        array_at(desk.nodes, (BLOCK, plan.run_count, plan.order), np.int64),
        array_at(desk.cursors, (2, plan.run_count), CURSOR),
        array_at(desk.words, (BLOCK,), np.int64),
        array_at(desk.contexts, (BLOCK,), _CONTEXT),
        array_at(desk.next_words, (2, BLOCK), np.int64),
    )


class Desk:
    def __init__(self, runs: int) -> None:
        self._buffers = (
            aligned_zeros(MAX_ORDER * BLOCK, EVIDENCE, EVIDENCE.itemsize),
            np.zeros(MAX_ORDER * BLOCK, TOTALS),
            np.zeros(MAX_ORDER * BLOCK, COUNTS),
            np.empty(MAX_ORDER * BLOCK, _KATZ),
            np.empty(BLOCK + 1, CURSOR),
            np.empty(BLOCK + 1, ENTRY),
            np.empty(MAX_ORDER * runs * BLOCK, np.int64),
            np.empty(2 * runs, CURSOR),
            np.empty(BLOCK, np.int64),
            np.empty(BLOCK, _CONTEXT),
            np.full(2 * BLOCK, -1, np.int64),
        )
        self._cache = WordCache(runs)
        self._header = np.array([(*map(address, self._buffers), self._cache.address, 0)], _DESK)
        self.address = address(self._header)


# By how many runs they have room for.
_spare_desks: dict[int, list[Desk]] = {}


def _fill_estimator(plan: Record, manifest: Manifest, smoothing: Smoothing, vocabulary: int) -> None:
    order, kind = manifest.settings.order, smoothing.kind
    plan["base"], plan["unseen_carry"] = 1 / vocabulary, kind != Kind.MLE
    if kind == Kind.KNESER_NEY:
        for level, taken in enumerate(kneser_ney_discounts(manifest)):
            plan["discounts"][level, 1:] = taken.one, taken.two, *[taken.more] * (TOP_COUNT - 2)
    elif kind == Kind.KATZ:
        seen = manifest.tallies[:, RAW_TALLY]
        plan["discounts"][:order, 1:] = list(map(katz_discounts, seen.tolist()))
        plan["unigram_discount"] = seen[0] @ plan["discounts"][0].take(range(seen.shape[1]), mode="clip")
    elif kind == Kind.INTERPOLATE:
        *weights, uniform = smoothing.numbers
        plan["base"] *= uniform
        plan["weights"][:order], plan["weights_from"][:order] = weights[::-1], np.cumsum(weights)[::-1]
    elif kind == Kind.ADD_K:
        plan["number"] = smoothing.numbers[0] * vocabulary
    elif kind == Kind.STUPID_BACKOFF:
        # An unknown word scores as if it had been seen once, one more step down.
        plan["number"] = plan["unseen_carry"] = smoothing.numbers[0]
        plan["base"] = 1 / manifest.tokens


class Plan:
    """Use it only inside a transaction on its commit."""

    def __init__(
        self, counts: Counts, smoothing: Smoothing, vocabulary_size: int | None = None, weigher: int = 0
    ) -> None:
        """With `vocabulary_size`, <unk> stands for as many words as bring V up to that. Katz needs `katz.weigher()`."""
        manifest, self.runs, self.kind = counts.manifest, counts.runs, smoothing.kind
        self.order, padded = (
            manifest.settings.order,
            manifest.vocabulary if vocabulary_size is None else vocabulary_size,
        )
        if padded < manifest.vocabulary:
            raise UsageError(f"the model's vocabulary is already {manifest.vocabulary:,}; pad to that size or more")
        is_katz = self.kind == Kind.KATZ
        assert weigher or not is_katz
        slots = 1 << min(manifest.tokens.bit_length(), _MOST_MEMO_BITS) if is_katz else 0
        self._memo, self._record = np.zeros(2 * slots, np.int64), np.zeros(1, _PLAN)
        self.address, plan = address(self._record), self._record[0]
        plan["order"], plan["kind"], plan["vocabulary"] = self.order, self.kind, manifest.vocabulary
        plan["runs"], plan["run_count"], plan["memo"] = address(self.runs), len(self.runs), address(self._memo)
        plan["memo_slots"], plan["weigher"], plan["stamp"] = slots, weigher, next(_stamps)
        # Katz gives all unknown words together their Good-Turing share, however many they are.
        _fill_estimator(plan, manifest, smoothing, manifest.vocabulary if is_katz else padded)
        stands_for = padded - manifest.vocabulary + 1
        plan["starts"], plan["portions"] = (
            (plan["base"], plan["base"] * (1 if is_katz else stands_for)),
            (1, 1 / stands_for),
        )
        self.desk_runs = 1 << (len(self.runs) - 1).bit_length()
        self.spare_desks = _spare_desks.setdefault(self.desk_runs, [])

    def borrow_desk(self) -> Desk:
        """Append it to `spare_desks` afterwards."""
        try:
            return self.spare_desks.pop()
        except IndexError:
            return Desk(self.desk_runs)
