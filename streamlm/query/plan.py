"""A plan is one estimator on one commit, as query kernels read it."""

import itertools
from typing import Protocol

import numpy as np

from streamlm.arrays import Array, Record, address, aligned_zeros, fields, record
from streamlm.errors import UsageError
from streamlm.layout import RAW_TALLY
from streamlm.limits import MAX_ORDER
from streamlm.smoothing import KATZ_LIMIT, Kind, Smoothing, katz_discounts, kneser_ney_discounts
from streamlm.store.manifest import Manifest

TOP_COUNT = KATZ_LIMIT + 1  # counts from here up share a discount
MEMO_ROW_BYTES = 64  # one cache line
_MOST_MEMO_BITS = 18
PLAN = record(
    fields("i8", "stamp order runs run_count kind vocabulary memo memo_rows weigher"),
    fields("f8", "base"),  # every word's probability before the unigrams have their say
    fields("f8", "unseen_carry"),  # what a context that was never seen does to the probability
    # <unk> may stand for many words: the probability that it starts from, and its share of the result.
    fields("f8", "unknown_base unknown_portion"),
    fields("f8", "number"),  # k times V, or stupid back-off's factor
    fields("f8", "unigram_discount"),  # all that Katz takes from the unigrams
    [("discounts", "f8", (MAX_ORDER, TOP_COUNT + 1))],  # by level and count
    [("weights", "f8", (MAX_ORDER,)), ("weights_from", "f8", (MAX_ORDER,))],  # a level's, and with all above it
)
_stamps = itertools.count(1)


class Counts(Protocol):
    """A commit, or one that is being prepared."""

    manifest: Manifest
    runs: Array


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
        rows = 1 << min((manifest.tokens // 4).bit_length(), _MOST_MEMO_BITS) if is_katz else 0
        self._memo, self._record = aligned_zeros(rows * MEMO_ROW_BYTES, np.uint8, MEMO_ROW_BYTES), np.zeros(1, PLAN)
        self.address, plan = address(self._record), self._record[0]
        plan["order"], plan["kind"], plan["vocabulary"] = self.order, self.kind, manifest.vocabulary
        plan["runs"], plan["run_count"], plan["memo"] = address(self.runs), len(self.runs), address(self._memo)
        plan["memo_rows"], plan["weigher"], plan["stamp"] = rows, weigher, next(_stamps)
        # Katz gives all unknown words together their Good-Turing share, however many they are.
        _fill_estimator(plan, manifest, smoothing, manifest.vocabulary if is_katz else padded)
        stands_for = padded - manifest.vocabulary + 1
        plan["unknown_base"], plan["unknown_portion"] = plan["base"] * (1 if is_katz else stands_for), 1 / stands_for
        self.desk_runs = 1 << (len(self.runs) - 1).bit_length()
