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

    def take_over(self, noted: Noted, shift: int) -> None:
        """Make the reports that were only noted, `shift` lines further on."""
        for line, cause, outcome in noted.first:
            self.report(line + shift, cause, outcome)
        self._reports += noted.more

    def malformed(self, line: int, cause: str, remedy: str) -> None:
        if self.strict:
            raise self.error(line, cause, f"{remedy}, or skip such records with --errors replace")
        self.report(line, cause, "skipped")

    def sum_up(self, *, now: bool = False) -> None:
        if self._reports and (now or time.monotonic() > self._spell_end):
            if self._reports > _REPORTS_PER_SPELL:
                _log.warning("%s had trouble with %d more lines", self.source, self._reports - _REPORTS_PER_SPELL)
            self._reports = 0


class Noted(Troubles):
    """For a stretch of a file that is read in another process, which may not know how many lines come before it."""

    def __init__(self, source: str, errors: str | None) -> None:
        super().__init__(source, live=False, errors=errors)
        self.first: list[tuple[int, str, str]] = []
        self.more = 0

    def report(self, line: int, cause: str, outcome: str) -> None:
        if len(self.first) < _REPORTS_PER_SPELL:
            self.first.append((line, cause, outcome))
        else:
            self.more += 1
