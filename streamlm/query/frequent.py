"""Look up a block's words, with a cache of the frequent ones.

Finding a word takes two reads far apart in every run, and some thousands of words make up most of any text. So a desk
keeps all that scoring needs of those: the id, the counts, and the word's node in each run, already opened.
"""

import itertools

import numpy as np

from streamlm.arrays import Array, Record, Records, address, aligned_zeros, fields, record
from streamlm.layout import RUN, UNK
from streamlm.native import (
    BYTE_LANES,
    array_at,
    copy_bytes,
    equal_bytes,
    inline,
    prefetch_to_keep,
    routine,
    trailing_zeros,
)
from streamlm.query.facts import TOTALS, UNSEEN, kept_of, read_factors, read_raw_totals
from streamlm.trie.node import COUNTS, header_address, read_header
from streamlm.trie.search import BLOCK
from streamlm.trie.tokens import TOKEN
from streamlm.trie.words import identify

# `key` is a word's id and size. Then come its _EVIDENCE and TOTALS, as n-gram and context, and an _OPENED for each run.
_WORD = record([("text", "u1", (BYTE_LANES,))], fields("i8", "key stamp"))
_EVIDENCE = record(fields("i8", "raw"), fields("f8", "kept scale carry"))
_OPENED = record(fields("i8", "end shape start"), fields("u4", "size homes"))  # `end` is 0 if the run lacks the word
# After the slots come <unk>, and room for the words that are `looked_up` for a block. `missed` lists the positions of
# those `misses`, and the next two are for looking them up.
_CACHE = record(fields("i8", "slots mask stride unknown looked_up missed counts nodes unknown_token misses"))
_EVIDENCE_AT, _TOTALS_AT, _OPENED_AT = itertools.accumulate(part.itemsize for part in (_WORD, _EVIDENCE, TOTALS))
_OPENED_BYTES = _OPENED.itemsize
_MOST_BYTES = 8 << 20
_HUGE_PAGE = 2 << 20  # NumPy asks for these in large arrays, and they are quicker to find


