"""Writers take turns, one commit each. A killed writer's turn ends with it."""

import contextlib
import fcntl
import logging
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from streamlm.errors import StoreError

TURN_FILE = "writer.lock"
_SILENT_SECONDS = 3.0
_log = logging.getLogger("streamlm")
_held: set[int] = set()


def _close_inherited() -> None:
    # Or else the child would keep the turn of a parent that is killed.
    while _held:
        os.close(_held.pop())


os.register_at_fork(after_in_child=_close_inherited)


def _wait_for(descriptor: int, holder: Callable[[], str]) -> None:
    pause, speak_at = 0.0002, time.monotonic() + _SILENT_SECONDS
    while True:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if time.monotonic() > speak_at:
            _log.warning("waiting for %s", holder())
            speak_at += 60
        time.sleep(pause)
        pause = min(2 * pause, 0.005)


@contextlib.contextmanager
def locked(descriptor: int, holder: Callable[[], str]) -> Iterator[int]:
    """Hold an open file's lock, and then close the file. `holder` says whom a long wait is for."""
    _held.add(descriptor)
    try:
        _wait_for(descriptor, holder)
        yield descriptor
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        _held.discard(descriptor)
        os.close(descriptor)


def _locked(path: Path, flags: int, folder: Path) -> contextlib.AbstractContextManager[int]:
    try:
        descriptor = os.open(path, flags, 0o666)
    except OSError as error:
        raise StoreError(f"cannot write to {folder}: {error.strerror}; check the folder and its permissions") from None
    return locked(
        descriptor, lambda: f"process {(folder / TURN_FILE).read_text().strip()}, which is writing to {folder}"
    )


@contextlib.contextmanager
def turn(folder: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # The next in line holds the folder's lock, so a busy writer cannot take turn after turn.
        with _locked(folder, os.O_RDONLY, folder):
            descriptor = stack.enter_context(_locked(folder / TURN_FILE, os.O_RDWR | os.O_CREAT, folder))
        # Only a courtesy to those who wait, so a full disk does not stop here.
        with contextlib.suppress(OSError):
            name = b"%-10d\n" % os.getpid()
            if os.pread(descriptor, len(name), 0) != name:
                os.pwrite(descriptor, name, 0)
        yield
