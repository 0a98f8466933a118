"""What is remembered of a stream beside its counts: how surprising it usually is, and what was lately reported."""

import time

import msgspec
import numpy as np

from streamlm.arrays import Array
from streamlm.watch.results import Verdict

_FEWEST_SCORES = 10
_MOST_BURSTS = 256
_BURST_SECONDS = 600
_REMIND_FACTOR = 100


class Recent(msgspec.Struct):
    """The latest scores."""

    packed: bytes = b""

    def __len__(self) -> int:
        return len(self.packed) // 4

    def add(self, scores: Array, *, keep: int) -> None:
        self.packed = (self.packed + scores.astype("<f4").tobytes())[-4 * keep :]

    def quantile(self, share: float) -> float:
        """0 while there are too few to tell."""
        if len(self) < _FEWEST_SCORES:
            return 0.0
        rank = int(share * len(self))
        return float(np.partition(np.frombuffer(self.packed, "<f4"), rank)[rank])


class _Burst(msgspec.Struct, array_like=True):
    size: int
    place: int  # of its latest member in the stream
    time: float


class Bursts(msgspec.Struct):
    """Alerts of one kind that come close together."""

    by_kind: dict[int, _Burst] = {}  # the least recent first

    def note(self, verdict: Verdict, kind: int, place: int, *, gap: int, allowed: int) -> None:
        """Mark an anomaly. Past the first `allowed` of a burst, all are muted but the 100th, the 10,000th and so on."""
        burst, now = self.by_kind.pop(kind, None), time.time()
        goes_on = burst is not None and place - burst.place <= gap and now - burst.time <= _BURST_SECONDS
        size = burst.size + 1 if burst and goes_on else 1
        self.by_kind[kind] = _Burst(size, place, now)
        if len(self.by_kind) > _MOST_BURSTS:
            del self.by_kind[next(iter(self.by_kind))]
        verdict.anomaly, verdict.repeats = True, size - 1
        verdict.muted = size > allowed and size not in (_REMIND_FACTOR**power for power in range(1, 6))
