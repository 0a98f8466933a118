"""The bytes of one trie node: a context's followers, sorted by id, and their totals.

A run holds its nodes in post-order, so a subtree is one stretch of bytes. A node is known by the offset of its end and
is read backwards from there:

    leaders  very wide nodes only: the ids of the most frequent followers by raw count, then by adjusted count
    groups   up to eight slots each: their ids (4 bytes), then their entries. An entry is the raw count, the adjusted
             count, and the distance from the first group back to the end of the follower's subtree.
    homes    wide nodes only: the number of groups over which the range of ids is shared out
    dropped  pruned nodes only: the raw and the adjusted counts of the followers that were dropped
    totals   raw, adjusted, followers with adjusted count 1, 2 and more; then the number of slots
    tag      1 byte: the node's shape, which says how wide those numbers are and which are left out

Ids are spread evenly, so a wide node is also a hash table: a follower is in its id's home group, or pushed on from it.
A slot that is left over repeats the next follower (at the end, the last), which keeps the ids sorted.

Counts and totals are the model's whole figures as of the run's last commit, so the newest run that has one is right.
"""

import numpy as np

from streamlm.arrays import Record, Records, fields, record
from streamlm.layout import OVERLAP_BYTES, PIECE_BITS, PIECE_BYTES
from streamlm.native import (
    LANES,
    LOAD_OVERRUN,
    array_at,
    copy_bytes,
    inline,
    leading_zeros,
    load_bits,
    load_byte,
    load_item,
    load_part,
    prefetch,
    routine,
    shift_right,
    store,
    store_32,
    wrapping_multiply,
)
from streamlm.trie import shapes
from streamlm.trie.shapes import ID_BYTES, WIDEST, shape_at, shape_of, smallest_shape

# The totals include what was pruned away; the numbers of followers do not.
TOTALS_FIELDS = fields("i8", "raw_total adjusted_total raw_dropped adjusted_dropped") + fields("i4", "ones twos more")
COUNTS = record(fields("i8", "raw adjusted"))
# What is known of an n-gram, and of a context.
FACTS = record(fields("i8", "raw adjusted"), TOTALS_FIELDS)
# A place in a node.
CURSOR = record(
    fields("i8", "pieces end end_address"),  # set by `point_at`
    fields("i8", "shape size homes start"),  # set by `open_node`; `size` counts slots, and `start` is the first group's
    fields("i8", "word index at"),  # a word, the slot where it may be, and the address of that slot's group
    fields("u4", "owner"),  # whom it searches for; unsigned, which spares each use a check for a negative index
)
# An entry that is yet to be written. `child` is the offset at which its subtree ends.
ENTRY = record(fields("i8", "raw adjusted child"), fields("u4", "word"), fields("i4", "row"))
# The byte at offset `size` of the run being written goes to address `origin + size`.
OUTPUT = record(fields("i8", "origin size"))

NO_WORD = 1 << 32
# The byte after a word's text is its size. From this size on, four bytes between them have it.
_LONG_WORD, _LONG_SIZE_BYTES = 255, 4
MAX_COUNT = (1 << 8 * WIDEST) - 1
_HEADER_BYTES = 1 + 5 * WIDEST + 4 * ID_BYTES
_FOLLOWERS_PER_HOME = 6
_SLOT_BYTES = ID_BYTES + 3 * WIDEST
MAX_ENTRY_BYTES = 4 * _SLOT_BYTES  # with its share of left-over slots and leaders
MAX_HEADER_BYTES = _HEADER_BYTES + _LONG_SIZE_BYTES + 1 + 8  # with the overshoot of the last store
assert LANES * _SLOT_BYTES + 8 <= OVERLAP_BYTES


@inline
def locate(pieces: int, offset: int) -> int:
    """The address of a run's byte. OVERLAP_BYTES can be read from there."""
    return load_item(pieces, offset >> PIECE_BITS) + offset


@inline
def home_slot(word: int, homes: int) -> int:
    return LANES * shift_right(wrapping_multiply(word, homes), 32)


@inline
def header_address(pieces: int, end: int) -> int:
    """The address of a node's end, back from which its header can be read."""
    return load_item(pieces, max(end - _HEADER_BYTES, 0) >> PIECE_BITS) + end


@inline
def fetch_header(pieces: int, end: int) -> int:
    """`header_address`, which also starts fetching the node."""
    end_address = header_address(pieces, end)
    prefetch(end_address + LOAD_OVERRUN - 1)
    prefetch(end_address - 20)
    return end_address


@inline
def read_header(end: int, end_address: int) -> tuple[int, int, int, int]:
    """A node's `shape`, `size`, `homes` and `start`."""
    address = shape_of(end_address)
    shape = shape_at(address)
    size = load_bits(end_address + shape.size_at, shape.size_bits) | shape.size_fill
    homes = load_bits(end_address + shape.homes_at, shape.homes_bits)
    return address, size, homes, end - shape.header_bytes - size * shape.slot_bytes


@inline
def point_at(node: Record, pieces: int, end: int) -> None:
    """Choose the node that ends at an offset, and start fetching it."""
    node.pieces, node.end, node.end_address = pieces, end, fetch_header(pieces, end)


