"""What `watch` is asked and answers with. The command line prints these same types as JSON."""

import math
from numbers import Real

import msgspec

from streamlm.errors import UsageError

IDLE_SECONDS = 60.0


class Reporting(msgspec.Struct, frozen=True, kw_only=True):
    """What the user asked for."""

    learn: bool = True
    threshold: float | None = None
    all: bool = False

    def __post_init__(self) -> None:
        if self.threshold is not None and (not isinstance(self.threshold, Real) or math.isnan(self.threshold)):
            raise UsageError(f"the threshold cannot be {self.threshold!r}; use a number, or leave it to the stream")


class Verdict(msgspec.Struct, kw_only=True, gc=False):
    surprise: float
    threshold: float | None  # None during warm-up
    anomaly: bool = False
    muted: bool = False  # an anomaly that only repeats an earlier alert
    repeats: int = 0  # how many like it came before it in its burst
    expected: tuple[str, ...] = ()  # what usually stands where it went wrong, likeliest first


class LineVerdict(Verdict, kw_only=True, gc=False):
    text: str
    source: str | None = None
    line: int | None = None
    # Only an alert has these.
    word: str | None = None  # the most surprising token, which is </s> if the line ends too soon
    span: tuple[int, int] | None = None  # its characters in `text`


class TraceVerdict(Verdict, kw_only=True, gc=False):
    key: str
    events: int
    # Only an alert has these.
    missing: dict[str, int] = {}  # events, each with how many of it
    extra: dict[str, int] = {}
    out_of_order: str | None = None
