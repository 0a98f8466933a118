"""Estimators' names, and the parameters that they take from a model's counts of counts."""

import enum
import math

import msgspec

from streamlm.errors import UsageError
from streamlm.layout import ADJUSTED_TALLY
from streamlm.results import Discounts
from streamlm.store.manifest import Manifest

DEFAULT_SMOOTHING = "kneser-ney"
FORMS = "kneser-ney, witten-bell, katz, interpolate[:W,W,...], laplace, add-k:K, stupid-backoff[:A] or mle"
KATZ_LIMIT = 5  # larger counts are taken at their word
_FALLBACK = Discounts(0.5, 1.0, 1.5, fallback=True)  # KenLM's
_UNIFORM_WEIGHT = 0.05
_NEARLY_ZERO = 1e-9


class Kind(enum.IntEnum):
    KNESER_NEY, WITTEN_BELL, KATZ, INTERPOLATE, ADD_K, STUPID_BACKOFF, MLE = range(7)


class Smoothing(msgspec.Struct, frozen=True):
    kind: Kind
    numbers: tuple[float, ...] = ()


_PLAIN = {"kneser-ney": Kind.KNESER_NEY, "witten-bell": Kind.WITTEN_BELL, "katz": Kind.KATZ, "mle": Kind.MLE}


def _weights(numbers: tuple[float, ...], order: int) -> tuple[float, ...]:
    """One for each order, highest first, and then the uniform distribution's."""
    if not numbers:
        return (*[(1 - _UNIFORM_WEIGHT) / order] * order, _UNIFORM_WEIGHT)
    if len(numbers) not in (order, order + 1):
        raise ValueError(f"order {order} takes {order} weights, highest order first, or {order + 1} with the uniform")
    if abs(sum(numbers) - 1) > 1e-6:
        raise ValueError(f"the weights sum to {sum(numbers):g} and must sum to 1")
    return (*(weight / sum(numbers) for weight in numbers), 0.0)[: order + 1]


def _parse(text: str, order: int) -> Smoothing:
    name, colon, rest = text.lower().partition(":")
    name = name.strip().replace("_", "-")
    try:
        numbers = tuple(map(float, rest.split(","))) if colon else ()
    except ValueError:
        raise ValueError("numbers must follow the colon, with commas between them") from None
    if not all(0 <= number <= 1e9 for number in numbers):
        raise ValueError("its numbers cannot be negative, or above 1e9")
    match name, numbers:
        case _, () if name in _PLAIN:
            return Smoothing(_PLAIN[name])
        case "interpolate", _:
            return Smoothing(Kind.INTERPOLATE, _weights(numbers, order))
        case "laplace", ():
            return Smoothing(Kind.ADD_K, (1.0,))
        case "add-k", (k,):
            return Smoothing(Kind.ADD_K, numbers) if k else Smoothing(Kind.MLE)
        case "stupid-backoff", () | (_,):
            if numbers and not 0 < numbers[0] <= 1:
                raise ValueError("its factor must be above 0 and at most 1")
            return Smoothing(Kind.STUPID_BACKOFF, numbers or (0.4,))
    raise ValueError("there is no such estimator")


def parse(text: str, order: int) -> Smoothing:
    try:
        return _parse(str(text), order)
    except ValueError as error:
        raise UsageError(f"cannot smooth with {text!r}: {error}; use {FORMS}") from None


def _discounts(seen: list[int]) -> Discounts:
    """Chen and Goodman (1998), equation 26. `seen[c]` is the number of n-grams with adjusted count c."""
    if not all(seen[1:4]):
        return _FALLBACK
    y = seen[1] / (seen[1] + 2 * seen[2])
    one, two, more = (count - (count + 1) * y * seen[count + 1] / seen[count] for count in (1, 2, 3))
    # A discount of zero could leave a context nothing for the words that it has not seen.
    return Discounts(one, two, more, fallback=False) if min(two, more) > _NEARLY_ZERO else _FALLBACK


def kneser_ney_discounts(manifest: Manifest) -> list[Discounts]:
    return [_discounts(seen) for seen in manifest.tallies[:, ADJUSTED_TALLY].tolist()]


def katz_discounts(seen: list[int]) -> list[float]:
    """What Good-Turing takes from raw counts of 1 to KATZ_LIMIT, and then from any larger one (Katz 1987).

    If the counts of counts give no valid discounts up to that limit, lower limits are tried, and last a flat half.
    """
    for limit in range(KATZ_LIMIT, 1, -1):
        if not all(seen[1 : limit + 2]) or math.isclose(spared := (limit + 1) * seen[limit + 1] / seen[1], 1):
            continue
        taken = [(count - (count + 1) * seen[count + 1] / seen[count]) / (1 - spared) for count in range(1, limit + 1)]
        if all(_NEARLY_ZERO < discount < count - _NEARLY_ZERO for count, discount in enumerate(taken, 1)):
            return taken + [0.0] * (KATZ_LIMIT + 1 - limit)
    return [0.5] * (KATZ_LIMIT + 1)
