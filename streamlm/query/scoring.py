"""Score text: cut it, identify its words, gather their evidence and estimate, a block of tokens at a time."""

import math

import numpy as np

from streamlm.arrays import Array, Records, address, fields, line_count, record
from streamlm.layout import BOS, RUN, UNK
from streamlm.limits import MAX_ORDER
from streamlm.native import array_at, inline, kernel, machine_code, start_of
from streamlm.query.estimators import ESTIMATOR, estimate, estimator_for
from streamlm.query.evidence import gather
from streamlm.store.view import View
from streamlm.trie.node import CURSOR, FACTS
from streamlm.trie.search import BLOCK
from streamlm.trie.tokens import PADDING, TOKEN, most_tokens, split

# `count` is that of the longest n-gram that the token's place in its line allows.
SCORED = record(fields("f8", "probability"), fields("i8", "count"), fields("i4", "matched"))
LINE = record(fields("f8", "log10 log10_known"), fields("i8", "tokens oov"))
# Passing a kernel an array costs more than scoring a word does, so it gets two addresses that lead to the rest.
_PLAN = record(fields("i8", "order runs run_count estimator"))
_WORKSPACE = record(fields("i8", "capacity line_count tokens scored line_ends lines evidence probes nodes"))
# What a spare workspace, kept for calls with one line, has room for.
_SMALL_TOKENS, _SMALL_RUNS = 4096, 32
_SMALL_LINE_BYTES = 2 * (_SMALL_TOKENS - most_tokens(0, 1))
_TINY = 1e-100


@inline
def _sum_line(tokens: Records, scored: Records, line: Records) -> None:
    """Multiply, and take a logarithm only when the product gets small."""
    known = unknown = 1.0
    known_log = unknown_log = 0.0
    count = oov = 0
    for position in range(len(tokens)):
        if tokens[position].id == BOS:
            continue
        count += 1
        if tokens[position].id == UNK:
            oov += 1
            unknown *= scored[position].probability
        else:
            known *= scored[position].probability
        if min(known, unknown) < _TINY:
            known_log, unknown_log = known_log + math.log10(known), unknown_log + math.log10(unknown)
            known = unknown = 1.0
    line.log10_known = known_log + math.log10(known)
    line.log10 = line.log10_known + (unknown_log + math.log10(unknown) if oov else 0.0)
    line.tokens, line.oov = count, oov


@kernel
def _score(text: bytes, ends: int, plan_at: int, workspace_at: int) -> float:
    """Fill the workspace. Returns the first line's log10, which is all that a caller with one line needs."""
    plan, work = array_at(plan_at, (1,), _PLAN)[0], array_at(workspace_at, (1,), _WORKSPACE)[0]
    runs, estimator = array_at(plan.runs, (plan.run_count,), RUN), array_at(plan.estimator, (1,), ESTIMATOR)[0]
    room = (work.capacity,)
    tokens, scored = array_at(work.tokens, room, TOKEN), array_at(work.scored, room, SCORED)
    line_ends, lines = array_at(work.line_ends, room, np.int32), array_at(work.lines, room, LINE)
    evidence, probes = array_at(work.evidence, (plan.order, BLOCK), FACTS), array_at(work.probes, (BLOCK + 1,), CURSOR)
    nodes = array_at(work.nodes, (plan.run_count, BLOCK), np.int64)

    work.line_count = split(start_of(text), len(text) - len(PADDING), ends, tokens, line_ends)
    if work.line_count == 0:
        return 0.0
    length, done = line_ends[work.line_count - 1], 0
    while done < length:
        # A block that starts inside a line takes the context along.
        start = done - min(tokens[done].place, plan.order - 1)
        stop = min(start + BLOCK, length)
        gather(start_of(text), tokens[start:stop], runs, evidence, probes, nodes)
        for position in range(done, stop):
            levels, result = min(tokens[position].place + 1, plan.order), scored[position]
            result.probability, result.matched = estimate(estimator, evidence, position - start, levels)
            result.count = evidence[levels - 1, position - start].raw
        done = stop
    start = 0
    for number in range(work.line_count):
        _sum_line(tokens[start : line_ends[number]], scored[start : line_ends[number]], lines[number])
        start = line_ends[number]
    return lines[0].log10  # type: ignore[no-any-return]


class Workspace:
    """The buffers that scoring fills."""

    def __init__(self, tokens: int, lines: int, runs: int) -> None:
        self.tokens, self.scored = np.empty(tokens, TOKEN), np.empty(tokens, SCORED)
        self.line_ends, self.lines = np.empty(lines, np.int32), np.empty(lines, LINE)
        self._scratch = (
            np.empty(BLOCK * MAX_ORDER, FACTS),
            np.empty(BLOCK + 1, CURSOR),
            np.empty(runs * BLOCK, np.int64),
        )
        buffers = self.tokens, self.scored, self.line_ends, self.lines, *self._scratch
        self._header = np.array([(tokens, 0, *map(address, buffers))], _WORKSPACE)
        self.address = address(self._header)

    def trim(self) -> None:
        """Cut the buffers down to what was filled."""
        count = self._header["line_count"][0]
        length = self.line_ends[count - 1] if count else 0
        self.tokens, self.scored = self.tokens[:length], self.scored[:length]
        self.line_ends, self.lines = self.line_ends[:count], self.lines[:count]


_spare_workspaces: list[Workspace] = []


class Scorer:
    """One estimator on one view's counts. Use it only inside a transaction on that view."""

    def __init__(self, view: View, smoothing: str) -> None:
        self._runs, self._estimator = view.runs, estimator_for(view.manifest, smoothing)
        plan = view.manifest.settings.order, address(self._runs), len(self._runs), address(self._estimator)
        self._plan: Array = np.array([plan], _PLAN)
        self._plan_at = address(self._plan)
        self._score = machine_code(_score, b"", 0, 0, 0)
        self._small_line_bytes = _SMALL_LINE_BYTES if len(self._runs) <= _SMALL_RUNS else 0

    def score(self, text: bytes, ends: int) -> Workspace:
        """Everything about lines that each end with LF."""
        lines = line_count(text)
        work = Workspace(most_tokens(len(text), lines), lines, len(self._runs))
        _score(text + PADDING, ends, self._plan_at, work.address)
        work.trim()
        return work

    def log10(self, line: bytes, ends: int) -> float:
        if len(line) > self._small_line_bytes:
            return float(self.score(line, ends).lines["log10"][0])
        try:
            work = _spare_workspaces.pop()
        except IndexError:
            work = Workspace(_SMALL_TOKENS, 1, _SMALL_RUNS)
        log10: float = self._score(line + PADDING, ends, self._plan_at, work.address)
        _spare_workspaces.append(work)
        return log10
