"""The `log` tokenizer's kernel.

A line is cut into fields and punctuation. A field is words linked as in `10.0.0.1:80`, `/var/run` or `job_7-a`. One
that holds a digit varies, and gives way to a placeholder. Numbers, ids and hashes share one, because a hash can happen
to be all digits.
"""

import numpy as np

from streamlm.arrays import Array
from streamlm.layout import LINE_FEED, packed
from streamlm.native import inline, kernel, load_byte, load_part, routine, start_of, store
from streamlm.text.scanning import (
    BLANK,
    DIGIT,
    KATAKANA,
    LETTER,
    MARK,
    UNSPACED,
    Scanner,
    ascii_set,
    character,
    is_digit,
    put_token,
    run_end,
    url_end,
)

# What a token is. DAY_OR_MONTH is a <time> that takes in the number after it.
_NUMBER, _TIME, _DAY_OR_MONTH, _IP, _PATH, _URL, _EMAIL, _WORD, _PUNCTUATION, _PART_OF_PREVIOUS = range(10)
_NAMES = "<num>", "<time>", "<time>", "<ip>", "<path>", "<url>", "<email>"
_PLACEHOLDERS = np.array([packed(f"{name} ") for name in _NAMES])
_PLACEHOLDER_SIZES = np.array([len(name) + 1 for name in _NAMES])

# What a field holds, as bits. Above them, its dots are counted.
_HAS_DIGIT, _HAS_HEX_LETTER, _HAS_OTHER, _HAS_SLASH, _HAS_AT, _HAS_DOMAIN, _ONE_DOT = (1 << bit for bit in range(7))
_HEX_LETTERS, _LINKS, _SLASHES = map(ascii_set, ("abcdefABCDEF", ".-+/\\@$%~#", "/\\"))
_STARTS_PATH, _IN_DATE = ascii_set("/\\~."), ascii_set("-/")
_COLON, _COMMA, _DOT, _AT, _QUERY, _OPEN, _CLOSE = map(ord, ":,.@?<>")
_SCHEME_END, _TWO_COLONS, _END_TAG, _CONTROL_SEQUENCE = map(packed, ("://", "::", "</", "\x1b["))
_SHORTEST_HASH = 8


def _word_set(words: str) -> Array:
    return np.array([packed(word[:7]) | len(word) << 56 for word in words.split()])


_CALENDAR = _word_set(
    "Mon Tue Wed Thu Fri Sat Sun Monday Tuesday Wednesday Thursday Friday Saturday Sunday "
    "Jan Feb Mar Apr May Jun Jul Aug Sep Sept Oct Nov Dec "
    "January February March April June July August September October November December"
)
_AFTER_TIME = _word_set("AM PM am pm UTC GMT BST CET CEST EST EDT CST CDT MST MDT PST PDT")
_AFTER_NUMBER = _word_set("B kB KB MB GB TB KiB MiB GiB TiB")


@inline
def _is_among(words: Array, start: int, end: int) -> bool:
    word, found = load_part(start, min(end - start, 7)) | min(end - start, 127) << 56, False
    for index in range(len(words)):
        found |= words[index] == word
    return found


@routine
def _part(at: int, kinds: Array) -> tuple[int, int, int]:
    """Read a field up to any colon. Returns the end of its last word, what it holds, and the end of the links after."""
    end, holds, so_far = at, 0, 0
    while True:
        byte = load_byte(at)
        kind, after = character(at, kinds)
        if kind <= DIGIT or (kind == MARK and end == at and holds):
            so_far |= _HAS_DIGIT if kind == DIGIT else _HAS_HEX_LETTER if _HEX_LETTERS[byte] else _HAS_OTHER
            end, holds = after, so_far
        elif byte == _DOT:
            so_far = so_far + _ONE_DOT | (_HAS_DOMAIN if so_far & _HAS_AT else 0)
        elif _LINKS[byte]:
            so_far |= _HAS_SLASH if _SLASHES[byte] else _HAS_OTHER | (_HAS_AT if byte == _AT and holds else 0)
        elif not (byte == _COMMA and holds and is_digit(at - 1) and is_digit(after)):
            return end, holds, at
        at = after


@inline
def _may_vary(size: int, holds: int) -> bool:
    """Whether a part has a digit, or could be a group of an IPv6 or MAC address."""
    return holds & _HAS_DIGIT != 0 or (holds == _HAS_HEX_LETTER and size <= 4)


@inline
def _starts_with_time(at: int, kinds: Array) -> bool:
    """As in 9:41, 2025-01-31, 1/31/25 or 31/Jan/2025."""
    first_end = run_end(at, kinds, DIGIT, DIGIT)
    digits, link = first_end - at, load_byte(first_end)
    if link == _COLON:
        return 1 <= digits <= 2 and run_end(first_end + 1, kinds, DIGIT, DIGIT) == first_end + 3
    if not (_IN_DATE[link] and (1 <= digits <= 2 or digits == 4)):
        return False
    second_end = run_end(first_end + 1, kinds, LETTER, DIGIT)
    return second_end <= first_end + 4 and load_byte(second_end) == link


