"""Read several runs as one trie, in order of id. Where several have an n-gram, the newest wins."""

from collections.abc import Iterator

import numpy as np

from streamlm.arrays import Array, Record, Records, fields, record
from streamlm.layout import BOS, EOS, FIRST_WORD
from streamlm.native import inline, item, kernel, routine
from streamlm.trie.node import (
    COUNTS,
    CURSOR,
    ENTRY,
    NO_WORD,
    TOTALS_FIELDS,
    clear_totals,
    next_follower,
    open_node,
    point_at,
    read_entry,
    read_totals,
    spelling_of,
    uncount,
    word_at,
)

# A node on the path, with one cursor for each run that has it. Its totals count down as its followers are read.
_FRAME = record(fields("i8", "cursors word"), TOTALS_FIELDS)
_PROGRESS = record(fields("i8", "depth faults least"))
UNSTARTED, FINISHED = -2, -1  # depths


@inline
def open_all(cursors: Records) -> None:
    """Open one context's nodes, oldest first, whose `pieces` and `end` are set."""
    for number in range(len(cursors)):
        cursor = cursors[number]
        point_at(cursor, cursor.pieces, cursor.end)
        open_node(cursor)
        cursor.index, cursor.word = next_follower(cursor, 0, NO_WORD)


@inline
def enter(cursors: Records, totals: Record) -> None:
    """`open_all`, and read the context's totals."""
    open_all(cursors)
    if len(cursors):
        read_totals(cursors[len(cursors) - 1], totals)
    else:
        clear_totals(totals)


@routine
def seek(cursor: Record, word: int) -> None:
    """Move to a root's first follower with this id or a higher one."""
    low, high = 0, cursor.size
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if word_at(cursor, middle) < word else (low, middle)
    cursor.at = read_entry(cursor, low - 1)[2] if low else 0
    cursor.index, cursor.word = next_follower(cursor, low, NO_WORD)


@inline
def next_word(cursors: Records) -> int:
    word = NO_WORD
    for number in range(len(cursors)):
        word = min(word, cursors[number].word)
    return word


@inline
def take(cursors: Records, entry: Record, below: Records) -> int:
    """Read the next follower into `entry`, and point `below` at its subtrees. Returns how many, or 0 at the end.

    A cursor's `at` is the offset at which its next subtree starts.
    """
    word = next_word(cursors)
    if word == NO_WORD:
        return 0
    holders = 0
    for number in range(len(cursors)):
        cursor = cursors[number]
        if cursor.word == word:
            entry.word = word
            entry.raw, entry.adjusted, end = read_entry(cursor, cursor.index)
            subtree = item(below, holders)
            subtree.pieces, subtree.at, subtree.end = cursor.pieces, cursor.at, end
            holders += 1
            cursor.at = end
            cursor.index, cursor.word = next_follower(cursor, cursor.index + 1, word)
    return holders


@inline
def skip_spellings(cursors: Records) -> None:
    """Move from a word's subtrees in the roots to its nodes."""
    for number in range(len(cursors)):
        cursors[number].end = spelling_of(cursors[number].pieces, cursors[number].end)[0]


@inline
def _is_stub(entry: Record, subtree: Record) -> bool:
    """A forgotten word leaves an entry without text if a word whose hash collided with it has the next id."""
    return entry.raw == 0 and entry.word >= FIRST_WORD and spelling_of(subtree.pieces, subtree.end)[1] == 0


@kernel
def _walk(
    states: Records, from_root: bool, frames: Records, cursors: Records, entries: Records, words: Array, counts: Records
) -> int:
    """Fill `words` and `counts` with the next n-grams. Returns how many."""
    state, entry, last, rows = states[0], entries[0], words.shape[1] - 1, 0
    depth = state.depth
    if depth == UNSTARTED:
        depth, frames[0].cursors = 0, cursors.shape[1]
        enter(cursors[0], frames[0])
    while depth != FINISHED and rows < len(words):
        frame = frames[depth]
        holders = take(cursors[depth][: frame.cursors], entry, cursors[depth + 1])
        if holders == 0:
            left = frame.raw_total ^ frame.raw_dropped | frame.adjusted_total ^ frame.adjusted_dropped
            state.faults += left | frame.ones | frame.twos | frame.more != 0
            depth -= 1
            continue
        if depth == 0 and from_root and _is_stub(entry, cursors[1, 0]):
            continue
        frame.word = entry.word
        if entry.word != BOS:
            frame.raw_total -= entry.raw
            frame.adjusted_total -= entry.adjusted
            uncount(frame, entry)
        if entry.raw < state.least:
            continue
        if depth == last:
            for level in range(last + 1):
                words[rows, level] = frames[level].word
            counts[rows].raw, counts[rows].adjusted = entry.raw, entry.adjusted
            rows += 1
            continue
        below = cursors[depth + 1][:holders]
        if depth == 0 and from_root:
            skip_spellings(below)
        depth += 1
        frames[depth].cursors = holders
        enter(below, frames[depth])
        # Something follows each occurrence of a context, unless it ends a line.
        state.faults += frames[depth].raw_total != (0 if entry.word == EOS else entry.raw)
    state.depth = depth
    return rows


def word_ranges(count: int) -> list[range]:
    """All ids, in even shares."""
    return [range(NO_WORD * share // count, NO_WORD * (share + 1) // count) for share in range(count)]


class Walk:
    """The n-grams of one length below some nodes. The runs must stay mapped until the last has been read."""

    def __init__(self, nodes: Array, length: int, *, from_root: bool = True) -> None:
        """`nodes` are RUN records, oldest first, whose sizes are the nodes' ends."""
        self._length, self._from_root = length, from_root
        self._state = np.array([(UNSTARTED if len(nodes) else FINISHED, 0, 0)], _PROGRESS)
        self._frames, self._cursors = np.empty(length, _FRAME), np.zeros((length + 1, len(nodes)), CURSOR)
        self._cursors["pieces"][0], self._cursors["end"][0] = nodes["pieces"], nodes["size"]

    @property
    def faults(self) -> int:
        """How many contexts so far have totals that disagree with their followers or with their own count."""
        return int(self._state["faults"][0])

    def skip_below(self, least: int) -> None:
        """From now on leave out rarer n-grams, and so all that follows a rarer context."""
        self._state["least"] = least

    def chunks(self, rows: int = 1 << 15) -> Iterator[tuple[Array, Array]]:
        """Arrays of ids, with a row for each n-gram, and their COUNTS."""
        entry = np.empty(1, ENTRY)
        while self._state["depth"][0] != FINISHED:
            words, counts = np.empty((rows, self._length), np.uint32), np.empty(rows, COUNTS)
            if found := _walk(self._state, self._from_root, self._frames, self._cursors, entry, words, counts):
                yield words[:found], counts[:found]

    def whole(self) -> tuple[Array, Array]:
        empty = np.empty((0, self._length), np.uint32), np.empty(0, COUNTS)
        words, counts = zip(empty, *self.chunks(), strict=True)
        return np.concatenate(words), np.concatenate(counts)
