"""A model as text: ARPA, or counts in SRILM's layout. Each block of n-grams is made on its own, on any core."""

import functools
import math
from collections.abc import Generator, Iterator

import numpy as np

from streamlm.arrays import Array, Records
from streamlm.errors import UsageError
from streamlm.layout import BOS, UNK
from streamlm.native import kernel, start_of
from streamlm.query.desk import borrow_desk, open_work
from streamlm.query.estimators import OWN, estimate, prepare, start_estimates, step
from streamlm.query.evidence import gather
from streamlm.query.plan import Counts, Plan
from streamlm.smoothing import Kind
from streamlm.threads import in_parallel
from streamlm.trie.search import BLOCK
from streamlm.trie.spell import spell_rows
from streamlm.trie.tokens import TOKEN
from streamlm.trie.walk import Walk

_NEVER = -99.0  # ARPA's log10 of zero

# Bytes to write, and the number of n-grams in them.
Block = tuple[bytes, int]


@kernel
def _weigh(plan_at: int, desk_at: int, words: Array, tokens: Records, logs: Array, backoffs: Array) -> None:
    """Each n-gram's log10 probability and, if `backoffs` has room, its carry for a word that has not followed it."""
    work, length = open_work(plan_at, desk_at), words.shape[1]
    width = length + (len(backoffs) > 0)
    for first in range(0, len(words), BLOCK // width):
        rows = min(BLOCK // width, len(words) - first)
        for row in range(rows):
            for place in range(width):
                token = tokens[row * width + place]
                token.id, token.place, token.known = words[first + row, place] if place < length else BOS, place, True
        gather(work, start_of(tokens), tokens[: rows * width], False, True)
        prepare(work, 0, rows * width)
        start_estimates(work)
        estimate(work, work.plan.kind, work.evidence, range(length - 1, rows * width, width), length, OWN)
        for row in range(rows):
            last = row * width + length - 1
            logs[first + row] = _NEVER if tokens[last].id == BOS else min(math.log10(work.estimates[last]), 0.0)
            if width > length:
                followed = work.totals[length, last + 1].raw_total > 0
                carry = step(work, work.plan.kind, last + 1, 0, 0.0, length, width)[1] if followed else 1.0
                backoffs[first + row] = math.log10(carry)


def _arpa_block(plan: Plan, words: Array) -> Block:
    logs, backoffs = np.empty(len(words)), np.empty(len(words) if words.shape[1] < plan.order else 0)
    desk = borrow_desk(plan)
    _weigh(plan.address, desk.address, words, np.zeros(BLOCK, TOKEN), logs, backoffs)
    desk.give_back()
    return spell_rows(plan.runs, words, before=logs, after=backoffs), len(words)


def check_arpa_form(plan: Plan) -> None:
    if plan.kind not in (Kind.KNESER_NEY, Kind.WITTEN_BELL, Kind.KATZ):
        raise UsageError("that estimator has no exact back-off form; export kneser-ney, witten-bell or katz, or counts")


def _arpa_ngrams(counts: Counts, length: int) -> Iterator[Array]:
    if length == 1:
        yield np.array([[UNK]], np.uint32)  # whether or not it was seen
    for words, _ in Walk(counts.runs, length).chunks():
        yield words[words[:, 0] != UNK] if length == 1 else words


def arpa_blocks(counts: Counts, plan: Plan) -> Generator[Block]:
    sizes = [counts.manifest.vocabulary + 1, *counts.manifest.ngrams[1:]]
    yield ("\\data\\\n" + "".join(f"ngram {n}={size}\n" for n, size in enumerate(sizes, 1))).encode(), 0
    for length in range(1, plan.order + 1):
        yield b"\n\\%d-grams:\n" % length, 0
        yield from in_parallel(functools.partial(_arpa_block, plan), _arpa_ngrams(counts, length))
    yield b"\n\\end\\\n", 0


def count_blocks(counts: Counts) -> Generator[Block]:
    def block(chunk: tuple[Array, Array]) -> Block:
        words, raw = chunk[0], chunk[1]["raw"]
        return spell_rows(counts.runs, words[raw > 0], counts=raw[raw > 0]), len(words)

    for length in range(1, counts.manifest.settings.order + 1):
        yield from in_parallel(block, Walk(counts.runs, length).chunks())
