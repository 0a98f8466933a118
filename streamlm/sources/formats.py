"""What every format's parser has in common, and plain text."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from streamlm.arrays import line_count
from streamlm.errors import InputError
from streamlm.sources.troubles import Troubles

_TEXT_FIELDS = ("message", "msg", "content", "body", "sentence", "line", "log")
_FIELDS_LISTED = 30


class Layout(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a source's first records showed. It is stored with a position, to read on from there."""

    field: str
    header: tuple[str, ...] = ()
    column: int = 0
    separator: str = ","
    padded: bool = False  # spaces follow the separators


class Parsed(NamedTuple):
    records: list[str] | str  # plain text stays whole, with LF after each record, until somebody needs them apart
    lines: int  # how many were used; the rest begin a record that is not yet whole
    ends: list[int] | None = None  # the line after each record, where records can span lines
    header_lines: int = 0
    utf8: bytes = b""  # plain text's `records`


def lines_of(text: str) -> list[str]:
    """Each ends with LF in the text."""
    lines = text.split("\n")
    lines.pop()
    return lines


def folded(name: str) -> str:
    return name.strip().casefold()


def matching_fields(names: Iterable[str], wanted: str | None) -> list[str]:
    """The names that could be the wanted field or, with none wanted, that plainly hold text."""
    names = list(names)
    if wanted in names:
        return [name for name in names if name == wanted]
    best = [name for name in names if folded(name) == folded(wanted or "text")]
    return best if best or wanted else [name for name in names if folded(name) in _TEXT_FIELDS]


def listed(names: Iterable[str]) -> str:
    shown = [repr(name[:40]) for name in dict.fromkeys(names)]
    return ", ".join(shown[:_FIELDS_LISTED]) + (", …" if len(shown) > _FIELDS_LISTED else "") or "none"


class Parser:
    """Plain text, where a line is a record."""

    def __init__(self, field: str | None, layout: Layout | None, troubles: Troubles) -> None:
        self._field, self.layout, self._troubles = field, layout, troubles

    def parse(self, text: str, first_line: int, final: bool) -> Parsed:
        """Read lines that each end with LF. A record that is skipped has an empty text."""
        try:
            return Parsed(text, line_count(utf8 := text.encode()), utf8=utf8)
        except UnicodeEncodeError:  # a few codecs give lone surrogates, which the tokenizer will report
            return Parsed(text, text.count("\n"))

    def gives_up_on(self, text: str) -> bool:
        """A live source's lines have long been no whole record. Is the first one broken, by the look of the rest?"""
        return False

    @property
    def is_undecided(self) -> bool:
        """Whether what it makes of the records so far depends on those to come."""
        return False

    def finish(self) -> None:
        """The source has ended."""

    def _no_field(self, names: Iterable[str], kind: str) -> InputError:
        cause = f"has no field {self._field!r}" if self._field else "has no one field that plainly holds the text"
        remedy = f"name one with --field, or use --format text if it is not {kind}"
        return InputError(f"{self._troubles.source} {cause}; its fields are {listed(names)}; {remedy}")
