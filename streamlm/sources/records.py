"""Cut a source's bytes, in whatever parts they come, into blocks of whole records."""

import codecs
import contextlib
import functools
import itertools
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec.structs import replace

from streamlm.arrays import Array
from streamlm.errors import InputError
from streamlm.limits import MAX_LINE_BYTES
from streamlm.sources.formats import Layout, Parsed, Parser, lines_of
from streamlm.sources.json_lines import JsonLines
from streamlm.sources.opening import READ_BYTES, Content
from streamlm.sources.tables import Table, TabTable
from streamlm.sources.troubles import Troubles

_PARSERS: dict[str, type[Parser]] = {"jsonl": JsonLines, "csv": Table, "tsv": TabTable}
_NOT_TEXT = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f\ufffd]")
_ARPA = re.compile(r"\s*\\data\\\s+ngram\s+1\s*=")
_KENLM_BINARY = "mmap lm http://kheafield.com/code"
_TAR = re.compile(rb".{257}ustar(\x0000|  \x00)", re.DOTALL)
_JSON_OBJECT = re.compile(r'\s*\{\s*"[^"\n]*"\s*:.*\}\s*$', re.MULTILINE)
_SAMPLE_BYTES = 8192
_WIDEST_BYTES = 4
# How long a live record may keep a quote open, if what follows it looks like records of their own.
_OPEN_QUOTE_SECONDS = 2.0


@dataclass(frozen=True)
class Reading:
    """How to read one source."""

    format: str
    field: str | None
    encoding: str
    errors: str | None
    live: bool
    assumed: bool = False  # nobody chose the format


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that is needed to read on from the end of a block."""

    lines: int = 0
    layout: Layout | None = None
    big_endian: bool = False
    after_cr: bool = False  # an LF here belongs to the line before
    unended: bool = False  # the line before was taken without its end
    skipping: bool = False  # inside a line that is too long


def _line_ends(data: bytes | bytearray, codec: str, offset: int = 0) -> list[int]:
    lf, cr = "\n".encode(codec), "\r".encode(codec)
    units = np.frombuffer(data, f"u{len(lf)}", len(data) // len(lf))
    is_lf, is_cr = (units == np.frombuffer(end, units.dtype)[0] for end in (lf, cr))
    is_cr[:-1] &= ~is_lf[1:]
    ends: list[int] = ((np.flatnonzero(is_lf | is_cr) + 1) * len(lf) + offset).tolist()
    return ends


@dataclass(frozen=True)
class Block:
    """Some records of one source."""

    source: str
    format: str
    live: bool  # it cannot be read again, so a bad record is to be skipped
    first_line: int  # counted from 1
    data: bytes  # all the bytes that it used up
    _parsed: Parsed
    _start: int = 0  # where its lines begin in `data`
    _codec: str = "utf-8"

    @property
    def records(self) -> list[str] | str:
        """`texts`, or if they are plain text all in one, with LF after each. Cutting short lines apart is slow."""
        return self._parsed.records

    @property
    def utf8(self) -> bytes:
        """Plain text's `records`, encoded. Empty for other formats."""
        return self._parsed.utf8

    @functools.cached_property
    def texts(self) -> list[str]:
        """One for each record. That of a blank or skipped record is empty."""
        return lines_of(self.records) if isinstance(self.records, str) else self.records

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [self._start, *_line_ends(self.data[self._start :], self._codec, self._start), len(self.data)]

    @property
    def header(self) -> bytes:
        """A table's header with any title above it, in the block that has them. Otherwise empty."""
        return self.data[: self._line_starts[self._parsed.header_lines]] if self._parsed.header_lines else b""

    @property
    def _record_starts(self) -> list[int]:
        ends = self._parsed.ends
        return [self._parsed.header_lines, *(range(1, len(self.texts) + 1) if ends is None else ends)]

    @functools.cached_property
    def line_numbers(self) -> list[int]:
        """The line on which each record begins."""
        return [self.first_line + line for line in self._record_starts[:-1]]

    @functools.cached_property
    def originals(self) -> list[bytes]:
        """Each record's bytes with its line end, which only a source's last record can lack."""
        starts = self._line_starts
        return [self.data[starts[first] : starts[end]] for first, end in itertools.pairwise(self._record_starts)]

    def bytes_of(self, chosen: Array) -> bytes:
        """The `originals` for which `chosen` is true, joined."""
        starts, records = self._line_starts, self._record_starts
        edges = [starts[records[at]] for at in np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()]
        return b"".join([self.data[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)])


