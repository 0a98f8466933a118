"""Count a batch of text. This needs no model, so it can run beside a commit.

In: lines of UTF-8. Out: one row for each distinct n-gram, shorter ones first and then in order of their words' hashes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamlm.arrays import Array, Records, fields, line_count, record
from streamlm.errors import InputError
from streamlm.layout import ADD_BOS, ADD_EOS, BOS, EXACT, SKIP_BLANK, UNK
from streamlm.limits import MAX_BATCH_BYTES, MAX_BATCH_NGRAMS
from streamlm.native import inline, item, kernel, peek, prefetch_item, start_of
from streamlm.trie.tokens import PADDING, TOKEN, most_tokens, split
from streamlm.trie.words import same_bytes

# `word` is an index into the batch's words. `suffix` and `parent` are the rows without the first and the last word.
ROW = record(fields("u4", "word suffix parent first_child"), fields("i8", "count"))
_OCCURRENCE = record(fields("u4", "start row"))
_AHEAD = 16
# Says which of a text's TOKEN records are words that may be learnt.
Vocabulary = Callable[[bytes, Array], Array]


@dataclass(frozen=True)
class Batch:
    text: bytes
    words: Array  # a TOKEN for each distinct word, sorted by hash
    rows: Array  # the empty n-gram first; a last, spare row ends the children of the row before it
    order: int
    lines: int
    tokens: int


@kernel
def _split_lines(text: bytes, size: int, ends: int, tokens: Records, line_ends: Array) -> int:
    return split(start_of(text), size, ends, tokens, line_ends)


@kernel
def _number_words(text: bytes, tokens: Records, slots: Array, words: Records, numbers: Array) -> int:
    """Copy the first token of each distinct word to `words`, and give each token its word's number.

    `slots` is a hash table of those numbers plus one.
    """
    base, mask, count = start_of(text), len(slots) - 1, 0
    for position in range(len(tokens)):
        prefetch_item(slots, peek(tokens, position + _AHEAD).id & mask)
        token = tokens[position]
        at = np.uint64(token.id & mask)
        while slots[at] > 0:
            word = item(words, slots[at] - 1)
            is_alike = word.id == token.id and word.size == token.size
            if is_alike and same_bytes(base + word.start, base + token.start, token.size):
                break
            at = np.uint64(np.int64(at) + 1 & mask)
        else:
            words[count] = token
            count += 1
            slots[at] = count
        numbers[position] = slots[at] - 1
    return count


@inline
def _prepend_words(shorter: Records, before: Array, bucket_ends: Array, longer: Records) -> None:
    """Extend each occurrence by the word before it, into that word's bucket. Each bucket stays sorted."""
    for number in range(len(shorter)):
        prefetch_item(before, peek(shorter, number + 3 * _AHEAD).start)
        prefetch_item(bucket_ends, before[peek(shorter, number + 2 * _AHEAD).start])
        prefetch_item(longer, peek(bucket_ends, before[peek(shorter, number + _AHEAD).start]))
        occurrence = shorter[number]
        word = before[occurrence.start]
        if word < len(bucket_ends):
            extended = longer[bucket_ends[word]]
            extended.start, extended.row = occurrence.start - 1, occurrence.row
            bucket_ends[word] += 1


@inline
def _link_children(rows: Records, parents: int, children: int, count: int) -> None:
    """Point the rows from `parents` on at their children, which are the rows from `children` to `count`."""
    child = children
    for parent in range(parents, children):
        item(rows, parent).first_child = child
        while child < count and item(rows, child).parent == parent:
            child += 1


@inline
def _add_rows(bucket: Records, weights: Array, rows: Records, count: int, parent: int, out: Records) -> int:
    """Add a row for each distinct n-gram of one first word, and copy its occurrences to fill `out`.

    `bucket` runs on into the next words', since a rare word's is too short to look ahead in.
    `parent` is the first row of the order below that has this first word. `weights`, unless empty, are by start.
    Returns the number of rows.
    """
    suffix = -1
    for number in range(len(out)):
        prefetch_item(rows, peek(bucket, number + 2 * _AHEAD).row)
        if len(weights):
            prefetch_item(weights, peek(bucket, number + 2 * _AHEAD).start)
        occurrence = bucket[number]
        if occurrence.row != suffix:
            suffix, shorter = occurrence.row, rows[occurrence.row]
            # The parent of "x s" is x followed by the parent of s.
            while item(rows, parent).suffix != shorter.parent:
                parent += 1
            row = item(rows, count)
            row.word, row.suffix, row.parent, row.count = shorter.word, suffix, parent, 0
            count += 1
        item(rows, count - 1).count += weights[occurrence.start] if len(weights) else 1
        out[number].start, out[number].row = occurrence.start, count - 1
    return count


