"""An n-gram language model that never stops learning."""

# Lazy, so that a command can set itself up before any slow import.
lazy from streamlm.errors import ClusterError, DamagedError, EmptyModelError, Error, InputError, StoreError, UsageError
lazy from streamlm.model import Model, Snapshot, open
lazy from streamlm.progress import Pace
lazy from streamlm.results import (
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
lazy from streamlm.sources import Block, Reader
lazy from streamlm.watch.results import LineVerdict, TraceVerdict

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