class Splitter:
    def __init__(
        self, source: str, reading: Reading, place: Place | None = None, troubles: Troubles | None = None
    ) -> None:
        self.place, self._reading = place or Place(), reading
        self.troubles = troubles or Troubles(source, live=reading.live, errors=reading.errors)
        self._parser = _PARSERS.get(reading.format, Parser)(reading.field, self.place.layout, self.troubles)
        self._encoding = codecs.lookup(reading.encoding).name.removesuffix("-sig")
        self._buffer = bytearray()
        self._try_at_size = 0
        self._tried = 0, 0.0  # the size of the buffer when the source last went quiet, and the time
        self._held_since: float | None = None

    @property
    def _codec(self) -> str:
        """One that decodes any line, without the byte-order mark at the start of the source."""
        if self._encoding in ("utf-16", "utf-32"):
            return self._encoding + ("-be" if self.place.big_endian else "-le")
        return self._encoding

    @property
    def held(self) -> bytes:
        """What was fed, and is in no block yet."""
        return bytes(self._buffer)

    @property
    def can_hand_over(self) -> bool:
        """Whether another splitter can go on from `place`, given what this one holds."""
        return not self._parser.is_undecided

    def line_end_from(self, content: Content, offset: int) -> int:
        """Where the first line ends after a multiple of four bytes, or else where the content or the search does."""
        for start in range(offset, offset + 2 * MAX_LINE_BYTES, _SAMPLE_BYTES):
            content.seek(start)
            data = content.read(_SAMPLE_BYTES + _WIDEST_BYTES)  # the spare character shows a CRLF whole
            ends = _line_ends(data, self._codec)
            if ends and ends[0] <= _SAMPLE_BYTES:
                return start + ends[0]
            if len(data) <= _SAMPLE_BYTES:
                break
        return start + len(data)

    def feed(self, data: bytes) -> Block | None:
        self._buffer += data
        return self._take(quiet=False, final=False) if len(self._buffer) >= self._try_at_size else None

    def pause(self) -> Block | None:
        """The source has no more for now."""
        self.troubles.sum_up()
        size, when = self._tried
        if not self._buffer or (size == len(self._buffer) and time.monotonic() < when + _OPEN_QUOTE_SECONDS / 2):
            return None
        block = self._take(quiet=True, final=False)
        self._tried = (0 if block else len(self._buffer)), time.monotonic()
        return block

    def end(self) -> Iterator[Block]:
        """The source has ended, so its last line needs no line end."""
        while self._buffer and (block := self._take(quiet=True, final=True)):
            yield block
        self.troubles.sum_up(now=True)
        self._parser.finish()

    def _take(self, *, quiet: bool, final: bool) -> Block | None:
        buffer = self._buffer
        if not self.place.lines and self._encoding in ("utf-16", "utf-32"):
            self.place = replace(self.place, big_endian=buffer.startswith("\ufeff".encode(f"{self._encoding}-be")))
        start = self._start_of_lines()
        first_line = self.place.lines + 1
        too_long = len(buffer) - start > MAX_LINE_BYTES
        if too_long and self._first_end(start) - start > MAX_LINE_BYTES + len("\r\n".encode(self._codec)):
            return self._skip_line(start)
        stop = len(buffer) if final else self._last_end(start, quiet)
        parsed = Parsed([], 0)
        if stop > start:
            parsed, stop = self._parse(start, stop, final, too_long)
        data = buffer.take_bytes(stop)
        # Trying again at each read would take quadratic time over a long record.
        self._try_at_size = min(2 * len(buffer), MAX_LINE_BYTES + 1) if len(buffer) > READ_BYTES else 0
        return self._block(first_line, data, parsed, start) if data else None

    def _parse(self, start: int, stop: int, final: bool, too_long: bool) -> tuple[Parsed, int]:
        data, codec, first_line = bytes(self._buffer[start:stop]), self._codec, self.place.lines + 1
        text, sound = self._decode(data, first_line)
        parsed = self._parser.parse(text, first_line, final)
        if parsed.lines:
            self._held_since = None
        elif too_long or (self._is_stalled() and self._parser.gives_up_on(text)):
            parsed = self._parser.parse(text[: text.index("\n") + 1], first_line, True)
        if parsed.ends is not None and parsed.lines < text.count("\n"):
            data = data[: _line_ends(data, codec)[parsed.lines - 1] if parsed.lines else 0]
        if not sound:
            self._check_lines(data, first_line)
        if data:
            after_cr = data.endswith("\r".encode(codec))
            unended = not (after_cr or data.endswith("\n".encode(codec)))
            lines = self.place.lines + parsed.lines
            self.place = Place(lines, self._parser.layout, self.place.big_endian, after_cr, unended)
        return parsed, start + len(data)

    def _is_stalled(self) -> bool:
        self._held_since = self._held_since or time.monotonic()
        return self._reading.live and time.monotonic() > self._held_since + _OPEN_QUOTE_SECONDS

    def _decode(self, data: bytes, first_line: int) -> tuple[str, bool]:
        """The text with LF after each line, and whether all of it decoded."""
        if first_line == 1:
            self._refuse_other_files(data[:_SAMPLE_BYTES])
        try:
            text, sound = data.decode(self._codec), True
        except UnicodeError:
            if self.troubles.strict:
                self._check_lines(data, first_line)
            text, sound = data.decode(self._codec, "replace"), False
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if first_line == 1:
            text = text.removeprefix("\ufeff")
            if self._reading.assumed and self._reading.format == "text" and _JSON_OBJECT.match(text):
                outcome = "read as text, keys and all: give --format jsonl, or --format text if that is meant"
                self.troubles.report(1, "looks like JSON", outcome)
        return text if text.endswith("\n") else text + "\n", sound

    def _check_lines(self, data: bytes, first_line: int) -> None:
        cause = f"is not {self._reading.encoding} text"
        bounds = itertools.pairwise([0, *_line_ends(data, self._codec), len(data)])
        for number, (start, stop) in enumerate(bounds, first_line):
            with contextlib.suppress(UnicodeError):
                data[start:stop].decode(self._codec)
                continue
            if self.troubles.strict:
                raise self.troubles.error(number, cause, "give its --encoding, or use --errors replace")
            self.troubles.report(number, cause, "read with U+FFFD in place of the bad bytes")

    def _refuse_other_files(self, start: bytes) -> None:
        if _TAR.match(start):  # it is mostly text, so its headers would pass for words
            raise InputError(f"{self.troubles.source} is a tar archive; unpack it, or pipe in `tar -xOf FILE`")
        sample = start.decode(self._codec, "replace").strip("\0")
        if _ARPA.match(sample) or sample.startswith(_KENLM_BINARY):
            kind = "a KenLM" if sample.startswith(_KENLM_BINARY) else "an ARPA"
            raise InputError(f"{self.troubles.source} is {kind} model, which holds no counts; give the text behind it")
        nuls, odd = sample.count("\0"), len(_NOT_TEXT.findall(sample))
        if (nuls >= 8 and nuls > 0.45 * len(sample)) or (nuls and odd >= 32 and odd > 0.1 * len(sample)):
            raise InputError(
                f"{self.troubles.source}, line 1, is binary data and not {self._reading.encoding} text; "
                "leave it out, or if it is text give its --encoding, such as utf-16"
            )

    def _start_of_lines(self) -> int:
        """Pass what is left of the line before, and the hole at the start of a log that was truncated in use."""
        buffer, place = self._buffer, self.place
        lf, cr = "\n".encode(self._codec), "\r".encode(self._codec)
        start = 0
        if len(buffer) < len(lf):
            return start
        if place.skipping or place.unended:
            end = self._first_end(0)
            ended = buffer.endswith((lf, cr), 0, end)
            if place.skipping or buffer.startswith((lf, cr)):
                start = end
            else:
                self.troubles.report(place.lines, "has grown since it was read", "the rest is a line of its own")
            after_cr = buffer.endswith(cr, 0, start)
            self.place = replace(place, skipping=place.skipping and not ended, unended=False, after_cr=after_cr)
        elif place.after_cr:
            start = len(lf) if buffer.startswith(lf) else 0
            self.place = replace(place, after_cr=False)
        elif not place.lines and buffer.startswith(bytes(2 * len(lf))):
            start = (len(buffer) - len(buffer.lstrip(b"\0"))) // len(lf) * len(lf)
        return start

    def _first_end(self, start: int) -> int:
        """Where the first line ends, or else the last whole character."""
        width = len("\n".encode(self._codec))
        ends = _line_ends(self._buffer[start:], self._codec)
        return start + ends[0] if ends else len(self._buffer) // width * width

    def _last_end(self, start: int, quiet: bool) -> int:
        """Where the last whole line ends. A CR with nothing after it may be half of a CRLF."""
        buffer, best = self._buffer, start
        for end, held in (("\n".encode(self._codec), False), ("\r".encode(self._codec), not quiet)):
            at = buffer.rfind(end, best, len(buffer) - (2 * len(end) - 1 if held else 0))
            while at > 0 and at % len(end):
                at = buffer.rfind(end, best, at + len(end) - 1)
            best = best if at < 0 else at + len(end)
        return best

    def _skip_line(self, start: int) -> Block:
        number, cause = self.place.lines + 1, f"is longer than {MAX_LINE_BYTES >> 20} MiB"
        if not self._reading.live:
            raise self.troubles.error(number, cause, "split it into shorter lines")
        self.troubles.report(number, cause, "skipped")
        data = self._buffer.take_bytes(start + MAX_LINE_BYTES)
        self.place, self._try_at_size = replace(self.place, lines=number, skipping=True), 0
        return self._block(number, data, Parsed([""], 1), len(data))

    def _block(self, first_line: int, data: bytes, parsed: Parsed, start: int) -> Block:
        reading = self._reading
        return Block(self.troubles.source, reading.format, reading.live, first_line, data, parsed, start, self._codec)
