"""Keep a model's file under a size, at every commit.

Free pages may be held by a snapshot or be too scattered to use, so each write is taken to lengthen the file. If that
would pass the limit, the file is first replaced by a tight copy. The counts get under half of the limit, which leaves
room to merge or prune all of them.
"""

import logging
import math
import mmap
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamlm.arrays import Array
from streamlm.errors import StoreError
from streamlm.ingest import reshaping
from streamlm.ingest.inputs import Inputs
from streamlm.ingest.summing import PART_BYTES
from streamlm.layout import PIECE_BYTES, RAW_TALLY, TALLY_TOP
from streamlm.progress import Progress
from streamlm.sizes import Size, as_bytes, size_text
from streamlm.store import copying
from streamlm.store.manifest import Manifest
from streamlm.store.store import Store
from streamlm.store.values import Values
from streamlm.store.view import View
from streamlm.trie.merge import Merge
from streamlm.trie.node import MAX_COUNT

_PAGE = mmap.PAGESIZE  # LMDB's pages are the system's
_SMALLEST_BYTES = 64 * _PAGE
# For LMDB's own pages, and for the commits that store nothing but a manifest.
_SLACK_BYTES, _SLACK_SHARE = 24 * _PAGE, 0.02
_STORED_PER_BYTE = 1 + _PAGE / PIECE_BYTES
_COPIES = 2.04  # a merge can come out a little larger than what went in
# Shares of the room that the words leave. N-grams are pruned once they fill the first. A min-count is chosen to leave
# the second, and is raised if it leaves more than the third. The gap is what is learnt between two prunings.
_FULL, _AIM, _ENOUGH = 0.9, 0.6, 0.67
_LEAST_FOR_NGRAMS = 0.15  # of the room for counts; with less, little would be kept and all the time would go on pruning
_BATCH_SHARE = 0.15
_RUN_BYTES_PER_TEXT_BYTE = 2  # for each order; English takes about half of that
_CHARACTERS_PER_WORD = 4
_QUIET_SECONDS = 60.0
_log = logging.getLogger("streamlm")


class NoRoomError(StoreError):
    """No pruning can keep the model under its size."""


class Need(NamedTuple):
    """What a commit takes, in bytes."""

    counts: int = 0  # of their room
    file: int = 0  # the most that it can lengthen it by


def _size_pruned_to(store: Store, least: int) -> int:
    """The exact size of all runs as one, which is made but not kept."""

    def measure(view: View) -> int:
        Inputs(view.manifest.runs).verify(view)
        order = view.manifest.settings.order
        return sum(map(len, Merge(view.runs, order, least=least).parts(PART_BYTES)))

    return store.read(lambda view: measure(view) if view.manifest.runs else 0)


def _by_count(manifest: Manifest) -> Array:
    """How many n-grams of order 2 and up have each count. Those that were pruned away are among them."""
    return np.asarray(manifest.tallies[1:, RAW_TALLY].sum(axis=0))


