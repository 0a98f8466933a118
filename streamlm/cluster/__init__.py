"""Count and score on a Dask cluster. Dask loads only when a scheduler is given."""

from typing import TYPE_CHECKING, TypeAlias

from streamlm import extras
from streamlm.errors import UsageError
from streamlm.sources import Reader
from streamlm.sources.opening import label_of

if TYPE_CHECKING:
    from distributed import Client

LOCAL = "local"
# An address, `local`, or a client that the caller has connected and will close.
Scheduler: TypeAlias = "str | Client"


def check(reader: object) -> None:
    """Make sure that Dask is there, and that workers could read these sources."""
    extras.require("cluster", "a scheduler")
    if not isinstance(reader, Reader):
        raise UsageError("workers read files and URLs, not lines; give a streamlm.Reader, or drop the scheduler")
    if reader.follow:
        raise UsageError("workers cannot follow files; drop --follow or --scheduler")
    if reader.pipes:
        raise UsageError(f"workers cannot read {label_of(min(reader.pipes))}; name files or URLs, or drop --scheduler")
