"""The scoring kernel's way in: a built-in function that reads Python's strings where they are.

Joining and encoding lines in Python would take a tenth of the time, and calling a kernel as long as a short line does.
"""

import math

import numpy as np

from streamlm import cpython
from streamlm.arrays import Record, Records, fields, record
from streamlm.layout import LINE_FEED
from streamlm.native import array_at, inline, load, prefetch, routine
from streamlm.query.scoring import JOB_FIELDS, LINE, STRETCH_BYTES, score_text
from streamlm.text.normalizing import next_doubt
from streamlm.trie.tokens import PADDING

# Without `spans`, the text is tokenized lines. With them it is bare lines, which are laid out in `room`: one if there
# is a `lease`, and otherwise a tuple of them. `characters` is the address of NFC's table, if that has been made.
REQUEST = record(JOB_FIELDS, fields("i8", "spans room characters lease commit bytes_type is_ascii true"))
# A line's UTF-8, and the object that was made to hold it if it is not ASCII.
SPAN = record(fields("i8", "at size copy"))
LONGEST_LINE = 8192
ROOM_BYTES = STRETCH_BYTES + LONGEST_LINE + len(PADDING)
_SPACE = 0x20
_AHEAD = 8


@routine
def _find(request: Record, line: int, span: Record) -> bool:
    """Returns whether the line is a str that can be taken. Only ASCII is read in place: others would keep a copy."""
    answer, span.copy = cpython.call_with(request.is_ascii, line), 0
    cpython.release(answer)
    if answer == request.true:
        span.at, span.size = cpython.start_of_str(line), cpython.length_of_str(line)
        return span.size <= LONGEST_LINE  # type: ignore[no-any-return]
    if answer and request.characters:
        span.copy = cpython.encoded(line)
    if not span.copy:
        cpython.clear_exception()
        return False
    span.at, span.size = cpython.start_of_bytes(span.copy), cpython.size_of_bytes(span.copy)
    return span.size <= LONGEST_LINE  # type: ignore[no-any-return]


@inline
def _lay_out(span: Record, room_at: int) -> int:
    """Copy a line as `split` takes it, with a line break inside it as a space. Returns the address after it."""
    size = span.size
    line, room = array_at(span.at, (size,), np.uint8), array_at(room_at, (size + 1,), np.uint8)
    for at in range(size):
        room[at] = _SPACE if line[at] == LINE_FEED else line[at]
    room[size] = LINE_FEED
    return room_at + len(room)


@routine
def _score_spans(request: Record, spans: Records) -> bool:
    """Returns false, and scores nothing, if a line may not be in NFC."""
    for number in range(len(spans)):
        start, end = spans[number].at, spans[number].at + spans[number].size
        if spans[number].copy and next_doubt(request.characters, start, end) < end:
            return False
    end = request.room
    for number in range(len(spans)):
        prefetch(spans[min(number + _AHEAD, len(spans) - 1)].at + 64)
        end = _lay_out(spans[number], end)
        if end - request.room >= STRETCH_BYTES or number == len(spans) - 1:
            score_text(request, request.room, end)
            end = request.room
    return True


@inline
def _begin(lease: int, commit: int) -> int:
    """A transaction on a commit, or 0 if that is no longer the newest or the lease is over."""
    begin = cpython.list_item(lease, 0)
    txn = cpython.call_with_nothing(begin) if begin else 0
    newest = cpython.call_with(cpython.list_item(lease, 1), txn) if txn else 0
    if not newest or cpython.value_of_int(newest) != commit:
        cpython.clear_exception()
        cpython.release(txn)
        txn = 0
    cpython.release(newest)
    return txn


@inline
def _score_one(request: Record, line: int) -> bool:
    """It keeps the GIL, so the lease holds to the end and all threads can share the buffers. Bytes are tokenized."""
    spans, kind = array_at(request.spans, (1,), SPAN), cpython.type_of(line)
    cpython.release(kind)
    if kind == request.bytes_type:
        spans[0].at, spans[0].size, spans[0].copy = cpython.start_of_bytes(line), cpython.size_of_bytes(line), 0
        is_taken = spans[0].size <= LONGEST_LINE
    else:
        is_taken = _find(request, line, spans[0])
    txn = _begin(request.lease, request.commit) if is_taken else 0
    is_taken = txn != 0 and _score_spans(request, spans)
    cpython.release(txn)
    cpython.release(spans[0].copy)
    return is_taken


@inline
def _score_all(request: Record, lines: int) -> bool:
    spans, found, is_taken = array_at(request.spans, (cpython.size_of_tuple(lines),), SPAN), 0, True
    while is_taken and found < len(spans):
        is_taken = _find(request, cpython.tuple_item(lines, found), spans[found])
        found += 1
    if is_taken:
        thread = cpython.release_gil()
        is_taken = _score_spans(request, spans)
        cpython.retake_gil(thread)
    for number in range(found):
        if spans[number].copy:
            cpython.release(spans[number].copy)
    return is_taken


def score(_: int, arguments: int, count: int) -> int:
    """Takes a REQUEST's address and text, and gives the first line's log10.

    Bare lines that it cannot take give NaN. The caller then tokenizes them, and so meets any error.
    """
    request, text = array_at(cpython.value_of_int(load(arguments)), (1,), REQUEST)[0], load(arguments + 8)
    request.line_count = 0
    if not request.spans:
        at, size = cpython.start_of_bytes(text), cpython.size_of_bytes(text) - len(PADDING)
        thread = cpython.release_gil()
        score_text(request, at, at + size)
        cpython.retake_gil(thread)
    elif not (_score_one(request, text) if request.lease else _score_all(request, text)):
        return cpython.new_float(math.nan)
    return cpython.new_float(array_at(request.lines, (1,), LINE)[0].log10 if request.line_count else 0.0)
