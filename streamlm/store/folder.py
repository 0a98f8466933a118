"""A model's folder: making one, and telling a sound one from a missing, foreign or damaged one."""

import contextlib
import os
import resource
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

import lmdb
from msgspec.structs import replace
lazy from lmdb.verify import VerifyError, verify

from streamlm.errors import DamagedError, StoreError
from streamlm.limits import MAX_READERS
from streamlm.settings import Settings
from streamlm.store.manifest import FORMAT_NAME, FORMAT_VERSION, Manifest, encode_manifest
from streamlm.store.turns import TURN_FILE, locked, turn
from streamlm.store.values import FORMAT_KEY, MANIFEST_KEY, ORIGIN_KEY, Bytes, seal, unseal

DATA_FILE = "data.mdb"
LOCK_FILE = "lock.mdb"
UNFINISHED_FILE = "data.mdb.new"
SUCCESSOR_FILE = "data.mdb.next"
_UNFINISHED_FOLDER = ".streamlm-unfinished"
_IGNORED = {TURN_FILE, UNFINISHED_FILE, _UNFINISHED_FOLDER, "lost+found", ".DS_Store"}
_HEADROOM = 256 << 30
_VERIFY_TRIES = 5
_FULL_BYTES = 1 << 20

Identity = tuple[int, int]


