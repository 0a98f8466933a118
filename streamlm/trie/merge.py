"""Merge runs in one pass. Where several have an n-gram the newest wins, and a subtree that one alone has is copied.

The same pass can add another model, whose counts are summed with theirs. A subtree's bytes do not depend on where
they stand, so the words can be shared out among merges whose outputs are then put end to end.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamlm.arrays import Array, Record, Records, address, fields, record
from streamlm.layout import ADJUSTED_TALLY, BOS, FIRST_WORD, PIECE_BYTES, RAW_TALLY, TALLY_TOP
from streamlm.limits import MAX_LINE_BYTES
from streamlm.native import inline, item, kernel, routine
from streamlm.trie.addend import Addend, descend, descend_without, keeps_its_ids, open_root, pass_over, upcoming
from streamlm.trie.encode import recount
from streamlm.trie.node import (
    CURSOR,
    ENTRY,
    MAX_ENTRY_BYTES,
    MAX_HEADER_BYTES,
    NO_WORD,
    OUTPUT,
    TOTALS_FIELDS,
    clear_totals,
    copy_out,
    uncount,
    write_node,
    write_spelling,
)
from streamlm.trie.overlap import take_shared
from streamlm.trie.shapes import ID_BYTES
from streamlm.trie.walk import FINISHED, enter, next_word, seek, skip_spellings, take

# A node on the path from the root, with its entries so far on the stack and one cursor for each run that has it.
_FRAME = record(fields("i8", "start stop cursors"), TOTALS_FIELDS)
_PROGRESS = record(
    fields("i8", "depth spelling_pieces spelling_start spelling_end stop_word least"),
    fields("?", "drops_words is_begun"),
)
# A larger subtree is walked and not copied, so that a step can end inside it.
_COPY_BYTES = PIECE_BYTES
ALL_WORDS = range(NO_WORD + 1)  # the root comes last, as NO_WORD


class Adding(NamedTuple):
    addend: Addend
    overlap: Array  # `Overlap.places`
    tallies: Array  # takes the change in the model's counts of counts, less the addend's own
    whole: bool  # if not, the result has only the addend's n-grams, and goes on top of the runs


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


@inline
def _add(adding: Adding, depth: int, frame: Record, held: Records, stack: Records, below: Records) -> int:
    """Put the sum for the addend's next follower on the stack. Returns how many runs have that follower too."""
    follower, tallies = upcoming(adding.addend, depth), adding.tallies[np.uint64(depth)]
    entry, old = item(stack, frame.stop), item(stack, frame.stop + 1)
    old.raw = old.adjusted = holders = shared = 0
    if next_word(held) == follower.word:
        holders, shared = take(held, old, below), take_shared(adding.overlap, depth)
    entry.word, entry.raw = follower.word, old.raw + follower.raw
    entry.adjusted = old.adjusted + follower.adjusted - shared
    if entry.word != BOS:
        recount(frame, old, entry, tallies)
        tallies[RAW_TALLY, min(follower.raw, TALLY_TOP)] -= 1
        tallies[ADJUSTED_TALLY, min(follower.adjusted, TALLY_TOP)] -= 1
    frame.stop += 1
    pass_over(adding.addend, depth)
    return holders


@kernel
def _open_roots(runs: Records, first_word: int, stop_word: int, frames: Records, cursors: Records) -> int:
    """Start a merge. Returns the most entries that one node of the result can have."""
    for number in range(len(runs)):
        root = cursors[0, number]
        root.pieces, root.at, root.end = runs[number].pieces, 0, runs[number].size
    _enter(frames[0], cursors[0], 0)
    words = room = 0
    for number in range(len(runs)):
        root = cursors[0, number]
        seek(root, stop_word)
        slots, end = root.index, root.at
        seek(root, first_word)
        words += root.size
        room += slots - root.index + (end - root.at) // ID_BYTES
    return words if stop_word > NO_WORD else min(words, room)


