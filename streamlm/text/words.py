"""The `words` tokenizer's kernel. It is given text that is already case-folded."""

from streamlm.arrays import Array
from streamlm.layout import LINE_FEED, packed
from streamlm.native import inline, kernel, load_byte, load_part, start_of, store
from streamlm.text.scanning import (
    BLANK,
    DIGIT,
    EMOJI,
    FLAG_HALF,
    KATAKANA,
    LEADING_VOWEL,
    LETTER,
    MARK,
    UNSPACED,
    Scanner,
    ascii_set,
    character,
    is_digit,
    marker_size,
    put_token,
    run_end,
    url_end,
)

_SCHEME_END, _WWW, _CURLY_APOSTROPHE, _JOINER = map(packed, ("://", "www.", "\u2019", "\u200d"))
_IN_WORD, _IN_NUMBER, _IN_NAME, _BEFORE_NAME = map(ascii_set, ("'-", ".,:", ".-+", "@#"))
_AT = ord("@")
_LONGEST_MAILBOX = 64  # RFC 5321


@inline
def _starts_word(at: int, kinds: Array) -> bool:
    return character(at, kinds)[0] <= DIGIT


@inline
def _name_end(at: int, kinds: Array, limit: int) -> int:
    """The end of a name such as `ann.lee-2`. It looks no further than the word that crosses `limit`."""
    at = run_end(at, kinds, LETTER, MARK)
    while at < limit and _IN_NAME[load_byte(at)] and _starts_word(at + 1, kinds):
        at = run_end(at + 1, kinds, LETTER, MARK)
    return at


@inline
def _word_end(start: int, kinds: Array, stop: int) -> int:
    """The end of the word, number, URL or e-mail address that starts with a letter or digit."""
    at = run_end(start, kinds, LETTER, MARK)
    if load_byte(at) == 0x20:
        return at
    if load_part(at, 3) == _SCHEME_END or (load_part(start, 4) == _WWW and _starts_word(start + 4, kinds)):
        return url_end(at, kinds)
    mailbox_end = _name_end(at, kinds, start + _LONGEST_MAILBOX)
    if load_byte(mailbox_end) == _AT and _starts_word(mailbox_end + 1, kinds):
        return _name_end(mailbox_end + 1, kinds, stop)
    while True:
        byte = load_byte(at)
        link = 3 if load_part(at, 3) == _CURLY_APOSTROPHE else 1
        in_number = _IN_NUMBER[byte] and is_digit(at - 1) and is_digit(at + 1)
        if not (in_number or ((link > 1 or _IN_WORD[byte]) and _starts_word(at + link, kinds))):
            return at
        at = run_end(at + link, kinds, LETTER, MARK)


@inline
def _cluster_end(at: int, kinds: Array) -> int:
    """The end of a character with its marks, and of whatever is written as one with it."""
    kind, at = character(at, kinds)
    following, after = character(at, kinds)
    if (kind == FLAG_HALF and following == FLAG_HALF) or (kind == LEADING_VOWEL and following == UNSPACED):
        at = after
    while True:
        at = run_end(at, kinds, MARK, MARK)
        following, after = character(at, kinds)
        if following != kind or not (kind == KATAKANA or (kind == EMOJI and load_part(at - 3, 3) == _JOINER)):
            return at
        at = after


@kernel
def _cut(text: bytes, size: int, kinds: Array, output: Array) -> int:
    at, to = start_of(text), start_of(output)
    stop = at + size
    while at < stop:
        kind, end = character(at, kinds)
        if kind == BLANK:
            store(to, LINE_FEED)
            to += load_byte(at) == LINE_FEED
            at = end
            continue
        if kind <= DIGIT:
            end = _word_end(at, kinds, stop)
        elif _BEFORE_NAME[load_byte(at)] and _starts_word(end, kinds):
            end = _name_end(end, kinds, stop)
        elif marker_size(at):
            end = at + marker_size(at)
        else:
            end = _cluster_end(at, kinds)
        to, at = put_token(to, at, end), end
    return to - start_of(output)


cut = Scanner(_cut, 2).cut
