"""The bytes of one trie node: a context's followers, sorted by id, and their totals.

A run holds its nodes in post-order, so a subtree is one stretch of bytes. A node is known by the offset of its end and
is read backwards from there:

    dropped  pruned nodes only: the raw and the adjusted counts of the followers that were dropped
    leaders  very wide nodes only: the ids of the most frequent followers by raw count, then by adjusted count
    groups   up to eight slots each: their ids (4 bytes), then their entries. An entry is the raw count, the adjusted
             count, and the distance from the first group back to the end of the follower's subtree. Where each
             follower's two counts are equal, the first is left out.
    homes    wide nodes only: the number of groups over which the range of ids is shared out
    totals   raw, adjusted, followers with adjusted count 1, 2 and more; then the number of slots
    tag      2 bytes: the widths of those numbers. The first is left out if they are all 0.

Ids are spread evenly, so a wide node is also a hash table: a follower is in its id's home group, or pushed on from it.
A slot that is left over repeats the next follower (at the end, the last), which keeps the ids sorted.

Counts and totals are the model's whole figures as of the run's last commit, so the newest run that has one is right.
"""

import numpy as np

from streamlm.arrays import Record, Records, fields, record
from streamlm.layout import OVERLAP_BYTES, PIECE_BITS, PIECE_BYTES
from streamlm.native import (
    LANES,
    array_at,
    choose,
    copy_bytes,
    inline,
    leading_zeros,
    load,
    load_byte,
    load_part,
    prefetch,
    routine,
    shift_right,
    store,
    store_32,
    wrapping_multiply,
)

# The totals include what was pruned away; the numbers of followers do not.
TOTALS_FIELDS = fields("i8", "raw_total adjusted_total raw_dropped adjusted_dropped") + fields("i4", "ones twos more")
# What is known of an n-gram, and of a context.
FACTS = record(fields("i8", "raw adjusted"), TOTALS_FIELDS)
# A place in a node.
CURSOR = record(
    fields("i8", "pieces end end_address"),  # set by `point_at`
    fields("i8", "tag size homes start"),  # set by `open_node`; `size` counts slots, and `start` is the first group's
    fields("i8", "word index at"),  # a word, the slot where it may be, and the address of that slot's group
    fields("u4", "owner"),  # whom it searches for; unsigned, which spares each use a check for a negative index
)
# An entry that is yet to be written. `child` is the offset at which its subtree ends.
ENTRY = record(fields("i8", "raw adjusted child"), fields("u4", "word"), fields("i4", "row"))
# The byte at offset `size` of the run being written goes to address `origin + size`.
OUTPUT = record(fields("i8", "origin size"))

ID_BYTES = 4
NO_WORD = 1 << 32
# The byte after a word's text is its size. From this size on, four bytes between them have it.
_LONG_WORD, _LONG_SIZE_BYTES = 255, 4
_TAG_BYTES = 2
_TOTALS_COUNT = 6
_WIDEST = 7
MAX_COUNT = (1 << 8 * _WIDEST) - 1
_HEADER_BYTES = _TAG_BYTES + (_TOTALS_COUNT + 1) * _WIDEST
# Where the tag's fields start: the size of an entry, the offsets in it of the adjusted count and of the distance, and
# the width of the totals. The last bit is a flag. With no width it marks a lone node, which has one follower and stores
# no totals because they follow from its entry. With a width it marks a pruned node.
_ADJUSTED_AT, _CHILD_AT, _TOTALS_WIDTH, _FLAG = 5, 8, 12, 15
_LONE = 1 << _FLAG - _TOTALS_WIDTH
_WIDTHS = (1 << _FLAG) - 1
_FOLLOWERS_PER_HOME = 6
_SLOT_BYTES = ID_BYTES + 3 * _WIDEST
MAX_ENTRY_BYTES = 4 * _SLOT_BYTES  # with its share of left-over slots and leaders
MAX_HEADER_BYTES = _HEADER_BYTES + 2 * _WIDEST + _LONG_SIZE_BYTES + 1 + 8  # with the overshoot of the last store
assert LANES * _SLOT_BYTES + 8 <= OVERLAP_BYTES


@inline
def locate(pieces: int, offset: int) -> int:
    """The address of a run's byte. OVERLAP_BYTES can be read from there."""
    return load(pieces + 8 * (offset >> PIECE_BITS)) + (offset & (PIECE_BYTES - 1))


@inline
def _stride(tag: int) -> int:
    return tag & 31


@inline
def _totals_width(tag: int) -> int:
    return tag >> _TOTALS_WIDTH & 7


@inline
def home_slot(word: int, homes: int) -> int:
    return LANES * shift_right(wrapping_multiply(word, homes), 32)


@inline
def point_at(node: Record, pieces: int, end: int) -> None:
    """Choose the node that ends at an offset, and start fetching it."""
    header = max(end - _HEADER_BYTES, 0)
    end_address = locate(pieces, header) + end - header
    node.pieces, node.end, node.end_address = pieces, end, end_address
    prefetch(end_address - 1)
    prefetch(end_address - 48)


