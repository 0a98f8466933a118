"""The one reader behind every command that takes text."""

import os
import threading
from collections.abc import Iterator, Sequence
from typing import TypedDict

from streamlm.errors import InputError, UsageError
from streamlm.progress import Progress
from streamlm.sources import names
from streamlm.sources.opening import READ_BYTES, File, label_of, pipe_chunks, reading
from streamlm.sources.records import Block, Reading, Splitter

Source = str | os.PathLike[str]
_WITH_FIELDS = {"jsonl", "csv", "tsv"}


class ReadingOptions(TypedDict, total=False):
    """`Reader`'s, for the methods that pass them on."""

    format: str | None
    field: str | None
    encoding: str
    errors: str | None
    follow: bool


class Reader:
    """Files, folders, globs and pipes as blocks of records.

    It checks its sources at once, so that a mistyped name fails before anything is changed. `errors` is `strict` for
    files and `replace` for what cannot be read again, unless it is given. With `follow`, files may be yet to come.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        *,
        format: str | None = None,
        field: str | None = None,
        encoding: str = "utf-8",
        errors: str | None = None,
        follow: bool = False,
        progress: Progress | None = None,
    ) -> None:
        try:
            b" ".decode(encoding, "ignore")
        except LookupError, UnicodeError:  # the second is from codecs that are not for files, such as idna
            raise UsageError(f"there is no encoding {encoding!r}; use a name such as utf-8, utf-16 or cp1252") from None
        if errors not in (None, "strict", "replace"):
            raise UsageError(f"errors cannot be {errors!r}; use strict or replace")
        if format not in (None, *names.FORMATS):
            raise UsageError(f"there is no format {format!r}; use one of {', '.join(names.FORMATS)}")
        self._format, self._field, self._encoding, self._errors = format, field, encoding, errors
        self.follow, self._progress = follow, progress
        self.names = _names_of(sources)
        self.paths = [*self._files_of(name) for name in self.names]
        self.urls = set(filter(names.is_url, self.names))  # which only a cluster looks at
        self.pipes = set(filter(names.is_pipe, self.names))
        self.may_wait = follow or bool(self.pipes)
        if follow and self.pipes and len(self.names) > 1:
            raise UsageError("a pipe cannot be followed beside other sources; give it a process of its own")
        self.formats = {self.format_of(path) for path in self.paths if path not in self.urls}
        if field is not None and self.formats and not (self.urls or self.formats & _WITH_FIELDS):
            raise UsageError(f"{label_of(self.paths[0])} is read as text, which has no --field; give its --format")
        self._done = 0
        self._total = None if self.may_wait or self.urls else sum(map(_size_of, self.paths))

    def _files_of(self, name: str) -> list[str]:
        paths = list(names.expand(name))
        if names.is_model(name):
            raise InputError(f"{name} is a model, not text; name the model before its sources, or `merge` it")
        if not paths and not self.follow:
            raise InputError(f"{name} {'matches' if names.is_glob(name) else 'holds'} no files; check the path")
        awaited = self.follow and not os.path.lexists(name) and os.path.isdir(os.path.dirname(name) or ".")
        if paths == [name] and not (awaited or names.is_pipe(name) or names.is_url(name)):
            if " " in name and not os.path.lexists(name):
                raise InputError(f"there is no file {name[:200]!r}; check the path, or if that is the text, pipe it in")
            with reading(name):
                open(name, "rb").close()
        return paths

    @property
    def format(self) -> str | None:
        """The format of all the sources, or None if they differ."""
        return self._format or (min(self.formats) if len(self.formats) == 1 else None)

    def format_of(self, path: str) -> str:
        return self._format or names.format_of(names.file_name(path))

    def reading_of(self, path: str) -> Reading:
        live = self.follow or path in self.pipes
        format = self.format_of(path)
        field = self._field if format in _WITH_FIELDS else None
        return Reading(format, field, self._encoding, self._errors, live, assumed=self._format is None)

    def refuse_urls(self) -> None:
        if self.urls:
            raise UsageError(
                f"{names.without_secrets(min(self.urls))} is a URL, which only ingest, filter and perplexity read, "
                "with --scheduler; give them --scheduler local, or pipe the text in"
            )

    def refuse_counts(self) -> None:
        """Their rows would pass for lines of text."""
        for path in self.paths:
            if self.format_of(path) == "counts":
                raise UsageError(
                    f"{label_of(names.without_secrets(path))} is read as a count file, which only ingest takes; "
                    "give the text behind it, or --format text"
                )

    def advance(self, size: int) -> None:
        """Count stored bytes as read."""
        self._done += size
        if self._progress:
            self._progress("reading", self._done, self._total and max(self._total, self._done))

    def blocks(self) -> Iterator[list[str]]:
        """The records' texts. Each line of plain text gives one, even if it is blank."""
        return (block.texts for block in self.records() if block.texts)

    def records(self, *, counts: bool = False) -> Iterator[Block]:
        """Every record that the sources hold now, with the bytes that it came from. `counts` allows count files."""
        self.refuse_urls()
        if not counts:
            self.refuse_counts()
        for path in self.paths:
            blocks = self.pipe_blocks(path, threading.Event()) if path in self.pipes else self._file_blocks(path)
            yield from (block for block in blocks if block and (block.texts or block.header))

    def _file_blocks(self, path: str) -> Iterator[Block | None]:
        splitter, counted = Splitter(path, self.reading_of(path)), 0
        with File(path) as file:
            while data := file.read():
                self.advance(file.stored_offset() - counted)
                counted = file.stored_offset()
                yield splitter.feed(data)
        yield from splitter.end()

    def pipe_blocks(self, name: str, stop: threading.Event, size: int = READ_BYTES) -> Iterator[Block | None]:
        """Blocks as they come, and None whenever the pipe is quiet."""
        splitter = Splitter(label_of(name), self.reading_of(name))
        # The shell's `<(command)` is a pipe with a name too, but nobody else can write to it.
        reopen = self.follow and not name.startswith("/dev/")
        for data in pipe_chunks(name, stop, size, reopen=reopen):
            if data is None:
                yield splitter.pause()
            elif not data:
                yield from splitter.end()
            else:
                self.advance(len(data))
                if block := splitter.feed(data):
                    yield block


def _names_of(sources: Sequence[Source]) -> list[str]:
    try:
        given = [sources] if isinstance(sources, str | os.PathLike) else sources
        return [names.as_path(os.fsdecode(source)) for source in given] or [names.STANDARD_INPUT]
    except TypeError:
        raise UsageError("a source is the name of a file, a folder or a glob; give lines to `add`") from None


def _size_of(path: str) -> int:
    with reading(path):
        return os.stat(path).st_size
