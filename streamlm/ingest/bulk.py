"""Learn a feed of any length: one batch is read while the one before is counted, and a third is committed."""

import contextlib
import logging

from streamlm.errors import InputError
from streamlm.ingest.counting import batch_share
from streamlm.ingest.feed import Feed
from streamlm.ingest.writer import Writer
from streamlm.limits import MAX_LINE_BYTES
from streamlm.sources import Block
from streamlm.text.normalizing import normalized
from streamlm.text.tokenizers import Tokenizer

_log = logging.getLogger("streamlm")


def tokenized(block: Block, tokenizer: Tokenizer) -> bytes:
    """A line for each record. One that the tokenizer refuses stops a file, and in a live stream is left blank."""
    if tokenizer.keeps_text and (whole := block.utf8):
        whole = whole if whole.isascii() else normalized(whole)
        if len(whole) <= MAX_LINE_BYTES:
            return whole
    with contextlib.suppress(InputError):
        return tokenizer.lines(block.texts)
    lines = []
    for number, text in zip(block.line_numbers, block.texts, strict=True):
        try:
            lines.append(tokenizer.lines([text]))
        except InputError as error:
            if not block.live:
                raise InputError(f"{block.source}, line {number}: {error}") from None
            _log.warning("%s, line %d, is skipped: %s", block.source, number, error)
            lines.append(b"\n")
    return b"".join(lines)


def load(feed: Feed, writer: Writer, tokenizer: Tokenizer, order: int) -> None:
    def prepare(block: Block) -> tuple[bytes, float]:
        text = tokenized(block, tokenizer)
        return text, batch_share(text, order)

    deliveries = feed.deliveries(prepare, lambda texts: writer.count(b"".join(texts)) if texts else None)
    with contextlib.closing(deliveries):
        for delivery in deliveries:
            feed.commit(delivery, delivery.content)
            del delivery
