"""Merge runs in one pass. Where several have an n-gram the newest wins, and a subtree that one alone has is copied."""

import numpy as np

from streamlm.arrays import Array, Record, Records, address, fields, record
from streamlm.layout import FIRST_WORD, PIECE_BYTES
from streamlm.limits import MAX_LINE_BYTES
from streamlm.native import inline, kernel, routine
from streamlm.trie.node import (
    CURSOR,
    ENTRY,
    MAX_ENTRY_BYTES,
    MAX_HEADER_BYTES,
    OUTPUT,
    TOTALS_FIELDS,
    clear_totals,
    copy_out,
    uncount,
    write_node,
    write_spelling,
)
from streamlm.trie.walk import enter, next_word, skip_spellings, take

# A node on the path from the root, with its entries so far on the stack and one cursor for each run that has it.
_FRAME = record(fields("i8", "start stop cursors"), TOTALS_FIELDS)
_PROGRESS = record(fields("i8", "depth spelling_start spelling_end least"), fields("?", "drops_words"))
_FINISHED = -1
# A larger subtree is walked and not copied, so that a step can end inside it.
_COPY_BYTES = PIECE_BYTES


@inline
def _enter(frame: Record, cursors: Records, top: int) -> None:
    frame.start, frame.stop, frame.cursors = top, top, len(cursors)
    enter(cursors, frame)


@inline
def _drop(frame: Record, entry: Record) -> None:
    uncount(frame, entry)
    frame.raw_dropped += entry.raw
    frame.adjusted_dropped += entry.adjusted


@routine
def _write_stub(output: Record, frame: Record, stack: Records) -> None:
    """A word with no followers and no text. `frame` is spare."""
    clear_totals(frame)
    write_node(output, stack[:0], frame)
    write_spelling(output, 0, 0)


@kernel
def _open_roots(runs: Records, frames: Records, cursors: Records) -> int:
    """Start a merge. Returns the most entries that one node of the result can have."""
    for number in range(len(runs)):
        root = cursors[0, number]
        root.pieces, root.at, root.end = runs[number].pieces, 0, runs[number].size
    _enter(frames[0], cursors[0], 0)
    widest = 0
    for number in range(len(runs)):
        widest += cursors[0, number].size
    return widest


@kernel
def _advance(
    states: Records, frames: Records, cursors: Records, stack: Records, kept: Array, outputs: Records, until: int
) -> None:
    """Merge until the output reaches offset `until`, or is complete."""
    state, output = states[0], outputs[0]
    depth = state.depth
    while output.size < until:
        frame, below = frames[depth], cursors[depth + 1]
        entry = stack[frame.stop]
        holders = take(cursors[depth][: frame.cursors], entry, below)
        if holders == 0:
            write_node(output, stack[frame.start : frame.stop], frame)
            depth -= 1
            if depth == _FINISHED:
                break
            if depth == 0:
                copy_out(output, cursors[1, 0].pieces, state.spelling_start, state.spelling_end)
            stack[frame.start - 1].child = output.size
            continue
        if entry.raw < state.least and (depth > 0 or state.drops_words):
            _drop(frame, entry)
            # The word with the next id may have got it by finding this one taken.
            if depth == 0 and entry.word >= FIRST_WORD and next_word(cursors[0]) == entry.word + 1:
                _write_stub(output, frames[1], stack)
                entry.child = output.size
                frame.stop += 1
            continue
        frame.stop += 1
        kept[depth] += 1
        size = below[0].end - below[0].at
        if size == 0 or (holders == 1 and size <= _COPY_BYTES and state.least <= 1):
            copy_out(output, below[0].pieces, below[0].at, below[0].end)
            entry.child = output.size
            continue
        if depth == 0:
            state.spelling_end = below[0].end
            skip_spellings(below[:holders])
            state.spelling_start = below[0].end
        depth += 1
        _enter(frames[depth], below[:holders], frame.stop)
    state.depth = depth


class Merge:
    """A merge that can be put down and taken up again. Its memory follows the vocabulary, not the n-grams."""

    def __init__(self, runs: Array, order: int, *, least: int = 0, drops_words: bool = False) -> None:
        """`runs` are RUN records, oldest first. Their tables of pieces must stay where they are until the end.

        A merge of all runs can drop the n-grams with a count below `least`: unigrams only with `drops_words`.
        """
        self._state, self._output = np.array([(0, 0, 0, least, drops_words)], _PROGRESS), np.zeros(1, OUTPUT)
        self.kept = np.zeros(order, np.int64)  # n-grams by order; complete only if `least` is above 1
        self._frames, self._cursors = np.empty(order + 1, _FRAME), np.empty((order + 2, len(runs)), CURSOR)
        widest = _open_roots(runs, self._frames, self._cursors)
        self._stack = np.empty(widest * order + 1, ENTRY)
        # The most that one turn of the loop writes.
        longest_word = min(MAX_LINE_BYTES, int(runs["size"].max()))
        self._overshoot = widest * MAX_ENTRY_BYTES + MAX_HEADER_BYTES + longest_word + _COPY_BYTES

    @property
    def finished(self) -> bool:
        return bool(self._state["depth"][0] == _FINISHED)

    def advance(self, size: int) -> Array:
        """The next bytes of the merged run: at least `size`, unless they are the last."""
        buffer = np.empty(size + self._overshoot, np.uint8)
        start = int(self._output["size"][0])
        self._output["origin"] = address(buffer) - start
        _advance(self._state, self._frames, self._cursors, self._stack, self.kept, self._output, start + size)
        return buffer[: self._output["size"][0] - start]
