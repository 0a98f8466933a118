"""Learn a stream of any length: one thread reads and counts a batch while another commits the one before."""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from streamlm.arrays import line_count
from streamlm.ingest.writer import Writer
from streamlm.progress import Progress
from streamlm.results import Learnt
from streamlm.threads import ahead

# Memory follows a batch's tokens times the order.
_BATCH_NGRAMS = 10_000_000
_BATCH_BYTES = 32 << 20


def _gathered(texts: Iterable[bytes], order: int) -> Iterator[bytes]:
    parts: list[bytes] = []
    tokens = size = 0
    for text in texts:
        parts.append(text)
        size += len(text)
        tokens += int(np.count_nonzero(np.frombuffer(text, np.uint8) <= 0x20)) + 2 * line_count(text)
        if tokens * max(order, 3) >= _BATCH_NGRAMS or size >= _BATCH_BYTES:
            yield b"".join(parts)
            parts, tokens, size = [], 0, 0
    if parts:
        yield b"".join(parts)


def load(writer: Writer, texts: Iterable[bytes], order: int, progress: Progress | None) -> Learnt:
    """Learn tokenized blocks of whole lines."""
    learnt = Learnt()
    with contextlib.closing(ahead(map(writer.count, _gathered(texts, order)))) as batches:
        for batch in batches:
            learnt += writer.commit(batch, bulk=True)
            del batch
    writer.finish(progress)
    return learnt
