"""The n-grams that two models both have.

Raw counts add up, but a continuation count is a number of distinct words: one that precedes the n-gram in both models
must be counted once. So for each n-gram of the overlap, this counts the longer ones there that end with it.
"""

import bisect
import contextlib
import functools
import mmap
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from streamlm.arrays import Array, Records, address, fields, record
from streamlm.native import array_at, choose, inline, item, kernel
from streamlm.threads import cores, in_parallel
from streamlm.trie.addend import Addend, descend, open_root, pass_over, share, upcoming
from streamlm.trie.node import CURSOR, ENTRY, NO_WORD, TOTALS_FIELDS
from streamlm.trie.walk import FINISHED, UNSTARTED, enter, next_word, skip_spellings, take, word_ranges

# Each order has a table of these, sorted, with a spare row at the end. `suffix` is a row of the table before.
_ROW = record(fields("u4", "word shared"), fields("i8", "first_child suffix"))
_ROW_BYTES = _ROW.itemsize
_FRAME = record(fields("i8", "cursors rows written"), TOTALS_FIELDS)
_CHUNK_ROWS = 1 << 15


@kernel
def _find(depth: int, addend: Addend, frames: Records, cursors: Records, entries: Records, rows: Records) -> int:
    """Walk both models until a table's chunk is full. Returns the depth to go on from."""
    if depth == UNSTARTED:
        depth, frames[0].cursors = 0, cursors.shape[1]
        enter(cursors[0], frames[0])
        open_root(addend)
    while depth != FINISHED and item(frames, depth).rows < rows.shape[1]:
        frame, below, follower = item(frames, depth), cursors[depth + 1], upcoming(addend, depth)
        held = cursors[depth][: frame.cursors]
        word = next_word(held)
        if max(word, follower.word) == NO_WORD:
            depth -= 1
            continue
        holders = take(held, entries[0], below) if word <= follower.word else 0
        if word >= follower.word:
            pass_over(addend, depth)
        if word != follower.word:
            continue
        row = rows[depth, frame.rows]
        row.word, row.first_child = word, item(frames, depth + 1).written + item(frames, depth + 1).rows
        frame.rows += 1
        if depth + 1 < len(rows):
            if depth == 0:
                skip_spellings(below[:holders])
            descend(addend, depth, follower)
            depth += 1
            item(frames, depth).cursors = holders
            enter(below[:holders], item(frames, depth))
    return depth


@kernel
def _link(shortest: Records, shorter: Records, longer: Records) -> None:
    """Find the suffixes of `longer` in `shorter`, given those of `shorter` in `shortest`."""
    for parent in range(len(shorter) - 1):
        # The suffix of "x s w" is a follower of the suffix of "x s".
        suffix = shorter[parent].suffix
        low, stop = shortest[suffix].first_child, shortest[suffix + 1].first_child
        for child in range(shorter[parent].first_child, shorter[parent + 1].first_child):
            word, left = longer[child].word, stop - low
            while left > 1:
                half = left >> 1
                low, left = choose(shorter[np.uint64(low + half)].word <= word, low + half, low), left - half
            if left:
                longer[child].suffix = low
                shorter[low].shared += 1


@inline
def take_shared(places: Array, depth: int) -> int:
    """For the next n-gram at a depth that both models have, how many words precede it in both."""
    shared = array_at(places[depth], (1,), _ROW)[0].shared
    places[depth] += _ROW_BYTES
    return shared  # type: ignore[no-any-return]


def _mapped(file: IO[bytes]) -> Array:
    file.flush()
    return np.frombuffer(mmap.mmap(file.fileno(), 0), _ROW) if file.tell() else np.empty(0, _ROW)


def _write_tables(files: list[IO[bytes]], addend: Addend, runs: Array, read: Callable[..., Any]) -> None:
    order = len(files)
    frames, cursors = np.zeros(order + 1, _FRAME), np.zeros((order + 1, len(runs)), CURSOR)
    cursors["pieces"][0], cursors["end"][0] = runs["pieces"], runs["size"]
    entry, rows, depth = np.empty(1, ENTRY), np.zeros((order, _CHUNK_ROWS), _ROW), UNSTARTED
    while depth != FINISHED:
        depth = read(functools.partial(_find, depth, addend, frames, cursors, entry, rows))
        for file, chunk, count in zip(files, rows, frames["rows"], strict=False):
            file.write(chunk[:count].data)
        frames["written"] += frames["rows"]
        frames["rows"] = 0


def _append_tables(files: list[IO[bytes]], tables: list[Array]) -> None:
    rows_before = [file.tell() // _ROW_BYTES for file in files[1:]]
    for file, table, children_before in zip(files, tables, [*rows_before, 0], strict=True):
        for start in range(0, len(table), _CHUNK_ROWS):
            chunk = table[start : start + _CHUNK_ROWS].copy()
            chunk["first_child"] += children_before
            file.write(chunk.data)


class Overlap:
    """Its tables are temporary files, so memory does not grow with them."""

    def __init__(self, addend: Addend, runs: Array, order: int, folder: Path | None, read: Callable[..., Any]) -> None:
        """`read(job)` calls a job while the runs and the addend can be read."""
        with contextlib.ExitStack() as stack:
            parts: list[tuple[list[IO[bytes]], Addend]] = [
                ([stack.enter_context(tempfile.TemporaryFile(dir=folder)) for _ in range(order)], share(addend, words))
                for words in word_ranges(cores())
            ]
            list(in_parallel(lambda part: _write_tables(*part, runs, read), parts))
            files = parts[0][0]
            for later, _ in parts[1:]:
                _append_tables(files, list(map(_mapped, later)))
            words = files[0].tell() // _ROW_BYTES
            _append_tables(files, [np.zeros(1, _ROW)] * order)
            self._tables = list(map(_mapped, files))
        tables = [np.array([(0, 0, 0, 0), (0, 0, words, 0)], _ROW), *self._tables]
        for level in range(order - 1):
            _link(*tables[level : level + 3])

    def places(self, first_word: int) -> Array:
        """For `take_shared`, from the n-grams that start with this id on."""
        row, places = bisect.bisect_left(self._tables[0]["word"][:-1], first_word), []
        for table in self._tables:
            places.append(address(table) + row * _ROW_BYTES)
            row = int(table["first_child"][row])
        return np.array(places, np.int64)
