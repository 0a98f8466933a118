"""Score text: cut it, gather its tokens' evidence and estimate, a block of tokens at a time."""

import array
import functools
import itertools
import math
import types
from collections.abc import Callable
from typing import Self

import numpy as np

from streamlm.arrays import Record, Records, address, fields, line_count, record
from streamlm.layout import BOS, LINE_FEED, MARKERS, UNK
from streamlm.native import (
    array_at,
    exchange,
    inline,
    kernel,
    load,
    load_byte,
    machine_code,
    release_gil,
    retake_gil,
    routine,
    start_of,
)
from streamlm.query.estimators import KNESER_NEY, estimate, prepare
from streamlm.query.evidence import gather
from streamlm.query.plan import Desk, Plan, Work, open_work
from streamlm.results import TokenScore
from streamlm.trie.search import BLOCK
from streamlm.trie.tokens import PADDING, TOKEN, most_tokens, split

# `count` and `context_total` are those of the longest n-gram that the token's place in its line allows.
SCORED = record(fields("f8", "probability"), fields("i8", "count context_total"), fields("i4", "matched"))
LINE = record(fields("f8", "log10 log10_known"), fields("i8", "tokens oov"))
# With room for `text`, a workspace is shared by all threads: it takes one bare line, and is `taken` meanwhile.
_WORKSPACE = record(fields("i8", "taken text desk capacity stretch line_count tokens scored line_ends lines"))
_SHARED_LINE_BYTES = 8192
_SPACE = 0x20
# Where only lines' sums are wanted, text is taken a stretch at a time, so that its tokens stay in the nearest cache.
_STRETCH_BYTES, _WHOLE = 2048, 1 << 40
_TINY = 1e-60


@inline
def _sum_line(tokens: Records, scored: Records, line: Record) -> None:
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


@inline
def _estimate_each(work: Work, kind: int, tokens: Records, scored: Records, goes_on: bool) -> None:
    order = len(work.evidence)
    for at in range(int(goes_on), len(tokens)):
        token = tokens[at]
        levels = order if kind == KNESER_NEY else min(token.place + 1, order)
        scored[at].probability = estimate(work, kind, at, work.evidence, at, levels, token.id == UNK)


@inline
def _describe(evidence: Records, position: int, token: Record, result: Record) -> None:
    levels, matched = min(token.place + 1, len(evidence)), 0
    for level in range(levels):
        matched += evidence[level, position].raw > 0
    longest = evidence[levels - 1, position]
    token.known |= token.id != UNK
    result.count, result.context_total, result.matched = longest.raw, longest.raw_total, max(matched, 1)


@routine
def _estimate_block(work: Work, tokens: Records, scored: Records, goes_on: bool) -> None:
    prepare(work, int(goes_on), len(tokens))
    if work.plan[0].kind == KNESER_NEY:
        _estimate_each(work, KNESER_NEY, tokens, scored, goes_on)
    else:
        _estimate_each(work, work.plan[0].kind, tokens, scored, goes_on)


@inline
def _score_tokens(work: Work, text: int, tokens: Records, scored: Records, with_counts: bool) -> None:
    done = 0
    while done < len(tokens):
        start = done - (tokens[done].place > 0)
        stop = min(start + BLOCK, len(tokens))
        gather(work, text, tokens[start:stop], start < done)
        _estimate_block(work, tokens[start:stop], scored[start:stop], start < done)
        for position in range(done, stop if with_counts else done):
            _describe(work.evidence, position - start, tokens[position], scored[position])
        done = stop


@inline
def _lay_out(line: bytes, room_at: int) -> int:
    """Copy a line as `split` takes it, with a line break inside it as a space. Returns its size."""
    source, room = array_at(start_of(line), (len(line),), np.uint8), array_at(room_at, (len(line) + 1,), np.uint8)
    for at in range(len(source)):
        room[at] = _SPACE if source[at] == LINE_FEED else source[at]
    room[len(line)] = LINE_FEED
    return len(room)


@functools.partial(kernel, keeps_gil=True)
def _score(request_at: int, text: bytes) -> float:
    """Fill the workspace. Returns the first line's log10, or NaN if a shared workspace cannot take the line."""
    plan_at, workspace_at, ends = load(request_at), load(request_at + 8), load(request_at + 16)
    out = array_at(workspace_at, (1,), _WORKSPACE)[0]
    at, size = start_of(text), len(text) - len(PADDING)
    if out.text:
        if len(text) > _SHARED_LINE_BYTES or exchange(workspace_at, 1):
            return math.nan
        at, size = out.text, _lay_out(text, out.text)
    thread = 0 if out.text else release_gil()
    work, room, end = open_work(plan_at, out.desk), (out.capacity,), at + size
    tokens, scored = array_at(out.tokens, room, TOKEN), array_at(out.scored, room, SCORED)
    line_ends, lines = array_at(out.line_ends, room, np.int32), array_at(out.lines, room, LINE)
    out.line_count = 0
    while at < end:
        stop = min(at + out.stretch, end)
        while load_byte(stop - 1) != LINE_FEED:
            stop += 1
        count, start = split(at, stop - at, ends, tokens, line_ends), 0
        _score_tokens(work, at, tokens[: line_ends[count - 1] if count else 0], scored, out.stretch == _WHOLE)
        for number in range(count):
            _sum_line(tokens[start : line_ends[number]], scored[start : line_ends[number]], lines[out.line_count])
            start = line_ends[number]
            out.line_count += 1
        at = stop
    log10: float = lines[0].log10 if out.line_count else 0.0
    exchange(workspace_at, 0)
    if thread:
        retake_gil(thread)
    return log10


