"""An n-gram language model that never stops learning."""

import importlib

# The names load on first use, so that a command can set itself up before any slow import, even that of `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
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
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for home in "errors", "progress", "results", "watch.results", "sources", "model":
                if name in (names := vars(importlib.import_module(f"streamlm.{home}"))):
                    return globals().setdefault(name, names[name])
        raise AttributeError(f"module 'streamlm' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list({*globals(), *__all__})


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
