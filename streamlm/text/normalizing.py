"""NFC for lines of UTF-8. A kernel finds the few that may change, and `unicodedata` normalizes those.

The kernel is the quick check of UAX #15, section 9. Where that says "maybe", as it does of most Hindi and Tamil lines,
it looks at whether the character could join the one that it follows.
"""

import functools
import unicodedata
from collections.abc import Callable

import numpy as np

from streamlm.arrays import Array, address, fields, record
from streamlm.layout import LINE_FEED
from streamlm.native import (
    BYTE_LANES,
    array_at,
    bytes_between,
    inline,
    kernel,
    load_byte,
    machine_code,
    start_of,
    store,
    trailing_zeros,
)
from streamlm.text.utf8 import code_point

# The table ends with the first two planes. Its last entry stands for all later characters, which are rare.
_LAST = 0x20000
_STAYS, _MAY_JOIN, _DOUBTFUL = range(3)
# `rank` is the combining class, and `last_rank` that of the end of the character's decomposition.
# `joins` has bit `second % 32` set for each character that composes with this one.
_CHARACTER = record(fields("u1", "kind rank last_rank"), fields("u4", "joins"))
_JOINING_JAMO = slice(0x1161, 0x11C3)  # Hangul composes by rule, and not by listed pairs
_HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)  # newer Pythons list their parts all the same
_tables: list[Array] = []  # threads that race each make one, and the address of any may be in use


def _table() -> Array:
    characters = np.zeros(_LAST + 1, _CHARACTER)
    every = np.arange(_LAST, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    kinds, joins, starts = characters["kind"], characters["joins"], {}
    characters["rank"][:_LAST] = np.frombuffer(bytes(map(unicodedata.combining, every)), np.uint8)
    for whole in filter(unicodedata.decomposition, every):
        if ord(whole) in _HANGUL_SYLLABLES or (parts := unicodedata.normalize("NFD", whole)) == whole:
            continue
        starts[ord(whole)], characters["last_rank"][ord(whole)] = ord(parts[0]), unicodedata.combining(parts[-1])
        if unicodedata.is_normalized("NFC", whole):
            first, second = (int(part, 16) for part in unicodedata.decomposition(whole).split())
            kinds[second] = max(kinds[second], _MAY_JOIN)
            joins[first] |= 1 << second % 32
        else:
            kinds[ord(whole)] = _DOUBTFUL
    kinds[[whole for whole, start in starts.items() if kinds[min(start, _LAST)]]] = _DOUBTFUL
    kinds[_JOINING_JAMO] = kinds[_LAST] = _DOUBTFUL
    return characters


@functools.cache
def _table_address() -> int:
    _tables.append(table := _table())
    return address(table)


def table_address(*, make: bool = True) -> int:
    """For `next_doubt`. Making the table takes a while, so without `make` this is 0 until something else needs it."""
    return _table_address() if make or _table_address.cache_info().currsize else 0


@inline
def _plain_until(at: int, stop: int) -> int:
    """Pass over characters below U+0300 and from U+0400 to U+047F, which never change. Needs BYTE_LANES bytes."""
    last = stop - BYTE_LANES
    while True:
        at = min(at, last)
        others = bytes_between(at, 0xCC, 0xCF) | bytes_between(at, 0xD2, 0xFF)
        if others or at == last:
            return at + trailing_zeros(others | 1 << BYTE_LANES)
        at += BYTE_LANES


@inline
def next_doubt(table_at: int, at: int, stop: int) -> int:
    """The address of the first character that NFC might change, move or join, or else `stop`."""
    characters = array_at(table_at, (_LAST + 1,), _CHARACTER)
    starter, rank, is_plain = 0, 0, True
    while at < stop:
        if is_plain and at + BYTE_LANES <= stop:
            at = max(_plain_until(at, stop) - 1, at)
            at -= load_byte(at) & 0xC0 == 0x80  # the last plain character, which the next one might join
        point, after = code_point(at)
        this = characters[min(point, _LAST)]
        if this.kind:
            apart = rank and not this.rank
            moves = 0 < this.rank < characters[starter].last_rank
            if this.kind == _DOUBTFUL or moves or (characters[starter].joins >> (point & 31) & 1 and not apart):
                return at
        if (this.rank > 0) & (this.rank < rank):
            return at
        starter, rank, at = starter if this.rank else point, this.rank, after
        is_plain = point < 0x300 or 0x400 <= point < 0x480
    return stop


@kernel
def _doubtful_lines(table_at: int, text: bytes, spans_at: int) -> int:
    """Count them. Unless `spans_at` is 0, write there the offsets at which each starts and ends."""
    base, count = start_of(text), 0
    at, stop = base, base + len(text)
    while True:
        start = at = next_doubt(table_at, at, stop)
        if at == stop:
            return count
        while start > base and load_byte(start - 1) != LINE_FEED:
            start -= 1
        while at < stop and load_byte(at) != LINE_FEED:
            at += 1
        if spans_at:
            store(spans_at + 16 * count, start - base)
            store(spans_at + 16 * count + 8, at - base)
        count += 1


@functools.cache
def _finder() -> Callable[[bytes, int], int]:
    return functools.partial(machine_code(_doubtful_lines, 0, b"", 0), table_address())


def normalized(text: bytes) -> bytes:
    if not (count := _finder()(text, 0)):
        return text
    spans, parts, done = np.empty((count, 2), np.int64), list[bytes](), 0
    _finder()(text, address(spans))
    for start, end in spans.tolist():
        parts += text[done:start], unicodedata.normalize("NFC", text[start:end].decode()).encode()
        done = end
    return b"".join([*parts, text[done:]])