@contextlib.contextmanager
def reporting(action: str, folder: Path) -> Iterator[None]:
    """Give LMDB's and the system's failures as streamlm errors."""
    try:
        yield
    except (lmdb.CorruptedError, lmdb.PageNotFoundError, lmdb.InvalidError) as error:
        raise DamagedError(f"LMDB cannot read {folder / DATA_FILE} ({error})") from None
    except lmdb.ReadersFullError:
        raise StoreError(f"{folder} has {MAX_READERS} questions and snapshots open at once; close some") from None
    except (lmdb.Error, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        # LMDB reports a write that only partly fitted as an input/output error.
        with contextlib.suppress(OSError):
            if (disk := os.statvfs(folder)).f_bavail * disk.f_frsize < _FULL_BYTES and not disk.f_flag & os.ST_RDONLY:
                cause = f"the disk is full ({cause})"
        raise StoreError(f"cannot {action} {folder}: {cause}; check free space and permissions, then retry") from None


def map_size(used: int) -> int:
    """Address space costs nothing, unless it is limited."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    headroom = _HEADROOM if limit == resource.RLIM_INFINITY else min(_HEADROOM, limit // 16)
    return (used + headroom) >> 16 << 16


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def is_vacant(folder: Path) -> bool:
    with reporting("open", folder):
        return not folder.exists() or (folder.is_dir() and set(os.listdir(folder)) <= _IGNORED)


def is_part_of_a_model(file: Path) -> bool:
    own = DATA_FILE, LOCK_FILE, TURN_FILE, UNFINISHED_FILE, SUCCESSOR_FILE
    return file.name in own and os.path.exists(file.with_name(DATA_FILE))


def _no_model(path: Path) -> StoreError:
    if is_vacant(path):
        return StoreError(f"there is no model at {path}; check the path, or make one with `ingest`")
    if path.is_dir():
        return StoreError(f"{path} is not a streamlm model; name a model's folder, or a new one")
    if is_part_of_a_model(path):
        return StoreError(f"{path} is only part of a model; name its folder")
    return StoreError(
        f"{path} is a file, not a streamlm model; name a model's folder first. "
        "ARPA and KenLM files cannot be opened: learn their text with `streamlm ingest NEW.lm TEXT`"
    )


def new_origin() -> bytes:
    """What tells one model from all others, whichever file holds it."""
    return os.urandom(16)


def write_values(path: Path, sealed: Sequence[tuple[bytes, Bytes]]) -> None:
    """Add values to a data file that nobody else has open, without syncing it."""
    path.touch()
    room = map_size(path.stat().st_size + sum(len(value) for _, value in sealed))
    with lmdb.open(bytes(path), room, subdir=False, lock=False, sync=False, lib_version=0) as environment:
        with environment.begin(write=True) as txn:
            for key, value in sealed:
                txn.put(key, value)
        os.truncate(path, used_bytes(environment))


def write_manifest(path: Path, manifest: Manifest, origin: bytes) -> None:
    """Make such a file a model."""
    values = {
        FORMAT_KEY: f"{FORMAT_NAME} {FORMAT_VERSION}".encode(),
        ORIGIN_KEY: origin,
        MANIFEST_KEY: encode_manifest(replace(manifest, tight=True, moving=False)),
    }
    write_values(path, [(key, seal(key, content)) for key, content in values.items()])


def create(folder: Path, settings: Settings) -> None:
    """Make an empty model where there is nothing yet. It appears whole or not at all."""
    with reporting("create", folder):
        folder.mkdir(parents=True, exist_ok=True)
        with turn(folder):
            if not is_vacant(folder):
                return
            unfinished = folder / UNFINISHED_FILE
            unfinished.unlink(missing_ok=True)
            write_manifest(unfinished, Manifest(settings), new_origin())
            sync(unfinished)
            unfinished.rename(folder / DATA_FILE)
            sync(folder)
            sync(folder.parent)


def _check_vacant(folder: Path) -> None:
    if not is_vacant(folder):
        raise StoreError(f"{folder} already exists; name a new folder")


@contextlib.contextmanager
def building(target: Path) -> Iterator[Path]:
    """A scratch folder for a new model, which becomes `target` if all goes well."""
    _check_vacant(target)
    with reporting("create", target):
        target.mkdir(parents=True, exist_ok=True)
    with turn(target):
        _check_vacant(target)
        scratch = target / _UNFINISHED_FOLDER
        shutil.rmtree(scratch, ignore_errors=True)  # left by a process that was killed
        try:
            with reporting("create", target):
                scratch.mkdir()
            yield scratch
            with reporting("create", target):
                sync(scratch / DATA_FILE)
                (scratch / DATA_FILE).rename(target / DATA_FILE)
                sync(target)
                sync(target.parent)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _identity_in(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def place(folder: Path) -> Identity:
    """What tells this folder from every other, by whatever path it is reached."""
    with reporting("open", folder):
        return _identity_in(folder.stat())


def identity(folder: Path) -> Identity:
    """The same for the data file that is now in it."""
    with reporting("open", folder):
        try:
            status = (folder / DATA_FILE).stat()
        except FileNotFoundError, NotADirectoryError:
            raise _no_model(folder) from None
    if status.st_size == 0:
        raise DamagedError(f"{folder / DATA_FILE} is empty")
    return _identity_in(status)


@contextlib.contextmanager
def in_place(folder: Path) -> Iterator[Identity]:
    """Keep the data file and its lock file as they are, to open them as a pair or to replace them as one."""
    data = folder / DATA_FILE
    while True:
        with locked(os.open(data, os.O_RDONLY), lambda: f"another process, which is opening {folder}") as descriptor:
            if (held := _identity_in(os.fstat(descriptor))) == identity(folder):
                yield held
                return


def used_bytes(environment: lmdb.Environment) -> int:
    return (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]


def _needs_lock(folder: Path) -> bool:
    lock = folder / LOCK_FILE
    if os.access(lock if lock.exists() else folder, os.W_OK):
        return True
    anyone_writes = (folder / DATA_FILE).stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
    if anyone_writes and not os.statvfs(folder).f_flag & os.ST_RDONLY:
        raise StoreError(
            f"cannot register as a reader in {lock}; get write permission on that file, "
            f"or have the model frozen with `chmod a-w {folder / DATA_FILE}`"
        )
    return False


def structural_fault(folder: Path) -> str | None:
    """The first thing wrong with LMDB's own pages. They are read as plain bytes, so damage cannot crash the process.

    The caller holds a read transaction, so that no page of that commit or a later one is reused meanwhile.
    """
    # The file's length and its newest commit are not read at one instant, so a busy writer can cause a false alarm.
    for _ in range(_VERIFY_TRIES):
        try:
            faults = verify(str(folder))
        except VerifyError as error:
            faults = [error]
        if not faults:
            return None
    return str(faults[0])


def _check(environment: lmdb.Environment, folder: Path) -> None:
    data = folder / DATA_FILE
    # Reading past the end would raise SIGBUS. LMDB may leave its last pages unwritten if they are free.
    if used_bytes(environment) > data.stat().st_size:
        with environment.begin():
            if structural_fault(folder):
                raise DamagedError(f"{data} has been cut short")
    with environment.begin() as txn:
        stamp = txn.get(FORMAT_KEY)
        if stamp is None or not bytes(stamp).startswith(FORMAT_NAME.encode()):
            raise StoreError(f"{folder} holds another program's LMDB data; name a model's folder, or a new one")
    version = int(bytes(unseal(FORMAT_KEY, stamp)).split()[1])
    if version != FORMAT_VERSION:
        remedy = "upgrade streamlm" if version > FORMAT_VERSION else "learn its text into a new folder"
        raise StoreError(f"{folder} has format {version} and this release reads {FORMAT_VERSION}; {remedy}")


def connect(folder: Path) -> tuple[lmdb.Environment, Identity, bytes]:
    """Open a model that `identity` has found. Returns a handle for all of a process, its file, and its origin."""
    data = folder / DATA_FILE
    with reporting("open", folder), in_place(folder) as opened:
        # A file with a successor is never written again, and the lock file may already be the successor's.
        locking = not (folder / SUCCESSOR_FILE).exists() and _needs_lock(folder)
        environment = lmdb.open(
            bytes(folder if locking else data),
            subdir=locking,
            map_size=map_size(data.stat().st_size),
            readonly=not (locking and os.access(data, os.W_OK)),
            lock=locking,
            create=False,
            max_readers=MAX_READERS,
            mode=0o666,
        )
        try:
            environment.reader_check()
            _check(environment, folder)
            with environment.begin() as txn:
                origin = bytes(unseal(ORIGIN_KEY, txn.get(ORIGIN_KEY)))
        except BaseException:
            environment.close()
            raise
    return environment, opened, origin


def remove_if_unused(folder: Path, keep_folder: bool) -> None:
    """Take back a model that has had no commit since it was created, so that its settings can be chosen again."""
    with contextlib.suppress(StoreError, OSError, lmdb.Error), turn(folder):
        identity(folder)
        with contextlib.closing(connect(folder)[0]) as environment:
            if environment.info()["last_txnid"] > 1:  # as it is in any copy that holds something
                return
        for name in (DATA_FILE, LOCK_FILE, TURN_FILE):
            (folder / name).unlink()
        if not keep_folder:
            folder.rmdir()