@inline
def open_node(node: Record) -> None:
    node.shape, node.size, node.homes, node.start = read_header(node.end, node.end_address)


@inline
def group_address(node: Record, first_slot: int) -> int:
    return locate(node.pieces, node.start + first_slot * shape_at(node.shape).slot_bytes)


@inline
def word_at(node: Record, slot: int) -> int:
    return load_part(group_address(node, slot & -LANES) + ID_BYTES * (slot % LANES), ID_BYTES)


@inline
def read_lane(node: Record, group: int, lane: int) -> tuple[int, int, int]:
    """The raw count, the adjusted count and the end of the subtree, for one slot of the group at an address."""
    shape = shape_at(node.shape)
    at = group + ID_BYTES * min(node.size, LANES) + shape.entry_bytes * lane
    return (
        load_bits(at, shape.raw_bits) | shape.raw_fill,
        load_bits(at + shape.adjusted_at, shape.adjusted_bits) | shape.adjusted_fill,
        node.start - load_bits(at + shape.child_at, shape.child_bits),
    )


@inline
def read_entry(node: Record, slot: int) -> tuple[int, int, int]:
    return read_lane(node, group_address(node, slot & -LANES), slot % LANES)


@inline
def next_follower(node: Record, slot: int, word: int) -> tuple[int, int]:
    """The first slot from `slot` on whose id is not `word`, and that id. Past the last follower, NO_WORD."""
    while slot < node.size:
        following = word_at(node, slot)
        if following != word:
            return slot, following
        slot += 1
    return slot, NO_WORD


@inline
def leader_count(homes: int) -> int:
    return min(32 + (homes >> 7), 1024) if homes >= 8 else 0


@inline
def leader(node: Record, by_adjusted: bool, rank: int) -> int:
    offset = node.start + ID_BYTES * (rank - leader_count(node.homes) * (1 if by_adjusted else 2))
    return load_part(locate(node.pieces, offset), ID_BYTES)


@inline
def totals_at(end: int, shape_address: int) -> tuple[int, int, int, int, int, int, int]:
    """Those of the node that ends at an address, in the order of `read_totals`."""
    shape, raw_dropped, adjusted_dropped = shape_at(shape_address), 0, 0
    if shape.raw_dropped_bits:
        raw_dropped = load_bits(end + shape.raw_dropped_at, shape.raw_dropped_bits)
        adjusted_dropped = load_bits(end + shape.adjusted_dropped_at, shape.adjusted_dropped_bits)
    return (
        load_bits(end + shape.raw_total_at, shape.raw_total_bits) | shape.raw_total_fill,
        load_bits(end + shape.adjusted_total_at, shape.adjusted_total_bits) | shape.adjusted_total_fill,
        load_bits(end + shape.ones_at, shape.ones_bits) | shape.ones_fill,
        load_bits(end + shape.twos_at, shape.twos_bits) | shape.twos_fill,
        load_bits(end + shape.more_at, shape.more_bits) | shape.more_fill,
        raw_dropped,
        adjusted_dropped,
    )


@inline
def read_lone(end: int, end_address: int) -> tuple[int, int, int, int]:
    """The follower of a node that `is_lone`: its id, its two counts and the end of its subtree."""
    shape = shape_of(end_address)
    size, totals = shape_at(shape).slot_bytes + 1, totals_at(end_address, shape)
    return load_part(end_address - size, ID_BYTES), totals[0], totals[1], end - size


@inline
def read_totals(node: Record, totals: Record) -> None:
    totals.raw_total, totals.adjusted_total, totals.ones, totals.twos, totals.more, raw, adjusted = totals_at(
        node.end_address, node.shape
    )
    totals.raw_dropped, totals.adjusted_dropped = raw, adjusted


@inline
def copy_totals(source: Record, totals: Record) -> None:
    totals.raw_total, totals.adjusted_total = source.raw_total, source.adjusted_total
    totals.ones, totals.twos, totals.more = source.ones, source.twos, source.more
    totals.raw_dropped, totals.adjusted_dropped = source.raw_dropped, source.adjusted_dropped


@inline
def clear_totals(totals: Record) -> None:
    totals.raw_total = totals.adjusted_total = totals.raw_dropped = totals.adjusted_dropped = 0
    totals.ones = totals.twos = totals.more = 0


@inline
def uncount(totals: Record, entry: Record) -> None:
    """Take a follower out of the numbers of followers."""
    totals.ones -= entry.adjusted == 1
    totals.twos -= entry.adjusted == 2
    totals.more -= entry.adjusted > 2


@inline
def spelling_of(pieces: int, end: int) -> tuple[int, int]:
    """The offset and size of a word's text, which ends its subtree in the root. Its node ends at that offset."""
    end -= 1
    size = load_byte(locate(pieces, end))
    if size == _LONG_WORD:
        end -= _LONG_SIZE_BYTES
        size = load_part(locate(pieces, end), _LONG_SIZE_BYTES)
    return end - size, size


@inline
def _bytes_for(value: int) -> int:
    return (71 - leading_zeros(value)) >> 3


