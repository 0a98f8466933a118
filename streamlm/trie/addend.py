"""Read a whole model, which is one run, under the ids that its words have in the model that it is added to.

Ids come from hashes, so the two models agree on all but the few words that collide.
"""

from typing import Any, NamedTuple

import numpy as np

from streamlm.arrays import Array, Record, Records, fields, record
from streamlm.layout import EXACT
from streamlm.native import inline, item, load_part, routine
from streamlm.threads import in_parallel
from streamlm.trie.count import split_lines
from streamlm.trie.join import identified, separate
from streamlm.trie.node import CURSOR, NO_WORD, locate, spelling_of
from streamlm.trie.shapes import ID_BYTES
from streamlm.trie.spell import spell_rows
from streamlm.trie.tokens import PADDING
from streamlm.trie.walk import Walk, open_all, seek, take

# Its subtree is the bytes from `at` to `end`.
_FOLLOWER = record(fields("i8", "word raw adjusted at end"))
# A node on the path from the root. Its followers that are still to come are `next` to `stop`, where NO_WORD stands.
_LEVEL = record(fields("i8", "next stop"))
_SIEVE_SLOTS_PER_WORD = 512
_STRETCH = 64


class Addend(NamedTuple):
    pieces: int
    size: int
    words: int
    new_words: int  # how many the other model lacks, markers apart
    old_ids: Array  # of the words that get another id, sorted, and then NO_WORD
    new_ids: Array
    sieve: Array  # by an id's low bits, whether it may be among them
    first_word: int  # it reads the n-grams that start with ids from this one to before `stop_word`
    stop_word: int
    furthest_move: int  # of an id
    cursors: Records
    levels: Records
    followers: Records


@routine
def _translated(old_ids: Array, new_ids: Array, word: int) -> int:
    low, high = 0, len(new_ids)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if old_ids[middle] < word else (low, middle)
    return new_ids[low] if old_ids[low] == word else word


@inline
def _may_move(addend: Addend, word: int) -> int:
    return addend.sieve[np.uint64(word & len(addend.sieve) - 1)]  # type: ignore[no-any-return]


@inline
def _id_for(addend: Addend, word: int) -> int:
    return _translated(addend.old_ids, addend.new_ids, word) if _may_move(addend, word) else word


@inline
def keeps_its_ids(addend: Addend, follower: Record) -> bool:
    """Whether a subtree can be copied. Trying every four bytes as an id is faster than reading its nodes."""
    for start in range(follower.at, follower.end if len(addend.new_ids) else 0, _STRETCH):
        first = locate(addend.pieces, start)
        stop, suspects = first + min(_STRETCH, follower.end - start), 0
        for at in range(first, stop):
            suspects |= _may_move(addend, load_part(at, ID_BYTES))
        for at in range(first, stop if suspects else first):
            if _id_for(addend, load_part(at, ID_BYTES)) != load_part(at, ID_BYTES):
                return False
    return True


@routine
def _list_followers(addend: Addend, depth: int, at: int, end: int) -> None:
    level, followers, node, below = item(addend.levels, depth), addend.followers, addend.cursors[:1], addend.cursors[1:]
    start = stop = item(addend.levels, depth - 1).stop + 1 if depth else 0
    if end:
        node[0].pieces, node[0].at, node[0].end = addend.pieces, at, end
        open_all(node)
        if depth == 0:
            seek(node[0], addend.first_word - addend.furthest_move)
        last = NO_WORD if depth else addend.stop_word + addend.furthest_move
        while node[0].word < last and take(node, item(followers, stop), below):
            word, raw, adjusted = (
                _id_for(addend, item(followers, stop).word),
                item(followers, stop).raw,
                item(followers, stop).adjusted,
            )
            # A count of 0 is a forgotten word's, or that of a closed vocabulary's word that was never seen.
            if raw == 0 or (depth == 0 and not addend.first_word <= word < addend.stop_word):
                continue
            place = stop
            while place > start and item(followers, place - 1).word > word:
                followers[place] = item(followers, place - 1)
                place -= 1
            follower = item(followers, place)
            follower.word, follower.raw, follower.adjusted = word, raw, adjusted
            follower.at, follower.end = below[0].at, below[0].end
            stop += 1
    level.next, level.stop, item(followers, stop).word = start, stop, NO_WORD


@inline
def open_root(addend: Addend) -> None:
    _list_followers(addend, 0, 0, addend.size)


@inline
def upcoming(addend: Addend, depth: int) -> Record:
    """The next follower of the node at a depth. Past the last, its word is NO_WORD."""
    return item(addend.followers, item(addend.levels, depth).next)


@inline
def pass_over(addend: Addend, depth: int) -> None:
    item(addend.levels, depth).next += 1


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

    chunks = (words[counts["raw"] > 0, 0] for words, counts in Walk(run, 1).chunks())
    columns = in_parallel(lambda ids: (ids, (found := looked_up(ids))["id"].copy(), found["known"].copy()), chunks)
    own, given, known = map(np.concatenate, zip(*columns, strict=True))
    new = np.flatnonzero(~known)
    separate(given, new, lambda losers, further: looked_up(own[losers], further)["id"])
    moves = own != given
    old_ids, new_ids = np.append(own[moves].astype(np.int64), NO_WORD), given[moves].astype(np.int64)
    sieve = np.zeros(1 << (_SIEVE_SLOTS_PER_WORD * len(old_ids) - 1).bit_length(), np.uint8)
    sieve[old_ids[:-1] & len(sieve) - 1] = 1
    (pieces, size), furthest = run[0].item(), int(np.abs(new_ids - old_ids[:-1]).max(initial=0))
    return Addend(
        pieces, size, len(own), len(new), old_ids, new_ids, sieve, 0, NO_WORD, furthest, **_scratch(len(own), order)
    )


def _scratch(words: int, order: int) -> dict[str, Any]:
    followers = np.empty((words + 1) * (order + 1), _FOLLOWER)
    return {"cursors": np.empty(2, CURSOR), "levels": np.empty(order + 1, _LEVEL), "followers": followers}


def share(addend: Addend, words: range) -> Addend:
    """The addend's n-grams that start with some words, for one thread to read."""
    scratch = _scratch(addend.words, len(addend.levels) - 1)
    return addend._replace(first_word=words.start, stop_word=words.stop, **scratch)
