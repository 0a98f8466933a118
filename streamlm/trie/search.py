"""Look words up in nodes. `aim` starts fetching what `match` reads.

Aim a block of searches before matching any, so that their cache misses overlap.
"""

from streamlm.arrays import Record
from streamlm.native import LANES, choose, equal_lanes, inline, load_part, prefetch, trailing_zeros
from streamlm.trie.node import ID_BYTES, group_address, group_bytes, home_slot, read_lane

# Enough searches to keep the memory system busy, and few enough that their state stays in the first-level cache.
# With a power of two, the rows of evidence would compete for the same places in it.
BLOCK = 41


@inline
def aim(probe: Record, node: Record, word: int) -> None:
    """Set a CURSOR to look for a word in an open node, which may be the probe itself."""
    probe.pieces, probe.tag, probe.size, probe.start = node.pieces, node.tag, node.size, node.start
    slot = home_slot(word, node.homes)
    at = group_address(probe, slot)
    probe.word, probe.index, probe.at = word, slot, at
    prefetch(at)
    prefetch(at + 48)
    prefetch(at + group_bytes(probe) - 1)


@inline
def match(probe: Record) -> tuple[int, int, int]:
    """The word's raw count, its adjusted count and the end of its subtree. If the node lacks it, the end is -1."""
    slot, at, word = probe.index, probe.at, probe.word
    while choose(slot + LANES < probe.size, load_part(at + ID_BYTES * (LANES - 1), ID_BYTES), word) < word:
        slot += LANES
        at = group_address(probe, slot)
    lane = trailing_zeros(equal_lanes(at, word) | 1 << LANES)
    # In a narrow node the lanes past the last id hold other bytes, which may be equal by chance.
    if lane < min(probe.size, LANES):
        return read_lane(probe, at, lane)
    return 0, 0, -1
