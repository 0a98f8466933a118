"""One context, and the words that may come next in it."""

from typing import Self

import numpy as np

from streamlm.arrays import Array, Record, Records, fields, record
from streamlm.layout import ADD_BOS, BOS, RUN, UNK
from streamlm.native import inline, kernel, routine, start_of
from streamlm.query.desk import Work, borrow_desk, cursors_of, open_work, run_of
from streamlm.query.estimators import beyond, estimate, prepare, ranks_by_adjusted, start_estimates, step
from streamlm.query.evidence import gather
from streamlm.query.facts import kept_of
from streamlm.query.gathered import context_end, seen_levels, try_words
from streamlm.query.plan import TOP_COUNT, Plan
from streamlm.trie.node import NO_WORD, leader, leader_count, next_follower, open_node, point_at
from streamlm.trie.search import BLOCK, aim, match
from streamlm.trie.tokens import PADDING, TOKEN, most_tokens, split

# The most that `shortlist` is asked for; its list of the best so far is kept by insertion.
SHORTLIST_K = 256
_SHORTLIST_ROOM = 1024
_LEADERS_PER_ROUND = 6
# One run's node for one level. `ceiling` bounds what that level adds to any follower that has not been tried.
_SOURCE = record(fields("i8", "level run tried"), fields("f8", "weight ceiling"))
CANDIDATE = record(fields("f8", "probability"), fields("u4", "word"))
_LEVEL = record(fields("f8", "slope"), fields("i8", "followers"))


@kernel
def _gather_context(
    text: bytes, ends: int, plan_at: int, desk_at: int, tokens: Records, line_ends: Array
) -> tuple[int, int]:
    """Gather the last words of a line, with <s> after them as a token that follows nothing.

    Returns that token's position, and the number of its contexts that were seen.
    """
    work = open_work(plan_at, desk_at)
    split(start_of(text), len(text) - len(PADDING), ends, tokens, line_ends)
    length = line_ends[0]
    position = min(length, work.plan.order - 1)
    last = tokens[length]
    last.id, last.place, last.start, last.size, last.known = BOS, length, 0, 0, True
    gather(work, start_of(text), tokens[length - position : length + 1], False, True)
    depth = seen_levels(work, position, position + 1)
    prepare(work, position, position + 1)
    return position, depth


@kernel
def _read_nodes(plan_at: int, desk_at: int, position: int, level: int, nodes: Records) -> int:
    work, count = open_work(plan_at, desk_at), 0
    for run in range(len(nodes)):
        nodes[count].pieces, nodes[count].size = run_of(work, run).pieces, context_end(work, level, run, position)
        count += nodes[count].size > 0
    return count


@routine
def _try_block(work: Work, position: int, depth: int, levels: int, out: Records) -> None:
    """Rate the words of the first `entries`."""
    for number in range(len(out)):
        work.entries[number].row = position
    for level in range(depth):
        try_words(work, level, len(out))
    start_estimates(work)
    estimate(work, work.plan.kind, work.trial, range(len(out)), levels, position)
    for number in range(len(out)):
        out[number].word, out[number].probability = work.entries[number].word, work.estimates[number]


@kernel
def _rate(plan_at: int, desk_at: int, position: int, depth: int, levels: int, rated: Records) -> None:
    work = open_work(plan_at, desk_at)
    for start in range(0, len(rated), BLOCK):
        block = rated[start : start + BLOCK]
        for number in range(len(block)):
            work.entries[number].word = block[number].word
        _try_block(work, position, depth, levels, block)


@inline
def _step_of(work: Work, position: int, count: int, level: int, levels: int) -> tuple[float, float]:
    """The `step` of a word whose raw and adjusted counts are both this."""
    return step(work, work.plan.kind, position, count, kept_of(count, work.plan.discounts[level]), level, levels)


@routine
def _ceiling(work: Work, position: int, level: int, count: int) -> float:
    """The largest share that a count of at most this can have. Among small counts, less can get more."""
    largest = 0.0
    while count:
        largest = max(largest, _step_of(work, position, count, level, position + 1)[0])
        count = count - 1 if count <= 2 * TOP_COUNT else 0
    return largest


