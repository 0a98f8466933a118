"""Results on standard output; messages and progress on standard error."""

import contextlib
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click
import msgspec
lazy from rich import console, progress

from streamlm.progress import Progress
from streamlm.results import Learnt
from streamlm.sizes import size_text

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if code != 0x09}
_json = msgspec.json.Encoder()
_PROGRESS_AFTER_SECONDS = 0.5
_has_status = False


def printable(text: str) -> str:
    """Users' text, with nothing in it that could drive a terminal."""
    return text if text.isprintable() else text.translate(_CONTROLS)


def status_line(text: str) -> None:
    """Replace the terminal's last line, which the next message clears."""
    global _has_status
    if text or _has_status:
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
    _has_status = bool(text)


def say(message: str) -> None:
    status_line("")
    print(f"streamlm: {printable(message)}", file=sys.stderr, flush=True)


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def write(text: bytes) -> None:
    sys.stdout.buffer.write(text)
    sys.stdout.buffer.flush()


def json_lines(rows: Iterable[Any]) -> bytes:
    text = _json.encode_lines(rows)
    if b"\x7f" in text or b"\xc2" in text:  # JSON escapes the other control characters by itself
        return re.sub(b"\x7f|\xc2[\x80-\x9f]", lambda found: b"\\u00%02x" % found[0][-1], text)
    return text


def show[Row](rows: Iterable[Row], as_json: bool, as_text: Callable[[Row], str]) -> None:
    """Print rows that are all at hand, one a line."""
    write(json_lines(rows) if as_json else "".join(f"{as_text(row)}\n" for row in rows).encode())


def conclude(message: str, as_json: bool, **fields: Any) -> None:
    """The end of a command that has no rows: a message for a person, or one object for a program."""
    if as_json:
        write(json_lines([fields]))
    else:
        say(message)


def heading(text: str, as_json: bool) -> None:
    """Name a table's columns for a person, and not for a pipe."""
    if sys.stdout.isatty() and not as_json:
        write(f"{text}\n".encode())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def learnt_text(learnt: Learnt) -> str:
    return f"{counted(learnt.lines, 'line')}, {counted(learnt.tokens, 'token')}"


def labelled(pairs: dict[str, str]) -> str:
    width = max(map(len, pairs))
    return "\n".join(f"{label:<{width}}  {value}" for label, value in pairs.items())


class _Bars:
    """They appear only once the work turns out to be long."""

    def __init__(self) -> None:
        self._show_at = time.monotonic() + _PROGRESS_AFTER_SECONDS
        self._display: Any = None
        self._tasks: dict[str, Any] = {}

    def update(self, stage: str, done: int, total: int | None) -> None:
        if time.monotonic() < self._show_at:
            return
        if self._display is None:
            self._display = progress.Progress(
                "{task.description}",
                progress.BarColumn(),
                "{task.fields[amount]}",
                progress.TimeRemainingColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._display.start()
        as_text = "{:,}".format if stage == "n-grams" else size_text
        amount = f"{as_text(min(done, total))} of {as_text(total)}" if total else as_text(done)
        if stage not in self._tasks:
            self._tasks[stage] = self._display.add_task(stage, total=total, amount=amount)
        self._display.update(self._tasks[stage], completed=done, total=total, amount=amount)

    def close(self) -> None:
        self._show_at = float("inf")
        if self._display is not None:
            self._display.stop()


def is_typed() -> bool:
    """Whether the command reads text that a person is typing."""
    sources = click.get_current_context().params.get("sources")
    return sources in ((), ("-",)) and os.isatty(0)


@contextlib.contextmanager
def progress_bars(*, beside_output: bool = False) -> Iterator[Progress | None]:
    """Bars, if a person is watching and neither results nor typing go to the same terminal meanwhile."""
    if not sys.stderr.isatty() or (beside_output and sys.stdout.isatty()) or is_typed():
        yield None
        return
    with contextlib.closing(_Bars()) as bars:
        yield bars.update
