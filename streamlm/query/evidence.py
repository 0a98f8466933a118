"""Gather what the runs know of each token, for every length of context. All estimators start from this."""

import numpy as np

from streamlm.arrays import Record, Records
from streamlm.native import clear, copy_bytes, inline, item, routine, start_of
from streamlm.query.facts import clear_factors, read_factors, read_raw_totals
from streamlm.query.frequent import learn_unknown, recall, remember, word_evidence, word_node, word_totals
from streamlm.query.plan import Work
from streamlm.trie.node import fetch_header, open_node, point_at, read_header
from streamlm.trie.search import BLOCK, aim, aim_in, match, match_in
from streamlm.trie.shapes import shape_of
from streamlm.trie.walk import open_all

_LINE_END = -1


@inline
def _expect(pieces: int, context: Record, end: int, position: int, word: int) -> None:
    context.end, context.end_address, context.position, context.word = end, fetch_header(pieces, end), position, word


@inline
def _follow(work: Work, run: int, level: int, count: int) -> int:
    """Finish each probe's search for its token. Each n-gram found becomes the context of the token after it."""
    pieces, found, next_words = work.runs[run].pieces, 0, work.next_words[np.uint64(level + 1 < len(work.evidence))]
    for number in range(count):
        probe = work.probes[number]
        position = probe.owner
        raw, adjusted, child = match_in(pieces, probe)
        if child >= 0:
            facts = work.evidence[level, position]
            facts.raw, facts.adjusted, work.nodes[position, run, level] = raw, adjusted, child
            if next_words[position] >= 0:
                _expect(pieces, item(work.contexts, found), child, position + 1, next_words[position])
                found += 1
    return found


@inline
def _aim_at_contexts(work: Work, run: int, level: int, contexts: int) -> int:
    """Start a search wherever the run had the n-gram of the level below too. Returns how many."""
    pieces, count = work.runs[run].pieces, 0
    for number in range(contexts):
        item(work.probes, count).owner = number
        count += work.nodes[work.contexts[number].position, run, level - 1] != 0
    for number in range(count):
        probe = work.probes[number]
        context = work.contexts[probe.owner]
        probe.owner = context.position
        aim_in(pieces, probe, read_header(context.end, context.end_address), context.word)
    return count


@inline
def _read_contexts(work: Work, level: int, contexts: int, with_totals: bool) -> None:
    discounts = work.plan[0].discounts[level]
    for number in range(contexts):
        end, position = work.contexts[number].end_address, work.contexts[number].position
        read_factors(end, shape_of(end), discounts, work.evidence[level, position])
    for number in range(contexts if with_totals else 0):
        end, position = work.contexts[number].end_address, work.contexts[number].position
        read_raw_totals(end, shape_of(end), work.totals[level, position])


@inline
def _start_evidence(work: Work, tokens: Records) -> None:
    """Fill in what each token's word and the one before it tell, and clear the rest."""
    evidence, next_words = work.evidence, work.next_words[1]
    for position in range(len(tokens)):
        evidence[1, position].raw = evidence[1, position].adjusted = 0
        clear_factors(evidence[1, position])
    for level in range(2, len(evidence)):
        copy_bytes(start_of(evidence[level]), start_of(evidence[1]), len(tokens) * evidence.itemsize)
    for position in range(len(tokens)):
        word, unigram = word_evidence(work.words[position]), evidence[0, position]
        unigram.raw, unigram.adjusted, next_words[position] = word.raw, word.adjusted, _LINE_END
        if position + 1 < len(tokens) and tokens[position + 1].place:
            bigram = evidence[1, position + 1]
            bigram.scale, bigram.carry, next_words[position] = word.scale, word.carry, tokens[position + 1].id


@inline
def _start_totals(work: Work, tokens: Records) -> None:
    for level in range(1, len(work.totals)):
        for position in range(len(tokens)):
            work.totals[level, position].raw_total = 0
    for position in range(1, len(tokens)):
        if tokens[position].place:
            work.totals[1, position] = word_totals(work.words[position - 1])


