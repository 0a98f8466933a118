"""Learn a count file in SRILM's layout: on each line the words, a tab and the count, in any order of lines.

The file's windows are counted apart from the model, and every line is compared with the result before any is learnt.
"""

import itertools
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import xxhash

from streamlm.arrays import Array
from streamlm.errors import InputError, UsageError
from streamlm.ingest.spool import Spool
from streamlm.ingest.staging import Stage, staged
from streamlm.ingest.summing import Staged
from streamlm.ingest.windows import Windows, batches_of
from streamlm.layout import BOS, EOS, EXACT
from streamlm.query.plan import Plan
from streamlm.query.scorer import Scorer
from streamlm.results import Learnt
from streamlm.settings import Settings
from streamlm.smoothing import Kind, Smoothing
from streamlm.sources import Block, Reader
from streamlm.store.store import Store
from streamlm.store.values import state_key
from streamlm.text.tokenizers import Tokenizer
from streamlm.trie.count import Batch, count_batch, split_lines
from streamlm.trie.node import MAX_COUNT
from streamlm.trie.tokens import PADDING

_REMEDY = "give the complete counts of a text, with <s> and </s>, up to the model's order"


@dataclass
class _Block:
    name: str
    ngrams: list[bytes]
    counts: Array
    lengths: Array
    numbers: Array  # of the lines in the file

    def refuse(self, row: int, cause: str) -> NoReturn:
        shown = self.ngrams[row].decode()
        raise InputError(f"{self.name}, line {self.numbers[row]}: {shown!r:.80} {cause}; {_REMEDY}")


def _parse(name: str, lines: Sequence[str], first_number: int) -> _Block:
    words, counts, numbers = [], [], []
    for number, line in enumerate(lines, first_number):
        if fields := line.rsplit(None, 1):
            if len(fields) < 2 or not fields[1].isdecimal() or len(fields[1]) > 17 or int(fields[1]) > MAX_COUNT:
                raise InputError(f"{name}, line {number}, is not words, a tab and a whole count; check --format")
            words.append(fields[0])
            counts.append(int(fields[1]))
            numbers.append(number)
    text = Tokenizer(Settings()).lines(words)  # they are tokens already
    return _Block(name, text.split(b"\n")[:-1], np.array(counts, np.int64), np.empty(0), np.array(numbers))


def _windows(name: str, blocks: Iterable[Sequence[str]], order: int, spool: Spool[_Block]) -> Iterator[Windows]:
    """The file's windows. Its blocks go to `spool`, since a pipe cannot be read twice."""
    number = 1
    for lines in blocks:
        block = _parse(name, lines, number)
        number += len(lines)
        tokens, ends = split_lines(b"\n".join([*block.ngrams, PADDING]), EXACT)
        block.lengths = np.diff(ends, prepend=0)
        if not block.lengths.all():
            block.refuse(int(block.lengths.argmin()), "has no words")
        misplaced = np.where(tokens["id"] == EOS, np.arange(1, len(tokens) + 1) != ends.repeat(block.lengths), False)
        misplaced |= (tokens["id"] == BOS) & (tokens["place"] > 0)
        if misplaced.any():
            block.refuse(int(ends.searchsorted(misplaced.argmax(), "right")), "runs over the end of a line")
        spool.append(block)
        opening = tokens["id"][ends - block.lengths] == BOS
        chosen = np.flatnonzero(((block.lengths == order) | opening & (block.lengths < order)) & (block.counts > 0))
        yield b"".join([block.ngrams[row] + b"\n" for row in chosen.tolist()]), block.counts[chosen]


def _compare(counts: Staged, block: _Block) -> Array:
    """Refuse the first line that the windows contradict. Returns how many lines there are of each order."""
    order = counts.manifest.settings.order
    # A further token shows how often the n-gram was followed.
    found = Scorer(Plan(counts, Smoothing(Kind.MLE))).score(b" <s>\n".join([*block.ngrams, b""]), EXACT)
    last, used = found.line_ends - 2, (block.lengths <= order) & (block.counts > 0)
    all_known = np.logical_and.reduceat(found.tokens["known"], found.line_ends - 1 - block.lengths)
    implied, followed = found.scored["count"][last] * all_known, found.scored["context_total"][last + 1]
    shorter = np.where(block.lengths > 1, found.scored["count"][last - 1], MAX_COUNT)
    goes_on = (block.lengths < order) & (found.tokens["id"][last] != EOS)
    wrong = used & ((implied != block.counts) | goes_on & (followed != block.counts) | (shorter < block.counts))
    if wrong.any():
        row = int(wrong.argmax())
        if implied[row] != block.counts[row]:
            cause = f"the lines that end with it add up to {implied[row]}"
        elif shorter[row] < block.counts[row]:
            cause = f"all its words but the last were seen {shorter[row]} times"
        else:
            cause = f"the longer n-grams that start with it add up to {followed[row]}"
        block.refuse(row, f"has count {block.counts[row]}, but {cause}")
    return np.bincount(block.lengths[used] - 1, minlength=order)


