"""Gather what the runs know of each token, for every length of context. All estimators start from this."""

from streamlm.arrays import Array, Records
from streamlm.native import clear, inline, routine
from streamlm.trie.node import copy_totals, open_node, point_at, read_totals
from streamlm.trie.search import BLOCK, aim, match
from streamlm.trie.words import identify


@inline
def _extend(tokens: Records, probes: Records, facts: Records, go_on: bool) -> int:
    """Look each probe's token up in its context. Each n-gram found becomes the context of the token after it."""
    for number in range(len(probes)):
        probe = probes[number]
        open_node(probe)
        read_totals(probe, facts[probe.owner])
        aim(probe, probe, tokens[probe.owner].id)
    found = 0
    for number in range(len(probes)):
        probe = probes[number]
        raw, adjusted, child = match(probe)
        if child >= 0:
            position = probe.owner
            facts[position].raw, facts[position].adjusted = raw, adjusted
            if go_on and position + 1 < len(tokens) and tokens[position + 1].place:
                point_at(probes[found], probe.pieces, child)
                probes[found].owner = position + 1
                found += 1
    return found


@routine
def gather(text: int, tokens: Records, runs: Records, evidence: Records, probes: Records, nodes: Array) -> None:
    """Fill `evidence[n, t]` with the FACTS of token t after the n tokens before it: its counts, that context's totals.

    Takes at most BLOCK tokens, and turns unknown words into <unk>. A newer run overwrites what an older one said.
    """
    length, order = len(tokens), len(evidence)
    identify(text, tokens, runs, probes, evidence[0], nodes, True)
    root, unigrams = probes[BLOCK], evidence[0]  # `identify` leaves it at the newest root
    read_totals(root, unigrams[0])
    for position in range(1, length):
        copy_totals(unigrams[0], unigrams[position])
    for level in range(1, order):
        clear(evidence[level][:length])
    for run in range(len(runs) if order > 1 else 0):
        count = 0
        for position in range(1, length):
            end = nodes[run, position - 1]
            point_at(probes[count], runs[run].pieces, end)
            probes[count].owner = position
            count += (end > 0) & (tokens[position].place != 0)
        for level in range(1, order):
            count = _extend(tokens, probes[:count], evidence[level], level + 1 < order)
