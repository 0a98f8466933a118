"""Call the scoring kernel, with the buffers that it fills."""

import array
import functools
import itertools
import math
import types
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from streamlm import cpython
from streamlm.arrays import Array, address, line_count
from streamlm.layout import BOS, MARKERS, UNK
from streamlm.query import entry
from streamlm.query.desk import Desk, borrow_desk
from streamlm.query.entry import REQUEST, ROOM_BYTES, SPAN
from streamlm.query.plan import Plan
from streamlm.query.scoring import LINE, SCORED, STRETCH_BYTES
from streamlm.results import TokenScore
from streamlm.store.connection import Lease
from streamlm.store.view import View
from streamlm.text.normalizing import table_address
from streamlm.trie.tokens import PADDING, TOKEN, most_tokens

_FIELDS = REQUEST.names or ()
_PLAN, _DESK, _ENDS, _LINE_COUNT, _CHARACTERS = map(_FIELDS.index, ("plan", "desk", "ends", "line_count", "characters"))
_MOST_BARE_LINES = 1 << 14


class _Request(int):
    """The address of a REQUEST, whose fields go as one because each argument takes time."""

    numbers: array.array[int]
    owners: object

    def __new__(cls, values: dict[str, int], owners: object = None) -> Self:
        numbers = array.array("q", map(values.get, _FIELDS, itertools.repeat(0)))
        request = super().__new__(cls, numbers.buffer_info()[0])
        request.numbers, request.owners = numbers, owners
        return request


class Workspace:
    """The buffers that scoring fills."""

    def __init__(self, tokens: int, lines: int, text: bytes = b"", **others: int) -> None:
        """`others` are more fields of its REQUEST."""
        self._text = text
        self.tokens, self.scored = np.empty(tokens, TOKEN), np.empty(tokens, SCORED)
        self.line_ends, self.lines = np.empty(lines, np.int32), np.empty(lines, LINE)
        buffers = {name: address(getattr(self, name)) for name in ("tokens", "scored", "line_ends", "lines")}
        self.values = {"capacity": tokens, **buffers, **others}
        self.request, self._line_bytes = _Request(self.values), self.lines.view(np.uint8).data

    @property
    def line_count(self) -> int:
        return self.request.numbers[_LINE_COUNT]

    def copy_lines(self) -> Array:
        """NumPy's own copy of a few records takes several times as long."""
        return np.frombuffer(self._line_bytes[: self.line_count * LINE.itemsize].tobytes(), LINE)

    def trim(self) -> None:
        """Cut the buffers down to what was filled."""
        self.line_ends, self.lines = self.line_ends[: self.line_count], self.lines[: self.line_count]
        length = self.line_ends[-1] if self.line_count else 0
        self.tokens, self.scored = self.tokens[:length], self.scored[:length]

    def words(self) -> list[str]:
        """Each token's text."""
        spans = zip(*(self.tokens[name].tolist() for name in ("id", "start", "size")), strict=True)
        return [self._text[start : start + size].decode() if size else MARKERS[word] for word, start, size in spans]

    def explained(self, readable: Callable[[str], str]) -> list[list[TokenScore]]:
        """Each line's tokens, without <s>."""
        with np.errstate(divide="ignore"):
            surprises = 0 - np.log10(self.scored["probability"])
        ids, ends = self.tokens["id"], self.line_ends.tolist()
        columns = surprises.tolist(), self.scored["matched"].tolist(), (ids == UNK).tolist()
        words = self.words()
        if readable(whole := " ".join(words)) != whole:
            words = list(map(readable, words))
        tokens, opens = list(map(TokenScore, words, *columns, strict=True)), [*(ids == BOS).tolist(), False]
        return [tokens[start + opens[start] : end] for start, end in itertools.pairwise([0, *ends])]


class _ForBareLines(Workspace):
    def __init__(self, lines: int) -> None:
        self._spans, self._room = np.empty(lines, SPAN), np.zeros(ROOM_BYTES, np.uint8)
        objects = {"bytes_type": id(bytes), "is_ascii": id(str.isascii), "true": id(True)}
        tokens = most_tokens(ROOM_BYTES, min(lines, STRETCH_BYTES))
        buffers = {"spans": address(self._spans), "room": address(self._room)}
        super().__init__(tokens, lines, b"", sums_only=True, **buffers, **objects)


_spare_workspaces: list[_ForBareLines] = []


@functools.cache
def _for_one_line(runs: int) -> tuple[_ForBareLines, Desk]:
    """Threads that race each get their own, which the cache does not keep alive."""
    return _ForBareLines(1), Desk(runs)


class Scorer:
    def __init__(self, plan: Plan) -> None:
        self.plan, self._kernel = plan, cpython.builtin(entry.score)

    def _fill(self, out: Workspace, text: bytes | tuple[object, ...], ends: int) -> float:
        numbers, desk = out.request.numbers, borrow_desk(self.plan)
        numbers[_PLAN], numbers[_DESK], numbers[_ENDS] = self.plan.address, desk.address, ends
        log10: float = self._kernel(out.request, text)
        desk.give_back()
        return log10

    def score(self, text: bytes, ends: int) -> Workspace:
        """Everything about tokenized lines."""
        lines = line_count(text)
        out = Workspace(most_tokens(len(text), lines), lines, text)
        self._fill(out, text + PADDING, ends)
        out.trim()
        return out

    def sums(self, text: bytes, ends: int) -> Array:
        """Just their LINE records."""
        lines = line_count(text)
        out = Workspace(most_tokens(len(text), lines), lines, sums_only=True)
        self._fill(out, text + PADDING, ends)
        return out.lines[: out.line_count]

    def sums_of_bare(self, lines: Sequence[object], ends: int) -> Array | None:
        """The same for lines that need no tokenizing, or None unless each is a short str in NFC."""
        if len(lines) > _MOST_BARE_LINES:
            return None
        try:
            out = _spare_workspaces.pop()
        except IndexError:
            out = _ForBareLines(_MOST_BARE_LINES)
        out.request.numbers[_CHARACTERS] = table_address(make=False)
        sums = None if math.isnan(self._fill(out, tuple(lines), ends)) else out.copy_lines()
        _spare_workspaces.append(out)
        return sums

    def for_one_line(self, ends: int, view: View, lease: Lease, only_ascii: bool) -> Callable[[str | bytes], float]:
        """From a bare or tokenized line to its log10, in a transaction of its own and with no Python run.

        It gives NaN where `sums_of_bare` gives None, and once the view is not the one to read.
        """
        out, desk = _for_one_line(self.plan.desk_runs)
        values = dict(out.values, plan=self.plan.address, desk=desk.address, ends=ends)
        values.update(characters=table_address(make=not only_ascii), lease=id(lease), commit=view.commit)
        return types.MethodType(self._kernel, _Request(values, (self.plan, view, lease, out, desk)))