@inline
def _aim_at_bigrams(work: Work, tokens: Records, run: int) -> int:
    """Start a search for each pair of neighbours whose words a run has. Returns how many."""
    words, probes, pieces = work.words, work.probes, work.runs[run].pieces
    count = before = 0
    for position in range(len(tokens)):
        work.nodes[position, run, 0] = end = word_node(words[position], run).end
        item(probes, count).owner = position
        count += min(before, end, tokens[position].place) != 0
        before = end
    for number in range(count):
        probe = probes[number]
        node = word_node(item(words, probe.owner - 1), run)
        aim_in(pieces, probe, (node.shape, node.size, node.homes, node.start), tokens[probe.owner].id)
    return count


@inline
def _start_plan(work: Work) -> None:
    """Read what is the same for every token, and so stays from block to block."""
    newest, discounts = work.runs[len(work.runs) - 1], work.plan[0].discounts
    end = fetch_header(newest.pieces, newest.size)
    read_factors(end, shape_of(end), discounts[0], work.evidence[0, 0])
    read_raw_totals(end, shape_of(end), work.totals[0, 0])
    for position in range(1, BLOCK):
        work.evidence[0, position], work.totals[0, position] = work.evidence[0, 0], work.totals[0, 0]
    learn_unknown(work.desk[0].cache, work.words, work.runs, work.probes, discounts[1])
    work.desk[0].stamp = work.plan[0].stamp


@routine
def gather(work: Work, text: int, tokens: Records, goes_on: bool, with_totals: bool) -> None:
    """Fill `evidence[n, t]`, and perhaps `totals`, for token t after the n tokens before it. The newest run wins.

    Takes 1 to BLOCK tokens, and turns unknown words into <unk>. One of no size stands for the word with its id.
    If it `goes_on`, the first token is the last of the full block before, and is there only to hand on its contexts.
    """
    nodes, order, cache, stamp = work.nodes, len(work.evidence), work.desk[0].cache, work.plan[0].stamp
    if work.desk[0].stamp != stamp:
        _start_plan(work)
    recall(cache, stamp, text, tokens, work.words, work.runs, work.probes, work.plan[0].discounts[1])
    if goes_on:
        copy_bytes(start_of(nodes), start_of(nodes[BLOCK - 1]), nodes.strides[0])
    clear(nodes[int(goes_on) : len(tokens)])
    for run in range(len(work.runs)):
        count = _aim_at_bigrams(work, tokens, run)
        if run == 0:  # while the searches wait for memory
            _start_evidence(work, tokens)
            if with_totals:
                _start_totals(work, tokens)
        for level in range(1, order):
            found = _follow(work, run, level, count)
            if level + 1 < order and nodes[0, run, level]:
                _expect(work.runs[run].pieces, item(work.contexts, found), nodes[0, run, level], 1, tokens[1].id)
                found += 1
            if not found:
                break
            count = _aim_at_contexts(work, run, level + 1, found)
            _read_contexts(work, level + 1, found, with_totals)
    remember(cache, stamp, text, tokens)


@inline
def seen_levels(work: Work, position: int, levels: int) -> int:
    """How many of a gathered token's contexts were seen, counting the empty one."""
    depth = 0
    while depth < levels and work.totals[depth, position].raw_total:
        depth += 1
    return depth


@inline
def context_end(work: Work, level: int, run: int, position: int) -> int:
    """The end of the node that one run has for the `level` tokens before a gathered token, if above 0."""
    return work.nodes[position - 1, run, level - 1] if level else work.runs[run].size  # type: ignore[no-any-return]


@inline
def enter_context(work: Work, level: int, position: int) -> int:
    """Set the first row of cursors to `take` the followers of a token's seen context. Returns how many cursors."""
    count = 0
    for run in range(len(work.runs)):
        cursor = work.cursors[0, count]
        cursor.pieces, cursor.end = work.runs[run].pieces, context_end(work, level, run, position)
        count += cursor.end > 0
    open_all(work.cursors[0][:count])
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