class _Request(int):
    """The address of a plan's and a workspace's addresses, and of how to treat the ends of lines.

    They go as one because each argument of a kernel takes time.
    """

    numbers: "array.array[int]"
    owners: object

    def __new__(cls, plan_at: int, workspace_at: int, ends: int, owners: object = None) -> Self:
        numbers = array.array("q", (plan_at, workspace_at, ends))
        request = super().__new__(cls, numbers.buffer_info()[0])
        request.numbers, request.owners = numbers, owners
        return request


class Workspace:
    """The buffers that scoring fills."""

    def __init__(self, desk: Desk, tokens: int, lines: int, text: bytes = b"", stretch: int = _WHOLE) -> None:
        self._desk, self._text = desk, text
        self.tokens, self.scored = np.empty(tokens, TOKEN), np.empty(tokens, SCORED)
        self.line_ends, self.lines = np.empty(lines, np.int32), np.empty(lines, LINE)
        buffers = self.tokens, self.scored, self.line_ends, self.lines
        self._header = np.array([(0, 0, desk.address, tokens, stretch, 0, *map(address, buffers))], _WORKSPACE)
        self.address = address(self._header)
        self.request = _Request(0, self.address, 0)

    def trim(self) -> None:
        """Cut the buffers down to what was filled."""
        count = self._header["line_count"][0]
        length = self.line_ends[count - 1] if count and self._header["stretch"][0] == _WHOLE else 0
        self.tokens, self.scored = self.tokens[:length], self.scored[:length]
        self.line_ends, self.lines = self.line_ends[:count], self.lines[:count]

    def words(self) -> list[str]:
        """Each token's text."""
        spans = zip(*(self.tokens[name].tolist() for name in ("id", "start", "size")), strict=True)
        return [self._text[start : start + size].decode() if size else MARKERS[word] for word, start, size in spans]

    def explained(self, readable: Callable[[str], str]) -> list[list[TokenScore]]:
        """Each line's tokens, without <s>."""
        with np.errstate(divide="ignore"):
            surprises = 0 - np.log10(self.scored["probability"])
        ids, ends = self.tokens["id"], self.line_ends.tolist()
        columns = surprises.tolist(), self.scored["matched"].tolist(), (ids == UNK).tolist()
        words = self.words()
        if readable(whole := " ".join(words)) != whole:
            words = list(map(readable, words))
        tokens, opens = list(map(TokenScore, words, *columns)), [*(ids == BOS).tolist(), False]
        return [tokens[start + opens[start] : end] for start, end in itertools.pairwise([0, *ends])]


class _SharedWorkspace(Workspace):
    def __init__(self, runs: int) -> None:
        size = _SHARED_LINE_BYTES + 1
        super().__init__(Desk(runs), most_tokens(size, 1), 1, stretch=size)
        self._room = np.zeros(size + len(PADDING), np.uint8)
        self._header["text"] = address(self._room)


_shared_workspace = functools.cache(_SharedWorkspace)


class Scorer:
    def __init__(self, plan: Plan) -> None:
        self.plan, self._kernel = plan, machine_code(_score, 0, b"")

    def _score(self, out: Workspace, text: bytes, ends: int) -> None:
        request = out.request
        request.numbers[0], request.numbers[2] = self.plan.address, ends
        self._kernel(request, text + PADDING)

    def for_one_line(self, ends: int) -> Callable[[bytes], float]:
        """From a line to its log10, with no Python run. It gives NaN for a long line, or if another thread is in it."""
        shared = _shared_workspace(self.plan.desk_runs)
        return types.MethodType(self._kernel, _Request(self.plan.address, shared.address, ends, (self.plan, shared)))

    def score(self, text: bytes, ends: int, *, sums_only: bool = False) -> Workspace:
        """Everything about lines that each end with LF, or only their LINE records."""
        lines, desk = line_count(text), self.plan.borrow_desk()
        out = Workspace(desk, most_tokens(len(text), lines), lines, text, _STRETCH_BYTES if sums_only else _WHOLE)
        self._score(out, text, ends)
        self.plan.spare_desks.append(desk)
        out.trim()
        return out
