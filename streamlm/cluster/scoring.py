"""Questions on a cluster. Each worker opens the model at the client's path, and holds the client's commit."""

import contextlib
import functools
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

from streamlm.cluster import Scheduler, inputs, leases
from streamlm.cluster.connection import Cluster, connected
from streamlm.cluster.dispatch import Dispatch, task_bytes_for
from streamlm.cluster.spans import Spans
from streamlm.errors import ClusterError, StoreError, cause_of
from streamlm.sources import Block, Reader
from streamlm.store.manifest import Manifest
from streamlm.store.store import Store
from streamlm.store.view import View

_TASK_BYTES = 16 << 20
_SNAPSHOT = "snapshot"
_COPY = "give the client and every worker a backup of the model, at one path"


class Frozen(Protocol):
    _store: Store
    _read: Callable[..., Any]

    def close(self) -> None: ...


# Takes a snapshot of the model in a folder.
Opener = Callable[[Path], Frozen]
# Answers for a block from a snapshot.
Question = Callable[[Any, Block], Any]


def _counts_of(view: View) -> Manifest:
    """What is alike in commits and copies that hold the same counts, however their runs are merged."""
    held = view.manifest
    figures = held.lines, held.tokens, held.words, held.packed_tallies, held.pruned, held.dropped
    return Manifest(held.settings, held.closed_vocabulary, *figures)


def _held(opener: Opener, folder: Path, counts: Manifest, lease: str) -> Frozen | None:
    """On a worker, a snapshot that has these counts, if it has one or can take one."""
    frozen: Frozen | None = leases.find(lease, _SNAPSHOT)
    if frozen is None or frozen._read(_counts_of) != counts:
        try:
            frozen = opener(folder)
        except StoreError as error:
            cause = cause_of(error)
            raise ClusterError(f"a worker on {socket.gethostname()} cannot open the model: {cause}; {_COPY}") from None
        leases.keep(lease, _SNAPSHOT, frozen)
    return frozen if frozen._read(_counts_of) == counts else None


def _holds(*model: Any) -> bool:
    return _held(*model) is not None


def _answer(model: tuple[Opener, Path, Manifest, str], question: Question, spans: Spans) -> list[Any]:
    if (frozen := _held(*model)) is None:
        raise ClusterError(f"a worker joined after the model had changed; run again, or {_COPY}")
    return [question(frozen, block) for block in spans]


def _shared(cluster: Cluster, opener: Opener, live: Any) -> tuple[Opener, Path, Manifest, str]:
    """Have every worker hold the newest commit of a model, or that of a snapshot."""
    store: Store = live._store
    # A reader has no need of the writers' turn, and may have no right to it, unless a commit comes in between.
    for pause in (contextlib.nullcontext, store.turn):
        with pause():
            model = opener, store.folder.resolve(), live._read(_counts_of), cluster.lease
            answers = cluster.on_every_worker(functools.partial(_holds, *model))
        if all(answers.values()):
            return model
    worker = min(worker for worker, holds in answers.items() if not holds)
    raise ClusterError(f"the worker at {worker} finds other counts in {model[1]} than the client has; {_COPY}")


def answers(
    live: Any, opener: Opener, question: Question, reader: Reader, scheduler: Scheduler, *, in_order: bool
) -> Iterator[Any]:
    """One for each block."""
    reader.refuse_counts()
    files = inputs.files_of(reader)
    with connected(scheduler) as cluster:
        job = functools.partial(_answer, _shared(cluster, opener, live), question)
        dispatch = Dispatch(cluster, reader, job, task_bytes_for(cluster, files, _TASK_BYTES))
        with contextlib.closing(dispatch.results(inputs.whole(reader, files), in_order=in_order)) as results:
            yield from (*result.value for result in results)
