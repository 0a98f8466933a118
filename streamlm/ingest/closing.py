"""Closed vocabularies: giving a new model one, and deriving such a model from another's counts."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from streamlm.errors import UsageError
from streamlm.ingest.counting import counter_for
from streamlm.ingest.staging import staged
from streamlm.ingest.windows import Read, batches_of, check_source, windows_of
from streamlm.layout import EXACT, MARKERS
from streamlm.progress import Progress
from streamlm.store import folder as folders
from streamlm.store.store import Store
from streamlm.store.values import Values
from streamlm.text.tokenizers import Tokenizer
from streamlm.trie.count import Batch, count_batch, split_lines
from streamlm.trie.join import identified
from streamlm.trie.tokens import PADDING


def stored_forms(words: Iterable[str], tokenizer: Tokenizer) -> list[str]:
    """The tokens that the words become."""
    text = b"".join(map(tokenizer.fragment, words)) + PADDING
    spans = split_lines(text, EXACT)[0][["start", "size"]].tolist()
    return [text[start : start + size].decode() for start, size in spans if size]


def listing_of(words: Iterable[str]) -> bytes:
    return "\n".join([*MARKERS, *sorted(set(words)), ""]).encode()


def batch_of_words(listing: bytes, order: int) -> Batch:
    """Each with a count of zero."""
    return count_batch(listing, order, np.zeros(listing.count(b"\n"), np.int64))


def close_vocabulary(store: Store, words: Iterable[str], *, may_write: bool = True) -> None:
    """Give a model that has nothing yet these words with counts of zero. Any other model must have just these."""
    text = listing_of(words)
    digest = hashlib.sha256(text).hexdigest()
    if may_write and not store.manifest().runs:
        with staged(store) as stage:
            if not stage.manifest.runs:
                stage.add([batch_of_words(text, stage.manifest.settings.order)])
                stage.manifest = replace(stage.manifest, closed_vocabulary=digest)
                stage.publish()
    if (stored := store.manifest().closed_vocabulary) != digest:
        raise UsageError(
            f"{store.folder} was created with {'another' if stored else 'an open'} vocabulary; "
            "drop the option, or use `restrict` to derive a model with this one"
        )


def restrict(read: Read, target: Path, words: Sequence[str], positions: Values, progress: Progress | None) -> None:
    """`positions` say what the source has learnt, so that the new model does not learn it again."""
    settings = read(lambda view: view.manifest.settings)
    read(check_source)
    listed = batch_of_words(listing_of(words), 1)
    kept = read(lambda view: identified(listed.text, listed.words, view.runs))["id"]
    with folders.building(target) as scratch:
        folders.create(scratch, settings)
        store = Store.acquire(scratch)
        try:
            close_vocabulary(store, words)
            with staged(store) as stage:
                stage.add(batches_of(windows_of(read, progress, kept), settings.order, counter_for(store)))
                stage.publish(positions)
        finally:
            store.release()
