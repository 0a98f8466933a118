"""Gather what the runs know of each token, for every length of context. All estimators start from this."""

import numpy as np

from streamlm.arrays import Array, Records
from streamlm.layout import FIRST_WORD
from streamlm.native import clear, inline, routine
from streamlm.query.frequent import recall, remember, word_at, word_facts, word_node
from streamlm.query.plan import Work
from streamlm.trie.node import copy_totals, open_node, point_at, read_totals
from streamlm.trie.search import BLOCK, aim, match
from streamlm.trie.walk import enter


@inline
def _follow(tokens: Records, probes: Records, facts: Records, nodes: Array, go_on: bool) -> int:
    """Finish each probe's search for its token. Each n-gram found becomes the context of the token after it."""
    found, last = 0, len(tokens) - 1 if go_on else 0
    for number in range(len(probes)):
        probe = probes[number]
        position = probe.owner
        raw, adjusted, child = match(probe)
        if child >= 0:
            facts[position].raw, facts[position].adjusted, nodes[position] = raw, adjusted, child
            if position < last and tokens[position + 1].place:
                point_at(probes[np.uint64(found)], probe.pieces, child)
                probes[np.uint64(found)].owner = position + 1
                found += 1
    return found


@inline
def _open_contexts(tokens: Records, probes: Records, facts: Records, shorter: Array) -> int:
    """Read their totals, and start a search wherever the run had the `shorter` n-gram too. Returns how many."""
    count = 0
    for number in range(len(probes)):
        node = probes[number]
        position = node.owner
        open_node(node)
        if shorter[position]:
            aim(probes[np.uint64(count)], node, tokens[position].id)
            probes[np.uint64(count)].owner = position
            count += 1
        read_totals(node, facts[position])
    return count


@inline
def _aim_at_bigrams(work: Work, tokens: Records, run: int) -> int:
    """Start a search for each pair of neighbours whose words a run has. Returns how many."""
    cache, probes, nodes = work.desk[0].words, work.probes, work.nodes[0, run]
    count = before = 0
    for position in range(len(tokens)):
        end = nodes[position] = word_node(word_at(cache, position), run).end
        probes[np.uint64(count)].owner = position
        count += (before != 0) & (end != 0) & (tokens[position].place != 0)
        before = end
    pieces = work.runs[run].pieces
    for number in range(count):
        probe = probes[number]
        node = word_node(word_at(cache, probe.owner - 1), run)
        probe.pieces, probe.start = pieces, node.start
        probe.tag, probe.size, probe.homes = node.tag, node.size, node.homes
        aim(probe, probe, tokens[probe.owner].id)
    return count


@inline
def _fill_root_totals(work: Work) -> None:
    """They are the same for every token, so they stay from block to block."""
    root, newest = work.probes[BLOCK], work.runs[len(work.runs) - 1]
    point_at(root, newest.pieces, newest.size)
    open_node(root)
    read_totals(root, work.evidence[0, 0])
    for position in range(1, BLOCK):
        copy_totals(work.evidence[0, 0], work.evidence[0, position])
    work.desk[0].stamp = work.plan[0].stamp


@routine
def gather(work: Work, text: int, tokens: Records, goes_on: bool) -> None:
    """Fill `evidence[n, t]` with the FACTS of token t after the n tokens before it: its counts, that context's totals.

    Takes 1 to BLOCK tokens, and turns unknown words into <unk>. A newer run overwrites what an older one said.
    If it `goes_on`, the first token is the last of the full block before, and is there only to hand on its contexts.
    """
    runs, evidence, probes, nodes = work.runs, work.evidence, work.probes, work.nodes
    length, order, cache, stamp = len(tokens), len(evidence), work.desk[0].words, work.plan[0].stamp
    if work.desk[0].stamp != stamp:
        _fill_root_totals(work)
    recall(cache, stamp, text, tokens, runs, probes)
    for position in range(length):
        token, word, facts = tokens[position], word_facts(word_at(cache, position)), evidence[0, position]
        token.id, facts.raw, facts.adjusted = word.id, word.raw, word.adjusted
        token.known |= word.id >= FIRST_WORD
    for position in range(length if order > 1 else 0):
        facts = evidence[1, position]
        copy_totals(word_facts(word_at(cache, max(position - 1, 0))), facts)
        facts.raw = facts.adjusted = 0
        facts.raw_total *= min(position, tokens[position].place) > 0
    for level in range(2, order):
        for position in range(length):
            facts = evidence[level, position]
            facts.raw = facts.adjusted = facts.raw_total = facts.adjusted_total = 0
    for run in range(len(runs)):
        count = _aim_at_bigrams(work, tokens, run)
        for level in range(1, order):
            ends, is_context = nodes[level, run], level + 1 < order
            handed_on = ends[BLOCK - 1] if goes_on and is_context else 0
            clear(ends[:length])
            count = _follow(tokens, probes[:count], evidence[level], ends, is_context)
            if handed_on:
                point_at(probes[count], runs[run].pieces, handed_on)
                ends[0], probes[count].owner = handed_on, 1
                count += 1
            if count:
                count = _open_contexts(tokens, probes[:count], evidence[level + 1], ends)
    remember(cache, stamp, len(runs))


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
