"""The one reader behind every command that takes text."""

import codecs
import contextlib
import io
import os
import stat
import sys
from collections.abc import Iterator, Sequence

from streamlm.errors import InputError, UsageError
from streamlm.limits import MAX_LINE_BYTES
from streamlm.progress import Progress

Source = str | os.PathLike[str]
_READ_BYTES = 256 << 10


class Reader:
    """Checks its sources at once, so that a mistyped name fails before anything is changed."""

    def __init__(
        self,
        sources: Sequence[Source],
        *,
        encoding: str = "utf-8",
        errors: str = "strict",
        progress: Progress | None = None,
    ) -> None:
        try:
            b" ".decode(encoding, "ignore")
        except LookupError:
            raise UsageError(f"there is no encoding {encoding!r}; use a name such as utf-8, utf-16 or cp1252") from None
        if errors not in ("strict", "replace"):
            raise UsageError(f"errors cannot be {errors!r}; use strict or replace")
        self._names = [os.fspath(source) for source in sources] or ["-"]
        self._encoding, self._errors, self._progress = encoding, errors, progress
        sizes = [_size_of(name) for name in self._names]
        self.may_wait = None in sizes  # for a pipe or a terminal
        self._done, self._total = 0, None if self.may_wait else sum(filter(None, sizes))

    def blocks(self) -> Iterator[list[str]]:
        for name in self._names:
            with (
                _reading(name),
                open(sys.stdin.fileno() if name == "-" else name, "rb", 0, closefd=name != "-") as file,
            ):
                yield from self._blocks_of(file, "standard input" if name == "-" else name)

    def _blocks_of(self, file: io.FileIO, name: str) -> Iterator[list[str]]:
        decoder = codecs.getincrementaldecoder(self._encoding)(self._errors)
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        number, unfinished, data = 1, "", b"start"
        while data:
            data = file.read(_READ_BYTES)
            try:
                text = newlines.decode(decoder.decode(data, not data), not data)
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    sound = error.object[: error.start].decode(self._encoding, "replace")
                    number += newlines.decode(sound, True).count("\n")
                raise InputError(
                    f"{name}, line {number}, is not {self._encoding}; give its --encoding, or use --errors replace"
                ) from None
            *lines, rest = text.split("\n")
            if lines:
                lines[0], unfinished = unfinished + lines[0], ""
            unfinished += rest
            if len(unfinished) > MAX_LINE_BYTES:
                raise InputError(f"{name}, line {number}, is longer than {MAX_LINE_BYTES >> 20} MiB; split it")
            if unfinished and not data:
                lines.append(unfinished)
            number += len(lines)
            self._done += len(data)
            if self._progress:
                self._progress("reading", self._done, self._total)
            if lines:
                yield lines


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; check the path and its permissions") from None


def _size_of(name: str) -> int | None:
    if name == "-":
        return None
    with _reading(name):
        status = os.stat(name)
        if stat.S_ISFIFO(status.st_mode):
            return None
        open(name, "rb").close()
    return status.st_size