@kernel
def _bound_levels(plan_at: int, desk_at: int, position: int, levels: int, out: Records) -> tuple[float, bool]:
    """Fill in the most that each level adds to a word for each of its counts. Returns the rest of `Context.bounds`."""
    work = open_work(plan_at, desk_at)
    weight, passed_on = beyond(work.plan, len(out), levels), False
    for level in range(len(out) - 1, -1, -1):
        context = work.totals[level, position]
        slope, count = 0.0, context.raw_total
        while True:
            share, carry = _step_of(work, position, count, level, levels)
            if count == 0:
                break
            # Above the counts with discounts of their own, a count's rate moves one way only.
            slope, count = max(slope, share / count), min(count - 1, TOP_COUNT)
            passed_on = carry > 0
        out[level].slope, out[level].followers = weight * slope, context.followers
        weight *= carry
    return weight * work.plan.base, passed_on


@inline
def _list_sources(work: Work, position: int, depth: int, sources: Records) -> tuple[int, float]:
    """Returns their number, and the probability of a word that no context has."""
    weight, count = beyond(work.plan, depth, position + 1), 0
    for level in range(depth - 1, -1, -1):
        for run in range(work.plan.run_count):
            source = sources[count]
            source.level, source.run, source.tried, source.weight, source.ceiling = level, run, 0, weight, np.inf
            count += context_end(work, level, run, position) > 0 and weight > 0
        weight *= _step_of(work, position, 0, level, position + 1)[1]
    return count, weight * work.plan.base


@routine
def _admit(block: Records, best: Records, listed: Records, count: int) -> int:
    """Update the best so far, and list each word that is as likely as the last of those. Returns the list's length."""
    last = len(best) - 1
    for number in range(len(block)):
        word, probability = block[number].word, block[number].probability
        if probability < best[last].probability or probability == 0 or word == BOS or word == UNK:  # noqa: SIM109
            continue
        earlier = 0
        while earlier < count and listed[earlier].word != word:
            earlier += 1
        if earlier < count or count == len(listed):
            continue
        listed[count] = block[number]
        count += 1
        place = last
        while place and best[place - 1].probability < probability:
            best[place] = best[place - 1]
            place -= 1
        best[place] = block[number]
    return count


@inline
def _next_words(work: Work, position: int, source: Record, node: Record) -> int:
    """Put a source's next words in `entries`: a few of its leaders, or after those a block of all its followers."""
    point_at(node, run_of(work, source.run).pieces, context_end(work, source.level, source.run, position))
    open_node(node)
    leaders, by_adjusted = leader_count(node.homes), ranks_by_adjusted(work.plan)
    if source.tried < leaders:
        count = min(_LEADERS_PER_ROUND, leaders - source.tried)
        for number in range(count):
            work.entries[number].word = leader(node, by_adjusted, source.tried + number)
        source.tried += count
        aim(node, node, work.entries[count - 1].word)
        raw, adjusted, _ = match(node)
        source.ceiling = source.weight * _ceiling(work, position, source.level, adjusted if by_adjusted else raw)
        return count
    count = 0
    slot, word = next_follower(node, source.tried - leaders, NO_WORD)
    while count < BLOCK and word != NO_WORD:
        work.entries[count].word = word
        count += 1
        slot, word = next_follower(node, slot + 1, word)
    source.tried = leaders + slot
    if word == NO_WORD:
        source.ceiling = 0.0
    return count


