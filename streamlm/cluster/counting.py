"""`ingest` on a cluster: a task counts its text in batches and sums them, and the client commits each sum."""

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Iterator

import numpy as np

from streamlm.cluster import Scheduler, inputs
from streamlm.cluster.connection import Cluster, connected
from streamlm.cluster.dispatch import Dispatch, task_bytes_for
from streamlm.cluster.positions import Positions, waves
from streamlm.cluster.spans import Spans
from streamlm.errors import UsageError
from streamlm.ingest.bulk import tokenized
from streamlm.ingest.closing import batch_of_words, listing_of
from streamlm.ingest.counting import batch_share, gathered
from streamlm.ingest.parts import Part, part_of, summed
from streamlm.ingest.staging import staged
from streamlm.ingest.writer import Writer
from streamlm.query.listing import vocabulary
from streamlm.results import Learnt
from streamlm.settings import Settings
from streamlm.sources import Reader
from streamlm.sources.ledger import Move, OvertakenError, values_for
from streamlm.store.manifest import Manifest
from streamlm.store.store import Store
from streamlm.store.view import View
from streamlm.text.tokenizers import Tokenizer
from streamlm.trie.count import Vocabulary, count_batch
from streamlm.trie.join import identified

# A task takes no more text once its sum is this large.
_PART_BYTES = 192 << 20
# The most text for a task, times the order. The sum of so much prose stays under that size.
_TASK_BYTES_BY_ORDER = 160 << 20


def _closed_vocabulary(view: View) -> bytes | None:
    if view.manifest.closed_vocabulary is None:
        return None
    words, _ = vocabulary(view, None, 0, sys.maxsize)
    return listing_of(words)


def _test_for(listing: bytes, settings: Settings) -> Vocabulary:
    read = part_of(batch_of_words(listing, settings.order), settings).reader()
    return lambda text, words: read(lambda counts: identified(text, words, counts.runs))["known"]


def _count(settings: Settings, listing: bytes | None, most_bytes: int, spans: Spans) -> Part:
    tokenizer, order = Tokenizer(settings), settings.order
    is_known = None if listing is None else _test_for(listing, settings)
    total = Part(Manifest(settings), np.empty(0, np.uint8))
    for texts in gathered((tokenized(block, tokenizer) for block in spans), lambda text: batch_share(text, order)):
        total = summed(total, part_of(count_batch(b"".join(texts), order, None, is_known), settings))
        spans.is_full |= len(total.content) >= most_bytes
    return total


def _commit(store: Store, writer: Writer, part: Part | None, moves: list[Move]) -> Learnt:
    def values() -> list[tuple[bytes, bytes]]:
        return list(values_for(moves, store.get).items())

    if part is None or not part.manifest.tokens:
        return writer.commit(None, values)
    with staged(store) as stage:
        positions = values()
        stage.add_part(part)
        stage.publish(positions)
    writer.settle(bulk=True)
    return Learnt(part.manifest.lines, part.manifest.tokens)


def _commits(
    cluster: Cluster, store: Store, writer: Writer, reader: Reader, files: list[str], forget_before: float
) -> Iterator[Learnt]:
    settings = store.manifest().settings
    with store.turn():  # so that positions are read from the very last commit
        positions = Positions(reader, store.get, forget_before)
    task_bytes = task_bytes_for(cluster, files, _TASK_BYTES_BY_ORDER // max(settings.order, 3))
    job = functools.partial(_count, settings, store.read(_closed_vocabulary), _PART_BYTES)
    dispatch = Dispatch(cluster, reader, job, task_bytes)
    for wave in waves(files):
        with contextlib.closing(dispatch.results(positions.unread(wave))) as results:
            for part, reached in results:
                for input, reach in reached:
                    positions.advance(input, reach)
                yield _commit(store, writer, part, positions.moves())
                del part
    if not cluster.stop.is_set():
        yield _commit(store, writer, None, positions.moves())
        positions.known.say()


def load(
    store: Store, writer: Writer, reader: Reader, scheduler: Scheduler, *, again: bool, stop: threading.Event
) -> Learnt:
    if store.manifest().settings.trace:
        raise UsageError("workers cannot count traces, whose lines may lie anywhere in the input; drop --scheduler")
    files = inputs.files_of(reader)
    if any(reader.format_of(file) == "counts" for file in files):
        raise UsageError("a count file has no text for workers to count; drop --scheduler")
    learnt, forget_before, writer.stop = Learnt(), time.time() if again else 0.0, stop
    with connected(scheduler, stop) as cluster:
        while True:
            # If another writer learns from the same files meanwhile, go on from where it has got to.
            with contextlib.suppress(OvertakenError):
                for new in _commits(cluster, store, writer, reader, files, forget_before):
                    learnt += new
                return learnt