@kernel
def _build_rows(
    before: Array,
    ranks: Array,
    line_ends: Array,
    weights: Array,
    order: int,
    buckets: Array,
    shorter: Records,
    longer: Records,
    rows: Records,
) -> int:
    """Sort the n-grams by induction: those of one order, stably sorted by the word before, are the next in order.

    `before` comes with each token's number, one place on. It becomes the word before each token in its line.
    """
    sequence = before[1:]
    starts, ends, first_rows = buckets[0], buckets[1], buckets[2]
    words, kept = len(ends), len(sequence)
    for position in range(kept):
        word = sequence[position] = ranks[sequence[position]]
        ends[word] += 1
    start = 0
    for word in range(words):
        row = rows[1 + word]
        row.word, row.suffix, row.parent, row.count = word, 0, 0, 0 if len(weights) else ends[word]
        start, starts[word], ends[word], first_rows[word] = start + ends[word], start, start, 1 + word
    for position in range(kept):
        prefetch_item(ends, peek(sequence, position + 2 * _AHEAD))
        prefetch_item(shorter, ends[peek(sequence, position + _AHEAD)])
        word = sequence[position]
        shorter[ends[word]].start, shorter[ends[word]].row = position, 1 + word
        ends[word] += 1
    for position in range(len(weights)):
        rows[1 + sequence[position]].count += weights[position]
    before[0] = words  # no word
    for line in range(len(line_ends)):
        before[line_ends[line]] = words
    rows[0].first_child = 1
    level, count = 1, 1 + words
    for context in range(1, order):
        for word in range(words):
            ends[word] = starts[word]
        _prepend_words(shorter[:kept], before, ends, longer)
        next_level, kept = count, 0
        for word in range(words):
            parent, first_rows[word] = first_rows[word], count
            out = shorter[kept : kept + ends[word] - starts[word]]
            count = _add_rows(longer[starts[word] :], weights[context:], rows, count, parent, out)
            kept += len(out)
        _link_children(rows, level, next_level, count)
        level = next_level
    for last in range(level, count + 1):
        rows[last].first_child = count
    return count


def split_lines(text: bytes, ends: int) -> tuple[Array, Array]:
    """TOKEN records, and the number of them up to the end of each line. The text ends with LF and PADDING."""
    size, given = len(text) - len(PADDING), line_count(text)
    tokens, line_ends = np.empty(most_tokens(size, given), TOKEN), np.empty(given, np.int32)
    line_ends = line_ends[: _split_lines(text, size, ends, tokens, line_ends)]
    return tokens[: line_ends[-1] if len(line_ends) else 0], line_ends


def _distinct(text: bytes, tokens: Array, numbers: Array) -> Array:
    words, slots = np.empty(len(tokens), TOKEN), np.zeros(1 << (len(tokens) * 5 // 4).bit_length(), np.uint32)
    return words[: _number_words(text, tokens, slots, words, numbers)]


def _ranked(text: bytes, words: Array, is_known: Vocabulary | None) -> tuple[Array, Array]:
    """The words that count, in order of hash, and each given word's index among them."""
    numbers = np.arange(len(words), dtype=np.uint32)
    if is_known:
        words[~is_known(text, words)] = UNK, 0, 0, 0, True
        words = _distinct(text, words, numbers)
    by_hash = np.sort(words["id"].astype(np.int64) << 31 | np.arange(len(words))) & ((1 << 31) - 1)
    ranks = np.empty(len(words), np.uint32)
    ranks[by_hash] = np.arange(len(words), dtype=np.uint32)
    return words.take(by_hash), ranks.take(numbers)


def count_batch(text: bytes, order: int, counts: Array | None = None, is_known: Vocabulary | None = None) -> Batch:
    """Count the n-grams of lines that each end with LF. Words that `is_known` rejects count as <unk>.

    With `counts`, each line is an exact n-gram, and its count is added to it and to each of its suffixes.
    """
    if len(text) > MAX_BATCH_BYTES:
        raise InputError(f"one commit takes at most {MAX_BATCH_BYTES >> 20} MiB of text; add it in parts, or ingest")
    text += PADDING
    tokens, line_ends = split_lines(text, ADD_BOS | ADD_EOS | SKIP_BLANK if counts is None else EXACT)
    length = len(tokens)
    if length * order > MAX_BATCH_NGRAMS:
        raise InputError(f"one commit takes at most {MAX_BATCH_NGRAMS // order:,} tokens; add it in parts, or ingest")
    weights, lines, total = np.zeros(0 if counts is None else length, np.int64), len(line_ends), length
    if counts is not None:
        weights[line_ends - 1] = counts
        lines, total = int(weights[tokens["id"] == BOS].sum()), sum(counts.tolist())
    before = np.empty(length + 1, np.uint32)
    words, ranks = _ranked(text, _distinct(text, tokens, before[1:]), is_known)

    buckets = np.zeros((3, len(words)), np.uint32)
    rows = np.empty(2 + len(words) + length * (order - 1), ROW)
    shorter, longer = np.ndarray((2, length), _OCCURRENCE, tokens)  # in the tokens' memory, to spare page faults
    count = _build_rows(before, ranks, line_ends, weights, order, buckets, shorter, longer, rows)
    return Batch(text, words, rows[: count + 1], order, lines, total - lines)
