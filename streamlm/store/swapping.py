"""Put a new data file in the place of a model's, so that a kill at any instant leaves one of the two whole.

The old file's readers go on using its lock file, so the new one needs its own. That takes two renames. Both are decided
by an earlier one, which names the new file as the successor: from then on nobody writes to the old file, and whoever
has the turn next finishes the swap.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from streamlm.store.folder import DATA_FILE, LOCK_FILE, SUCCESSOR_FILE, UNFINISHED_FILE, in_place, reporting, sync

_NEW_LOCK_FILE = "lock.mdb.new"


def _create_private(path: Path, size: int) -> None:
    path.touch(0o600, exist_ok=False)
    path.write_bytes(bytes(size))


def _copy_access(old: Path, new: Path) -> None:
    status = old.stat()
    # Only root can give a file away, but a member of its group can keep that.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with contextlib.suppress(PermissionError):
            os.chown(new, owner, group)
    shutil.copystat(old, new)


@contextlib.contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty file to fill, which becomes the data file if all goes well. The caller holds the turn."""
    data, lock = folder / UNFINISHED_FILE, folder / _NEW_LOCK_FILE
    try:
        with reporting("compact", folder):
            # LMDB would leave it sparse and write to it through a map, which on a full disk is a crash.
            _create_private(lock, (folder / LOCK_FILE).stat().st_size)
            _create_private(data, 0)
            yield data
            _copy_access(folder / LOCK_FILE, lock)
            _copy_access(folder / DATA_FILE, data)
            sync(data)
            with in_place(folder):
                data.rename(folder / SUCCESSOR_FILE)
            sync(folder)
    finally:
        conclude(folder)


def conclude(folder: Path) -> None:
    """Finish a swap that was decided, or clear away one that was not. The caller holds the turn."""
    # Plain strings, because every commit passes here.
    has_successor = os.access(f"{folder}/{SUCCESSOR_FILE}", os.F_OK)
    has_new_lock = os.access(f"{folder}/{_NEW_LOCK_FILE}", os.F_OK)
    if has_successor:
        with reporting("compact", folder), in_place(folder):
            if has_new_lock:
                (folder / _NEW_LOCK_FILE).rename(folder / LOCK_FILE)
            (folder / SUCCESSOR_FILE).rename(folder / DATA_FILE)
            sync(folder)
    elif has_new_lock:
        with reporting("write to", folder):
            (folder / UNFINISHED_FILE).unlink(missing_ok=True)
            (folder / _NEW_LOCK_FILE).unlink()
