"""Score text: cut it, gather its tokens' evidence and estimate, a block of tokens at a time."""

import array
import functools
import itertools
import math
import types
from collections.abc import Callable
from typing import Self

import numpy as np

from streamlm import cpython
from streamlm.arrays import Record, Records, address, fields, line_count, record
from streamlm.layout import BOS, LINE_FEED, MARKERS, UNK
from streamlm.native import array_at, inline, load, load_byte, routine
from streamlm.query.estimators import KNESER_NEY, estimate, prepare
from streamlm.query.evidence import gather
from streamlm.query.plan import Desk, Plan, Work, open_work
from streamlm.results import TokenScore
from streamlm.store.connection import Lease
from streamlm.store.view import View
from streamlm.text.normalizing import next_doubt, table_address
from streamlm.trie.search import BLOCK
from streamlm.trie.tokens import PADDING, TOKEN, most_tokens, split

# `count` and `context_total` are those of the longest n-gram that the token's place in its line allows.
SCORED = record(fields("f8", "probability"), fields("i8", "count context_total"), fields("i4", "matched"))
LINE = record(fields("f8", "log10 log10_known"), fields("i8", "tokens oov"))
# With room for `text`, a workspace takes one bare line. All threads share it, since its calls keep the GIL.
_WORKSPACE = record(fields("i8", "text desk capacity stretch line_count tokens scored line_ends lines"))
# From `str_type` on, for one bare line: the addresses of `str`, NFC's table if any and a lease; the plan's commit.
_REQUEST = record(fields("i8", "plan workspace ends str_type characters lease commit"))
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
def _lay_out(line_at: int, size: int, room_at: int) -> bool:
    """Copy a line as `split` takes it, with a line break inside it as a space. Returns whether it is ASCII."""
    line, room, bits = array_at(line_at, (size,), np.uint8), array_at(room_at, (size + 1,), np.uint8), np.uint8(0)
    for at in range(size):
        room[at], bits = _SPACE if line[at] == LINE_FEED else line[at], max(bits, line[at])
    room[size] = LINE_FEED
    return bool(bits < 0x80)


@routine
def _score_text(request: Record, at: int, end: int) -> float:
    """Fill the workspace. Returns the first line's log10."""
    out = array_at(request.workspace, (1,), _WORKSPACE)[0]
    work, room = open_work(request.plan, out.desk), (out.capacity,)
    tokens, scored = array_at(out.tokens, room, TOKEN), array_at(out.scored, room, SCORED)
    line_ends, lines = array_at(out.line_ends, room, np.int32), array_at(out.lines, room, LINE)
    out.line_count = 0
    while at < end:
        stop = min(at + out.stretch, end)
        while load_byte(stop - 1) != LINE_FEED:
            stop += 1
        count, start = split(at, stop - at, request.ends, tokens, line_ends), 0
        _score_tokens(work, at, tokens[: line_ends[count - 1] if count else 0], scored, out.stretch == _WHOLE)
        for number in range(count):
            _sum_line(tokens[start : line_ends[number]], scored[start : line_ends[number]], lines[out.line_count])
            start = line_ends[number]
            out.line_count += 1
        at = stop
    return lines[0].log10 if out.line_count else 0.0


@inline
def _begin(lease: int, commit: int) -> int:
    """A transaction on a commit, or 0 if that is no longer the newest or the lease is over."""
    begin = cpython.list_item(lease, 0)
    txn = cpython.call_with_nothing(begin) if begin else 0
    newest = cpython.call_with(cpython.list_item(lease, 1), txn) if txn else 0
    if not newest or cpython.value_of_int(newest) != commit:
        cpython.clear_exception()  # the caller tries the long way, and meets it again
        cpython.release(txn)
        txn = 0
    cpython.release(newest)
    return txn


@inline
def _score_line(request: Record, line: int, room: int, is_normalized: bool) -> float:
    size, log10 = cpython.size_of_bytes(line), math.nan
    if size > _SHARED_LINE_BYTES:
        return log10
    is_normalized |= _lay_out(cpython.start_of_bytes(line), size, room)
    if is_normalized or (request.characters and next_doubt(request.characters, room, room + size) == room + size):
        txn = _begin(request.lease, request.commit)
        if txn:
            log10 = _score_text(request, room, room + size + 1)
            cpython.release(txn)
    return log10


def _score(_: int, arguments: int, count: int) -> int:
    """Takes a `_Request` and tokenized text, and gives the first line's log10. One bare line may be a raw str."""
    request, text = array_at(cpython.value_of_int(load(arguments)), (1,), _REQUEST)[0], load(arguments + 8)
    room = array_at(request.workspace, (1,), _WORKSPACE)[0].text
    if not room:
        at, size = cpython.start_of_bytes(text), cpython.size_of_bytes(text) - len(PADDING)
        thread = cpython.release_gil()
        log10 = _score_text(request, at, at + size)
        cpython.retake_gil(thread)
        return cpython.new_float(log10)
    kind = cpython.type_of(text)
    cpython.release(kind)
    line = cpython.encoded(text) if kind == request.str_type else text
    if not line:
        cpython.clear_exception()
        return cpython.new_float(math.nan)
    log10 = _score_line(request, line, room, line == text)
    if line != text:
        cpython.release(line)
    return cpython.new_float(log10)


class _Request(int):
    """The address of a _REQUEST, whose fields go as one because each argument takes time."""

    numbers: "array.array[int]"
    owners: object

    def __new__(cls, *values: int, owners: object = None) -> Self:
        numbers = array.array("q", values)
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
        self._header = np.array([(0, desk.address, tokens, stretch, 0, *map(address, buffers))], _WORKSPACE)
        self.address = address(self._header)
        self.request = _Request(0, self.address, 0, 0, 0, 0, 0)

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
        self.plan, self._kernel = plan, cpython.builtin(_score)

    def _score(self, out: Workspace, text: bytes, ends: int) -> None:
        request = out.request
        request.numbers[0], request.numbers[2] = self.plan.address, ends
        self._kernel(request, text + PADDING)

    def for_one_line(self, ends: int, view: View, lease: Lease, only_ascii: bool) -> Callable[[str | bytes], float]:
        """From a line to its log10, in a transaction of its own and with no Python run.

        It gives NaN for a long line, for a str that may not be in NFC, and once the view is not the one to read.
        """
        shared, characters = _shared_workspace(self.plan.desk_runs), 0 if only_ascii else table_address()
        values = self.plan.address, shared.address, ends, id(str), characters, id(lease), view.commit
        return types.MethodType(self._kernel, _Request(*values, owners=(self.plan, shared, view, lease)))

    def score(self, text: bytes, ends: int, *, sums_only: bool = False) -> Workspace:
        """Everything about lines that each end with LF, or only their LINE records."""
        lines, desk = line_count(text), self.plan.borrow_desk()
        out = Workspace(desk, most_tokens(len(text), lines), lines, text, _STRETCH_BYTES if sums_only else _WHOLE)
        self._score(out, text, ends)
        self.plan.spare_desks.append(desk)
        out.trim()
        return out
