"""Judge a trace by its shape: how many times each event is in it, in whatever order.

A trace is explained as a known shape with some events' counts changed. Its surprise, in log10, is that of the cheapest
explanation: how rare that shape is, plus for each changed event how rarely a new shape has changed that event, and how
rarely traces have it at all, or lack it. So a retry loop may run once more, but a step that never varied may not.
"""

from collections import Counter
from collections.abc import Iterable

import msgspec
import numpy as np

from streamlm.arrays import Array

Shape = tuple[tuple[bytes, int], ...]

# Bounds on the cost of a search and on the stored size. Past one, the rarer half of the shapes is dropped.
_MOST_ENTRIES, _MOST_EVENTS = 1 << 15, 1 << 12
_NEVER_CHANGED = 0.5  # the Krichevsky-Trofimov count for what has not happened yet
_ENTRY = np.dtype([("shape", "<i4"), ("event", "<i4"), ("count", "<i4")])


def shape_of(events: Iterable[bytes]) -> Shape:
    return tuple(sorted(Counter(events).items()))


class StoredShapes(msgspec.Struct):
    events: list[bytes] = []
    changes: bytes = b""  # for each event, how many new shapes differed in it from their explanation
    traces: bytes = b""  # for each shape, how many had it
    entries: bytes = b""


class Shapes:
    def __init__(self, stored: StoredShapes) -> None:
        self._events = {event: number for number, event in enumerate(stored.events)}
        self._changes: Array = np.frombuffer(stored.changes, "<i8").copy()
        self._traces: Array = np.frombuffer(stored.traces, "<i8").copy()
        self._entries: Array = np.frombuffer(stored.entries, _ENTRY)
        self._index_shapes()

    def _index_shapes(self) -> None:
        names, shapes = list(self._events), [list[tuple[bytes, int]]() for _ in self._traces]
        for shape, event, count in self._entries.tolist():
            shapes[shape].append((names[event], count))
        self._shapes: list[Shape] = list(map(tuple, shapes))
        self._numbers = {shape: number for number, shape in enumerate(self._shapes)}

    def stored(self) -> StoredShapes:
        return StoredShapes(
            list(self._events), self._changes.tobytes(), self._traces.tobytes(), self._entries.tobytes()
        )

    def explain(self, shape: Shape) -> tuple[float, Shape]:
        """A shape's surprise, and the known shape that explains it best."""
        if not self._shapes:
            return 0.0, shape
        owners, events, traces = self._entries["shape"], self._entries["event"], self._traces.sum()
        counts = np.zeros(len(self._events) + 1, np.int32)  # the last stands for every unknown event
        numbers = [self._events.get(event, -1) for event, _ in shape]
        counts[numbers] = [count for _, count in shape]
        having = np.bincount(events, self._traces[owners], len(counts))
        alike = np.where(counts > 0, having, traces - having)
        cost = -np.log10((np.append(self._changes, 0) + _NEVER_CHANGED) * (alike + 1) / (traces + 1.0) ** 2)
        # Start as if each known shape had none of these events, then put that right entry by entry.
        here = counts[events]
        corrections = cost[events] * ((here == 0).astype(np.int8) - (here == self._entries["count"]))
        totals = np.log10(traces / self._traces) + cost[numbers].sum() + np.bincount(owners, corrections)
        best = int(totals.argmin())
        return max(float(totals[best]), 0.0), self._shapes[best]

    def learn(self, shape: Shape) -> None:
        if shape in self._numbers:
            self._traces[self._numbers[shape]] += 1
            return
        if len(shape) > _MOST_EVENTS // 2:
            return
        if len(self._entries) + len(shape) > _MOST_ENTRIES or len(self._events) + len(shape) > _MOST_EVENTS:
            self._drop_rarer_half()
        changed = {event for event, _ in set(shape) ^ set(self.explain(shape)[1])}
        number = len(self._shapes)
        entries = [(number, self._events.setdefault(event, len(self._events)), count) for event, count in shape]
        self._entries = np.append(self._entries, np.array(entries, _ENTRY))
        self._changes = np.append(self._changes, np.zeros(len(self._events) - len(self._changes), np.int64))
        self._changes[[self._events[event] for event in changed]] += 1
        self._traces = np.append(self._traces, 1)
        self._shapes.append(shape)
        self._numbers[shape] = number

    def _drop_rarer_half(self) -> None:
        """Among equally rare shapes the older go first. Events that only they had go with them."""
        is_kept = np.zeros(len(self._traces), bool)
        is_kept[np.argsort(self._traces, kind="stable")[(len(is_kept) + 1) // 2 :]] = True
        entries, names = self._entries[is_kept[self._entries["shape"]]], list(self._events)
        entries["shape"] = (np.cumsum(is_kept) - 1)[entries["shape"]]
        events, entries["event"] = np.unique(entries["event"], return_inverse=True)
        self._events = {names[event]: number for number, event in enumerate(events.tolist())}
        self._changes, self._traces, self._entries = self._changes[events], self._traces[is_kept], entries
        self._index_shapes()
