"""The client's look at its sources: which files they are, and what a worker needs to know of each."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass

from streamlm.cluster import remote
from streamlm.cluster.spans import Input, Span
from streamlm.errors import InputError
from streamlm.sources import Reader
from streamlm.sources.names import is_url
from streamlm.sources.opening import READ_BYTES, Content, File
from streamlm.sources.records import Place, Reading, Splitter
from streamlm.sources.troubles import Noted

# A task reads at least this much, if there is that much. Each costs a round trip and, in `ingest`, a commit.
LEAST_TASK_BYTES = 4 << 20
_BEGINNING_BYTES = 256
_numbers = itertools.count()


@dataclass(frozen=True)
class Unread:
    """The rest of a file."""

    span: Span
    guess: Place  # of what holds in the middle of the file


def files_of(reader: Reader) -> list[str]:
    return [*(remote.expand(path) if is_url(path) else [path]) for path in reader.paths]


def stored_bytes(files: list[str]) -> int | None:
    """How much there is at most, unless finding that out would take a request for each file."""
    if len(files) > 1 and any(map(is_url, files)):
        return None
    with contextlib.suppress(OSError):
        return sum(remote.size_and_stamp(file)[0] if is_url(file) else os.stat(file).st_size for file in files) or None
    return None


def unread(content: Content, address: str, reading: Reading, size: int, offset: int, place: Place) -> Unread:
    """What follows a place in a file that is open."""
    is_large, guess = size > LEAST_TASK_BYTES, place
    splits = not content.compressed and (not is_url(address) or (is_large and remote.gives_ranges(address)))
    content.seek(0)
    top = content.read(READ_BYTES if splits and is_large else _BEGINNING_BYTES)
    if splits and is_large and not offset:
        splitter = Splitter(content.path, reading, None, Noted(content.path, reading.errors))
        with contextlib.suppress(InputError):  # the worker that reads this part will say so
            splitter.feed(top)
        guess = splitter.place
    address = address if is_url(address) else os.path.abspath(address)
    input = Input(next(_numbers), address, content.path, reading, size, top[:_BEGINNING_BYTES], splits)
    return Unread(Span(input, offset, place), guess)


def whole(reader: Reader, files: list[str]) -> Iterator[Unread]:
    for file in files:
        with remote.opened(file) if is_url(file) else File(file) as content:
            size = content.status().st_size if isinstance(content, File) else remote.size_and_stamp(file)[0]
            found = unread(content, file, reader.reading_of(file), size, 0, Place())
        yield found
