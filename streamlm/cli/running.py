"""What a command that may run for months needs: a clean stop on a signal, and word of how it is doing."""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterator

from streamlm.cli.output import say, status_line
from streamlm.progress import Pace, PaceReport
from streamlm.sizes import size_text

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_TERMINAL_SECONDS = 1.0
_FIRST_LOG_SECONDS = 5.0
_LOG_SECONDS = 60.0


class Stop(threading.Event):
    signal = 0


@contextlib.contextmanager
def stop_on_signals() -> Iterator[Stop]:
    """The first signal asks for a stop. A second ends the process, which loses no commit."""
    stop = Stop()
    # One that `nohup` or a shell has set to be ignored stays so, but for the two that always mean "stop".
    before = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    if before[signal.SIGHUP] == signal.SIG_IGN:
        del before[signal.SIGHUP]

    def ask(number: int, _: object) -> None:
        for each in before:
            signal.signal(each, signal.SIG_DFL)
        stop.signal = number
        stop.set()

    for number in before:
        signal.signal(number, ask)
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Meter:
    """Rate and lag: one line that a terminal keeps up to date, or else a log line now and then."""

    def __init__(self, terminal: bool) -> None:
        self._terminal = terminal
        self._began, self._lines, self._lag = time.monotonic(), 0, 0.0
        self._spell = _TERMINAL_SECONDS if terminal else _FIRST_LOG_SECONDS

    def update(self, pace: Pace) -> None:
        self._lag = max(self._lag, pace.lag)
        if (passed := time.monotonic() - self._began) < self._spell:
            return
        rate = (pace.lines - self._lines) / passed
        text = (
            f"{pace.lines:,} lines learnt, {rate:,.0f} lines/s, lag {self._lag:.2f} s, {size_text(pace.behind)} behind"
        )
        if self._terminal:
            status_line(text)
        elif rate:
            say(text)
            self._spell = _LOG_SECONDS
        self._began, self._lines, self._lag = time.monotonic(), pace.lines, 0.0


@contextlib.contextmanager
def pace_meter() -> Iterator[PaceReport]:
    try:
        yield _Meter(sys.stderr.isatty()).update
    finally:
        status_line("")
