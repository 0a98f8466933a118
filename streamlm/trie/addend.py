"""Read a whole model, which is one run, under the ids that its words have in the model that it is added to.

Ids come from hashes, so the two models agree on all but the few words that collide.
"""

from typing import NamedTuple

import numpy as np

from streamlm.arrays import Array, Record, Records, fields, record
from streamlm.layout import EXACT, MIX, OVERLAP_BYTES
from streamlm.native import inline, load_part, routine, wrapping_multiply
from streamlm.trie.count import split_lines
from streamlm.trie.join import identified, separate
from streamlm.trie.node import CURSOR, ID_BYTES, NO_WORD, TOTALS_FIELDS, locate, spelling_of
from streamlm.trie.spell import spell_rows
from streamlm.trie.tokens import PADDING
from streamlm.trie.walk import Walk, enter, take

# Its subtree is the bytes from `at` to `end`.
_FOLLOWER = record(fields("i8", "word raw adjusted at end"))
# A node on the path from the root. Its followers that are still to come are `next` to `stop`, where NO_WORD stands.
_LEVEL = record(fields("i8", "next stop"), TOTALS_FIELDS)
_SIEVE_SLOTS_PER_WORD = 256
_STRETCH = OVERLAP_BYTES - 8


class Addend(NamedTuple):
    pieces: int
    size: int
    words: int
    new_words: int  # how many the other model lacks, markers apart
    old_ids: Array  # of the words that get another id, sorted, and then NO_WORD
    new_ids: Array
    sieve: Array  # by a hash of an id, whether it may be among them
    cursors: Records
    levels: Records
    followers: Records


@inline
def _sieve_slot(word: int, slots: int) -> int:
    return wrapping_multiply(word, MIX) >> 32 & slots - 1


@routine
def _translated(old_ids: Array, new_ids: Array, word: int) -> int:
    low, high = 0, len(new_ids)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if old_ids[middle] < word else (low, middle)
    return new_ids[low] if old_ids[low] == word else word


@inline
def _id_for(addend: Addend, word: int) -> int:
    may_move = addend.sieve[np.uint64(_sieve_slot(word, len(addend.sieve)))]
    return _translated(addend.old_ids, addend.new_ids, word) if may_move else word


@inline
def keeps_its_ids(addend: Addend, follower: Record) -> bool:
    """Whether a subtree can be copied. Trying every four bytes as an id is faster than reading its nodes."""
    for start in range(follower.at, follower.end if len(addend.new_ids) else 0, _STRETCH):
        first = locate(addend.pieces, start)
        for at in range(first, first + min(_STRETCH, follower.end - start)):
            if _id_for(addend, load_part(at, ID_BYTES)) != load_part(at, ID_BYTES):
                return False
    return True


@routine
def _list_followers(addend: Addend, depth: int, at: int, end: int) -> None:
    level, followers, node, below = addend.levels[depth], addend.followers, addend.cursors[:1], addend.cursors[1:]
    start = stop = addend.levels[depth - 1].stop + 1 if depth else 0
    if end:
        node[0].pieces, node[0].at, node[0].end = addend.pieces, at, end
        enter(node, level)
        while take(node, followers[stop], below):
            word, raw, adjusted = _id_for(addend, followers[stop].word), followers[stop].raw, followers[stop].adjusted
            if raw == 0:
                continue  # a forgotten word, or one of a closed vocabulary that was never seen
            place = stop
            while place > start and followers[place - 1].word > word:
                followers[place] = followers[place - 1]
                place -= 1
            follower = followers[place]
            follower.word, follower.raw, follower.adjusted = word, raw, adjusted
            follower.at, follower.end = below[0].at, below[0].end
            stop += 1
    level.next, level.stop, followers[stop].word = start, stop, NO_WORD


@inline
def open_root(addend: Addend) -> None:
    _list_followers(addend, 0, 0, addend.size)


@inline
def upcoming(addend: Addend, depth: int) -> Record:
    """The next follower of the node at a depth. Past the last, its word is NO_WORD."""
    return addend.followers[addend.levels[depth].next]


@inline
def pass_over(addend: Addend, depth: int) -> None:
    addend.levels[depth].next += 1


@inline
def descend(addend: Addend, depth: int, follower: Record) -> int:
    """Open the node of a follower of the node at a depth. Returns that node's end."""
    end = follower.end if depth else spelling_of(addend.pieces, follower.end)[0]
    _list_followers(addend, depth + 1, follower.at, end)
    return end


@inline
def descend_without(addend: Addend, depth: int) -> None:
    """Go down into a context that the addend lacks."""
    _list_followers(addend, depth + 1, 0, 0)


def addend_for(run: Array, runs: Array, order: int) -> Addend:
    """`run` is one RUN record, which is to be added to `runs`."""

    def looked_up(ids: Array, starting_at: Array | None = None) -> Array:
        text = spell_rows(run, ids[:, None]) + PADDING
        tokens = split_lines(text, EXACT)[0]
        if starting_at is not None:
            tokens["id"] = starting_at
        return identified(text, tokens, runs)

    columns = [(np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0, bool))]
    for words, counts in Walk(run, 1).chunks():
        found = looked_up(ids := words[counts["raw"] > 0, 0])
        columns.append((ids, found["id"].copy(), found["known"].copy()))
    own, given, known = map(np.concatenate, zip(*columns, strict=True))
    new = np.flatnonzero(~known)
    separate(given, new, lambda losers, further: looked_up(own[losers], further)["id"])
    moves = own != given
    old_ids, new_ids = np.append(own[moves].astype(np.int64), NO_WORD), given[moves].astype(np.int64)
    sieve = np.zeros(1 << (_SIEVE_SLOTS_PER_WORD * len(old_ids) - 1).bit_length(), bool)
    sieve[old_ids[:-1] * MIX >> 32 & len(sieve) - 1] = True
    scratch = np.empty(2, CURSOR), np.empty(order + 1, _LEVEL), np.empty((len(own) + 1) * (order + 1), _FOLLOWER)
    pieces, size = run[0].item()
    return Addend(pieces, size, len(own), len(new), old_ids, new_ids, sieve, *scratch)