@kernel
def _shortlist(plan_at: int, desk_at: int, position: int, depth: int, k: int, sources: Records, room: Records) -> int:
    """Fagin's threshold algorithm: try each context's most frequent followers until no other word could do as well.

    Puts at the start of `room` every word as likely as the k-th. Returns how many, or -1 if too many tie for that.
    """
    work = open_work(plan_at, desk_at)
    listed, block, best = room[:_SHORTLIST_ROOM], room[_SHORTLIST_ROOM:][:BLOCK], room[_SHORTLIST_ROOM + BLOCK :][:k]
    for number in range(k):
        best[number].probability = 0.0
    source_count, floor = _list_sources(work, position, depth, sources)
    count = 0
    while count < len(listed):
        # A level's runs give one count between them, so the level adds no more than its highest ceiling.
        bound, level_ceiling, highest = floor, 0.0, 0
        for number in range(source_count):
            source = sources[number]
            highest = number if source.ceiling > sources[highest].ceiling else highest
            level_ceiling = max(level_ceiling, source.ceiling)
            if number + 1 == source_count or sources[number + 1].level != source.level:
                bound, level_ceiling = bound + level_ceiling, 0.0
        if source_count == 0 or sources[highest].ceiling == 0 or best[k - 1].probability > bound * (1 + 1e-12):
            break
        tried = block[: _next_words(work, position, sources[highest], cursors_of(work)[0][0])]
        _try_block(work, position, depth, position + 1, tried)
        count = _admit(tried, best, listed, count)
    if count == len(listed) or (floor > 0 and best[k - 1].probability <= floor * (1 + 1e-12)):
        return -1
    kept = 0
    for number in range(count):
        listed[kept] = listed[number]
        kept += listed[number].probability >= best[k - 1].probability
    return kept


def distinct(parts: list[Array]) -> Array:
    """The ids in any of the parts, in order and without <s>. `np.unique` takes several times as long."""
    ids = np.concatenate([np.array([BOS], np.uint32), *parts])
    ids.sort()
    return np.asarray(ids[1:][ids[1:] != ids[:-1]])


class Context:
    """The end of a line as typed so far, or with EXACT of an n-gram. Use it in a `with` block."""

    def __init__(self, plan: Plan, line: bytes, ends: int = ADD_BOS) -> None:
        self._plan, self._desk = plan, borrow_desk(plan)
        tokens, line_ends = np.empty(most_tokens(len(line), 1) + 1, TOKEN), np.empty(1, np.int32)
        self._addresses = plan.address, self._desk.address
        # How many of the words count, and how many contexts were seen, the empty one included.
        self.length, self.depth = _gather_context(line + PADDING, ends, *self._addresses, tokens, line_ends)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._desk.give_back()

    def nodes(self, level: int) -> Array:
        """The nodes of the last `level` words, as RUN records for a `Walk`."""
        nodes = np.empty(len(self._plan.runs), RUN)
        return nodes[: _read_nodes(*self._addresses, self.length, level, nodes)]

    def _cut_to(self, depth: int | None) -> tuple[int, int]:
        """How many levels were seen, and how many there are."""
        return (self.depth, self.length + 1) if depth is None else (depth, depth)

    def probabilities(self, ids: Array | list[int], *, depth: int | None = None) -> Array:
        """With `depth`, the context is cut to so many levels."""
        rated = np.empty(len(ids), CANDIDATE)
        rated["word"] = ids
        _rate(*self._addresses, self.length, *self._cut_to(depth), rated)
        return rated["probability"]

    def bounds(self, *, depth: int | None = None) -> tuple[list[tuple[float, int]], float, bool]:
        """Each seen level's slope and number of followers, a floor, and whether words with a count get it too.

        No word's probability is more than its floor plus each slope times its count at that level.
        """
        seen, levels = self._cut_to(depth)
        out = np.empty(seen, _LEVEL)
        floor, counted_have_floor = _bound_levels(*self._addresses, self.length, levels, out)
        return out.tolist(), floor, counted_have_floor

    def shortlist(self, k: int) -> Array | None:
        """CANDIDATE records that include the k likeliest and their ties, or None if all words have to be rated."""
        if k > SHORTLIST_K:
            return None
        sources = np.empty(self.depth * len(self._plan.runs) + 1, _SOURCE)
        room = np.empty(_SHORTLIST_ROOM + BLOCK + k, CANDIDATE)
        count = _shortlist(*self._addresses, self.length, self.depth, k, sources, room)
        return None if count < 0 else room[:count]
