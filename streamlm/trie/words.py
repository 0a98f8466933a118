"""Find words in the runs' roots, which are the vocabulary.

A word has the first id at or after its hash that was free when it was learnt. Its text is stored and compared in full.
"""

from streamlm.arrays import Array, Records
from streamlm.layout import FIRST_WORD, UNK
from streamlm.native import inline, load, load_part, prefetch, routine
from streamlm.trie.node import locate, open_node, point_at, spelling_of
from streamlm.trie.search import BLOCK, aim, match

_STRETCH = 128


@inline
def same_bytes(one: int, other: int, size: int) -> bool:
    while size >= 8:
        if load(one) != load(other):
            return False
        one, other, size = one + 8, other + 8, size - 8
    return load_part(one, size) == load_part(other, size)


@inline
def _is_stored_at(pieces: int, offset: int, text: int, size: int) -> bool:
    while size > _STRETCH:
        if not same_bytes(locate(pieces, offset), text, _STRETCH):
            return False
        offset, text, size = offset + _STRETCH, text + _STRETCH, size - _STRETCH
    return same_bytes(locate(pieces, offset), text, size)


@inline
def _look_up(text: int, tokens: Records, probes: Records, unigrams: Records, nodes: Array) -> None:
    """Finish the searches in one run's root. An id that is another word's gets -1 as its raw count."""
    for number in range(len(probes)):
        probe = probes[number]
        raw, adjusted, end = match(probe)
        if end > 0:
            unigrams[probe.owner].raw, unigrams[probe.owner].adjusted = raw, adjusted
            at = locate(probe.pieces, end - 1)
            prefetch(at)
            prefetch(at - 32)
        probe.end = end
    for number in range(len(probes)):
        probe = probes[number]
        end, token = probe.end, tokens[probe.owner]
        if end > 0:
            end, size = spelling_of(probe.pieces, end)
            if not token.known and token.id >= FIRST_WORD:
                token.known = size == token.size and _is_stored_at(probe.pieces, end, text + token.start, size)
                if not token.known:
                    unigrams[probe.owner].raw = -1
        nodes[probe.owner] = end


@routine
def identify(
    text: int, tokens: Records, runs: Records, probes: Records, unigrams: Records, nodes: Array, to_unk: bool
) -> None:
    """Turn the hashes of at most BLOCK tokens into ids. Needs BLOCK + 1 probes.

    A word that is not `known` gets the first free id, or with `to_unk` that of <unk>. Each token's counts go to
    `unigrams`, and the end of its node in each run to `nodes[run]`, or -1.
    """
    root, count = probes[BLOCK], len(tokens)
    for position in range(count):
        probes[position].owner = position
        unigrams[position].raw = unigrams[position].adjusted = 0
    while count:
        for run in range(len(runs)):
            point_at(root, runs[run].pieces, runs[run].size)
            open_node(root)
            for number in range(count):
                aim(probes[number], root, tokens[probes[number].owner].id)
            _look_up(text, tokens, probes[:count], unigrams, nodes[run])
        again = 0
        for number in range(count):
            position = probes[number].owner
            token, facts = tokens[position], unigrams[position]
            if token.known or token.id == UNK or not (to_unk or facts.raw < 0):
                continue
            token.id = token.id + 1 if facts.raw < 0 else UNK
            facts.raw = facts.adjusted = 0
            probes[again].owner = position
            again += 1
        count = again
