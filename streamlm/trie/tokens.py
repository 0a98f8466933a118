"""Cut UTF-8 text into tokens.

In: lines that each end with LF, then PADDING. Out: TOKEN records in text order, each with its word's hash as its id.
"""

import numpy as np

from streamlm.arrays import Records, fields, record
from streamlm.layout import (
    ADD_BOS,
    ADD_EOS,
    BOS,
    BOS_TEXT,
    EOS,
    EOS_TEXT,
    EXACT,
    FIRST_WORD,
    LINE_FEED,
    MIX,
    SKIP_BLANK,
    UNK,
    UNK_TEXT,
    UPPER_UNK_TEXT,
)
from streamlm.native import (
    inline,
    load,
    load_byte,
    load_part,
    routine,
    shift_right,
    trailing_zeros,
    wrapping_add,
    wrapping_multiply,
)

# Words are read eight bytes at a time.
PADDING = b" " * 8

TOKEN = record(
    fields("u4", "id"),
    fields("i4", "start size"),  # its bytes in the text; a marker has none
    fields("i4", "place"),  # how many tokens come before it in its line
    fields("?", "known"),  # whether the model has the word; set by `identify`
)

_ONES = 0x0101010101010101
_HIGH_BITS = int(np.uint64(0x8080808080808080).astype(np.int64))
# Room is left at the top for ids that collisions push up.
_HASH_RANGE = (1 << 32) - (1 << 16)


def most_tokens(size: int, lines: int) -> int:
    """The most that `split` can write for text of this many bytes and lines."""
    return size // 2 + 2 * lines + 1


@inline
def _separator_size(at: int) -> int:
    """The bytes taken by the white space, control character or byte-order mark at an address, or 0."""
    lead = load_byte(at)
    if lead < 0x80:
        return 1 if lead <= 0x20 or lead == 0x7F else 0
    if lead == 0xC2:
        return 2 if load_byte(at + 1) <= 0xA0 else 0
    if lead < 0xE1 or lead > 0xEF:
        return 0
    point = (lead & 0x0F) << 12 | (load_byte(at + 1) & 0x3F) << 6 | load_byte(at + 2) & 0x3F
    if 0x2000 <= point <= 0x205F:
        return 3 if point <= 0x200A or 0x2028 <= point <= 0x2029 or point == 0x202F or point == 0x205F else 0
    return 3 if point == 0x1680 or point == 0x3000 or point == 0xFEFF else 0


@inline
def _word_end(at: int) -> int:
    while True:
        chunk = load(at)
        low = chunk & ~_HIGH_BITS
        # A byte's high bit marks it as not printable ASCII: below 0x21, 0x7F, or above.
        unusual = (~wrapping_add(low, 0x5F * _ONES) | wrapping_add(low, _ONES) | chunk) & _HIGH_BITS
        if unusual == 0:
            at += 8
            continue
        at += trailing_zeros(unusual) >> 3
        while not _separator_size(at):
            at += 1
            if 0x20 < load_byte(at) < 0x7F:
                break
        else:
            return at


@inline
def _word_id(at: int, size: int) -> int:
    """A marker's id, or a word's hash. Stored ids depend on this hash, so it is part of the format."""
    state = size
    rest = size
    while rest >= 8:
        state = wrapping_multiply(state ^ load(at), MIX)
        state ^= shift_right(state, 29)
        at += 8
        rest -= 8
    tail = load_part(at, rest)
    if tail & 0xFF == 0x3C and size < 8:
        if tail == BOS_TEXT:
            return BOS
        if tail == EOS_TEXT:
            return EOS
        if tail == UNK_TEXT or tail == UPPER_UNK_TEXT:  # noqa: SIM109 - a tuple compiles to a loop
            return UNK
    state = wrapping_multiply(state ^ tail << 8, MIX)
    state = wrapping_multiply(state ^ shift_right(state, 29), MIX)
    return FIRST_WORD + shift_right(wrapping_multiply(shift_right(state, 32), _HASH_RANGE), 32)


@inline
def _put(tokens: Records, count: int, first: int, word: int, start: int, size: int) -> int:
    token = tokens[count]
    token.id = word
    token.start = start
    token.size = size if word >= FIRST_WORD else 0
    token.place = count - first
    token.known = word < FIRST_WORD
    return count + 1


@routine
def split(text: int, size: int, ends: int, tokens: Records, line_ends: Records) -> int:
    """Fill `tokens`, and `line_ends` with the number of tokens up to the end of each line. Returns the lines kept.

    A leading <s> and a trailing </s> are the line's own markers, and anywhere else they are <unk>. With EXACT, they
    are markers wherever they stand.
    """
    at, stop = text, text + size
    count = lines = 0
    while at < stop:
        first = count
        if ends & ADD_BOS:
            count = _put(tokens, count, first, BOS, 0, 0)
        seen = words = 0
        closed = False
        while load_byte(at) != LINE_FEED:
            gap = _separator_size(at)
            if gap:
                at += gap
                continue
            start, at = at, _word_end(at)
            word = _word_id(start, at - start)
            seen += 1
            if closed:
                count = _put(tokens, count, first, UNK, 0, 0)
                words += 1
                closed = False
            if word > EOS or ends & EXACT:
                count = _put(tokens, count, first, word, start - text, at - start)
                words += 1
            elif word == EOS:
                closed = True
            elif seen > 1:
                count = _put(tokens, count, first, UNK, 0, 0)
                words += 1
            elif not ends & ADD_BOS:
                count = _put(tokens, count, first, BOS, 0, 0)
            at += load_byte(at) == 0x20
        at += 1
        if words == 0 and ends & SKIP_BLANK:
            count = first
            continue
        if closed or ends & ADD_EOS:
            count = _put(tokens, count, first, EOS, 0, 0)
        line_ends[lines] = count
        lines += 1
    return lines
