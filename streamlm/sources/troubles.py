"""What to do about bad input: a file stops at it, and a stream that cannot be read again reports it and goes on."""

import logging
import time

from streamlm.errors import InputError

_REPORTS_PER_SPELL = 10
_SPELL_SECONDS = 60.0
_log = logging.getLogger("streamlm")


class Troubles:
    """One source's. Past a few reports a minute, the rest are only counted."""

    def __init__(self, source: str, *, live: bool, errors: str | None) -> None:
        self.source, self.live = source, live
        self.strict = errors == "strict" or (errors is None and not live)
        self._spell_end = 0.0
        self._reports = 0

    def error(self, line: int, cause: str, remedy: str) -> InputError:
        return InputError(f"{self.source}, line {line}, {cause}; {remedy}")

    def report(self, line: int, cause: str, outcome: str) -> None:
        self.sum_up()
        if not self._reports:
            self._spell_end = time.monotonic() + _SPELL_SECONDS
        self._reports += 1
        if self._reports <= _REPORTS_PER_SPELL:
            _log.warning("%s, line %d, %s; %s", self.source, line, cause, outcome)

    def malformed(self, line: int, cause: str, remedy: str) -> None:
        if self.strict:
            raise self.error(line, cause, f"{remedy}, or skip such records with --errors replace")
        self.report(line, cause, "skipped")

    def sum_up(self, *, now: bool = False) -> None:
        if self._reports and (now or time.monotonic() > self._spell_end):
            if self._reports > _REPORTS_PER_SPELL:
                _log.warning("%s had trouble with %d more lines", self.source, self._reports - _REPORTS_PER_SPELL)
            self._reports = 0
