"""URLs, through fsspec."""

import contextlib
import io
import posixpath
from collections.abc import Iterator
from typing import Any

import fsspec
import xxhash
from fsspec.core import has_magic
lazy from aiohttp import ClientTimeout

from streamlm.errors import InputError
from streamlm.sources.names import file_name, without_secrets
from streamlm.sources.opening import READ_BYTES, Content

_BLOCK_BYTES = 1 << 20  # a task also fetches one at the top of its file, and one at its limit
_BUFFER_BYTES = 8 << 10  # fsspec reads ahead already, and Python's default grew to 128 KiB
_QUIET_SECONDS = 120
# What file systems call the things that change whenever the content does.
_VERSIONS = "ETag", "etag", "md5Hash", "Last-Modified", "LastModified", "last_modified", "mtime"


@contextlib.contextmanager
def _reporting(url: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # each file system has error classes of its own
        cause, remedy = error.__cause__ or error, "check the URL"
        if isinstance(error, ImportError):
            cause, remedy = error, "do so here and on the workers"
        why = " ".join(without_secrets(word) for word in str(cause).split())[:200]
        if isinstance(cause, FileNotFoundError):
            why = "there is no such file"
        raise InputError(f"cannot read {without_secrets(url)}: {why or type(cause).__name__}; {remedy}") from None


def _is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _located(url: str) -> tuple[Any, str]:
    options = {}
    if _is_http(url):
        # Or else a download may take only five minutes.
        options["timeout"] = ClientTimeout(sock_connect=_QUIET_SECONDS, sock_read=_QUIET_SECONDS)
    system, path = fsspec.url_to_fs(url, **options)
    system.invalidate_cache()  # it may have been listed by an earlier command
    return system, path


def expand(url: str) -> list[str]:
    """The files that a URL means. Over HTTP that is just one, since a page of links is no sure listing."""
    if _is_http(url):
        return [url]
    with _reporting(url):
        system, path = _located(url)
        found: list[str] = []
        for match in system.glob(path) if has_magic(path) else [path]:
            if system.isdir(match):
                below = sorted(system.find(match))
                found += (each for each in below if "/." not in "/" + posixpath.relpath("/" + each, "/" + match))
            else:
                found.append(match)
    if not found:
        raise InputError(f"{without_secrets(url)} {'matches' if has_magic(path) else 'holds'} no files; check the URL")
    # A path lacks the host of some URLs, and the rest of a chain such as zip://*.txt::s3://bucket/all.zip
    first, chain, rest = url.partition("::")
    start = first.rstrip("/").removesuffix(path.rstrip("/"))
    return [start + each + chain + rest for each in dict.fromkeys(found)]


def size_and_stamp(url: str) -> tuple[int, int]:
    """Either is 0 if it is not known. Other stamps that are equal mean equal content."""
    with _reporting(url):
        system, path = _located(url)
        facts = system.info(path)
    size, versions = facts.get("size") or 0, [facts[name] for name in _VERSIONS if facts.get(name)]
    return size, xxhash.xxh3_64_intdigest(repr((size, versions)).encode()) if versions else 0


def gives_ranges(url: str) -> bool:
    with _reporting(url):
        system, path = _located(url)
        # That is how fsspec says that an HTTP server sends only whole files.
        with system.open(path, cache_type="none") as file, contextlib.suppress(ValueError):
            file.seek(1)
            return len(file.read(1)) == 1
    return False


class _Raw(io.RawIOBase):
    """A download, which seeks by starting again unless it can ask for ranges."""

    _file: Any = None

    def __init__(self, url: str, ranges: bool) -> None:
        self._url, self._streams, self._offset = url, _is_http(url) and not ranges, 0
        self.name = file_name(url)  # its suffix names the compression
        self._open()

    def _open(self) -> None:
        with _reporting(self._url):
            self._system, path = _located(self._url)  # an archive's closes its files when it is let go
            self._file, self._offset = self._system.open(path, block_size=0 if self._streams else _BLOCK_BYTES), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def readinto(self, buffer: Any) -> int:
        with _reporting(self._url):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += self._offset if whence == io.SEEK_CUR else 0
        if not self._streams:
            with _reporting(self._url):
                self._file.seek(offset)
            self._offset = offset
        elif offset < self._offset:
            self._file.close()
            self._open()
        while self._offset < offset and self.read(min(READ_BYTES, offset - self._offset)):
            pass
        return self._offset

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()


def opened(url: str, *, ranges: bool = False) -> Content:
    return Content(without_secrets(url), io.BufferedReader(_Raw(url, ranges), _BUFFER_BYTES))
