"""Gather what the runs know of each token, for every length of context. All estimators start from this."""

from streamlm.arrays import Array, Record, Records
from streamlm.native import clear, inline, routine
from streamlm.query.plan import Work
from streamlm.trie.node import copy_totals, open_node, point_at, read_totals
from streamlm.trie.search import BLOCK, aim, match
from streamlm.trie.walk import enter
from streamlm.trie.words import identify


@inline
def _extend(tokens: Records, probes: Records, facts: Records, nodes: Array, go_on: bool) -> int:
    """Look each probe's token up in its context. Each n-gram found becomes the context of the token after it."""
    for number in range(len(probes)):
        probe = probes[number]
        open_node(probe)
        aim(probe, probe, tokens[probe.owner].id)
        read_totals(probe, facts[probe.owner])
    found = 0
    for number in range(len(probes)):
        probe = probes[number]
        position = probe.owner
        raw, adjusted, child = match(probe)
        if child >= 0:
            facts[position].raw, facts[position].adjusted, nodes[position] = raw, adjusted, child
            if go_on and position + 1 < len(tokens) and tokens[position + 1].place:
                point_at(probes[found], probe.pieces, child)
                probes[found].owner = position + 1
                found += 1
    return found


@inline
def _same_totals(one: Record, other: Record) -> bool:
    """For roots, which are never pruned."""
    sums = one.raw_total ^ other.raw_total | one.adjusted_total ^ other.adjusted_total
    return sums | one.ones ^ other.ones | one.twos ^ other.twos | one.more ^ other.more == 0  # type: ignore[no-any-return]


@routine
def gather(work: Work, text: int, tokens: Records) -> None:
    """Fill `evidence[n, t]` with the FACTS of token t after the n tokens before it: its counts, that context's totals.

    Takes at most BLOCK tokens, and turns unknown words into <unk>. A newer run overwrites what an older one said.
    """
    runs, evidence, probes, nodes = work.runs, work.evidence, work.probes, work.nodes
    length, order = len(tokens), len(evidence)
    identify(text, tokens, runs, probes, evidence[0], nodes[0], True)
    root, unigrams = probes[BLOCK], evidence[0]  # `identify` leaves it at the newest root
    read_totals(root, unigrams[0])
    # They are the same for every token, and usually still there from the block before.
    if not _same_totals(unigrams[0], unigrams[BLOCK - 1]):
        for position in range(1, BLOCK):
            copy_totals(unigrams[0], unigrams[position])
    for level in range(1, order):
        for position in range(length):
            facts = evidence[level, position]
            facts.raw = facts.adjusted = facts.raw_total = facts.adjusted_total = 0
    clear(nodes[1 : order - 1])
    for run in range(len(runs) if order > 1 else 0):
        count = 0
        for position in range(1, length):
            end = nodes[0, run, position - 1]
            point_at(probes[count], runs[run].pieces, end)
            probes[count].owner = position
            count += (end > 0) & (tokens[position].place != 0)
        for level in range(1, order):
            if count == 0:
                break
            count = _extend(tokens, probes[:count], evidence[level], nodes[level, run], level + 1 < order)


@inline
def seen_levels(work: Work, position: int, levels: int) -> int:
    """How many of a gathered token's contexts were seen, counting the empty one."""
    depth = 0
    while depth < levels and work.evidence[depth, position].raw_total:
        depth += 1
    return depth


@inline
def context_end(work: Work, level: int, run: int, position: int) -> int:
    """The end of the node that one run has for the `level` tokens before a gathered token, if above 0."""
    return work.nodes[level - 1, run, position - 1] if level else work.runs[run].size  # type: ignore[no-any-return]


@inline
def enter_context(work: Work, level: int, position: int) -> int:
    """Set the first row of cursors to `take` the followers of a token's seen context. Returns how many cursors."""
    count = 0
    for run in range(len(work.runs)):
        cursor = work.cursors[0, count]
        cursor.pieces, cursor.end = work.runs[run].pieces, context_end(work, level, run, position)
        count += cursor.end > 0
    enter(work.cursors[0][:count], work.evidence[level, position])
    return count


@routine
def try_words(work: Work, level: int, count: int) -> None:
    """Put in `trial[level]` the counts of the first `entries`' words, each in the context of the token at its `row`."""
    trial, probes, entries, node = work.trial[level], work.probes, work.entries, work.probes[BLOCK]
    for number in range(count):
        trial[number].raw = trial[number].adjusted = 0
    for run in range(len(work.runs)):
        aimed = node.end = 0
        for number in range(count):
            end = context_end(work, level, run, entries[number].row)
            if end <= 0:
                continue
            if end != node.end:
                point_at(node, work.runs[run].pieces, end)
                open_node(node)
            aim(probes[aimed], node, entries[number].word)
            probes[aimed].owner = number
            aimed += 1
        for number in range(aimed):
            raw, adjusted, child = match(probes[number])
            if child >= 0:
                trial[probes[number].owner].raw, trial[probes[number].owner].adjusted = raw, adjusted
