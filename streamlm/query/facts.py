"""What estimators are told of a token in one context."""

from streamlm.arrays import Array, Record, fields, record
from streamlm.native import inline
from streamlm.trie.node import totals_at

# The n-gram's counts, and then the context's figures. Those after `raw_total` hold only if it is above 0. In place of
# the adjusted totals come Kneser-Ney's two factors, so that a frequent context's are worked out once.
EVIDENCE = record(
    fields("i8", "raw adjusted"),
    fields("f8", "scale carry"),
    fields("i8", "raw_total raw_dropped"),
    fields("i4", "ones twos more"),
)


@inline
def mark_unseen(evidence: Record) -> None:
    evidence.scale, evidence.carry, evidence.raw_total = 0.0, 1.0, 0


@inline
def read_context(end_address: int, shape: int, discounts: Array, evidence: Record) -> None:
    """Fill in the figures of the node that ends at an address. `discounts` are its level's."""
    raw_total, adjusted_total, ones, twos, more, raw_dropped, adjusted_dropped = totals_at(end_address, shape)
    if raw_total == 0:
        mark_unseen(evidence)
        return
    left_over = discounts[1] * ones + discounts[2] * twos + discounts[3] * more + adjusted_dropped
    evidence.scale = scale = 1 / adjusted_total
    evidence.carry, evidence.raw_total, evidence.raw_dropped = left_over * scale, raw_total, raw_dropped
    evidence.ones, evidence.twos, evidence.more = ones, twos, more
