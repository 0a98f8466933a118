"""Judge a batch a window at a time, each against the model as it will be once the windows before it are learnt.

Those are kept as runs in memory, so a batch needs one commit however many windows it has.
"""

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from streamlm.exploring import Exploring
from streamlm.ingest.counting import Counter, as_run
from streamlm.store.view import View
from streamlm.trie.count import Batch
from streamlm.trie.loose import LooseRun, records
from streamlm.trie.merge import Merge
from streamlm.watch.evidence import as_text, lines_learnt

# A window is a small share of the model, so little is lost by not learning its first line before its last is judged.
_WINDOW_SHARE, _LARGEST_WINDOW = 16, 1 << 14
_MOST_RUNS = 8


class Judge[Verdict](Protocol):
    def judge(
        self, model: Exploring, names: Sequence[str], sequences: Sequence[bytes]
    ) -> tuple[int, dict[int, Verdict]]:
        """How many of the sequences it has judged, at least one, and the verdicts to report, by index."""


class _Rehearsal(Exploring):
    def __init__(self, snapshot: Exploring) -> None:
        self._store, self._settings, self._tokenizer = snapshot._store, snapshot._settings, snapshot._tokenizer
        self._snapshot = snapshot
        self._view: View = snapshot._read(lambda view: view)
        self._stored_runs = self._view.runs
        self._runs: list[LooseRun] = []

    def _one_commit(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext(self)

    def _read(self, job: Callable[..., Any], *arguments: Any) -> Any:
        return self._snapshot._read(lambda _: job(self._view, *arguments))

    def learn(self, batch: Batch) -> None:
        if not len(batch.words):
            return
        manifest, content = self._read(lambda view: as_run(batch, view.manifest, view.runs))
        self._runs.append(LooseRun(content))
        if len(self._runs) > _MOST_RUNS:
            merge = Merge(records(self._runs), self.order)
            self._runs = [LooseRun(merge.advance(2 * sum(run.size for run in self._runs)))]
        self._view = view = copy.copy(self._view)
        view.manifest, view.runs, view.derived = manifest, np.concatenate((self._stored_runs, records(self._runs))), {}


def review[Verdict](
    model: Exploring, count: Counter | None, judge: Judge[Verdict], names: Sequence[str], sequences: Sequence[bytes]
) -> dict[int, Verdict]:
    """The verdicts on tokenized sequences, by index. Without `count`, all are judged by the model as it stands."""
    verdicts: dict[int, Verdict] = {}
    with model._one_commit() as snapshot:
        rehearsal, start, size = _Rehearsal(snapshot), 0, _LARGEST_WINDOW
        while start < len(sequences):
            size = min(size, 1 + lines_learnt(rehearsal) // _WINDOW_SHARE if count else size, _LARGEST_WINDOW)
            judged, found = judge.judge(rehearsal, names[start : start + size], sequences[start : start + size])
            verdicts.update((start + index, verdict) for index, verdict in found.items())
            if count and start + judged < len(sequences):
                rehearsal.learn(count(as_text(sequences[start : start + judged])))
            # Where the judge stops short, scoring far ahead is wasted.
            start, size = start + judged, 2 * judged
    return verdicts
