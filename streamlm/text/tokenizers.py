"""Turn lines as users give them into the UTF-8 that kernels cut at white space."""

import contextlib
import functools
import unicodedata
from collections.abc import Callable, Sequence

from streamlm.arrays import line_count
from streamlm.errors import InputError, UsageError
from streamlm.limits import MAX_LINE_BYTES
from streamlm.settings import Settings

_nfc = functools.partial(unicodedata.normalize, "NFC")
# Each rewrites one line.
TOKENIZERS: dict[str, Callable[[str], str]] = {"space": _nfc}


class Tokenizer:
    def __init__(self, settings: Settings) -> None:
        if settings.tokenizer not in TOKENIZERS:
            raise UsageError(f"there is no tokenizer {settings.tokenizer!r}; use one of {', '.join(TOKENIZERS)}")
        self._rewrite = TOKENIZERS[settings.tokenizer]

    def line(self, line: str) -> bytes:
        """One line, ending with LF. A line break inside it separates words."""
        try:
            text = (self._rewrite(line).replace("\n", " ") + "\n").encode()
        except TypeError:
            raise UsageError(f"a line must be a str, not {type(line).__name__}; decode or convert it first") from None
        except UnicodeEncodeError as error:
            bad = ascii(error.object[error.start])
            raise InputError(f"a line holds the lone surrogate {bad}; decode it in the right encoding") from None
        if len(text) > MAX_LINE_BYTES + 1:
            raise InputError(f"a line is longer than {MAX_LINE_BYTES >> 20} MiB; split it into shorter lines")
        return text

    def lines(self, lines: Sequence[str]) -> bytes:
        """As `line` on each, but most lines need nothing more than joining."""
        with contextlib.suppress(TypeError, UnicodeEncodeError):
            text = "\n".join([*map(self._rewrite, lines), ""]).encode()
            if len(text) <= MAX_LINE_BYTES and line_count(text) == len(lines):
                return text
        return b"".join(map(self.line, lines))
