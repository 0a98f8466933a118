"""Read a list of words, as `vocab`, `uniq -c` or a person writes it."""

import os
from collections.abc import Iterable

from streamlm.errors import InputError, UsageError
from streamlm.sources import Reader, Source

Words = Source | Iterable[str]


def read_words(words: Words) -> list[str]:
    """A file has one word a line, which may have its count beside it."""
    if not isinstance(words, str | os.PathLike):
        listed = list(words)
        if not all(isinstance(word, str) for word in listed):
            raise UsageError("a vocabulary must be a file's name or a list of str; convert it first")
        return listed
    listed = []
    lines = (line.strip("\ufeff").strip() for block in Reader([words], format="text").blocks() for line in block)
    for number, line in enumerate(lines, 1):
        if not line:
            continue
        fields = line.split()
        if len(fields) > 2 or (len(fields) == 2 and not any(map(str.isdecimal, fields))):
            raise InputError(f"{words}, line {number}, has several words; a vocabulary has one word a line")
        listed.append(fields[len(fields) == 2 and not fields[1].isdecimal()])
    if not listed:
        raise InputError(f"{words} has no words; a vocabulary has one word a line")
    return listed
