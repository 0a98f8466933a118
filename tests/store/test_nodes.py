import numpy as np
import xxhash
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from streamlm.arrays import address
from streamlm.layout import PIECE_BITS
from streamlm.trie import shapes
from streamlm.trie.node import (
    CURSOR,
    ENTRY,
    FACTS,
    MAX_COUNT,
    MAX_ENTRY_BYTES,
    MAX_HEADER_BYTES,
    OUTPUT,
    open_node,
    point_at,
    read_totals,
    write_node,
)
from streamlm.trie.search import aim, match

FAR = 1 << 50  # where the node stands in its run, so that subtrees can be any distance back
numbers = st.sampled_from([0, 1, 2, 3, 8, 9, 16, 17, 24, 25, 32, 33, 41, 48]).flatmap(
    lambda bits: st.integers(0, 1 << bits)
)
ids = st.one_of(st.integers(0, (1 << 32) - 1), st.integers((1 << 32) - 500, (1 << 32) - 1))


@njit
def written_and_read(outputs, entries, totals, pieces, cursors, read):
    write_node(outputs[0], entries, totals[0])
    point_at(cursors[0], pieces, outputs[0].size)
    open_node(cursors[0])
    read_totals(cursors[0], totals[1])
    for number in range(len(read)):
        aim(cursors[1], cursors[0], read[number].word)
        read[number].raw, read[number].adjusted, read[number].child = match(cursors[1])


@st.composite
def nodes(draw):
    """Entries, and totals that may also count followers in other runs and pruned ones."""
    words = sorted(draw(st.sets(ids, max_size=draw(st.sampled_from([1, 3, 9, 150])))))
    most_adjusted, most_extra, distance = draw(numbers), draw(numbers), draw(numbers)

    def counts():
        adjusted = draw(st.integers(min(most_adjusted, 1), most_adjusted))
        return adjusted + draw(st.integers(0, most_extra)), adjusted

    own = [counts() for _ in words]
    others, dropped = ([counts() for _ in range(draw(st.sampled_from([0, 0, 1, 3])))] for _ in range(2))
    entries = [
        (*each, FAR - distance // place, word, 0) for place, (word, each) in enumerate(zip(words, own, strict=True), 1)
    ]
    sums = [sum(each[kind] for each in group) for group in (own + others + dropped, dropped) for kind in (0, 1)]
    followers = [sum(min(adjusted, 3) == count for _, adjusted in own + others) for count in (1, 2, 3)]
    return entries, (0, 0, *sums, *followers)


@given(nodes(), ids)
def test_a_node_of_any_shape_reads_back(node, stranger):
    entries, totals = np.array(node[0], ENTRY), np.array([node[1], (0,) * 9], FACTS)
    assert totals["raw_total"][0] <= MAX_COUNT
    room = np.full(1024 + len(entries) * MAX_ENTRY_BYTES + MAX_HEADER_BYTES, 0xAA, np.uint8)
    origin = address(room) + 512 - FAR
    table = np.full(2, origin)  # only the pieces on either side of FAR are there
    pieces = address(table) - 8 * ((FAR >> PIECE_BITS) - 1)
    expected = node[0] + [(0, 0, -1, stranger, 0)] * (stranger not in entries["word"])
    read = np.array([(7, 7, 7, word, 0) for *_, word, _ in expected], ENTRY)
    written_and_read(np.array([(origin, FAR)], OUTPUT), entries, totals, pieces, np.empty(2, CURSOR), read)
    assert read.tolist() == expected
    assert totals[1] == totals[0]


def test_the_shapes_are_those_of_the_stored_format():
    table = [(tuple(form), shapes._widths(form)) for form in shapes._by_size()]
    assert xxhash.xxh3_64_hexdigest(repr(table).encode()) == "99e8162e34b13e95"