@inline
def _field(start: int, end: int, holds: int, kinds: Array) -> tuple[int, int]:
    """Given a field's first part, take in those that colons link to it. Returns what the field is, and its end."""
    rooted = _STARTS_PATH[load_byte(start)] and holds & _HAS_SLASH != 0
    if load_part(end, 3) == _SCHEME_END:
        return _URL, url_end(end, kinds)
    if rooted and load_byte(end) == _QUERY:
        return _PATH, url_end(end, kinds)
    dots, colons, shortened = holds // _ONE_DOT, 0, load_byte(start) == _COLON
    linked = _may_vary(end - start, holds)
    while linked and load_byte(end) == _COLON:
        doubled = load_byte(end + 1) == _COLON
        part_end, part_holds, _ = _part(end + 1 + doubled, kinds)
        linked = _may_vary(part_end - end - 1 - doubled, part_holds)
        if linked:
            end, holds, colons, shortened = part_end, holds | part_holds, colons + 1, shortened or doubled
    if holds & _HAS_DOMAIN and not rooted:
        return _EMAIL, end
    if not holds & _HAS_OTHER and (shortened or colons >= 5 or (dots == 3 and not holds & _HAS_HEX_LETTER)):
        return _IP, end
    if holds & _HAS_DIGIT:
        return _PATH if rooted else _TIME if _starts_with_time(start, kinds) else _NUMBER, end
    return _NUMBER if holds == _HAS_HEX_LETTER and end - start >= _SHORTEST_HASH else _WORD, end


@inline
def _word_in_place(start: int, end: int, previous: int, kinds: Array) -> tuple[int, int]:
    """A word can belong to the date or number beside it."""
    if previous == _NUMBER and _is_among(_AFTER_NUMBER, start, end):
        return _PART_OF_PREVIOUS, end
    if _TIME <= previous <= _DAY_OR_MONTH and _is_among(_AFTER_TIME, start, end):
        return _PART_OF_PREVIOUS, end
    if load_byte(start) <= 0x5A and _is_among(_CALENDAR, start, end):
        following = end + (load_byte(end) == _COMMA)
        while load_byte(following) == 0x20:
            following += 1
        if is_digit(following) or _is_among(_CALENDAR, following, run_end(following, kinds, LETTER, MARK)):
            return _DAY_OR_MONTH, following
    return _WORD, end


@inline
def _token(at: int, previous: int, kinds: Array) -> tuple[int, int]:
    """What the token at an address is, and its end."""
    kind, after = character(at, kinds)
    if kind >= UNSPACED:
        while kind == MARK or UNSPACED <= kind <= KATAKANA:
            at = after
            kind, after = character(at, kinds)
        return _WORD, at
    if load_byte(at) == _OPEN:
        name = after + (load_part(at, 2) == _END_TAG)
        name_end = run_end(name, kinds, LETTER, LETTER)
        if name_end > name and load_byte(name_end) == _CLOSE:  # a marker, or a placeholder that is given back
            return _WORD, name_end + 1
    colons = 2 if load_part(at, 2) == _TWO_COLONS else 0
    end, holds, links_end = _part(at + colons, kinds)
    if not holds or (colons and not _may_vary(end - at - colons, holds)):
        return _PUNCTUATION, run_end(at + colons if colons else max(after, links_end), kinds, MARK, MARK)
    what, end = _field(at, end, holds, kinds)
    if what == _WORD:
        return _word_in_place(at, end, previous, kinds)
    return _TIME if what == _NUMBER and previous == _DAY_OR_MONTH else what, end


@inline
def _blank_end(at: int, after: int) -> int:
    """A terminal's control sequence, such as a colour, is as blank as the escape that starts it."""
    if load_part(at, 2) != _CONTROL_SEQUENCE:
        return after
    at += 2
    while 0x30 <= load_byte(at) <= 0x3F:
        at += 1
    return at + (0x40 <= load_byte(at) <= 0x7E)


@kernel
def _cut(text: bytes, size: int, kinds: Array, output: Array) -> int:
    at, to = start_of(text), start_of(output)
    stop, previous, previous_end = at + size, _WORD, 0
    while at < stop:
        kind, after = character(at, kinds)
        if kind == BLANK:
            if load_byte(at) == LINE_FEED:
                store(to, LINE_FEED)
                to, previous = to + 1, _WORD
            at = _blank_end(at, after)
            continue
        what, end = _token(at, previous, kinds)
        if what == _WORD or what == _PUNCTUATION:  # noqa: SIM109 - a tuple compiles to a loop
            touching = what == previous == _PUNCTUATION and previous_end == at
            to = put_token(to - touching, at, end)
        elif what == _PART_OF_PREVIOUS:
            what = previous
        elif previous >= _WORD or _PLACEHOLDERS[what] != _PLACEHOLDERS[previous]:  # a list of any length is one
            store(to, _PLACEHOLDERS[what])
            to += _PLACEHOLDER_SIZES[what]
        previous, previous_end, at = what, end, end
    return to - start_of(output)


cut = Scanner(_cut, 6).cut