class WordCache:
    def __init__(self, runs: int) -> None:
        """It serves any number of plans with at most so many runs, each under its own stamp."""
        stride = -(-(_OPENED_AT + runs * _OPENED_BYTES) // 64) * 64
        slots = 1 << (_MOST_BYTES // stride).bit_length() - 1
        self._words = aligned_zeros((slots + 1 + BLOCK) * stride + _HUGE_PAGE, np.uint8, _HUGE_PAGE)
        self._scratch: list[Array] = [np.empty(BLOCK, kind) for kind in (np.uint32, COUNTS, (np.int64, runs))]
        self._scratch.append(np.array([(UNK, 0, 0, 0, True)], TOKEN))
        start = address(self._words)
        places = start, slots - 1, stride, start + slots * stride, start + (slots + 1) * stride
        self._header = np.array([(*places, *map(address, self._scratch), 0)], _CACHE)
        self.address = address(self._header)


@inline
def _word(at: int) -> Record:
    return array_at(at, (1,), _WORD)[0]


@inline
def word_evidence(at: int) -> Record:
    return array_at(at + _EVIDENCE_AT, (1,), _EVIDENCE)[0]


@inline
def word_totals(at: int) -> Record:
    return array_at(at + _TOTALS_AT, (1,), TOTALS)[0]


@inline
def word_node(at: int, run: int) -> Record:
    return array_at(at + _OPENED_AT + run * _OPENED_BYTES, (1,), _OPENED)[0]


@inline
def _key(token: Record) -> int:
    return token.id | token.size << 32  # type: ignore[no-any-return]


@routine
def _look_up(cache: Record, plan: Record, text: int, tokens: Records, words: Array, probes: Records) -> None:
    """Find the missed words in the runs, and leave in `missed` only those that they have."""
    runs, discounts = array_at(plan.runs, (plan.run_count,), RUN), plan.discounts
    missed, counts = array_at(cache.missed, (cache.misses,), np.uint32), array_at(cache.counts, (BLOCK,), COUNTS)
    nodes, looked_up, stride = array_at(cache.nodes, (len(runs), BLOCK), np.int64), cache.looked_up, cache.stride
    identify(text, tokens, missed, runs, probes, counts, nodes)
    found = 0
    for number in range(len(missed)):
        position = missed[number]
        if not tokens[position].known:
            tokens[position].id, words[position] = UNK, cache.unknown
            continue
        words[position] = at = looked_up + found * stride
        missed[np.uint64(found)] = position
        found += 1
        evidence = word_evidence(at)
        evidence.raw, evidence.kept = counts[position].raw, kept_of(counts[position].adjusted, discounts[0])
        evidence.scale, evidence.carry = UNSEEN
        word_totals(at).raw_total = 0
    cache.misses = found
    for run in range(len(runs)):
        pieces = runs[run].pieces
        for number in range(found):
            at, end = looked_up + number * stride, nodes[run, missed[number]]
            opened = word_node(at, run)
            opened.end = max(end, 0)
            if end > 0:
                end_address = header_address(pieces, end)
                opened.shape, opened.size, opened.homes, opened.start = read_header(end, end_address)
                word_evidence(at).scale, word_evidence(at).carry = read_factors(end_address, opened.shape, discounts[1])
                read_raw_totals(end_address, opened.shape, word_totals(at))


@inline
def learn_unknown(cache_at: int, plan: Record, words: Array, probes: Records) -> None:
    """Look up <unk>. Call this whenever the stamp changes."""
    cache = array_at(cache_at, (1,), _CACHE)[0]
    array_at(cache.missed, (1,), np.uint32)[0], cache.misses = 0, 1
    _look_up(cache, plan, cache_at, array_at(cache.unknown_token, (1,), TOKEN), words, probes)
    copy_bytes(cache.unknown, words[0], cache.stride)


@inline
def recall(cache_at: int, plan: Record, text: int, tokens: Records, words: Array, probes: Records) -> None:
    """Put in `words` the addresses of at most BLOCK tokens' words. A word that the runs lack becomes <unk>."""
    cache = array_at(cache_at, (1,), _CACHE)[0]
    missed, slots, mask, stride = array_at(cache.missed, (BLOCK,), np.uint32), cache.slots, cache.mask, cache.stride
    for position in range(len(tokens)):
        at = words[position] = slots + (tokens[position].id & mask) * stride
        prefetch_to_keep(at)
    misses, stamp = 0, plan.stamp
    for position in range(len(tokens)):
        token, at = tokens[position], words[position]
        text_differs = trailing_zeros(~equal_bytes(at, text + token.start)) < token.size
        differs = _word(at).key ^ _key(token) | _word(at).stamp ^ stamp | text_differs
        missed[np.uint64(misses)] = position
        misses += differs != 0
    cache.misses = misses
    if misses:
        _look_up(cache, plan, text, tokens, words, probes)


@inline
def remember(cache_at: int, stamp: int, text: int, tokens: Records) -> None:
    """Once the block is done with, keep each missed word that is more frequent than the one in its slot."""
    cache = array_at(cache_at, (1,), _CACHE)[0]
    missed, slots, mask, stride = array_at(cache.missed, (BLOCK,), np.uint32), cache.slots, cache.mask, cache.stride
    for number in range(cache.misses):
        at, token = cache.looked_up + number * stride, tokens[missed[number]]
        slot = slots + (token.id & mask) * stride
        # The same word takes its own place if it now comes with its text, or without.
        is_spare = (_word(slot).stamp != stamp) | (_word(slot).key & 0xFFFFFFFF == token.id)
        if (is_spare | (word_evidence(slot).raw < word_evidence(at).raw)) & (token.size <= BYTE_LANES):
            _word(at).key, _word(at).stamp = _key(token), stamp
            copy_bytes(at, text + token.start, BYTE_LANES)
            copy_bytes(slot, at, stride)
