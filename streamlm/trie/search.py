"""Look words up in nodes. `aim` starts fetching what `match` reads.

Aim a block of searches before matching any, so that their cache misses overlap.
"""

from streamlm.arrays import Record
from streamlm.native import LANES, LOAD_OVERRUN, choose, equal_lanes, inline, load_part, prefetch, trailing_zeros
from streamlm.trie.node import home_slot, locate, read_lane
from streamlm.trie.shapes import ID_BYTES, shape_at

# Enough searches to keep the memory system busy, and few enough that their state stays in the first-level cache.
BLOCK = 56
FURTHER_ON = -2


@inline
def _aim_at_group(pieces: int, probe: Record, shape: int, size: int, start: int, slot: int) -> None:
    slot_bytes = shape_at(shape).slot_bytes
    at = locate(pieces, start + slot * slot_bytes)
    prefetch(at)
    prefetch(at + 56)
    prefetch(at + min(size, LANES) * slot_bytes + LOAD_OVERRUN - 1)
    probe.index, probe.at = slot, at


@inline
def aim_in(pieces: int, probe: Record, header: tuple[int, int, int, int], word: int) -> None:
    """Set a CURSOR to look for a word in the node with this header, for `match_in` the same pieces."""
    shape, size, homes, start = header
    _aim_at_group(pieces, probe, shape, size, start, home_slot(word, homes))
    probe.shape, probe.size, probe.start, probe.word = shape, size, start, word


@inline
def try_match(pieces: int, probe: Record) -> tuple[int, int, int]:
    """`match_in`, unless the word may have been pushed on. Then it aims at the next group and gives FURTHER_ON."""
    at, word = probe.at, probe.word
    lane = trailing_zeros(equal_lanes(at, word) | 1 << LANES)
    # In a narrow node the lanes past the last id hold other bytes, which may be equal by chance.
    if lane < min(probe.size, LANES):
        return read_lane(probe, at, lane)
    slot = probe.index + LANES
    if choose(slot < probe.size, load_part(at + ID_BYTES * (LANES - 1), ID_BYTES), word) >= word:
        return 0, 0, -1
    _aim_at_group(pieces, probe, probe.shape, probe.size, probe.start, slot)
    return 0, 0, FURTHER_ON


@inline
def match_in(pieces: int, probe: Record) -> tuple[int, int, int]:
    """The word's raw count, its adjusted count and the end of its subtree. If the node lacks it, the end is -1."""
    while True:
        raw, adjusted, end = try_match(pieces, probe)
        if end != FURTHER_ON:
            return raw, adjusted, end


@inline
def aim(probe: Record, node: Record, word: int) -> None:
    """Set a CURSOR to look for a word in an open node, which may be the probe itself."""
    probe.pieces = node.pieces
    aim_in(probe.pieces, probe, (node.shape, node.size, node.homes, node.start), word)


@inline
def match(probe: Record) -> tuple[int, int, int]:
    return match_in(probe.pieces, probe)
