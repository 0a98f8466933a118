"""An n-gram language model that never stops learning."""

from streamlm.errors import DamagedError, EmptyModelError, Error, InputError, StoreError, UsageError
from streamlm.model import Model, Snapshot, open
from streamlm.results import (
    Discounts,
    Evaluation,
    Learnt,
    LineScore,
    NgramCount,
    Prediction,
    Ranked,
    Stats,
    TokenScore,
    Tuned,
    WordCount,
)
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
    "NgramCount",
    "Prediction",
    "Ranked",
    "Reader",
    "Snapshot",
    "Stats",
    "StoreError",
    "TokenScore",
    "Tuned",
    "UsageError",
    "WordCount",
    "open",
]
