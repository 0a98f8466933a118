"""An n-gram language model that never stops learning."""

from streamlm.errors import ClusterError, DamagedError, EmptyModelError, Error, InputError, StoreError, UsageError
from streamlm.model import Model, Snapshot, open
from streamlm.progress import Pace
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
from streamlm.sources import Block, Reader
from streamlm.watch.results import LineVerdict, TraceVerdict

__all__ = [
    "Block",
    "ClusterError",
    "DamagedError",
    "Discounts",
    "EmptyModelError",
    "Error",
    "Evaluation",
    "InputError",
    "Learnt",
    "LineScore",
    "LineVerdict",
    "Model",
    "NgramCount",
    "Pace",
    "Prediction",
    "Ranked",
    "Reader",
    "Snapshot",
    "Stats",
    "StoreError",
    "TokenScore",
    "TraceVerdict",
    "Tuned",
    "UsageError",
    "WordCount",
    "open",
]
