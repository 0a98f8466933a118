"""Gather what the runs know of each token, for every length of context. All estimators start from this.

An n-gram that is found becomes the context of the token after it, so a block of tokens goes up a level at a time.
"""

from typing import NamedTuple

import numpy as np

from streamlm.arrays import Array, Record, Records
from streamlm.native import clear, copy_item, inline, item, routine
from streamlm.query.desk import Work, nodes_of, run_of
from streamlm.query.facts import STRIDE, UNSEEN, kept_of, lone_factors, read_factors, read_raw_totals
from streamlm.query.frequent import learn_unknown, recall, remember, word_evidence, word_node, word_totals
from streamlm.trie.node import fetch_header, read_header, read_lone
from streamlm.trie.search import BLOCK, FURTHER_ON, aim_in, try_match
from streamlm.trie.shapes import is_lone, shape_of

_LINE_END = -1


class _Level(NamedTuple):
    """Where to put what one run has of one length of n-gram."""

    pieces: int
    facts: Record
    nodes: Array
    next_words: Array  # all _LINE_END at the top level, whose n-grams are no contexts
    contexts: Records  # of the level above
    with_totals: bool


@inline
def _expect(level: _Level, found: int, position: int, end: int) -> int:
    """Start fetching the node of the n-gram that ends with a token, if another follows. Returns how many are."""
    word, context = item(level.next_words, position), item(level.contexts, found)
    if word < 0:
        return found
    context.end, context.end_address = end, fetch_header(level.pieces, end)
    context.position, context.word = position + 1, word
    return found + 1


@inline
def _note(level: _Level, found: int, position: int, raw: int, kept: float, child: int) -> int:
    level.facts.kept[position], level.nodes[position] = kept, child
    if level.with_totals:
        level.facts.raw[position] = raw
    return _expect(level, found, position, child)


@inline
def _follow(level: _Level, probes: Records, count: int, discounts: Array) -> int:
    """Finish each probe's search for its token."""
    found = 0
    while count:
        again = 0
        for number in range(count):
            probe = probes[number]
            raw, adjusted, child = try_match(level.pieces, probe)
            if child >= 0:
                found = _note(level, found, probe.owner, raw, kept_of(adjusted, discounts), child)
            elif child == FURTHER_ON:
                copy_item(probes, again, number)
                again += 1
        count = again
    return found


@inline
def _follow_lone(level: _Level, found: int, contexts: Records, lone: Array, count: int, discounts: Array) -> int:
    """Half of all contexts have just one follower, and need no search."""
    facts = level.facts
    for number in range(count):
        context = contexts[lone[number]]
        position, (word, raw, adjusted, child) = context.position, read_lone(context.end, context.end_address)
        facts.scale[position], facts.carry[position] = lone_factors(adjusted, discounts)
        if word == context.word:
            found = _note(level, found, position, raw, kept_of(adjusted, discounts), child)
    return found


@inline
def _sort_out(work: Work, contexts: Records, count: int) -> int:
    """Put each context's number in one list or the other. Returns how many are lone."""
    lone = 0
    for number in range(count):
        work.lone[np.uint64(lone)] = work.others[np.uint64(number - lone)] = number
        lone += is_lone(shape_of(contexts[number].end_address))
    return lone


@inline
def _open_others(work: Work, pieces: int, contexts: Records, count: int, facts: Record, discounts: Array) -> None:
    """Start a search in each, and read their factors while those wait for memory."""
    for number in range(count):
        context, probe = contexts[work.others[number]], work.probes[number]
        probe.owner = context.position
        aim_in(pieces, probe, read_header(context.end, context.end_address), context.word)
    for number in range(count):
        context = contexts[work.others[number]]
        position, end = context.position, context.end_address
        facts.scale[position], facts.carry[position] = read_factors(end, shape_of(end), discounts)


@inline
def _read_totals(contexts: Records, count: int, totals: Records) -> None:
    for number in range(count):
        end = contexts[number].end_address
        read_raw_totals(end, shape_of(end), totals[contexts[number].position])


@inline
def _start_evidence(work: Work, tokens: Records) -> None:
    """Fill in what each token's word and the one before it tell. Of the rest, clear what Kneser-Ney needs cleared."""
    for first in range(0, len(tokens), STRIDE):
        for level in range(1, work.plan.order):
            facts = item(work.evidence, level)
            for lane in range(STRIDE):
                facts.kept[np.uint64(first + lane)], facts.carry[np.uint64(first + lane)] = 0.0, UNSEEN[1]
    unigrams, bigrams, next_words = work.evidence[0], work.evidence[1], work.next_words[1]
    for position in range(len(tokens)):
        word = word_evidence(work.words[position])
        unigrams.kept[position], next_words[position] = word.kept, _LINE_END
        if position + 1 < len(tokens) and tokens[position + 1].place:
            bigrams.scale[position + 1], bigrams.carry[position + 1] = word.scale, word.carry
            next_words[position] = tokens[position + 1].id