def _refuse_missing(spool: Spool[_Block], length: int) -> None:
    """Find a line that starts or ends with an n-gram of this length that has no line."""
    listed = {
        hash(tuple(ngram.split()))
        for block in spool
        for ngram, size, count in zip(block.ngrams, block.lengths, block.counts, strict=True)
        if size == length and count
    }
    for block in spool:
        for row in np.flatnonzero(block.lengths > length).tolist():
            words = tuple(block.ngrams[row].split())
            for part in (words[:length], words[-length:]):
                if hash(part) not in listed:
                    block.refuse(row, f"has a line, but {b' '.join(part).decode()!r:.80} has none")


def _check_order(name: str, spool: Spool[_Block], order: int) -> None:
    """Short n-grams are enough only if all lines were short: then the longest run from <s> to </s>."""
    longest, cut_off = 0, False
    for block in spool:
        if len(block.lengths) and (length := int(block.lengths.max())) >= longest:
            if length >= order:
                return
            rows = np.flatnonzero(block.lengths == length).tolist()
            whole = all(block.ngrams[row].split()[:: max(length - 1, 1)] == [b"<s>", b"</s>"] for row in rows)
            longest, cut_off = length, (cut_off and length == longest) or not whole
    if cut_off:
        raise InputError(
            f"{name} goes up to {longest}-grams, not {order}; learn it into a model with --order {longest}"
        )


def _checked(store: Store, name: str, blocks: Iterable[Sequence[str]], go_on: Callable[..., None]) -> Stage:
    stage, spool = Stage(store, alone=True), Spool[_Block](store.folder)
    order = stage.manifest.settings.order

    def count(text: bytes, counts: Array | None = None) -> Batch:
        return count_batch(text, order, counts)

    stage.add(batches_of(_windows(name, blocks, order, spool), order, count))
    _check_order(name, spool, order)
    listed = np.zeros(order, np.int64)
    for block in filter(lambda block: block.counts.any(), spool):
        go_on()
        if not stage.manifest.tokens:
            block.refuse(int(block.counts.argmax()), f"is counted, but no {order}-gram is")
        listed += stage.read(_compare, block)
    for level in np.flatnonzero(listed != stage.manifest.ngrams).tolist():
        _refuse_missing(spool, level + 1)
        raise InputError(f"{name} lists a {level + 1}-gram twice; add up the counts of equal n-grams")
    if stage.manifest.tokens and not stage.manifest.lines:
        raise InputError(f"{name} has no line for <s>; {_REMEDY}")
    return stage


def _digesting(blocks: Iterable[Block], digest: xxhash.xxh3_128, go_on: Callable[..., None]) -> Iterator[Sequence[str]]:
    for block in blocks:
        go_on()
        digest.update(block.data)
        yield block.texts


def load_counts(store: Store, reader: Reader, *, again: bool, stop: threading.Event | None) -> Learnt:
    """Learn count files together, if all are consistent. One that was learnt before is left out, unless `again`."""
    if reader.follow or reader.formats != {"counts"}:
        raise UsageError("a count file is learnt whole; ingest it without --follow, and apart from text")

    def go_on(*_: object) -> None:
        if stop and stop.is_set():
            raise InputError("stopped, with none of the counts learnt; run it again")

    checked = []
    for name, blocks in itertools.groupby(reader.records(counts=True), lambda block: block.source):
        digest = xxhash.xxh3_128()
        counted = _checked(store, name, _digesting(blocks, digest, go_on), go_on)
        checked.append((name, state_key(f"counts {digest.hexdigest()}"), counted))
    learnt = Learnt()
    with staged(store) as stage:
        for name, key, counted in checked:
            if name in reader.paths and name not in reader.pipes and not again and store.get(key) is not None:
                logging.getLogger("streamlm").info("%s was learnt before; --again learns it anew", name)
                continue
            stage.add_model(counted.read, go_on)
            learnt += Learnt(counted.manifest.lines, counted.manifest.tokens)
        stage.publish([(key, b"") for _, key, _ in checked])
    return learnt
