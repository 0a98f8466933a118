"""Ask more of the contexts that have been gathered, with their totals, for a block of tokens."""

from streamlm.arrays import Records
from streamlm.native import inline, routine
from streamlm.query.desk import Work, cursors_of, nodes_of, run_of
from streamlm.query.facts import kept_of
from streamlm.trie.node import open_node, point_at
from streamlm.trie.search import BLOCK, aim, match
from streamlm.trie.walk import open_all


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
    return int(nodes_of(work, run).ends[level - 1, position - 1] if level else run_of(work, run).size)


@inline
def enter_context(work: Work, level: int, position: int) -> tuple[Records, Records]:
    """Cursors to `take` the followers of a token's seen context, and the room that it needs."""
    (cursors, room), count = cursors_of(work), 0
    for run in range(len(cursors)):
        cursor = cursors[count]
        cursor.pieces, cursor.end = run_of(work, run).pieces, context_end(work, level, run, position)
        count += cursor.end > 0
    open_all(cursors[:count])
    return cursors[:count], room


@routine
def try_words(work: Work, level: int, count: int) -> None:
    """Put in `trial[level]` the counts of the first `entries`' words, each in the context of the token at its `row`."""
    trial, probes, entries, node = work.trial[level], work.probes, work.entries, work.probes[BLOCK]
    for number in range(count):
        trial.raw[number] = trial.kept[number] = 0
    for run in range(work.plan.run_count):
        aimed = node.end = 0
        for number in range(count):
            end = context_end(work, level, run, entries[number].row)
            if end <= 0:
                continue
            if end != node.end:
                point_at(node, run_of(work, run).pieces, end)
                open_node(node)
            aim(probes[aimed], node, entries[number].word)
            probes[aimed].owner = number
            aimed += 1
        for number in range(aimed):
            raw, adjusted, child = match(probes[number])
            if child >= 0:
                owner = probes[number].owner
                trial.raw[owner], trial.kept[owner] = raw, kept_of(adjusted, work.plan.discounts[level])
