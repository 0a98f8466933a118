"""When to merge runs, and how to share a merge among the cores."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from streamlm.arrays import Array, keep_freed_memory
from streamlm.store.manifest import Manifest, Run
from streamlm.threads import in_parallel
from streamlm.trie.merge import ALL_WORDS, Merge
from streamlm.trie.node import NO_WORD
from streamlm.trie.walk import word_ranges

# Each run slows every question, so a run is left alone only while it is this many times all the newer ones together.
_RATIO = 16
_JOINING_RATIO = 4
_SMALLEST_BYTES = 64 << 10
# A bulk load lets runs of like size gather first, so that it rewrites each n-gram less often.
_BULK_RUNS = 12
STEP_BYTES = 4 << 20

# Calls a job while some runs can be read.
Guard = Callable[[Callable[[], Any]], Any]


def free_runs(manifest: Manifest) -> Sequence[Run]:
    """The newest runs, back to the last that a merge has claimed."""
    claimed = {*draft.inputs for draft in manifest.drafts}
    start = max((position + 1 for position, run in enumerate(manifest.runs) if run.id in claimed), default=0)
    return manifest.runs[start:]


def due(runs: Sequence[Run], *, bulk: bool = False) -> Sequence[Run]:
    """The newest runs, if they should now become one."""
    if bulk:
        group = runs[-_BULK_RUNS:]
        alike = len(group) == _BULK_RUNS and 3 * max(run.size for run in group) <= sum(run.size for run in group)
        return group if alike else ()
    newer, start = 0, len(runs)
    for position in reversed(range(len(runs))):
        # A far larger run waits for a merge of its own, so that few runs stand beside it while that lasts.
        ratio = _RATIO if start == len(runs) else _JOINING_RATIO
        if newer and runs[position].size < max(ratio * newer, _SMALLEST_BYTES):
            start = position
        newer += runs[position].size
    return runs[start:]


def substitute(manifest: Manifest, inputs: Sequence[int], merged: Run) -> Manifest:
    runs = tuple(merged if run.id == inputs[0] else run for run in manifest.runs if run.id not in inputs[1:])
    return replace(manifest, runs=runs, retired=(*inputs, *manifest.retired))


def on_all_cores(make: Callable[[range], Merge], input_bytes: int, size: int) -> Iterator[Array]:
    """A merge in parts of about `size` at most. `make` gives the merge of some words."""

    def begin(words: range) -> tuple[Merge, Array]:
        merge = make(words)
        return merge, merge.advance(size)

    keep_freed_memory()
    shares = word_ranges(2 * input_bytes // size)  # half a part each, so that most end within one
    rest = make(ALL_WORDS[NO_WORD:] if shares else ALL_WORDS)
    # Only a share's first part is made ahead of its turn, however large one word's subtree is.
    for merge, content in in_parallel(begin, shares):
        yield content
        yield from merge.parts(size)
        rest.follow(merge)
    yield from rest.parts(size)


class GuardedMerge(Merge):
    def __init__(self, guard: Guard, runs: Array, order: int, **options: Any) -> None:
        self._guard = guard
        guard(functools.partial(super().__init__, runs, order, **options))

    def advance(self, size: int) -> Array:
        content: Array = self._guard(functools.partial(super().advance, size))
        return content
