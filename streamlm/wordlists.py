"""Read a list of words, as `vocab`, `uniq -c`, a spreadsheet or a person writes it."""

import contextlib
import csv
import os
import re
from collections.abc import Callable, Iterable

import msgspec

from streamlm.errors import InputError, UsageError
from streamlm.layout import MARKERS
from streamlm.results import WordCount
from streamlm.sources import Reader, Source

Words = Source | Iterable[str | WordCount]


def _unquoted(cell: str) -> str:
    return next(csv.reader([cell], delimiter="\t"))[0]


_SEPARATED = re.compile(r"[,;][^,;\s]")
_HEADER = re.compile(r'"?[^\W\d]+"?[\t,; ]+"?[^\W\d]+"?')
# A file keeps to one of these throughout. With each is how to get the word from what the pattern finds.
_LAYOUTS: list[tuple[re.Pattern[str], Callable[[str], str]]] = [
    (re.compile(r'(\{"word":.*\})'), lambda row: msgspec.json.decode(row, type=WordCount).word),
    (re.compile(r'("(?:[^"]|"")+")(?:[,;\s]+"?\d+"?)?\s*'), _unquoted),
    (re.compile(r"([^\t]+)\t\d+\s*"), str),
    (re.compile(r'("(?:[^"]|"")+"|[^\s"]+)[,;]\s*\d+\s*'), _unquoted),  # or else "the, 12" would keep its comma
    (re.compile(r"\s+\d+ (\S+)\s*"), str),
    (re.compile(r"\s*(\S+)\s+\d+\s*"), str),
    (re.compile(r"\s*\d+\s+(\S+)\s*"), str),
]


def _read_file(name: Source) -> list[str]:
    lines = [line for block in Reader([name], format="text").blocks() for line in block]
    rows = [line for line in lines if line.strip() not in ("", *MARKERS)]
    if not rows:
        raise InputError(f"{name} has no words; a vocabulary has one word a line")
    body = [line for line in rows if line.strip(",; ")]  # a spreadsheet's empty rows
    body = body[1:] if len(body) > 1 and _HEADER.fullmatch(body[0]) else body
    for pattern, word_of in _LAYOUTS:
        if body and all(map(pattern.fullmatch, body)):
            with contextlib.suppress(msgspec.DecodeError):
                return [word_of(found[1]) for found in map(pattern.fullmatch, body) if found]
    for pattern, _ in _LAYOUTS:
        # Or else one bad row would make "the,12" and all its like into words.
        odd = [line for line in body if not pattern.fullmatch(line)]
        if 0 < len(odd) < len(body) / 4:
            raise InputError(
                f"{name}, line {lines.index(odd[0]) + 1}, is not a word and a whole count as most lines are; "
                "mend it, or take it out"
            )
    for line in rows:
        if len(line.split()) > 1:
            raise InputError(
                f"{name}, line {lines.index(line) + 1}, has several words; "
                "a vocabulary has one word a line, with a count on every line or on none"
            )
    # A word can have a comma inside, but where most lines do they are rows, and no text would match them.
    has_empty_column = all(line.rstrip().endswith((",", ";")) for line in body)
    with_cells = body if has_empty_column else list(filter(_SEPARATED.search, body))
    if len(with_cells) > len(body) / 2:
        raise InputError(
            f"{name}, line {lines.index(with_cells[-1]) + 1}, has several cells, as most lines do; "
            "keep only the column of words, or that and then one of whole counts"
        )
    return [line.strip() for line in rows]


def read_words(words: Words) -> list[str]:
    if isinstance(words, str | os.PathLike):
        return _read_file(words)
    if isinstance(words, Iterable):
        listed = [word.word if isinstance(word, WordCount) else word for word in words]
        if all(isinstance(word, str) for word in listed):
            return listed
    raise UsageError("a vocabulary must be a file's name or a list of str; convert it first")
