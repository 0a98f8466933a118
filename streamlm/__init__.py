"""An n-gram language model that never stops learning."""

from streamlm.errors import DamagedError, EmptyModelError, Error, InputError, StoreError, UsageError
from streamlm.model import Model, Snapshot, open
from streamlm.results import Discounts, Evaluation, Learnt, LineScore, Stats
from streamlm.sources import Reader

__all__ = [
    "DamagedError",
    "Discounts",
    "EmptyModelError",
    "Error",
    "Evaluation",
    "InputError",
    "Learnt",
    "LineScore",
    "Model",
    "Reader",
    "Snapshot",
    "Stats",
    "StoreError",
    "UsageError",
    "open",
]