@inline
def _put(at: int, value: int, width: int) -> int:
    store(at, value)
    return at + width


@inline
def _count_of(entry: Record, adjusted: int) -> int:
    return entry.adjusted if adjusted else entry.raw  # type: ignore[no-any-return]


@routine
def _write_leaders(output: Record, entries: Records, length: int) -> None:
    for adjusted in range(2):
        # Indexes of entries at first, kept in order by insertion.
        leaders, least = array_at(output.origin + output.size, (length,), np.uint32), -1
        for index in range(len(entries)):
            count = _count_of(entries[index], adjusted)
            if count > least:
                place = min(index, length - 1)
                while place and _count_of(entries[leaders[place - 1]], adjusted) < count:
                    leaders[place] = leaders[place - 1]
                    place -= 1
                leaders[place] = index
                if index >= length - 1:
                    least = _count_of(entries[leaders[length - 1]], adjusted)
        for place in range(length):
            leaders[place] = entries[leaders[place]].word
        output.size += ID_BYTES * length


@inline
def _styles(entries: Records, totals: Record) -> int:
    """Those that can hold a node, as bits."""
    count, is_whole = len(entries), totals.raw_dropped == 0
    styles = 1 << shapes.WIDE_PRUNED | is_whole << shapes.WIDE
    if count <= LANES:
        styles |= 1 << shapes.NARROW_PRUNED | is_whole << shapes.NARROW
        styles |= (is_whole & (totals.ones == count) & (totals.adjusted_total == count)) << shapes.ONES
    if count == 1 and totals.raw_total == entries[0].raw and totals.adjusted_total == entries[0].adjusted:
        styles |= totals.ones << shapes.LONE_ONE | totals.twos << shapes.LONE_TWO | totals.more << shapes.LONE_MORE
    is_empty: bool = count | totals.raw_total | totals.adjusted_total == 0
    return int(styles) | is_empty << shapes.EMPTY


@inline
def _shape_for(entries: Records, totals: Record, start: int) -> int:
    count, raw_bits, adjusted_bits = len(entries), 1, 0
    differences = totals.raw_total ^ totals.adjusted_total | totals.raw_dropped ^ totals.adjusted_dropped
    for index in range(count):
        raw_bits |= entries[index].raw
        adjusted_bits |= entries[index].adjusted ^ 1
        differences |= entries[index].raw ^ entries[index].adjusted
    # Left-over slots, and the followers that they push on, can more than double a wide node's size.
    largest = totals.raw_total | totals.adjusted_total | (3 * count if count > LANES else count)
    raw, child = _bytes_for(raw_bits) if differences else 0, _bytes_for(start - entries[0].child) if count else 0
    return smallest_shape(_styles(entries, totals), raw, _bytes_for(adjusted_bits), child, _bytes_for(largest))


@routine
def write_node(output: Record, entries: Records, totals: Record) -> None:
    count = len(entries)
    homes = max(2, (count + _FOLLOWERS_PER_HOME // 2) // _FOLLOWERS_PER_HOME) if count > LANES else 0
    if leader_count(homes):
        _write_leaders(output, entries, leader_count(homes))
    start = output.size
    shape = shape_at(_shape_for(entries, totals, start))
    raw_width, adjusted_width, child_width = shape.raw_width, shape.adjusted_width, shape.child_width

    lanes, at = min(count, LANES), output.origin + start
    size = index = 0
    while index < count or size < LANES * homes:
        ids, at = at, at + ID_BYTES * lanes
        for lane in range(lanes):
            entry = entries[min(index, count - 1)]
            store_32(ids + ID_BYTES * lane, entry.word)
            at = _put(at, entry.raw, raw_width)
            at = _put(at, entry.adjusted, adjusted_width)
            at = _put(at, start - entry.child, child_width)
            index += home_slot(entry.word, homes) <= size
        size += lanes

    if shape.size_width:
        at = _put(at, homes, shape.homes_width)
        at = _put(at, totals.raw_dropped, shape.raw_dropped_width)
        at = _put(at, totals.adjusted_dropped, shape.adjusted_dropped_width)
        at = _put(at, totals.raw_total, shape.raw_total_width)
        at = _put(at, totals.adjusted_total, shape.adjusted_total_width)
        at = _put(at, totals.ones, shape.ones_width)
        at = _put(at, totals.twos, shape.twos_width)
        at = _put(at, totals.more, shape.more_width)
        at = _put(at, size, shape.size_width)
    output.size = _put(at, shape.tag, 1) - output.origin


@inline
def write_spelling(output: Record, text: int, size: int) -> None:
    at = output.origin + output.size
    copy_bytes(at, text, size)
    at = _put(at + size, size, _LONG_SIZE_BYTES if size >= _LONG_WORD else 0)
    output.size = _put(at, min(size, _LONG_WORD), 1) - output.origin


@inline
def copy_out(output: Record, pieces: int, start: int, end: int) -> None:
    """Append a stretch of a run's bytes."""
    while start < end:
        size = min(end - start, PIECE_BYTES - (start & (PIECE_BYTES - 1)))
        copy_bytes(output.origin + output.size, locate(pieces, start), size)
        output.size += size
        start += size
