"""Find what the model already knows of a batch: its words' ids, and its n-grams' counts and totals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamlm.arrays import Array, Records, fields, record
from streamlm.native import inline, item, kernel, peek, prefetch_item, routine, start_of
from streamlm.trie.count import Batch
from streamlm.trie.node import COUNTS, CURSOR, FACTS, open_node, point_at, read_totals, spelling_of
from streamlm.trie.search import BLOCK, aim, match
from streamlm.trie.words import identify

# A batch row that a run has too, and its node there.
_MATCH = record(fields("i8", "end"), fields("u4", "row"), fields("?", "newest"))
_AHEAD = 8


@dataclass(frozen=True)
class History:
    words: Array  # the batch's words, with their ids in the model
    facts: Array  # FACTS; the first is all zeros
    slots: Array  # for each row, its index in `facts`
    gains: Array  # for each row, the change in the number of distinct words that precede it


@kernel
def _identify_words(
    text: bytes, words: Records, positions: Array, runs: Records, probes: Records, counts: Records, nodes: Array
) -> None:
    for start in range(0, len(words), BLOCK):
        identify(start_of(text), words[start:], positions[: len(words) - start], runs, probes, counts, nodes)


def identified(text: bytes, words: Array, runs: Array) -> Array:
    """A copy of TOKEN records, each with its word's id if it is `known`, and otherwise with the first free one."""
    words, nodes = words.copy(), np.empty((len(runs), BLOCK), np.int64)
    positions = np.arange(BLOCK, dtype=np.uint32)
    _identify_words(text, words, positions, runs, np.empty(BLOCK, CURSOR), np.empty(BLOCK, COUNTS), nodes)
    return words


def separate(ids: Array, new: Array, look_further: Callable[[Array, Array], Array]) -> None:
    """Of the `new` places in `ids` that were offered the same free id, all but the first get another.

    `look_further(places, starts)` gives the first free id from each start on.
    """
    while True:
        new = new[np.argsort(ids[new], kind="stable")]
        offered = ids[new]
        losers = new[1:][offered[1:] == offered[:-1]]
        if not len(losers):
            return
        ids[losers] = look_further(losers, ids[losers] + 1)


def _assign_ids(batch: Batch, runs: Array) -> Array:
    words = identified(batch.text, batch.words, runs)

    def look_further(places: Array, starts: Array) -> Array:
        moved = words[places]
        moved["id"] = starts
        return identified(batch.text, moved, runs)["id"]

    separate(words["id"], np.flatnonzero(~words["known"]), look_further)
    return words


@inline
def _note_matches(
    probes: Records, rows: Records, contexts: int, facts: Records, slots: Array, used: int, queue: Records, queued: int
) -> tuple[int, int]:
    """Search, keep the counts that no newer run gave, and queue each match among the first `contexts` rows."""
    for number in range(len(probes)):
        probe = probes[number]
        raw, adjusted, child = match(probe)
        if child < 0:
            continue
        row = probe.owner
        newest = slots[row] == 0
        if newest:
            slots[row] = used
            found = item(facts, used)
            found.raw, found.adjusted = raw, adjusted
            used += 1
        if row < contexts and (newest or rows[row].first_child < rows[row + 1].first_child):
            shared = item(queue, queued)
            shared.end, shared.row, shared.newest = child, row, newest
            queued += 1
    return used, queued


@routine
def _join_run(
    pieces: int,
    rows: Records,
    contexts: int,
    ids: Array,
    facts: Records,
    slots: Array,
    used: int,
    queue: Records,
    probes: Records,
) -> int:
    """Walk the batch and one run together, breadth first, from the match at the head of the queue."""
    node = probes[BLOCK]
    head, queued, aimed = 0, 1, 0
    child = stop = 0
    while True:
        if child == stop and head < queued:
            waiting = queue[:queued]
            later, shared = peek(waiting, head + _AHEAD), item(queue, head)
            head += 1
            point_at(node, pieces, later.end)  # only to fetch it
            prefetch_item(rows, peek(waiting, head + 3 * _AHEAD).row)
            prefetch_item(rows, rows[peek(waiting, head + 2 * _AHEAD).row].first_child)
            prefetch_item(ids, rows[rows[later.row].first_child].word)
            is_word = 0 < shared.row <= len(ids)
            point_at(node, pieces, spelling_of(pieces, shared.end)[0] if is_word else shared.end)
            open_node(node)
            if shared.newest:
                read_totals(node, facts[slots[shared.row]])
            child, stop = rows[shared.row].first_child, rows[shared.row + 1].first_child
        while child < stop and aimed < BLOCK:
            prefetch_item(ids, item(rows, min(child + _AHEAD, stop)).word)
            prefetch_item(slots, child)
            probe = item(probes, aimed)
            aim(probe, node, ids[item(rows, child).word])
            probe.owner = child
            child += 1
            aimed += 1
        if aimed == BLOCK or head == queued:
            if aimed == 0:
                return used
            used, queued = _note_matches(probes[:aimed], rows, contexts, facts, slots, used, queue, queued)
            aimed = 0


@kernel
def _join(
    runs: Records,
    rows: Records,
    order: int,
    ids: Array,
    facts: Records,
    slots: Array,
    gains: Array,
    queue: Records,
    probes: Records,
) -> None:
    slots[0] = 1
    used, contexts = 2, 0
    for _ in range(order):
        contexts = rows[contexts].first_child  # in the end, the first row of the top order
    for number in range(len(runs) - 1, -1, -1):
        queue[0].end, queue[0].row, queue[0].newest = runs[number].size, 0, number == len(runs) - 1
        used = _join_run(runs[number].pieces, rows, contexts, ids, facts, slots, used, queue, probes)
    for row in range(1 + len(ids), len(rows) - 1):
        prefetch_item(gains, peek(rows, row + 2 * _AHEAD).suffix)
        prefetch_item(facts, peek(slots, row + 2 * _AHEAD))
        before, added = facts[item(slots, row)].raw, item(rows, row)
        gains[added.suffix] += int(before + added.count > 0) - int(before > 0)


def join(batch: Batch, runs: Array) -> History:
    """Look a batch up in RUN records, oldest first."""
    probes = np.empty(BLOCK + 1, CURSOR)
    words = _assign_ids(batch, runs)
    size = len(batch.rows)
    facts, slots, gains = np.zeros(size + 1, FACTS), np.zeros(size, np.uint32), np.zeros(size, np.int32)
    _join(runs, batch.rows, batch.order, words["id"].copy(), facts, slots, gains, np.empty(size, _MATCH), probes)
    return History(words, facts, slots, gains)
