"""How long work reports on itself."""

from collections.abc import Callable
from typing import NamedTuple

# Called from any thread with the name of the stage, how much is done, and the total if it is known. The stage
# "n-grams" counts those, and all others count bytes.
Progress = Callable[[str, int, int | None], None]


class Pace(NamedTuple):
    """How a live source is doing."""

    lines: int  # learnt so far
    lag: float  # seconds from reading the last commit's first line until it was queryable
    behind: int  # bytes in the files that are still to be read


# Called after each commit, and about once a second when there are none.
PaceReport = Callable[[Pace], None]
