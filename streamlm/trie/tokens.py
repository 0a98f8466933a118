"""Cut UTF-8 text into tokens.

In: lines that each end with LF, then PADDING. Out: TOKEN records in text order, each with its word's hash as its id.
"""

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
    BYTE_LANES,
    bytes_between,
    choose,
    inline,
    item,
    load,
    load_byte,
    load_part,
    routine,
    shift_right,
    trailing_zeros,
    wrapping_multiply,
)

PADDING = b" " * BYTE_LANES

TOKEN = record(
    fields("u4", "id"),
    fields("i4", "start size"),  # its bytes in the text; a marker has none
    fields("i4", "place"),  # how many tokens come before it in its line
    fields("?", "known"),  # whether the model has the word; set by `identify`
)

_SPACE, _MARKER_START = b" <"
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
    at += trailing_zeros(~bytes_between(at, 0x21, 0x7E))
    while load_byte(at) > _SPACE and not _separator_size(at):
        at += 1
        leads = bytes_between(at, 0xC2, 0xC2) | bytes_between(at, 0xE1, 0xE3) | bytes_between(at, 0xEF, 0xEF)
        at += trailing_zeros(bytes_between(at, 0, _SPACE) | bytes_between(at, 0x7F, 0x7F) | leads | 1 << BYTE_LANES)
    return at


@inline
def _absorb(state: int, at: int) -> int:
    state = wrapping_multiply(state ^ load(at), MIX)
    return state ^ shift_right(state, 29)


@inline
def _marker(at: int, size: int) -> int:
    """A marker's id, or FIRST_WORD."""
    text = load_part(at, size) if size < 8 else 0
    if text == UNK_TEXT or text == UPPER_UNK_TEXT:  # noqa: SIM109 - a tuple compiles to a loop
        return UNK
    return BOS if text == BOS_TEXT else EOS if text == EOS_TEXT else FIRST_WORD


@inline
def _hash(at: int, size: int) -> int:
    """Stored ids depend on this, so it is part of the format."""
    state = choose(size >= 8, _absorb(size, at), size)
    last, at = at + (size & -8), at + 8
    while at < last:
        state, at = _absorb(state, at), at + 8
    state = wrapping_multiply(state ^ load_part(last, size & 7) << 8, MIX)
    state = wrapping_multiply(state ^ shift_right(state, 29), MIX)
    return FIRST_WORD + shift_right(wrapping_multiply(shift_right(state, 32), _HASH_RANGE), 32)


@inline
def _put(tokens: Records, count: int, first: int, word: int, start: int, size: int) -> int:
    token = item(tokens, count)
    token.id, token.start, token.size, token.place, token.known = word, start, size, count - first, size == 0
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
        first_word, opened, closed = count, False, False
        after = _SPACE
        while after != LINE_FEED:
            start, end = at, _word_end(at)
            after = load_byte(end)
            at = end + (1 if after <= _SPACE else _separator_size(end))
            if start == end:
                continue
            if closed:
                count, closed = _put(tokens, count, first, UNK, 0, 0), False
            marker = _marker(start, end - start) if load_byte(start) == _MARKER_START else FIRST_WORD
            if marker == FIRST_WORD:
                count = _put(tokens, count, first, _hash(start, end - start), start - text, end - start)
            elif marker == UNK or ends & EXACT:
                count = _put(tokens, count, first, marker, 0, 0)
            elif marker == EOS:
                closed = True
            elif opened or count > first_word:
                count = _put(tokens, count, first, UNK, 0, 0)
            else:
                opened = True
                if not ends & ADD_BOS:
                    count = first_word = _put(tokens, count, first, BOS, 0, 0)
        if count == first_word and ends & SKIP_BLANK:
            count = first
            continue
        if closed or ends & ADD_EOS:
            count = _put(tokens, count, first, EOS, 0, 0)
        line_ends[lines] = count
        lines += 1
    return lines
