"""Turn lines as users give them into the UTF-8 that kernels cut at white space.

How a tokenizer cuts is part of the stored format: a model answers only for text that is cut as its own was.
"""

import contextlib
import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import xxhash
from msgspec.structs import replace

from streamlm.arrays import line_count
from streamlm.errors import InputError, UsageError
from streamlm.limits import MAX_LINE_BYTES
from streamlm.settings import Settings
from streamlm.text.spaces import hide_spaces, show_spaces, tokens_of, unbroken
lazy from streamlm.text import characters, logs, spacing, words
lazy from streamlm.text.normalizing import normalized

# Text, or tokens that are taken as they are.
Line = str | Sequence[str]

_nfc = functools.partial(unicodedata.normalize, "NFC")
_FEW_CHARACTERS = 2048
_DEVANAGARI, _AFTER_SINHALA = "\u0900", "\u0e00"
# Private-use characters hold the places of masks, so that no later mask or rule can match inside one.
_FIRST_MASK = 0x100000
_LONGEST_EVENT, _CACHED_EVENTS = 400, 1 << 14


def _encoded_nfc(text: str) -> bytes:
    if text.isascii():
        return text.encode()
    # `unicodedata` checks a little text sooner than a kernel is called, but not in the scripts of India.
    if len(text) > _FEW_CHARACTERS or _DEVANAGARI <= text < _AFTER_SINHALA:
        return normalized(text.encode())
    return _nfc(text).encode()


def _folded(line: str) -> str:
    """Normalizing first matters only to the iota subscript, which folds to an iota (Unicode, section 3.13)."""
    folded = line.casefold()
    return _nfc(line).casefold() if "\N{GREEK SMALL LETTER IOTA}" in folded else folded


def _ready_made(tokens: Any) -> str:
    if not isinstance(tokens, list | tuple):
        raise UsageError(f"a line must be a str or a list of tokens, not {type(tokens).__name__}; convert it first")
    for token in tokens:
        if not (isinstance(token, str) and token):
            raise UsageError(f"a token must be a str that is not empty, not {token!r:.40}; convert or drop it first")
    return " ".join(map(hide_spaces, tokens))


def _unless_blank(line: Line) -> Line:
    return "" if isinstance(line, str) and not unbroken.search(line) else line


class Tokenizer:
    """`Tokenizer(settings)` gives the one that the settings name. This class is `space`, and the base of the rest."""

    # A line is rewritten in Python by itself, and then normalized and cut as UTF-8 in a block with others.
    _prepare: Callable[[str], str] | None = None
    _cut: Callable[[bytes], bytes] | None = None
    keeps_text = False  # whether kernels can take a line in NFC as it is

    def __new__(cls, settings: Settings) -> Tokenizer:
        if settings.tokenizer not in TOKENIZERS:
            raise UsageError(f"there is no tokenizer {settings.tokenizer!r}; use one of {', '.join(TOKENIZERS)}")
        if settings.mask and settings.tokenizer != "log":
            raise UsageError(f"the {settings.tokenizer} tokenizer takes no mask; add --tokenizer log")
        return super().__new__(_Events if settings.trace else TOKENIZERS[settings.tokenizer])

    def __init__(self, settings: Settings) -> None:
        self._prepare, self._cut = self._prepare, self._cut  # an instance's own are found sooner
        self.keeps_text = type(self) is Tokenizer

    def line(self, line: Line) -> bytes:
        """One line, ending with LF. A line break inside it separates words."""
        if not isinstance(line, str):
            line, cut, as_it_is = _ready_made(line), None, True
        else:
            line = self._prepare(line) if self._prepare else line
            cut, as_it_is = self._cut, line.isascii()
        try:
            line = line.replace("\n", " ") + "\n"
            text = line.encode() if as_it_is else _encoded_nfc(line)
        except UnicodeEncodeError as error:
            bad = ascii(error.object[error.start])
            remedy = "decode it in the right encoding, and give a command's arguments in UTF-8"
            raise InputError(f"a line holds the lone surrogate {bad}; {remedy}") from None
        if len(text) > MAX_LINE_BYTES + 1:
            raise InputError(f"a line is longer than {MAX_LINE_BYTES >> 20} MiB; split it into shorter lines")
        return cut(text) if cut else text

    # The same for part of a line, such as an n-gram or a prompt.
    fragment = line

    def lines(self, lines: Sequence[Line]) -> bytes:
        """As `line` on each, but most lines need nothing more than joining."""
        if len(lines) == 1:
            return self.line(lines[0])
        with contextlib.suppress(TypeError, UnicodeEncodeError):
            text = _encoded_nfc("\n".join([*(map(self._prepare, lines) if self._prepare else lines), ""]))  # type: ignore
            if len(text) <= MAX_LINE_BYTES and line_count(text) == len(lines):
                return self._cut(text) if self._cut else text
        return b"".join(map(self.line, lines))

    def readable(self, token: str) -> str:
        """A stored token as users would read it."""
        return show_spaces(token)

    def join(self, tokens: Sequence[str]) -> str:
        """Stored tokens as readable text."""
        return " ".join(map(show_spaces, tokens))

    def prefix(self, text: str) -> str:
        """The start of a word as it was typed, in stored form."""
        return hide_spaces(_nfc(text))


