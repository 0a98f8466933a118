"""Turn rows of ids back into lines of text, with the numbers that ARPA and count files put around them."""

import numpy as np

from streamlm.arrays import Array, Record, Records, address
from streamlm.layout import BOS, BOS_TEXT, EOS, EOS_TEXT, FIRST_WORD, LINE_FEED, MARKERS, UNK, UNK_TEXT
from streamlm.native import array_at, inline, kernel, load_part, routine, start_of, store
from streamlm.trie.node import CURSOR, OUTPUT, copy_out, locate, open_node, point_at, spelling_of
from streamlm.trie.search import BLOCK, aim, match

_TAB, _SPACE, _MINUS, _POINT, _ZERO = b"\t -.0"
_DECIMALS = 6
_SCALE = 10**_DECIMALS
_NUMBERS_BYTES = 96  # more than the numbers of one row take
_NO_FLOATS, _NO_COUNTS = np.empty(0), np.empty(0, np.int64)
KEY_BYTES = 7


@routine
def _find(runs: Records, ids: Array, probes: Records) -> None:
    """Set the `pieces` and `end` of a probe for each id, of at most BLOCK, to the word's subtree in some run."""
    root = probes[BLOCK]
    for number in range(len(ids)):
        probes[number].end = -1
    for run in runs:
        point_at(root, run.pieces, run.size)
        open_node(root)
        for number in range(len(ids)):
            if probes[number].end < 0:
                aim(probes[number], root, ids[number])
        for number in range(len(ids)):
            if probes[number].end < 0:
                point_at(probes[number], run.pieces, match(probes[number])[2])


@inline
def put(output: Record, text: int, size: int) -> None:
    store(output.origin + output.size, text)
    output.size += size


@routine
def put_number(output: Record, value: int, decimals: int) -> None:
    """Write a whole number, with a point before its last `decimals` digits."""
    if value < 0:
        put(output, _MINUS, 1)
        value = -value
    power, digits = 1, 1
    while power <= value // 10 or digits <= decimals:
        power, digits = power * 10, digits + 1
    text = array_at(output.origin + output.size, (digits + 1,), np.uint8)
    at = digits + (decimals > 0)
    output.size += at
    for digit in range(digits):
        if digit == decimals and decimals:
            at -= 1
            text[at] = _POINT
        at -= 1
        text[at] = _ZERO + value % 10
        value //= 10


@kernel
def _spell(
    runs: Records,
    words: Array,
    before: Array,
    after: Array,
    counts: Array,
    probes: Records,
    outputs: Records,
    room: int,
) -> bool:
    """Returns whether there was room."""
    output, length = outputs[0], words.shape[1]
    ids = array_at(start_of(words), (words.size,), np.uint32)
    row = column = 0
    for position in range(len(ids)):
        if position % BLOCK == 0:
            _find(runs, ids[position : position + BLOCK], probes)
        word, probe = ids[position], probes[position % BLOCK]
        offset, size = spelling_of(probe.pieces, probe.end) if word >= FIRST_WORD else (0, 0)
        if output.size + size + _NUMBERS_BYTES > room:
            return False
        if column == 0 and len(before):
            put_number(output, round(before[row] * _SCALE), _DECIMALS)
            put(output, _TAB, 1)
        if word <= UNK:
            put(output, BOS_TEXT if word == BOS else EOS_TEXT if word == EOS else UNK_TEXT, 3 + word)
        copy_out(output, probe.pieces, offset, offset + size)
        column += 1
        if column < length:
            put(output, _SPACE, 1)
            continue
        if len(after):
            put(output, _TAB, 1)
            put_number(output, round(after[row] * _SCALE), _DECIMALS)
        if len(counts):
            put(output, _TAB, 1)
            put_number(output, counts[row], 0)
        put(output, LINE_FEED, 1)
        row, column = row + 1, 0
    return True


def spell_rows(
    runs: Array, words: Array, *, before: Array = _NO_FLOATS, after: Array = _NO_FLOATS, counts: Array = _NO_COUNTS
) -> bytes:
    """A line for each row of known ids: `before`, the words, `after` and `counts`, with tabs between those given."""
    room, words = 16 * words.size + _NUMBERS_BYTES * (len(words) + 1), np.ascontiguousarray(words)
    probes, output = np.empty(BLOCK + 1, CURSOR), np.empty(1, OUTPUT)
    while True:
        buffer = np.empty(room, np.uint8)
        output[0] = address(buffer), 0
        if _spell(runs, words, before, after, np.ascontiguousarray(counts), probes, output, room):
            return buffer[: output[0][1]].tobytes()
        room *= 4


def spell(runs: Array, words: Array) -> list[str]:
    """The text of each id, or of each row of ids."""
    return spell_rows(runs, words if words.ndim == 2 else words[:, None]).decode().split("\n")[:-1]


@kernel
def _read_keys(runs: Records, ids: Array, probes: Records, keys: Array) -> None:
    for position in range(len(ids)):
        if position % BLOCK == 0:
            _find(runs, ids[position : position + BLOCK], probes)
        probe = probes[position % BLOCK]
        offset, size = spelling_of(probe.pieces, probe.end)
        keys[position] = load_part(locate(probe.pieces, offset), min(size, KEY_BYTES))


def key_of(text: bytes, filler: bytes = b"\0") -> int:
    return int.from_bytes(text[:KEY_BYTES].ljust(8, filler), "big")


def sort_keys(runs: Array, ids: Array) -> Array:
    """For each id, `key_of` its word: numbers that sort as the words' first bytes do."""
    keys = np.empty(len(ids), np.uint64)
    _read_keys(runs, np.ascontiguousarray(ids), np.empty(BLOCK + 1, CURSOR), keys)
    keys.byteswap(inplace=True)
    for marker, text in enumerate(MARKERS):
        keys[ids == marker] = key_of(text.encode())
    return keys
