"""Bytes from files and pipes, decompressed."""

import contextlib
import io
import os
import select
import sys
import threading
from collections.abc import Iterator
from typing import Any, Self
lazy import gzip

lazy from xopen import xopen

from streamlm.errors import InputError
from streamlm.sources.names import STANDARD_INPUT

READ_BYTES = 256 << 10
POLL_SECONDS = 0.02
_LONGEST_HEADER = 16

Inode = tuple[int, int]


class CutShortError(InputError):
    """A compressed file ends too soon. It may still be being written."""


def label_of(name: str) -> str:
    return "standard input" if name == STANDARD_INPUT else name


def inode_of(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError, InputError:
        raise
    except EOFError:
        raise CutShortError(f"{name} is truncated: its compressed data ends early; get a whole copy") from None
    except Exception as error:  # each decompressor has an error class of its own
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"cannot read {name}: {error.strerror}; check the path and its permissions") from None
        raise InputError(f"cannot decompress {name}: {error}; check its suffix, or get a sound copy") from None


def _decompressed(file: Any) -> Any:
    return xopen(file, "rb", threads=0)


class Content:
    """The decompressed bytes of something that can seek."""

    def __init__(self, path: str, raw: io.FileIO | io.BufferedReader) -> None:
        self.path, self._raw = path, raw
        with reading(path):
            self._content = _decompressed(self._raw)
        self.compressed = self._content is not self._raw
        self.offset = 0  # in the decompressed bytes

    def read(self, size: int = READ_BYTES) -> bytes:
        with reading(self.path):
            data: bytes = self._content.read(size)
        self.offset += len(data)
        return data

    def seek(self, offset: int) -> None:
        if not self.compressed:
            self.offset = self._raw.seek(offset)
        elif offset < self.offset:
            self.offset = self._raw.seek(0)
            with reading(self.path):
                self._content = _decompressed(self._raw)
        while self.offset < offset and self.read(min(READ_BYTES, offset - self.offset)):
            pass

    def stored_offset(self) -> int:
        return self._raw.tell()

    def close(self) -> None:
        self._raw.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class File(Content):
    """A regular file, held open so that it can be read whatever becomes of its name."""

    def __init__(self, path: str) -> None:
        with reading(path):
            raw = io.FileIO(path)
        super().__init__(path, raw)
        self.inode = inode_of(self.status())

    def status(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    def stored_bytes(self, start: int, size: int) -> bytes:
        """Bytes as they are on the disk now."""
        with reading(self.path):
            return os.pread(self._raw.fileno(), size, start)


class _Pipe(io.RawIOBase):
    """A stop looks like the end, so that a decompressor that waits for more gives up what it holds."""

    def __init__(self, descriptor: int, stop: threading.Event) -> None:
        self._descriptor, self._stop, self.was_stopped = descriptor, stop, False

    def readable(self) -> bool:
        return True

    def is_ready(self) -> bool:
        return bool(select.select([self._descriptor], [], [], POLL_SECONDS)[0])

    def readinto(self, buffer: Any) -> int:
        while not self._stop.is_set():
            if self.is_ready():
                return os.readinto(self._descriptor, buffer)
        self.was_stopped = True
        return 0


class _AsItComes(io.BufferedReader):
    """Decompressors ask for large blocks, and would wait until those are full. Headers they need whole."""

    def read(self, size: int | None = -1) -> bytes:
        return self.read1(size) if size and size > _LONGEST_HEADER else super().read(size)


def _decompressed_as_it_comes(file: _AsItComes) -> Any:
    """xopen's readers of gzip and zstd hold text back until they have filled a buffer."""
    content = _decompressed(file)
    if isinstance(content, gzip.GzipFile):
        return gzip.GzipFile(fileobj=file)
    return content.detach() if type(content) is io.BufferedReader else content


def pipe_chunks(name: str, stop: threading.Event, size: int, *, reopen: bool = False) -> Iterator[bytes | None]:
    """Bytes as they come, None whenever the pipe is quiet, and b"" at its end, unless it is stopped first.

    With `reopen`, a named pipe outlasts its writers.
    """
    with contextlib.ExitStack() as stack, reading(label_of(name)):
        if name == STANDARD_INPUT:
            descriptor = sys.stdin.fileno()
        else:
            descriptor = os.open(name, (os.O_RDWR if reopen else os.O_RDONLY) | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
        pipe = _Pipe(descriptor, stop)
        buffered = _AsItComes(pipe, min(size, io.DEFAULT_BUFFER_SIZE))
        content = _decompressed_as_it_comes(buffered)
        try:
            while data := content.read1(size):
                yield data
                while content is buffered and not stop.is_set() and not pipe.is_ready():
                    yield None
        except EOFError, gzip.BadGzipFile:
            if not pipe.was_stopped:
                raise
        if not pipe.was_stopped:
            yield b""
