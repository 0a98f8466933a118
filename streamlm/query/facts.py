"""What estimators are told of a block's tokens in their contexts of one length."""

from streamlm.arrays import Array, Record, fields, record
from streamlm.native import inline, item
from streamlm.trie.node import totals_at
from streamlm.trie.search import BLOCK

STRIDE = 8  # positions that are cleared or estimated together
assert BLOCK % STRIDE == 0
# By position: the n-gram's raw count and what Kneser-Ney keeps of its adjusted one, and that estimator's two factors
# for the context. Each has a row of its own, so that neighbours are worked on by one instruction.
EVIDENCE = record([("raw", "i8", (BLOCK,)), *((name, "f8", (BLOCK,)) for name in ("kept", "scale", "carry"))])
# What the other estimators need of a context. The last two hold only if the first is above 0.
TOTALS = record(fields("i8", "raw_total raw_dropped followers"))
# The factors of a context that was never seen, which change nothing. Every number in a row is finite, so a stale
# `kept` or `scale` does no harm where the other is 0.
UNSEEN = 0.0, 1.0


@inline
def _discount(adjusted: int, discounts: Array) -> float:
    """Here and below, `discounts` are the level's."""
    return item(discounts, min(adjusted, 3))  # type: ignore[no-any-return]


@inline
def kept_of(adjusted: int, discounts: Array) -> float:
    return adjusted - _discount(adjusted, discounts)


@inline
def _factors(total: int, taken: float) -> tuple[float, float]:
    scale = 1 / total
    return scale, taken * scale


@inline
def lone_factors(adjusted: int, discounts: Array) -> tuple[float, float]:
    """Those of a context whose one follower has this count."""
    return _factors(adjusted, _discount(adjusted, discounts))


@inline
def read_factors(end_address: int, shape: int, discounts: Array) -> tuple[float, float]:
    """Those of the node that ends at an address."""
    _, total, ones, twos, more, _, dropped = totals_at(end_address, shape)
    taken = discounts[1] * ones + discounts[2] * twos + discounts[3] * more + dropped
    return _factors(total, taken) if total else UNSEEN


@inline
def read_raw_totals(end_address: int, shape: int, totals: Record) -> None:
    total, _, ones, twos, more, dropped, _ = totals_at(end_address, shape)
    totals.raw_total, totals.raw_dropped, totals.followers = total, dropped, ones + twos + more
