"""JSON Lines: one object, or one string, a line."""

import itertools
import json
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from streamlm.limits import MAX_NESTING
from streamlm.sources.formats import Layout, Parsed, Parser, lines_of, listed, matching_fields
from streamlm.sources.troubles import Troubles

_MISSING = sentinel("_MISSING")
_SURROGATE = re.compile("[\ud800-\udfff]")
_DEEPEST_LISTED = 4
_MOST_NAMES = 100
# A file in which so many records lack the field, and none has it, was given the wrong one.
_PATIENCE = 100_000


def _field_names(value: Any, prefix: str = "", depth: int = 0) -> Iterator[str]:
    if isinstance(value, dict) and depth < _DEEPEST_LISTED:
        for key, inner in value.items():
            yield from _field_names(inner, f"{prefix}{key}.", depth + 1)
    elif isinstance(value, list) and value and depth < _DEEPEST_LISTED:
        yield from _field_names(value[0], f"{prefix}0.", depth + 1)
    elif prefix:
        yield prefix[:-1]


def _find(value: Any, field: str) -> tuple[Any, list[str | int]]:
    """The value at a dotted path, and the keys that lead to it. A key may hold dots itself."""
    parts = field.split(".")
    for taken in range(len(parts), 0, -1):
        name, rest = ".".join(parts[:taken]), ".".join(parts[taken:])
        keys: list[Any] = matching_fields(value, name) if isinstance(value, dict) else []
        if isinstance(value, list) and name.isdecimal() and int(name) < len(value):
            keys = [int(name)]
        if keys:
            found, path = _find(value[keys[0]], rest) if rest else (value[keys[0]], [])
            if found is not _MISSING:
                return found, [keys[0], *path]
    return _MISSING, []


def _quick_decoder(keys: list[Any]) -> tuple[Callable[[str], Any], Callable[[Any], str]]:
    """For records that have a string at exactly these keys. It builds nothing for their other fields."""
    kind: Any = str
    for key in reversed(keys):
        kind = msgspec.defstruct("Record", [("value", kind)], rename={"value": key}, gc=False)
    return msgspec.json.Decoder(kind).decode, operator.attrgetter(".".join(["value"] * len(keys)))


class JsonLines(Parser):
    def __init__(self, field: str | None, layout: Layout | None, troubles: Troubles) -> None:
        super().__init__(field, layout, troubles)
        self._quick: tuple[Callable[[str], Any], Callable[[Any], str]] | None = None
        self._names: dict[str, None] = {}  # of the records that came before any with the field
        self._lacking: list[int] = []  # and their lines

    def parse(self, text: str, first_line: int, final: bool) -> Parsed:
        lines = lines_of(text)
        texts: list[str] = []
        rest = iter(lines)
        while len(texts) < len(lines):
            try:
                if self._quick:
                    decode, text_of = self._quick
                    texts.extend(map(text_of, map(decode, rest)))  # on failure it keeps those before
                    break
                next(rest)
            except msgspec.DecodeError, RecursionError:
                pass
            texts.append(self._text_of(lines[len(texts)], first_line + len(texts)))
        return Parsed(texts, len(lines))

    @property
    def is_undecided(self) -> bool:
        return bool(self._lacking)

    def finish(self) -> None:
        if self._lacking:
            raise self._no_field(self._names, "JSON Lines")

    def _text_of(self, line: str, number: int) -> str:
        """The slow way, which also takes NaN, half an emoji, and keys in another case."""
        if not (line := line.lstrip("\ufeff").strip()):
            return ""
        try:
            record = json.loads(line, strict=False, parse_int=str, parse_float=str)
        except RecursionError:
            self._troubles.malformed(number, f"is nested more than {MAX_NESTING} deep", "flatten it")
            return ""
        except json.JSONDecodeError as error:
            cause = f"is not one whole JSON value ({error.msg.removesuffix(' at').lower()} at column {error.colno})"
            remedy = "write one record a line, as `jq -c '.[]'` does for an array, or use --format text"
            self._troubles.malformed(number, cause, remedy)
            return ""
        value = record if line.startswith('"') and not self._field else self._value_in(record, number)
        if isinstance(value, dict | list):
            cause = (
                f"has more fields where text should be: {listed(itertools.islice(_field_names(value), _MOST_NAMES))}"
            )
            self._troubles.malformed(number, cause, "give --field the whole path, with dots")
        return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) else ""

    def _value_in(self, record: Any, number: int) -> Any:
        field = self.layout.field if self.layout else self._field
        if field is None and isinstance(record, dict) and len(plain := matching_fields(record, None)) == 1:
            field = plain[0]
        value, keys = _find(record, field) if field else (_MISSING, [])
        if field is None or value is _MISSING:
            self._note_lack(record, number)
            return None
        self.layout = self.layout or Layout(field)
        for earlier in () if self._troubles.live else self._lacking:
            self._troubles.report(earlier, f"has no field {field!r}", "skipped")
        self._lacking.clear()
        if self._quick is None and all(isinstance(key, str) and re.fullmatch(r'[^"\\\x00-\x1f]+', key) for key in keys):
            self._quick = _quick_decoder(keys)
        return value

    def _note_lack(self, record: Any, number: int) -> None:
        if not isinstance(record, dict):
            self._troubles.malformed(number, "is not a JSON object", "write one a line, as `jq -c '.[]'` does")
            return
        names = list(itertools.islice(_field_names(record), _MOST_NAMES))
        if self.layout or self._troubles.live:
            field = self.layout.field if self.layout else self._field
            lacking = f"field {field!r}" if field else "field that plainly holds the text, and no --field is given"
            self._troubles.report(number, f"has no {lacking} (it has {listed(names)})", "skipped")
        if not self.layout and len(self._lacking) < _PATIENCE:
            self._lacking.append(number)
            if len(self._names) < _MOST_NAMES:
                self._names.update(dict.fromkeys(names))
            if len(self._lacking) == _PATIENCE and not self._troubles.live:
                self.finish()
