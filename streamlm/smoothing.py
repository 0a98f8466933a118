"""Estimators' names, and the parameters that they take from a model's counts of counts."""

from streamlm.layout import ADJUSTED_TALLY
from streamlm.results import Discounts
from streamlm.store.manifest import Manifest

DEFAULT_SMOOTHING = "kneser-ney"
_FALLBACK = Discounts(0.5, 1.0, 1.5, fallback=True)  # KenLM's


def _discounts(seen: list[int]) -> Discounts:
    """Chen and Goodman (1998), equation 26. `seen[c]` is the number of n-grams with adjusted count c."""
    if not all(seen[1:4]):
        return _FALLBACK
    y = seen[1] / (seen[1] + 2 * seen[2])
    one, two, more = (count - (count + 1) * y * seen[count + 1] / seen[count] for count in (1, 2, 3))
    # A discount of zero could leave a context nothing for the words that it has not seen.
    return Discounts(one, two, more, fallback=False) if min(two, more) > 1e-9 else _FALLBACK


def kneser_ney_discounts(manifest: Manifest) -> list[Discounts]:
    return [_discounts(seen) for seen in manifest.tallies[:, ADJUSTED_TALLY].tolist()]
