"""Find words in the runs' roots, which are the vocabulary.

A word has the first id at or after its hash that was free when it was learnt. Its text is stored and compared in full.
"""

from streamlm.arrays import Array, Records
from streamlm.native import BYTE_LANES, equal_bytes, inline, item, routine, trailing_zeros
from streamlm.trie.node import fetch_header, locate, read_header, spelling_of
from streamlm.trie.search import aim_in, match_in

_STRETCH = 128


@inline
def same_bytes(one: int, other: int, size: int) -> bool:
    """BYTE_LANES more must be readable."""
    while size > BYTE_LANES and equal_bytes(one, other) == (1 << BYTE_LANES) - 1:
        one, other, size = one + BYTE_LANES, other + BYTE_LANES, size - BYTE_LANES
    return trailing_zeros(~equal_bytes(one, other)) >= size


@inline
def _is_stored_at(pieces: int, offset: int, text: int, size: int) -> bool:
    while same_bytes(locate(pieces, offset), text, min(size, _STRETCH)):
        if size <= _STRETCH:
            return True
        offset, text, size = offset + _STRETCH, text + _STRETCH, size - _STRETCH
    return False


@inline
def _look_up(pieces: int, text: int, tokens: Records, probes: Records, unigrams: Records, nodes: Array) -> None:
    """Finish the searches in one run's root. An id that is another word's gets -1 as its raw count."""
    for number in range(len(probes)):
        probe = probes[number]
        raw, adjusted, end = match_in(pieces, probe)
        probe.end = end
        if end > 0:
            unigrams[probe.owner].raw, unigrams[probe.owner].adjusted = raw, adjusted
            fetch_header(pieces, end)
    for number in range(len(probes)):
        probe = probes[number]
        end, token = probe.end, tokens[probe.owner]
        if end > 0:
            end, size = spelling_of(pieces, end)
            if not token.known:
                token.known = size == token.size and _is_stored_at(pieces, end, text + token.start, size)
                if not token.known:
                    unigrams[probe.owner].raw = -1
        nodes[probe.owner] = end


@routine
def identify(
    text: int, tokens: Records, positions: Array, runs: Records, probes: Records, unigrams: Records, nodes: Array
) -> None:
    """Turn into ids the hashes of the tokens at some positions, all below BLOCK.

    A word that is not `known` gets the first free id. Each token's counts go to `unigrams`, and the end of its node in
    each run to `nodes[run]`, or -1.
    """
    count = len(positions)
    for number in range(count):
        probes[number].owner = position = positions[number]
        unigrams[position].raw = unigrams[position].adjusted = 0
    while count:
        for run in range(len(runs)):
            pieces, end = runs[run].pieces, runs[run].size
            root = read_header(end, fetch_header(pieces, end))
            for number in range(count):
                aim_in(pieces, probes[number], root, tokens[probes[number].owner].id)
            _look_up(pieces, text, tokens, probes[:count], unigrams, nodes[run])
        again = 0
        for number in range(count):
            position = probes[number].owner
            if unigrams[position].raw < 0:
                tokens[position].id += 1
                unigrams[position].raw = unigrams[position].adjusted = 0
                item(probes, again).owner = position
                again += 1
        count = again
