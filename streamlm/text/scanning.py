"""What the kernels of `words`, `log` and `chars` share: kinds of character, and a way to run them.

In: UTF-8 lines that each end with LF, then padding. Out: the same lines with a space after each token.
"""

import sys
from collections.abc import Callable

import numpy as np
import regex

from streamlm.arrays import Array
from streamlm.layout import BOS_TEXT, EOS_TEXT, UNK_TEXT, UPPER_UNK_TEXT
from streamlm.native import copy_bytes, inline, load_byte, load_part, store
from streamlm.text.scripts import KATAKANA_SET, UNSPACED_SET
from streamlm.text.spaces import SEPARATORS
from streamlm.text.utf8 import code_point

LETTER, DIGIT, MARK, BLANK, SYMBOL, EMOJI, FLAG_HALF, UNSPACED, LEADING_VOWEL, KATAKANA = range(10)
# Where sets overlap, the later one holds. What none names is a SYMBOL.
_SETS = {
    LETTER: r"\p{L}\p{N}_",
    DIGIT: r"\p{Nd}",
    EMOJI: r"\p{Extended_Pictographic}",
    FLAG_HALF: r"\p{Regional_Indicator}",
    UNSPACED: UNSPACED_SET,
    LEADING_VOWEL: r"\p{Logical_Order_Exception}",
    KATAKANA: KATAKANA_SET,
    # The last are the Thai and Lao vowels that are letters, but never start a syllable.
    MARK: r"\p{M}\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=ZWJ}\xad\u2060\u0e30\u0e32\u0e45\u0eb0\u0eb2",
    BLANK: SEPARATORS,
}
# Planes 4 to 13, 15 and 16 hold no letters or marks.
_PLANES = range(0x40000), range(0xE0000, 0xE1000)
_PADDING = b"\n" * 8

Cut = Callable[[bytes, int, Array, Array], int]


class Scanner:
    """Runs a kernel that writes at most `growth` bytes for each that it reads."""

    def __init__(self, kernel: Cut, growth: int, sets: dict[int, str] = _SETS, other: int = SYMBOL) -> None:
        """`sets` has each kind's characters, and those that it leaves out are of the kind `other`."""
        self._kinds, self._growth = np.full(sys.maxunicode + 1, other, np.uint8), growth
        for points in _PLANES:
            text = np.arange(points.start, points.stop, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
            for kind, members in sets.items():
                for run in regex.finditer(f"[{members}]+", text, regex.VERSION1):
                    self._kinds[points.start + run.start() : points.start + run.end()] = kind
        self._kernel = kernel

    def cut(self, text: bytes) -> bytes:
        output = np.empty(self._growth * len(text) + 2 * len(_PADDING), np.uint8)
        return output[: self._kernel(text + _PADDING, len(text), self._kinds, output)].tobytes()


def ascii_set(members: str) -> Array:
    """A table that a kernel indexes with a byte."""
    return np.isin(np.arange(256), list(members.encode()))


@inline
def character(at: int, kinds: Array) -> tuple[int, int]:
    """The kind of the character at an address, and the address after it."""
    point, after = code_point(at)
    return kinds[point], after


@inline
def run_end(at: int, kinds: Array, lowest: int, highest: int) -> int:
    """Where the characters of a range of kinds end."""
    while True:
        kind, after = character(at, kinds)
        if not lowest <= kind <= highest:
            return at
        at = after


@inline
def is_digit(at: int) -> bool:
    return 0x30 <= load_byte(at) <= 0x39


_NEVER_IN_URL = ascii_set('"<>`')
_NEVER_LAST_IN_URL = ascii_set(".,;:!?'*")
_OPENING, _CLOSING = ascii_set("([{"), ascii_set(")]}")


@inline
def url_end(at: int, kinds: Array) -> int:
    """A URL leaves the punctuation of the sentence around it, and any bracket that it did not open."""
    end, depth = at, 0
    while True:
        byte = load_byte(at)
        kind, at = character(at, kinds)
        depth += _OPENING[byte] - _CLOSING[byte]
        if kind == BLANK or depth < 0 or _NEVER_IN_URL[byte] or (byte >= 0x80 and BLANK < kind < UNSPACED):
            return end
        if not _NEVER_LAST_IN_URL[byte]:
            end = at


@inline
def marker_size(at: int) -> int:
    is_unknown = load_part(at, 5) == UNK_TEXT or load_part(at, 5) == UPPER_UNK_TEXT
    return 3 * (load_part(at, 3) == BOS_TEXT) + 4 * (load_part(at, 4) == EOS_TEXT) + 5 * is_unknown


@inline
def put_token(to: int, start: int, end: int) -> int:
    copy_bytes(to, start, end - start)
    store(to + end - start, 0x20)
    return to + end - start + 1
