"""The `chars` tokenizer's kernel. A character is an extended grapheme cluster (UAX #29), and no mark is left alone."""

import numpy as np

from streamlm.arrays import Array
from streamlm.layout import BOS_TEXT, EOS_TEXT, LINE_FEED, packed
from streamlm.native import inline, kernel, load_byte, load_part, start_of, store
from streamlm.text.scanning import Scanner, character, marker_size, put_token
from streamlm.text.spaces import ESCAPE, SEPARATORS, SPACE, hide_spaces

# The kinds of character. A cluster's state is at first the kind of its character, and only one state is no kind.
_OTHER, _PREPEND, _FLAG_HALF, _EMOJI, _CONSONANT, _LEADING_JAMO, _VOWEL_JAMO, _FINAL_JAMO, _OPEN_HANGUL = range(9)
_CLOSED_HANGUL, _STAND_IN, _SPACING_MARK, _EXTEND, _NON_JOINER, _JOINER, _LINKER, _CONTROL, _BLANK = range(9, 18)
_JOINED_EMOJI, _BREAK = 18, 19
_SETS = {
    _PREPEND: r"\p{GCB=Prepend}",
    _FLAG_HALF: r"\p{Regional_Indicator}",
    _EMOJI: r"\p{Extended_Pictographic}",
    _CONSONANT: r"\p{InCB=Consonant}",
    _LEADING_JAMO: r"\p{GCB=L}",
    _VOWEL_JAMO: r"\p{GCB=V}",
    _FINAL_JAMO: r"\p{GCB=T}",
    _OPEN_HANGUL: r"\p{GCB=LV}",
    _CLOSED_HANGUL: r"\p{GCB=LVT}",
    _STAND_IN: SPACE + ESCAPE,
    _SPACING_MARK: r"\p{M}\p{GCB=SpacingMark}",
    _EXTEND: r"\p{GCB=Extend}",
    _NON_JOINER: r"\u200c",
    _JOINER: r"\u200d",
    _LINKER: r"\p{InCB=Linker}&&\p{M}",
    _CONTROL: r"\p{GCB=Control}",
    _BLANK: SEPARATORS,
}


def _transitions() -> Array:
    """A cluster's state after one more character, by its state and that character's kind. The rules are UAX #29's."""
    after = np.full((_BREAK, _BREAK), _BREAK, np.uint8)
    after[:, _SPACING_MARK:_LINKER], after[:, _LINKER] = _OTHER, _LINKER  # GB9, GB9a
    after[_CONTROL] = _BREAK  # GB4
    for kind in (_LEADING_JAMO, _VOWEL_JAMO, _OPEN_HANGUL, _CLOSED_HANGUL):  # GB6
        after[_LEADING_JAMO, kind] = kind
    after[[_OPEN_HANGUL, _VOWEL_JAMO], _VOWEL_JAMO] = _VOWEL_JAMO  # GB7
    after[_VOWEL_JAMO : _CLOSED_HANGUL + 1, _FINAL_JAMO] = _FINAL_JAMO  # GB7, GB8
    after[_PREPEND, :_STAND_IN] = range(_STAND_IN)  # GB9b
    after[_LINKER, [_EXTEND, _JOINER]], after[_LINKER, _CONSONANT] = _LINKER, _CONSONANT  # GB9c
    after[_EMOJI, [_EXTEND, _NON_JOINER, _JOINER]] = _EMOJI, _EMOJI, _JOINED_EMOJI  # GB11
    after[_JOINED_EMOJI, _EMOJI] = _EMOJI
    after[_FLAG_HALF, _FLAG_HALF] = _OTHER  # GB12, GB13
    return after


_AFTER = _transitions()
_SPACE = packed(SPACE)
_HIDDEN_SPACE_SIGN, _HIDDEN_ESCAPE = (packed(hide_spaces(stand_in)) for stand_in in (SPACE, ESCAPE))


@inline
def _cluster_end(at: int, state: int, kinds: Array) -> int:
    while True:
        kind, end = character(at, kinds)
        state = _AFTER[state, kind]
        if state == _BREAK:
            return at
        at = end


@kernel
def _cut(text: bytes, size: int, kinds: Array, output: Array) -> int:
    at, to = start_of(text), start_of(output)
    stop = at + size
    while at < stop:
        kind, end = character(at, kinds)
        if load_byte(at) == LINE_FEED:
            store(to, LINE_FEED)
            to, at = to + 1, end
        elif kind == _BLANK and load_part(end, 4) == EOS_TEXT:
            at = end  # the space that sets off <s> or </s> is not part of the line
        elif marker_size(at):
            opens, end = load_part(at, 3) == BOS_TEXT, at + marker_size(at)
            to, at = put_token(to, at, end), end
            kind, end = character(at, kinds)
            if opens and kind == _BLANK and load_byte(at) != LINE_FEED:
                at = end
        else:
            if kind == _BLANK:
                store(to, _SPACE)
                to, at = to + 3, end
            elif kind == _STAND_IN:
                store(to, _HIDDEN_SPACE_SIGN if load_part(at, 3) == _SPACE else _HIDDEN_ESCAPE)
                to, at = to + 7, end
            end = _cluster_end(end, kind, kinds)
            to, at = put_token(to, at, end), end
    return to - start_of(output)


cut = Scanner(_cut, 4, _SETS, _OTHER).cut