@kernel
def _advance(
    states: Records,
    frames: Records,
    cursors: Records,
    stack: Records,
    kept: Array,
    outputs: Records,
    until: int,
    adding: Adding | None,
) -> None:
    """Merge until the output reaches offset `until`, or is complete."""
    state, output = states[0], outputs[0]
    depth = state.depth
    if adding is not None and not state.is_begun:
        open_root(adding.addend)
    state.is_begun = True
    while output.size < until:
        frame, below = item(frames, depth), cursors[np.uint64(depth + 1)]
        entry, held = item(stack, frame.stop), cursors[np.uint64(depth)][: frame.cursors]
        if adding is not None:
            addend = adding.addend
            follower = upcoming(addend, depth)
            if follower.word <= min(next_word(held), NO_WORD - 1):
                holders, size = _add(adding, depth, frame, held, stack, below), follower.end - follower.at
                if size == 0 or (holders == 0 and size <= _COPY_BYTES and keeps_its_ids(addend, follower)):
                    copy_out(output, addend.pieces, follower.at, follower.end)
                    entry.child = output.size
                    continue
                end = descend(addend, depth, follower)
                if depth == 0:
                    state.spelling_pieces, state.spelling_start, state.spelling_end = addend.pieces, end, follower.end
                    skip_spellings(below[:holders])
                depth += 1
                _enter(item(frames, depth), below[:holders], frame.stop)
                continue
        if depth == 0 and next_word(held) >= state.stop_word:
            depth = FINISHED
            break
        holders = take(held, entry, below)
        if holders == 0:
            write_node(output, stack[frame.start : frame.stop], frame)
            depth -= 1
            if depth == FINISHED:
                break
            if depth == 0:
                copy_out(output, state.spelling_pieces, state.spelling_start, state.spelling_end)
            item(stack, frame.start - 1).child = output.size
            continue
        if adding is not None and not adding.whole:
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
            state.spelling_pieces, state.spelling_end = below[0].pieces, below[0].end
            skip_spellings(below[:holders])
            state.spelling_start = below[0].end
        if adding is not None:
            descend_without(adding.addend, depth)
        depth += 1
        _enter(item(frames, depth), below[:holders], frame.stop)
    state.depth = depth


class Merge:
    """A merge that can be put down and taken up again. Its memory follows the vocabulary, not the n-grams."""

    def __init__(
        self,
        runs: Array,
        order: int,
        *,
        least: int = 0,
        drops_words: bool = False,
        kept: Array | None = None,
        adding: Adding | None = None,
        words: range = ALL_WORDS,
    ) -> None:
        """`runs` are RUN records, oldest first. Their tables of pieces must stay where they are until the end.

        A merge of all runs can drop the n-grams with a count below `least`: unigrams only with `drops_words`. If
        `least` is above 1, `kept` counts the others by order.

        A merge that drops nothing can be held to the subtrees of some `words`.
        """
        self._state = np.array([(0, 0, 0, 0, words.stop, least, drops_words, False)], _PROGRESS)
        self._output = np.zeros(1, OUTPUT)
        self._kept, self._adding = np.zeros(order, np.int64) if kept is None else kept, adding
        self._frames, self._cursors = np.empty(order + 1, _FRAME), np.empty((order + 2, len(runs)), CURSOR)
        widest = _open_roots(runs, words.start, words.stop, self._frames, self._cursors) + (
            adding.addend.words if adding else 0
        )
        self._first_root = self._frames[0].copy()
        self._stack = np.empty(widest * order + 2, ENTRY)
        # The most that one turn of the loop writes.
        longest_word = min(MAX_LINE_BYTES, int(runs["size"].max(initial=adding.addend.size if adding else 0)))
        self._overshoot = widest * MAX_ENTRY_BYTES + MAX_HEADER_BYTES + longest_word + _COPY_BYTES

    @property
    def finished(self) -> bool:
        return bool(self._state["depth"][0] == FINISHED)

    def follow(self, earlier: Merge) -> None:
        """Before advancing, account for the output of each finished merge of earlier words, in order."""
        start, count = self._frames["stop"][0], earlier._frames["stop"][0]
        entries = self._stack[start : start + count]
        entries.view(np.uint8)[:] = earlier._stack[:count].view(np.uint8)  # NumPy copies records field by field
        entries["child"] += self._output["size"][0]
        self._frames["stop"][0] += count
        self._output["size"] += earlier._output["size"]
        if self._adding and earlier._adding:
            self._adding.tallies[:] += earlier._adding.tallies
            for name, _ in TOTALS_FIELDS:
                self._frames[name][0] += earlier._frames[name][0] - earlier._first_root[name]

    def advance(self, size: int) -> Array:
        """The next bytes of the merged run: at least `size`, unless they are the last."""
        buffer = np.empty(size + self._overshoot, np.uint8)
        start = int(self._output["size"][0])
        self._output["origin"] = address(buffer) - start
        state = self._state, self._frames, self._cursors, self._stack, self._kept, self._output
        _advance(*state, start + size, self._adding)
        return buffer[: self._output["size"][0] - start]

    def parts(self, size: int) -> Iterator[Array]:
        """`advance` to the end."""
        while not self.finished:
            yield self.advance(size)
