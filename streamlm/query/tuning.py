"""Fit estimators' parameters to held-out text."""

import math
from collections.abc import Callable

import numpy as np

from streamlm.arrays import Array

_EM_ROUNDS = 500
_WEIGHT_UNITS = 10_000
_LOG_K_RANGE = (-9.0, 2.0)
_TINY = 1e-200  # in place of 0 / 0, where k makes no difference


def fit_weights(order: int, probabilities: Callable[[str], Array]) -> str:
    """Expectation-maximisation. `probabilities(smoothing)` gives each token's, and one weight of 1 isolates a part."""
    alone = (",".join("01"[part == chosen] for part in range(order + 1)) for chosen in range(order + 1))
    parts = np.array([probabilities(f"interpolate:{weights}") for weights in alone])
    weights = np.full(order + 1, 1 / (order + 1))
    for _ in range(_EM_ROUNDS):
        previous, weights = weights, weights * (parts @ (1 / (weights @ parts))) / parts.shape[1]
        if np.abs(weights - previous).max() < 0.1 / _WEIGHT_UNITS:
            break
    # Short enough to paste, summing to exactly 1, and never leaving an unknown word without a chance.
    units = np.maximum(np.round(weights * _WEIGHT_UNITS), 1)
    units[units.argmax()] += _WEIGHT_UNITS - units.sum()
    return "interpolate:" + ",".join(f"{unit / _WEIGHT_UNITS:g}" for unit in units)


def _for_any_k(probabilities: Callable[[str], Array]) -> Callable[[float], Array]:
    """A token's probability is a ratio of two linear functions of k, so three scorings give it for every k between."""
    low, middle, high = (10.0**log_k for log_k in (_LOG_K_RANGE[0], sum(_LOG_K_RANGE) / 2, _LOG_K_RANGE[1]))
    at_low, at_middle, at_high = (probabilities(f"add-k:{k}") for k in (low, middle, high))
    to_low = np.abs(at_high - at_middle) / (high - middle) + _TINY
    to_high = np.abs(at_middle - at_low) / (middle - low)

    def at(k: float) -> Array:
        share = to_high / (to_high + to_low * ((high - k) / (k - low)))
        return np.asarray(at_low + share * (at_high - at_low))

    return at


def fit_k(probabilities: Callable[[str], Array]) -> str:
    """Golden-section search over the logarithm of k."""
    at = _for_any_k(probabilities)

    def loss(log_k: float) -> float:
        return -float(np.log(at(10**log_k)).sum())

    (low, high), ratio = _LOG_K_RANGE, (math.sqrt(5) - 1) / 2
    inner = low + ratio * (high - low)
    least = loss(inner)
    # The ends swap as it goes, which keeps `inner` nearer to `high`.
    while abs(high - low) > 0.02:
        other = low + high - inner
        if (value := loss(other)) < least:
            high, inner, least = inner, other, value
        else:
            low, high = high, other
    return f"add-k:{10**inner:.2g}"