@inline
def open_node(node: Record) -> None:
    has_widths = load_byte(node.end_address - 1) & _WIDTHS >> 8 != 0
    tag_address = node.end_address - 1 - has_widths
    tag = choose(has_widths, load_part(tag_address, _TAG_BYTES), load_byte(tag_address) << 8)
    width = _totals_width(tag)
    size = load_part(tag_address - width, width) | (tag >> _TOTALS_WIDTH == _LONE)
    homes_width = choose(size > LANES, width, 0)
    header = 1 + has_widths + _TOTALS_COUNT * width + homes_width
    node.tag, node.size, node.homes = tag, size, load_part(node.end_address - header, homes_width)
    node.start = node.end - header - size * (ID_BYTES + _stride(tag))


@inline
def group_address(node: Record, first_slot: int) -> int:
    return locate(node.pieces, node.start + first_slot * (ID_BYTES + _stride(node.tag)))


@inline
def group_bytes(node: Record) -> int:
    return min(node.size, LANES) * (ID_BYTES + _stride(node.tag))


@inline
def word_at(node: Record, slot: int) -> int:
    return load_part(group_address(node, slot & -LANES) + ID_BYTES * (slot % LANES), ID_BYTES)


@inline
def read_lane(node: Record, group: int, lane: int) -> tuple[int, int, int]:
    """The raw count, the adjusted count and the end of the subtree, for one slot of the group at an address."""
    stride, adjusted_at, child_at = _stride(node.tag), node.tag >> _ADJUSTED_AT & 7, node.tag >> _CHILD_AT & 15
    at = group + ID_BYTES * min(node.size, LANES) + stride * lane
    # Counts are stored with the low bit flipped, so that the commonest, 1, takes no bytes.
    return (
        load_part(at, choose(adjusted_at > 0, adjusted_at, child_at)) ^ 1,
        load_part(at + adjusted_at, child_at - adjusted_at) ^ 1,
        node.start - load_part(at + child_at, stride - child_at),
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
def read_totals(node: Record, totals: Record) -> None:
    totals.raw_dropped = totals.adjusted_dropped = 0
    if node.tag >> _TOTALS_WIDTH == _LONE:
        raw, adjusted, _ = read_entry(node, 0)
        totals.raw_total, totals.adjusted_total = raw, adjusted
        totals.ones, totals.twos, totals.more = adjusted == 1, adjusted == 2, adjusted > 2
    else:
        width = _totals_width(node.tag)
        at = node.end_address - _TAG_BYTES + (width == 0) - _TOTALS_COUNT * width
        totals.raw_total, totals.adjusted_total = load_part(at, width), load_part(at + width, width)
        totals.ones, totals.twos = load_part(at + 2 * width, width), load_part(at + 3 * width, width)
        totals.more = load_part(at + 4 * width, width)
        if node.tag >> _FLAG:
            width = _bytes_for(totals.raw_total)
            at = locate(node.pieces, node.start - 2 * (ID_BYTES * leader_count(node.homes) + width))
            totals.raw_dropped, totals.adjusted_dropped = load_part(at, width), load_part(at + width, width)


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


@routine
def write_node(output: Record, entries: Records, totals: Record) -> None:
    count = len(entries)
    homes = max(2, (count + _FOLLOWERS_PER_HOME // 2) // _FOLLOWERS_PER_HOME) if count > LANES else 0
    if totals.raw_dropped:
        at, width = output.origin + output.size, _bytes_for(totals.raw_total)
        output.size = _put(_put(at, totals.raw_dropped, width), totals.adjusted_dropped, width) - output.origin
    if leader_count(homes):
        _write_leaders(output, entries, leader_count(homes))
    start = output.size
    raw_bits = adjusted_bits = differences = 0
    for index in range(count):
        raw_bits |= entries[index].raw ^ 1
        adjusted_bits |= entries[index].adjusted ^ 1
        differences |= entries[index].raw ^ entries[index].adjusted
    raw_width, adjusted_width = _bytes_for(raw_bits | 1) if differences else 0, _bytes_for(adjusted_bits)
    child_width = _bytes_for(start - entries[0].child) if count else 0
    child_at = raw_width + adjusted_width
    tag = child_at + child_width | raw_width << _ADJUSTED_AT | child_at << _CHILD_AT

    lanes, at = min(count, LANES), output.origin + start
    size = index = 0
    while index < count or size < LANES * homes:
        ids, at = at, at + ID_BYTES * lanes
        for lane in range(lanes):
            entry = entries[min(index, count - 1)]
            store_32(ids + ID_BYTES * lane, entry.word)
            at = _put(at, entry.raw ^ 1, raw_width)
            at = _put(at, entry.adjusted ^ 1, adjusted_width)
            at = _put(at, start - entry.child, child_width)
            index += home_slot(entry.word, homes) <= size
        size += lanes

    if count == 1 and totals.raw_total == entries[0].raw and totals.adjusted_total == entries[0].adjusted:
        tag |= _LONE << _TOTALS_WIDTH
    else:
        width = _bytes_for(totals.raw_total | totals.adjusted_total | size)
        tag |= width << _TOTALS_WIDTH | (totals.raw_dropped > 0) << _FLAG
        at = _put(at, homes, width if homes else 0)
        at = _put(_put(at, totals.raw_total, width), totals.adjusted_total, width)
        at = _put(_put(_put(at, totals.ones, width), totals.twos, width), totals.more, width)
        at = _put(at, size, width)
    output.size = (_put(at, tag, _TAG_BYTES) if tag & _WIDTHS else _put(at, tag >> 8, 1)) - output.origin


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
