"""The one value that says what a model holds. Each commit replaces it."""

import msgspec
import numpy as np

from streamlm.arrays import Array
from streamlm.layout import RAW_TALLY, TALLY_TOP
from streamlm.settings import Settings

FORMAT_NAME = "streamlm"
FORMAT_VERSION = 3


class Run(msgspec.Struct, frozen=True):
    id: int
    size: int


class Draft(msgspec.Struct, frozen=True):
    """A merge that is being written over many commits. Readers ignore it."""

    id: int
    inputs: tuple[int, ...]
    owner: int  # a process id
    advanced: float  # when it last made progress, in Unix time


class Manifest(msgspec.Struct, frozen=True):
    settings: Settings
    closed_vocabulary: str | None = None  # a digest of the words, if no others may be learnt
    lines: int = 0
    tokens: int = 0
    words: int = 0  # markers apart
    packed_tallies: bytes = b""
    pruned: int = 0  # the highest least count that it was pruned to
    dropped: tuple[int, ...] = ()  # by order: n-grams that are pruned away, but still in the counts of counts
    runs: tuple[Run, ...] = ()  # oldest first
    drafts: tuple[Draft, ...] = ()
    retired: tuple[int, ...] = ()  # runs whose pieces are still to be deleted
    next_run: int = 1
    # These two say something of the file, and hold for just one commit.
    tight: bool = False  # it was written afresh, so it has no free space and nothing that was deleted
    moving: bool = False  # a copy is about to take its place

    @property
    def vocabulary(self) -> int:
        """V: the words, </s> and <unk>."""
        return self.words + 2

    @property
    def live_bytes(self) -> int:
        return sum(run.size for run in self.runs)

    @property
    def ngrams(self) -> list[int]:
        """How many it holds of each order, the unigram <s> included."""
        sizes: list[int] = (self.tallies[:, RAW_TALLY].sum(axis=1) - (self.dropped or 0)).tolist()
        sizes[0] += self.lines > 0
        return sizes

    @property
    def tallies(self) -> Array:
        """Counts of counts, as [order - 1, RAW_TALLY or ADJUSTED_TALLY, count]. The unigram <s> is left out."""
        shape = self.settings.order, 2, TALLY_TOP + 1
        if not self.packed_tallies:
            return np.zeros(shape, np.int64)
        return np.frombuffer(self.packed_tallies, np.int64).reshape(shape)


encode_manifest = msgspec.msgpack.Encoder().encode
decode_manifest = msgspec.msgpack.Decoder(Manifest).decode
