"""Keep input on disk, to read it again or later."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

from streamlm.store.folder import reporting


class Spool[Item]:
    """A file with no name in the model's folder. It goes when this does."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._count = folder, 0
        with reporting("write to", folder):
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, item: Item) -> None:
        rest = memoryview(pickle.dumps(item))
        with reporting("write to", self._folder):
            while rest:
                rest = rest[self._file.write(rest) :]
        self._count += 1

    def __iter__(self) -> Iterator[Item]:
        self._file.seek(0)
        with open(self._file.fileno(), "rb", closefd=False) as file:
            for _ in range(self._count):
                yield pickle.load(file)
