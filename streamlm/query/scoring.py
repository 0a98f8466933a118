"""Score text: cut it, gather its tokens' evidence and estimate, a block of tokens at a time."""

import math

import numpy as np

from streamlm.arrays import Record, Records, fields, record
from streamlm.layout import BOS, LINE_FEED, UNK
from streamlm.native import array_at, inline, item, load_byte, routine
from streamlm.query.desk import Work, open_work
from streamlm.query.estimators import KNESER_NEY, OWN, estimate, prepare, start_estimates
from streamlm.query.evidence import gather
from streamlm.query.facts import STRIDE
from streamlm.trie.search import BLOCK
from streamlm.trie.tokens import TOKEN, split

# `count` and `context_total` are those of the longest n-gram that the token's place in its line allows.
SCORED = record(fields("f8", "probability"), fields("i8", "count context_total"), fields("i4", "matched"))
LINE = record(fields("f8", "log10 log10_known"), fields("i8", "tokens oov"))
# The addresses of a plan, a desk and the buffers to fill, how to treat the ends of lines, and how many lines are done.
JOB_FIELDS = fields("i8", "plan desk ends line_count sums_only capacity tokens scored line_ends lines")
# Where only lines' sums are wanted, text is taken a stretch at a time, so that its tokens stay in cache.
STRETCH_BYTES = 8192
_LOG10_OF_2 = math.log10(2)
_TINY_EXPONENT = -60
_TINY = 10.0**_TINY_EXPONENT


@inline
def _times(product: float, exponent: int, probability: float) -> tuple[float, int]:
    """Multiply, with a power of ten kept apart so that the product never underflows."""
    product *= probability
    while 0 < product < _TINY:
        product, exponent = product / _TINY, exponent + _TINY_EXPONENT
    return product, exponent


@inline
def _log10(value: float) -> float:
    """The C library's `log10` is slower than its `log2`."""
    return math.log2(value) * _LOG10_OF_2


@inline
def _sum_line(tokens: Records, scored: Records, line: Record) -> None:
    known = unknown = 1.0
    known_exponent = unknown_exponent = count = oov = 0
    for position in range(len(tokens)):
        if tokens[position].id == BOS:
            continue
        count += 1
        if tokens[position].id == UNK:
            oov += 1
            unknown, unknown_exponent = _times(unknown, unknown_exponent, scored[position].probability)
        else:
            known, known_exponent = _times(known, known_exponent, scored[position].probability)
    line.log10_known = known_exponent + _log10(known)
    line.log10 = line.log10_known + (unknown_exponent + _log10(unknown) if oov else 0.0)
    line.tokens, line.oov = count, oov


@inline
def _describe(work: Work, position: int, token: Record, result: Record) -> None:
    longest, matched = min(token.place, work.plan.order - 1), 0
    for level in range(longest + 1):
        matched += work.evidence[level].raw[position] > 0
    token.known |= token.id != UNK
    result.count, result.context_total = work.evidence[longest].raw[position], work.totals[longest, position].raw_total
    result.matched = max(matched, 1)


@routine
def _estimate_block(work: Work, tokens: Records, scored: Records, goes_on: bool) -> None:
    plan, order, new = work.plan, work.plan.order, range(int(goes_on), len(tokens))
    padded = range(int(goes_on), len(tokens) if plan.unknown_portion != 1 else 0)
    prepare(work, int(goes_on), len(tokens))
    start_estimates(work)
    for position in padded:
        if tokens[position].id == UNK:
            work.estimates[position] = plan.unknown_base
    if plan.kind == KNESER_NEY:
        whole_strides = (len(tokens) + STRIDE - 1) // STRIDE * STRIDE
        estimate(work, KNESER_NEY, work.evidence, range(whole_strides), order, OWN)
    else:
        estimate(work, plan.kind, work.evidence, new, order, OWN)
    for position in new:
        item(scored, position).probability = item(work.estimates, position)
    for position in padded:
        if tokens[position].id == UNK:
            scored[position].probability *= plan.unknown_portion


@inline
def _score_tokens(work: Work, text: int, tokens: Records, scored: Records, with_counts: bool) -> None:
    done = 0
    while done < len(tokens):
        start = done - (tokens[done].place > 0)
        stop = min(start + BLOCK, len(tokens))
        gather(work, text, tokens[start:stop], start < done, with_counts or work.plan.kind != KNESER_NEY)
        _estimate_block(work, tokens[start:stop], scored[start:stop], start < done)
        for position in range(done, stop if with_counts else done):
            _describe(work, position - start, tokens[position], scored[position])
        done = stop


@routine
def score_text(job: Record, at: int, end: int) -> None:
    """Add to a job's buffers the lines between two addresses, as `split` takes them."""
    work, room = open_work(job.plan, job.desk), (job.capacity,)
    tokens, scored = array_at(job.tokens, room, TOKEN), array_at(job.scored, room, SCORED)
    line_ends, lines = array_at(job.line_ends, room, np.int32), array_at(job.lines, room, LINE)
    while at < end:
        stop = min(at + STRETCH_BYTES, end) if job.sums_only else end
        while load_byte(stop - 1) != LINE_FEED:
            stop += 1
        count, start = split(at, stop - at, job.ends, tokens, line_ends), 0
        _score_tokens(work, at, tokens[: line_ends[count - 1] if count else 0], scored, not job.sums_only)
        for number in range(count):
            _sum_line(tokens[start : line_ends[number]], scored[start : line_ends[number]], lines[job.line_count])
            start = line_ends[number]
            job.line_count += 1
        at = stop
