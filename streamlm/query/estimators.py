"""Turn a token's evidence into its probability."""

import numpy as np

from streamlm.arrays import Array, Record, Records, fields, record
from streamlm.limits import MAX_ORDER
from streamlm.native import inline
from streamlm.smoothing import kneser_ney_discounts
from streamlm.store.manifest import Manifest

ESTIMATOR = record(fields("f8", "uniform"), [("parameters", "f8", (MAX_ORDER, 4))])


def estimator_for(manifest: Manifest, smoothing: str) -> Array:
    estimator = np.zeros(1, ESTIMATOR)
    estimator["uniform"] = 1 / manifest.vocabulary
    for level, discounts in enumerate(kneser_ney_discounts(manifest)):
        estimator["parameters"][0, level, 1:] = discounts.one, discounts.two, discounts.more
    return estimator


@inline
def estimate(estimator: Record, evidence: Records, position: int, levels: int) -> tuple[float, int]:
    """A token's probability, and the length of the longest n-gram that matched."""
    probability, matched = estimator.uniform, 0
    for level in range(levels):
        facts, discounts = evidence[level, position], estimator.parameters[level]
        if facts.adjusted_total == 0:
            break
        left_over = discounts[1] * facts.ones + discounts[2] * facts.twos + discounts[3] * facts.more
        share = facts.adjusted - discounts[min(facts.adjusted, 3)]
        scale = 1 / facts.adjusted_total
        probability = share * scale + left_over * scale * probability
        matched += facts.raw > 0
    return probability, max(matched, 1)