@inline
def _start_totals(work: Work, tokens: Records) -> None:
    for level in range(1, work.plan.order):
        facts = work.evidence[level]
        for position in range(len(tokens)):
            facts.raw[position] = work.totals[level, position].raw_total = 0
            facts.scale[position] = UNSEEN[0]
    for position in range(len(tokens)):
        work.evidence[0].raw[position] = word_evidence(work.words[position]).raw
        work.levels[position] = min(tokens[position].place + 1, work.plan.order)
        if position and tokens[position].place:
            work.totals[1, position] = word_totals(work.words[position - 1])


@inline
def _start_nodes(nodes: Record, order: int, count: int, goes_on: bool, with_totals: bool) -> None:
    """Without totals, only the last token's are ever read."""
    for level in range(1, order):
        ends = nodes.ends[level]
        handed_on, ends[BLOCK - 1] = ends[BLOCK - 1] if goes_on else 0, 0
        if with_totals:
            clear(ends[:count])
        ends[0] = handed_on


@inline
def _aim_at_bigrams(work: Work, tokens: Records, run: int) -> int:
    """Start a search for each pair of neighbours whose words a run has. Returns how many."""
    words, probes, pieces = work.words, work.probes, run_of(work, run).pieces
    ends, count, before = nodes_of(work, run).ends[0], 0, 0
    for position in range(len(tokens)):
        ends[position] = end = word_node(words[position], run).end
        item(probes, count).owner = position
        count += min(before, end, tokens[position].place) != 0
        before = end
    for number in range(count):
        probe = probes[number]
        node = word_node(item(words, probe.owner - 1), run)
        aim_in(pieces, probe, (node.shape, node.size, node.homes, node.start), tokens[probe.owner].id)
    return count


@inline
def _go_up(work: Work, run: int, searches: int, with_totals: bool) -> None:
    """Go on from the searches for bigrams, for as long as the run has any n-gram."""
    pieces, order, discounts, lone = run_of(work, run).pieces, work.plan.order, work.plan.discounts, 0
    for below in range(order - 1):
        number = below + 1
        nodes, contexts = nodes_of(work, run).ends[number], work.contexts[number & 1]
        next_words = work.next_words[np.uint64(number + 1 < order)]
        level = _Level(pieces, work.evidence[number], nodes, next_words, contexts, with_totals)
        found = _follow(level, work.probes, searches, discounts[number])
        found = _follow_lone(level, found, work.contexts[below & 1], work.lone, lone, discounts[number])
        if nodes[0]:
            found = _expect(level, found, 0, nodes[0])
        if not found:
            break
        lone = _sort_out(work, contexts, found)
        searches = found - lone
        _open_others(work, pieces, contexts, searches, work.evidence[number + 1], discounts[number + 1])
        if with_totals:
            _read_totals(contexts, found, work.totals[number + 1])


@inline
def _start_plan(work: Work) -> None:
    """Read what is the same for every token, and so stays from block to block."""
    newest, discounts, unigrams = run_of(work, work.plan.run_count - 1), work.plan.discounts, work.evidence[0]
    end = fetch_header(newest.pieces, newest.size)
    for position in range(BLOCK):
        unigrams.scale[position], unigrams.carry[position] = read_factors(end, shape_of(end), discounts[0])
        read_raw_totals(end, shape_of(end), work.totals[0, position])
    learn_unknown(work.cache, work.plan, work.words, work.probes)
    work.stamp = work.plan.stamp


@routine
def gather(work: Work, text: int, tokens: Records, goes_on: bool, with_totals: bool) -> None:
    """Fill `evidence[n]` for each token after the n tokens before it. The newest run wins.

    Takes 1 to BLOCK tokens, and turns unknown words into <unk>. One of no size stands for the word with its id.
    If it `goes_on`, the first token is the last of the full block before, and is there only to hand on its contexts.
    Unless it is `with_totals`, the evidence is only good for Kneser-Ney's estimate of these tokens.
    """
    if work.stamp != work.plan.stamp:
        _start_plan(work)
    recall(work.cache, work.plan, text, tokens, work.words, work.probes)
    if with_totals:
        _start_totals(work, tokens)
    _start_evidence(work, tokens)
    for run in range(work.plan.run_count):
        _start_nodes(nodes_of(work, run), work.plan.order, len(tokens), goes_on, with_totals)
        searches = _aim_at_bigrams(work, tokens, run)
        if with_totals:  # as a constant, it is not looked at for each n-gram
            _go_up(work, run, searches, True)
        else:
            _go_up(work, run, searches, False)
    remember(work.cache, work.plan.stamp, text, tokens)