class _Punctuated(Tokenizer):
    def join(self, tokens: Sequence[str]) -> str:
        return spacing.join([show_spaces(token) for token in tokens])


class _Words(_Punctuated):
    def _prepare(self, line: str) -> str:
        return line.lower() if str.isascii(line) else _folded(line)

    def _cut(self, text: bytes) -> bytes:
        return words.cut(text)

    def prefix(self, text: str) -> str:
        return super().prefix(self._prepare(text))


class _Log(_Punctuated):
    def __init__(self, settings: Settings) -> None:
        self._masks = [
            (f"<{name}>", re.compile(pattern), chr(_FIRST_MASK + number))
            for number, (name, _, pattern) in enumerate(mask.partition("=") for mask in settings.mask)
        ]
        self._prepare = self._masked if self._masks else None

    def _masked(self, line: str) -> str:
        line = _nfc(line)
        for placeholder, _, holder in self._masks:
            line = line.replace(placeholder, f" {holder} ")
        for _, pattern, holder in self._masks:
            line = pattern.sub(f" {holder} ", line)
        return line

    def _cut(self, text: bytes) -> bytes:
        text = logs.cut(text)
        for placeholder, _, holder in self._masks:
            text = text.replace(holder.encode(), placeholder.encode())
        return text


class _Characters(Tokenizer):
    def _prepare(self, line: str) -> str:
        return str.rstrip(line, "\r\n").lstrip("\ufeff")

    def _cut(self, text: bytes) -> bytes:
        return characters.cut(text)

    def line(self, line: Line) -> bytes:
        """A line of nothing but spaces is blank. In a fragment they are characters."""
        return super().line(_unless_blank(line))

    def lines(self, lines: Sequence[Line]) -> bytes:
        return super().lines(list(map(_unless_blank, lines)))

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(map(show_spaces, tokens))


class _Events(Tokenizer):
    """In a model of traces a whole line is one token, its event: what the named tokenizer leaves of it."""

    def __init__(self, settings: Settings) -> None:
        self._words = Tokenizer(replace(settings, trace=None))
        # To `log`, a key is one more number. A placeholder would break up a path that holds the key.
        stand_in = "0" if settings.tokenizer == "log" else "<key>"
        self._without_keys = functools.partial(re.compile(settings.trace or "").sub, stand_in)
        self._known_event = functools.lru_cache(_CACHED_EVENTS)(self._event)

    def _prepare(self, line: str) -> str:
        line = self._without_keys(line)
        return self._words._prepare(line) if self._words._prepare else line

    def _event(self, line: bytes) -> bytes:
        text = self._words.join(tokens_of(line)[:_LONGEST_EVENT]).strip()
        if len(text) > _LONGEST_EVENT:
            text = f"{text[:_LONGEST_EVENT]}…{xxhash.xxh3_64_hexdigest(line)}"
        return hide_spaces(text).encode()

    def _cut(self, text: bytes) -> bytes:
        lines = (self._words._cut(text) if self._words._cut else text).split(b"\n")
        return b"\n".join([(self._known_event if len(line) < _LONGEST_EVENT else self._event)(line) for line in lines])

    def join(self, tokens: Sequence[str]) -> str:
        return " → ".join(map(show_spaces, tokens))


TOKENIZERS: dict[str, type[Tokenizer]] = {"space": Tokenizer, "words": _Words, "chars": _Characters, "log": _Log}