class Budget:
    def __init__(self, store: Store, size: Size, progress: Progress | None = None) -> None:
        self._store, self._progress = store, progress
        self._size = as_bytes("max-size", size, _SMALLEST_BYTES)
        self._limit = (1 - _SLACK_SHARE) * self._size - _SLACK_BYTES
        self._other_bytes = 0.0  # positions and states
        self._said_least, self._said_at = 0, -math.inf
        # Once this is set, the last commits may fill the half of the file that was kept for merging.
        self.failure: NoRoomError | None = None
        # Which of the rare ones are gone was not recorded. Taking them all to be errs towards pruning too little.
        manifest = store.manifest()
        self._gone = np.where(np.arange(TALLY_TOP + 1) < min(manifest.pruned, TALLY_TOP), _by_count(manifest), 0)

    @property
    def _room(self) -> float:
        """For the counts."""
        return (self._limit - self._other_bytes) / (_COPIES * _STORED_PER_BYTE)

    @property
    def batch_bytes(self) -> int:
        """How much text to commit at once."""
        settings = self._store.manifest().settings
        growth = (
            _RUN_BYTES_PER_TEXT_BYTE * settings.order * (_CHARACTERS_PER_WORD if settings.tokenizer == "chars" else 1)
        )
        return int(_BATCH_SHARE * self._room / growth)

    def need(self, after: Manifest, pieces: Values, others: Values) -> Need:
        """Of a commit that builds on the newest."""
        # A small value may sit in a half-empty page, and has the page that it goes into copied.
        small = sum(2 * (len(key) + len(value or b"")) + 64 for key, value in others)
        small += min(len(others) * _PAGE, self._store.index_bytes())
        # The pieces are at most all the counts, so a commit that has room also has space in a tight file.
        counts = max(0, after.live_bytes - self._store.manifest().live_bytes) + small // 2 + _PAGE
        return Need(counts, _stored(pieces) + small)

    def admits(self, need: Need) -> bool:
        return (bool(self.failure) or self._has_room_for(need.counts)) and self._has_space_for(need.file)

    def _has_room_for(self, counts: int) -> bool:
        return self._store.manifest().live_bytes + counts <= self._room

    def _has_space_for(self, size: float) -> bool:
        return self._store.file_bytes() + size <= self._limit

    def _clear_space_for(self, size: float, *, keep_drafts: bool = True) -> None:
        if not self._has_space_for(size):
            copying.shrink(self._store, self._progress, keep_drafts=keep_drafts)
            if not (manifest := self._store.manifest()).drafts and manifest.tight:
                self._other_bytes = max(0, self._store.file_bytes() - _STORED_PER_BYTE * manifest.live_bytes)

    def before_merging(self, pieces: Values) -> None:
        if self._has_room_for(0):  # or else another writer has passed the budget, and a copy would not help
            self._clear_space_for(_stored(pieces))

    def make_room(self, need: Need, merge_all: Callable[[], None]) -> None:
        """Do the least that lets a commit in: drop the free space, merge, or prune."""
        if self.failure or self._has_room_for(need.counts):
            self._clear_space_for(need.file)
            self._clear_space_for(need.file, keep_drafts=False)
        if self.failure and not self.admits(need):
            raise self.failure
        # A copy shows how much the other values take, so there may now be less room than it seemed.
        while not (self.failure or self._has_room_for(need.counts)):
            self._reduce(need.counts, merge_all)
            self._clear_space_for(need.file)

    def _too_small(self, what: str, remedy: str = "") -> NoRoomError:
        return NoRoomError(
            f"a max-size of {size_text(self._size)} leaves {self._store.folder} no room for {what}, however it is "
            f"pruned; it stands as of its last commit, so run again with a larger one{remedy}"
        )

    def _reduce(self, coming: int, merge_all: Callable[[], None]) -> None:
        manifest = self._store.manifest()
        words = _size_pruned_to(self._store, MAX_COUNT)
        merged = _size_pruned_to(self._store, 0) if len(manifest.runs) > 1 else manifest.live_bytes
        spare = self._room - words
        pruning_helps = spare >= max(coming, _LEAST_FOR_NGRAMS * self._room)
        if merged + coming <= self._room and (merged - words <= _FULL * spare or not pruning_helps):
            merge_all()
        elif pruning_helps:
            self._prune(words, merged, min(_AIM * spare, spare - coming), min(_ENOUGH * spare, spare - coming))
        elif self._other_bytes > max(words, coming):
            raise self._too_small("more than its sources' positions and open traces")
        elif words > coming:
            raise self._too_small(
                f"more than its {manifest.words:,} words", ", or learn into a new folder with --vocab"
            )
        else:
            raise self._too_small("the next lines")

    def _least_that_leaves(self, share: float) -> int:
        """The lowest min-count that the counts of counts do not rule out."""
        manifest = self._store.manifest()
        left = np.cumsum((_by_count(manifest) - self._gone)[::-1])[::-1]
        fits = np.flatnonzero(left <= share * sum(manifest.ngrams[1:]))
        return int(fits[0]) if len(fits) else TALLY_TOP + 1

    def _prune(self, words: int, size: int, aim: float, enough: float) -> None:
        least, dropped = 1, 0
        while True:
            least = max(self._least_that_leaves(aim / max(size - words, 1)), least + 1 + least // TALLY_TOP * 2)
            self._clear_space_for(_STORED_PER_BYTE * size)
            dropped += reshaping.prune(self._store, least, self._progress)
            manifest = self._store.manifest()
            self._gone[: min(least, TALLY_TOP)] = _by_count(manifest)[: min(least, TALLY_TOP)]
            if (size := manifest.runs[0].size) - words <= enough or least > manifest.tokens:
                break
        if least > self._said_least or time.monotonic() > self._said_at + _QUIET_SECONDS:
            self._said_least, self._said_at = max(least, self._said_least), time.monotonic()
            what = f"{dropped:,} n-grams seen fewer than {least} times"
            _log.warning("pruned %s, to stay under %s", what, size_text(self._size))


def _stored(pieces: Values) -> int:
    return sum((len(piece or b"") + 64) // _PAGE + 1 for _, piece in pieces) * _PAGE
