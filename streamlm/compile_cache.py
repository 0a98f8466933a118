"""Keep kernels' machine code on disk, in place of Numba's own cache.

That one watches only a kernel's own file, fails without a writable folder, and loads all of the compiler to read one
entry. Here an entry is a file named by a digest of all that it was made from, so a stale one is never read.
"""

import contextlib
import functools
import logging
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler import CompileResult
from xxhash import xxh3_128_digest, xxh3_128_hexdigest

# Room for several versions that share a folder. Past it the oldest entries go.
MOST_ENTRIES = 200
_CHECKSUM_BYTES = 16
_IMPORT = re.compile(r"^from (streamlm[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_log = logging.getLogger("streamlm")


@functools.cache
def _read_module(name: str) -> tuple[str, set[str]]:
    """The digest of a module's source, and the modules of this package that it imports, but not lazily."""
    source = Path(str(sys.modules[name].__file__)).read_text(encoding="utf-8")
    named = {
        f"{module}.{item}" if f"{module}.{item}" in sys.modules else module
        for module, items in _IMPORT.findall(source)
        for item in re.findall(r"\w+", items)
    }
    return xxh3_128_hexdigest(source.encode()), named


def _source_digests(module: str) -> list[str]:
    """Of a module and all below it, since a kernel has their functions and constants compiled in."""
    found = [module]
    for name in found:
        found += sorted(_read_module(name)[1].difference(found))
    return [_read_module(name)[0] for name in found]


def _candidate_folders() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "streamlm")
        return
    yield Path(__file__).parent / "__pycache__"
    if (user_cache := Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))).is_absolute():
        yield user_cache / "streamlm"
    # Entries are code, so a folder in a place that all can write to counts only if it is this user's alone.
    with contextlib.suppress(OSError):
        private = Path(tempfile.gettempdir(), f"streamlm-cache-{os.getuid()}")
        private.mkdir(mode=0o700, exist_ok=True)
        status = private.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            yield private


def _folders() -> Iterator[Path]:
    """Those to read, up to the first that can be written. One before it may have been filled at installation."""
    for folder in _candidate_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        yield folder
        if os.path.isdir(folder) and os.access(folder, os.W_OK):
            return


def _write(file: Path, content: bytes) -> None:
    unfinished = file.with_name(f"{os.urandom(8).hex()}.kernel")
    try:
        unfinished.write_bytes(xxh3_128_digest(content) + content)
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)


def _remove_oldest(folder: Path) -> None:
    with contextlib.suppress(OSError):  # another process may be doing the same
        for file in sorted(folder.glob("*.kernel"), key=os.path.getmtime)[:-MOST_ENTRIES]:
            file.unlink()


@functools.cache
def _say_once(level: int, message: str) -> None:
    _log.log(level, message)


class CompileCache:
    """What a Numba dispatcher asks of its cache."""

    cache_path = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._sources = _source_digests(function.__module__)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        tools = sys.implementation.cache_tag, sys.abiflags, numba.__version__, llvmlite.__version__, np.__version__
        made_from = self._sources, tools, codegen.magic_tuple(), [str(argument) for argument in signature]
        return f"{self._name}.{xxh3_128_hexdigest(repr(made_from).encode())}.kernel"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context.codegen())
        for folder in _folders():
            try:
                stored = (folder / name).read_bytes()
            except OSError:
                continue
            checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == xxh3_128_digest(content):
                return CompileResult._rebuild(context, *pickle.loads(content))
        _say_once(logging.INFO, "compiling what this needs; it takes some seconds, and is kept for next time")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{self._name} holds an address of this process; pass large arrays as arguments")
        *_, folder = _folders()
        try:
            _write(folder / self._file_name(signature, compiled.codegen), serialize.dumps(compiled._reduce()))
        except OSError as error:
            remedy = "set NUMBA_CACHE_DIR to a writable folder"
            _say_once(logging.WARNING, f"cannot keep the compiled code in {folder}: {error.strerror}; {remedy}")
        _remove_oldest(folder)
