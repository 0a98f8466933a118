"""Look words up in nodes. `aim` starts fetching what `match` reads.

Aim a block of searches before matching any, so that their cache misses overlap.
"""

from streamlm.arrays import Record
from streamlm.native import LANES, choose, equal_lanes, inline, load_part, prefetch, trailing_zeros
from streamlm.trie.node import home_slot, locate, read_lane
from streamlm.trie.shapes import ID_BYTES, shape_at

# Enough searches to keep the memory system busy, and few enough that their state stays in the first-level cache.
# With a power of two, the rows of evidence would compete for the same places in it.
BLOCK = 57


@inline
def aim_in(pieces: int, probe: Record, header: tuple[int, int, int, int], word: int) -> None:
    """Set a CURSOR to look for a word in the node with this header, for `match_in` the same pieces."""
    shape, size, homes, start = header
    slot, slot_bytes = home_slot(word, homes), shape_at(shape).slot_bytes
    at = locate(pieces, start + slot * slot_bytes)
    prefetch(at)
    prefetch(at + 48)
    prefetch(at + min(size, LANES) * slot_bytes - 1)
    probe.shape, probe.size, probe.start, probe.word, probe.index, probe.at = shape, size, start, word, slot, at


@inline
def match_in(pieces: int, probe: Record) -> tuple[int, int, int]:
    """The word's raw count, its adjusted count and the end of its subtree. If the node lacks it, the end is -1."""
    slot, at, word = probe.index, probe.at, probe.word
    while True:
        lane = trailing_zeros(equal_lanes(at, word) | 1 << LANES)
        # In a narrow node the lanes past the last id hold other bytes, which may be equal by chance.
        if lane < min(probe.size, LANES):
            return read_lane(probe, at, lane)
        slot += LANES
        if choose(slot < probe.size, load_part(at + ID_BYTES * (LANES - 1), ID_BYTES), word) >= word:
            return 0, 0, -1
        at = locate(pieces, probe.start + slot * shape_at(probe.shape).slot_bytes)


@inline
def aim(probe: Record, node: Record, word: int) -> None:
    """Set a CURSOR to look for a word in an open node, which may be the probe itself."""
    probe.pieces = node.pieces
    aim_in(probe.pieces, probe, (node.shape, node.size, node.homes, node.start), word)


@inline
def match(probe: Record) -> tuple[int, int, int]:
    return match_in(probe.pieces, probe)
