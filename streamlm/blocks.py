"""Cut lines, however they are given, into blocks that are each worth a call of a kernel."""

import itertools
import math
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from streamlm.errors import UsageError
from streamlm.sources import Reader
from streamlm.text.tokenizers import Line
from streamlm.threads import cores

Lines = str | Iterable[Line] | Reader

_BLOCK_LINES, _BLOCK_CHARACTERS = 2048, 1 << 19
_CHARACTERS_PER_LINE = 32  # what a line costs besides its text
_SAMPLED_LINES = 256


def _blocks_of_list(lines: list[Any]) -> Iterator[Sequence[Line]]:
    """Fewer lines if they are long. Blocks are smaller at both ends, so that no core waits long to start or finish."""
    sample = lines[:: len(lines) // _SAMPLED_LINES + 1]
    usual_length = sum(map(operator.length_hint, sample)) / max(len(sample), 1) + _CHARACTERS_PER_LINE
    most, start = math.ceil(_BLOCK_CHARACTERS / usual_length), 0
    while start < len(lines):
        evened = min(most, start, (len(lines) - start) // (2 * cores()))
        size = most if len(lines) <= most else max(evened, most // 16, 1)
        yield lines[start : start + size]
        start += size


def blocks_of(lines: Lines) -> Iterator[Sequence[Line]]:
    if isinstance(lines, Reader):
        return lines.blocks()
    if isinstance(lines, list):
        return _blocks_of_list(lines)
    if isinstance(lines, os.PathLike):
        raise UsageError("a path is not text; give streamlm.Reader(path)")
    if isinstance(lines, Mapping | bytes):  # which would give their keys, or numbers
        raise UsageError(f"a {type(lines).__name__} is not text; give a str or a list of them")
    try:
        rest = iter([lines] if isinstance(lines, str) else lines)
    except TypeError:
        raise UsageError(f"text must be a str or an iterable of them, not {type(lines).__name__}") from None
    return iter(lambda: list(itertools.islice(rest, _BLOCK_LINES)), [])
