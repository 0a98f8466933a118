"""Look up a block's words, with a cache of the frequent ones.

Finding a word takes two reads far apart in every run, and a few thousand words make up most of any text. So a desk
keeps all that scoring needs of those: the id, the counts, and the word's node in each run, already opened.
"""

import numpy as np

from streamlm.arrays import Array, Record, Records, address, fields, record
from streamlm.layout import UNK
from streamlm.native import array_at, choose, copy_bytes, inline, load, load_part, prefetch_to_keep, routine
from streamlm.trie.node import FACTS, TOTALS_FIELDS, clear_totals, open_node, point_at, read_totals
from streamlm.trie.search import BLOCK
from streamlm.trie.tokens import TOKEN
from streamlm.trie.words import identify

# `head` and `tail` hold the text, and `tail` its size too. The totals are those of the word as a context.
# An _OPENED for each run follows.
_WORD = record(fields("i8", "stamp head tail raw adjusted"), TOTALS_FIELDS, fields("u4", "id"))
_OPENED = record(fields("i8", "end start"), fields("u4", "tag size homes"))  # `end` is 0 if the run lacks the word
_TOKEN = record(fields("i8", "word_at head tail"), fields("u4", "missed"))  # `missed` lists positions
_CACHE = record(fields("i8", "words stride block strangers counts nodes missed"))
_WORD_BYTES, _OPENED_BYTES = _WORD.itemsize, _OPENED.itemsize
_SLOTS = 1 << 13
_HUGE_PAGE = 2 << 20  # NumPy asks for these in arrays of twice that size, and they are quicker to find
_LONGEST = 15
_ID_ONLY, _TOO_LONG = 0, -1  # in place of a tail


class WordCache:
    def __init__(self, runs: int) -> None:
        """It serves any number of plans with at most so many runs, each under its own stamp."""
        stride = -(-(_WORD_BYTES + runs * _OPENED_BYTES) // 64) * 64
        # After the slots comes room for a block's words that are not in them.
        self._words = np.zeros((_SLOTS + BLOCK) * stride + 2 * _HUGE_PAGE, np.uint8)
        self._scratch: list[Array] = [np.empty(BLOCK, kind) for kind in (_TOKEN, TOKEN, FACTS, (np.int64, runs))]
        aligned = address(self._words) + _HUGE_PAGE - 1 & -_HUGE_PAGE
        self._header = np.array([(aligned, stride, *map(address, self._scratch), 0)], _CACHE)
        self.address = address(self._header)


@inline
def word_at(cache_at: int, position: int) -> int:
    """The address of a recalled token's word, for `word_facts` and `word_node`."""
    block = array_at(array_at(cache_at, (1,), _CACHE)[0].block, (BLOCK,), _TOKEN)
    return block[np.uint64(position)].word_at  # type: ignore[no-any-return]


@inline
def word_facts(at: int) -> Record:
    return array_at(at, (1,), _WORD)[0]


@inline
def word_node(at: int, run: int) -> Record:
    return array_at(at + _WORD_BYTES + run * _OPENED_BYTES, (1,), _OPENED)[0]


@routine
def _look_up(cache: Record, text: int, tokens: Records, runs: Records, probes: Records) -> None:
    """Find the missed words in the runs."""
    block, count = array_at(cache.block, (BLOCK,), _TOKEN), cache.missed
    strangers, counts = array_at(cache.strangers, (count,), TOKEN), array_at(cache.counts, (count,), FACTS)
    nodes, node = array_at(cache.nodes, (len(runs), BLOCK), np.int64), probes[BLOCK]
    for number in range(count):
        strangers[number] = tokens[block[number].missed]
    identify(text, strangers, runs, probes, counts, nodes, True)
    for number in range(count):
        at = block[block[number].missed].word_at = cache.words + (_SLOTS + number) * cache.stride
        word = word_facts(at)
        word.id, word.raw, word.adjusted = strangers[number].id, counts[number].raw, counts[number].adjusted
        clear_totals(word)
        for run in range(len(runs)):
            opened = word_node(at, run)
            opened.end = opened.start = opened.tag = opened.size = opened.homes = 0
            if nodes[run, number] > 0:
                point_at(node, runs[run].pieces, nodes[run, number])
                open_node(node)
                read_totals(node, word)
                opened.end, opened.start = node.end, node.start
                opened.tag, opened.size, opened.homes = node.tag, node.size, node.homes


@inline
def recall(cache_at: int, stamp: int, text: int, tokens: Records, runs: Records, probes: Records) -> None:
    """Find the words of at most BLOCK tokens, for `word_at`. A word that the runs lack is <unk>."""
    cache = array_at(cache_at, (1,), _CACHE)[0]
    block, words, stride = array_at(cache.block, (BLOCK,), _TOKEN), cache.words, cache.stride
    for position in range(len(tokens)):
        at = block[position].word_at = words + (tokens[position].id & _SLOTS - 1) * stride
        prefetch_to_keep(at)
        prefetch_to_keep(at + 64)
    missed = 0
    for position in range(len(tokens)):
        token, kept = tokens[position], block[position]
        word = word_facts(kept.word_at)
        has_id = token.known | (token.id == UNK)
        # Such a token may have no text, so any readable address stands in for it.
        start, size = choose(has_id, cache_at, text + token.start), choose(has_id, _LONGEST + 1, token.size)
        head = load(start) << 8 * max(8 - size, 0)
        tail = load_part(start + choose(size > 8, 8, 0) * (size <= _LONGEST), max(size - 8, 0) & 7) | size << 56
        kept.head, kept.tail = head, choose(size > _LONGEST, choose(has_id, _ID_ONLY, _TOO_LONG), tail)
        differs = choose(has_id, word.id ^ token.id, word.head ^ head | word.tail ^ kept.tail)
        block[np.uint64(missed)].missed = position
        missed += differs | word.stamp ^ stamp != 0
    cache.missed = missed
    if missed:
        _look_up(cache, text, tokens, runs, probes)


@inline
def remember(cache_at: int, stamp: int, runs: int) -> None:
    """Once `word_at` is done with, keep each missed word that is more frequent than the one in its slot."""
    cache = array_at(cache_at, (1,), _CACHE)[0]
    block = array_at(cache.block, (BLOCK,), _TOKEN)
    for number in range(cache.missed):
        kept = block[block[number].missed]
        word = word_facts(kept.word_at)
        slot = cache.words + (word.id & _SLOTS - 1) * cache.stride
        holder = word_facts(slot)
        lacks_text = (holder.id == word.id) & (holder.tail == _ID_ONLY)
        if (kept.tail != _TOO_LONG) & ((holder.stamp != stamp) | (holder.raw < word.raw) | lacks_text):
            word.stamp, word.head, word.tail = stamp, kept.head, kept.tail
            copy_bytes(slot, kept.word_at, _WORD_BYTES + runs * _OPENED_BYTES)
