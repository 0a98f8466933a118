"""What estimators are told of a token in one context."""

from streamlm.arrays import Array, Record, fields, record
from streamlm.native import inline
from streamlm.trie.node import totals_at

# The n-gram's counts, and Kneser-Ney's two factors for the context. This is all that the default estimator reads.
EVIDENCE = record(fields("i8", "raw adjusted"), fields("f8", "scale carry"))
# What the others need of a context. The last two hold only if the first is above 0.
TOTALS = record(fields("i8", "raw_total raw_dropped followers"))


@inline
def clear_factors(evidence: Record) -> None:
    """Those of a context that was never seen, which change nothing."""
    evidence.scale, evidence.carry = 0.0, 1.0


@inline
def read_factors(end_address: int, shape: int, discounts: Array, evidence: Record) -> None:
    """Of the node that ends at an address. `discounts` are its level's."""
    _, total, ones, twos, more, _, dropped = totals_at(end_address, shape)
    if total:
        evidence.scale = scale = 1 / total
        evidence.carry = (discounts[1] * ones + discounts[2] * twos + discounts[3] * more + dropped) * scale
    else:
        clear_factors(evidence)


@inline
def read_raw_totals(end_address: int, shape: int, totals: Record) -> None:
    total, _, ones, twos, more, dropped, _ = totals_at(end_address, shape)
    totals.raw_total, totals.raw_dropped, totals.followers = total, dropped, ones + twos + more
