"""Count and score on a Dask cluster. Dask loads only when a scheduler is given."""

lazy from distributed import Client

from streamlm import extras
from streamlm.errors import UsageError
from streamlm.sources import Reader
from streamlm.sources.opening import label_of

LOCAL = "local"
# An address, `local`, or a client that the caller has connected and will close.
type Scheduler = str | Client


def check(reader: object) -> None:
    """Make sure that Dask is there, and that workers could read these sources."""
    extras.require("cluster", "a scheduler")
    if not isinstance(reader, Reader):
        raise UsageError("workers read files and URLs, not lines; give a streamlm.Reader, or drop the scheduler")
    if reader.follow:
        raise UsageError("workers cannot follow files; drop --follow or --scheduler")
    if reader.pipes:
        raise UsageError(f"workers cannot read {label_of(min(reader.pipes))}; name files or URLs, or drop --scheduler")
