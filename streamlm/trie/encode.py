"""Write a batch as a run, with the model's counts and totals as they are once the batch is added."""

import numpy as np

from streamlm.arrays import Array, Record, Records, address, fields, record
from streamlm.layout import ADJUSTED_TALLY, BOS, RAW_TALLY, TALLY_TOP
from streamlm.native import inline, item, kernel, peek, prefetch, prefetch_item, start_of
from streamlm.trie.count import Batch
from streamlm.trie.join import History
from streamlm.trie.node import (
    ENTRY,
    MAX_ENTRY_BYTES,
    MAX_HEADER_BYTES,
    OUTPUT,
    TOTALS_FIELDS,
    copy_totals,
    write_node,
    write_spelling,
)

# A node on the path from the root. Its entries are `start` to `stop` on the stack, and `next` is being written.
_FRAME = record(fields("u4", "start next stop"), TOTALS_FIELDS)
_USUAL_ROW_BYTES = 16
_AHEAD = 8


@inline
def _tally(by_count: Array, was: int, now: int) -> None:
    by_count[np.uint64(min(was, TALLY_TOP))] -= 1
    by_count[np.uint64(min(now, TALLY_TOP))] += 1


@inline
def recount(frame: Record, old: Record, entry: Record, tallies: Array) -> None:
    """Move one follower from its old counts to its new, in its context's totals and its order's counts of counts."""
    was, now = old.adjusted, entry.adjusted
    frame.raw_total += entry.raw - old.raw
    frame.adjusted_total += now - was
    frame.ones += int(now == 1) - int(was == 1)
    frame.twos += int(now == 2) - int(was == 2)
    frame.more += int(now > 2) - int(was > 2)
    _tally(tallies[RAW_TALLY], old.raw, entry.raw)
    _tally(tallies[ADJUSTED_TALLY], was, now)


@kernel
def _encode(
    text: bytes,
    words: Records,
    ids: Array,
    rows: Records,
    facts: Records,
    slots: Array,
    gains: Array,
    tallies: Array,
    frames: Records,
    stack: Records,
    outputs: Records,
    limit: int,
) -> bool:
    """Walk the rows depth first, and write each node after its children. Gives up if the output passes `limit`."""
    output, order = outputs[0], len(tallies)
    depth = row = top = 0
    while True:
        frame, counted = item(frames, depth), tallies[np.uint64(min(depth, order - 1))]
        copy_totals(facts[item(slots, row)], frame)
        frame.start = frame.next = top
        # Nothing precedes <s>, and the top order has no longer n-grams: there the adjusted count is the raw one.
        keeps_raw = depth == order - 1 or (depth > 0 and stack[frames[0].next].word == BOS)
        for child in range(item(rows, row).first_child, item(rows, row + 1).first_child):
            # Each order's rows are reached in turn.
            prefetch_item(rows, child + 4 * _AHEAD)
            prefetch_item(ids, peek(rows, child + _AHEAD).word)
            prefetch_item(facts, peek(slots, child + _AHEAD))
            word, old = ids[rows[child].word], facts[slots[child]]
            # Rows are in order of hash, which is the order of id except after a collision.
            place = top
            while place > frame.start and item(stack, place - 1).word > word:
                stack[place] = stack[place - 1]
                place -= 1
            top += 1
            entry = item(stack, place)
            entry.word, entry.row, entry.child = word, child, output.size
            entry.raw = old.raw + rows[child].count
            entry.adjusted = entry.raw if keeps_raw else old.adjusted + gains[child]
            if word == BOS:
                entry.adjusted = 0  # <s> is never predicted
            else:
                recount(frame, old, entry, counted)
        frame.stop = top
        if depth > 0 and depth >= order - 1:
            frame.next = top
        while frame.next == frame.stop:
            write_node(output, stack[frame.start : frame.stop], frame)
            if depth == 0 or output.size > limit:
                return depth == 0
            depth, top = depth - 1, frame.start
            frame = item(frames, depth)
            if depth == 0:
                spelt = words[rows[stack[frame.next].row].word]
                write_spelling(output, start_of(text) + spelt.start, spelt.size)
            stack[frame.next].child = output.size
            frame.next += 1
        depth, row = depth + 1, stack[frame.next].row
        if depth == 1:
            prefetch(start_of(text) + peek(words, row + _AHEAD).start)


def encode(batch: Batch, history: History) -> tuple[Array, Array]:
    """The run's bytes, and the change in the counts of counts as [order - 1, RAW_TALLY or ADJUSTED_TALLY, count]."""
    words = history.words
    frames, stack = np.empty(batch.order + 1, _FRAME), np.empty(len(words) * batch.order, ENTRY)
    inputs = batch.text, words, words["id"].copy(), batch.rows, history.facts, history.slots, history.gains
    limit = len(batch.rows) * _USUAL_ROW_BYTES + len(batch.text)
    while True:
        # Past the limit there is room for one more word and one more node.
        buffer = np.empty(limit + int(words["size"].max()) + len(words) * MAX_ENTRY_BYTES + MAX_HEADER_BYTES, np.uint8)
        output = np.array([(address(buffer), 0)], OUTPUT)
        tallies = np.zeros((batch.order, 2, TALLY_TOP + 1), np.int64)
        if _encode(*inputs, tallies, frames, stack, output, limit):
            tallies[:, :, 0] = 0
            return buffer[: output["size"][0]], tallies
        limit *= 2
