"""A process's one handle on a model: transactions that are safe across threads, forks, a growing map and a new file."""

import _thread
import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import lmdb
from msgspec.structs import replace

from streamlm.errors import DamagedError, StoreError, UsageError
from streamlm.store import folder as folders
from streamlm.store import swapping, turns
from streamlm.store.manifest import Manifest, encode_manifest
from streamlm.store.values import FORMAT_KEY, MANIFEST_KEY, ORIGIN_KEY, RUN_PREFIX, Values, run_prefix, seal, unseal
from streamlm.store.view import View

Result = TypeVar("Result")

# LMDB rewrites each free-list record that it has drawn on at every later commit, so the records are kept small.
_DELETES_PER_COMMIT = 16
_SNAPSHOT_WAIT_SECONDS = 10.0
_NO_COMMIT = -1

_stores: set["Store"] = set()
_stores_lock = threading.RLock()


class _MovedError(lmdb.Error):
    """A copy has taken the place of the file that is open."""


class Store:
    """Work runs as a function inside a transaction, so none stays open between calls unless a snapshot asks for it."""

    def __init__(self, folder: Path, place: folders.Identity) -> None:
        self.folder = folder
        self._place: folders.Identity | None = place  # None once another model has taken the folder
        self._identity: folders.Identity | None = None
        self.origin: bytes | None = None
        self._users = 0
        self._environment: Any = None  # connected at first use, and again in a forked child
        self._view: View | None = None
        # The only references to snapshots' transactions, so that a forked child can drop them untouched.
        self._pins: dict[object, tuple[lmdb.Transaction, View, lmdb.Environment]] = {}
        # A gate that costs a question almost nothing: one list item for each call under way.
        self._busy: list[None] = []
        self._open = False
        self._gate = threading.RLock()

    @classmethod
    def acquire(cls, folder: Path) -> "Store":
        with _stores_lock:
            folders.identity(folder)
            place = folders.place(folder)
            for store in [store for store in _stores if store._place == place]:
                store.folder = folder  # it may have been renamed
                store.share()  # first, or else the collector could release it meanwhile
                if store._catches_up():
                    return store
                store._place = None
                store.release()
            _stores.add(store := cls(folder, place))
            return store.share()

    def _catches_up(self) -> bool:
        """Whether the folder holds this handle's model still: in the same file, or in a copy that it now moves to."""
        before = self._identity
        is_same = folders.identity(self.folder) == before
        with contextlib.suppress(StoreError):  # whoever opens the model meets it again
            self.manifest()
        return is_same or self._identity != before

    def share(self) -> "Store":
        """Count one more user, who will call `release`."""
        with _stores_lock:
            self._users += 1
        return self

    def release(self) -> None:
        with _stores_lock:
            self._users -= 1
            if not self._users:
                _stores.remove(self)
                with self._paused():
                    self._disconnect()

    def _enter(self) -> None:
        self._busy.append(None)
        self._pass_gate()

    def _pass_gate(self) -> None:
        while not self._open:
            self._busy.pop()
            with self._gate:
                if not self._users:
                    raise UsageError("the model is closed; open it again")
                if self._environment is None:
                    self._connect()
                self._open = True
            self._busy.append(None)

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        with self._gate:
            self._open = False
            while self._busy:
                time.sleep(0.0005)
            yield

    def _connect(self) -> None:
        """No call is under way. An earlier file stays open for as long as snapshots refer to it."""
        folders.identity(self.folder)
        if folders.place(self.folder) != self._place:
            raise self._replaced()
        environment, identity, origin = folders.connect(self.folder)
        if self.origin not in (None, origin):
            environment.close()
            raise self._replaced()
        self._environment, self._identity, self.origin, self._view = environment, identity, origin, None

    def _disconnect(self) -> None:
        environments = {self._environment, *(held[2] for held in self._pins.values())} - {None}
        self._pins.clear()
        for environment in environments:
            environment.close()
        self._environment = self._view = None

    def _replaced(self) -> StoreError:
        return StoreError(f"{self.folder} was replaced while it was open; open it again")

    def _is_in_place(self) -> bool:
        return folders.identity(self.folder) == self._identity

    def _recover(self, error: lmdb.Error, action: str) -> None:
        """Put right what can be, so that the caller may try again. Otherwise raise."""
        with folders.reporting(action, self.folder):
            if isinstance(error, lmdb.MapFullError | lmdb.MapResizedError):
                self._grow()
            elif isinstance(error, _MovedError):
                error.__traceback__ = None  # which would keep the old file open
                with self._paused():
                    if self._users and not self._is_in_place():
                        self._connect()
            elif not (isinstance(error, lmdb.ReadersFullError) and self._environment.reader_check()):
                raise error

    def _grow(self) -> None:
        deadline = time.monotonic() + _SNAPSHOT_WAIT_SECONDS
        while time.monotonic() < deadline:
            with self._paused():
                if all(held[2] is not self._environment for held in list(self._pins.values())):
                    used = max(self._environment.info()["map_size"], self.file_bytes())
                    self._view = None
                    self._environment.set_mapsize(folders.map_size(used))
                    return
            time.sleep(0.01)
        raise StoreError(f"{self.folder} has outgrown its map, which cannot move under a snapshot; close the snapshot")

    def _view_of(self, txn: lmdb.Transaction) -> View:
        view = self._view
        if view is None or view.commit != txn.id():
            view = View(self._environment, txn, view)
            if view.manifest.moving:
                if not self._is_in_place():
                    raise _MovedError("moved")
                view.commit = _NO_COMMIT  # so that every call looks again: no commit here will announce the move
            self._view = view
        return view

    def read(self, job: Callable[..., Result], *arguments: Any) -> Result:
        """Run `job(view, *arguments)` on the newest commit. The job must not call the store."""
        return self.read_with(_spread, (job, arguments))  # type: ignore[no-any-return]

    def read_with(self, job: Callable[[View, Any], Result], argument: Any) -> Result:
        """`read` with just one argument, which Python passes much faster."""
        while True:
            # `_enter` and `_view_of` are called only if they have work to do: a call costs as much as scoring a word.
            self._busy.append(None)
            if not self._open:
                self._pass_gate()
            try:
                txn, view = self._environment.begin(), self._view
                if view is None or view.commit != txn.id():
                    txn = None
                    txn = self._environment.begin(buffers=True)
                    view = self._view_of(txn)
                return job(view, argument)
            except lmdb.Error as error:
                failure = error
            finally:
                txn = None
                self._busy.pop()
            self._recover(failure, "read")

    def _use(self, action: str, job: Callable[[], Result]) -> Result:
        while True:
            self._enter()
            try:
                return job()
            except lmdb.Error as error:
                failure = error.with_traceback(None)
            finally:
                self._busy.pop()
            self._recover(failure, action)

    def manifest(self) -> Manifest:
        manifest: Manifest = self.read(lambda view: view.manifest)
        return manifest

    def get(self, key: bytes) -> bytes | None:
        """A value of the newest commit, other than a run's."""

        def look_up() -> bytes | None:
            with self._environment.begin(buffers=True) as txn:
                self._view_of(txn)
                value = txn.get(key)
                return None if value is None else bytes(unseal(key, value))

        return self._use("read", look_up)

    def verify_values(self) -> None:
        """Check LMDB's own pages, and then the checksum of every value of one commit. Writers carry on."""

        def verify() -> None:
            with self._environment.begin(buffers=True) as txn:
                with folders.reporting("read", self.folder):
                    fault = folders.structural_fault(self.folder)
                if fault and self._is_in_place():
                    raise DamagedError(f"the pages of {self.folder / folders.DATA_FILE} do not fit together ({fault})")
                if fault:
                    raise _MovedError("moved")  # so those were a copy's pages, which a writer may be reusing
                for key, value in txn.cursor():
                    unseal(bytes(key), value)

        self.manifest()  # to be on the newest file
        self._use("read", verify)

    def pin(self) -> object:
        """Hold the newest commit until `unpin`. Its pages are not reused meanwhile."""
        pin = object()

        def hold() -> None:
            txn = self._environment.begin(buffers=True)
            self._pins[pin] = txn, self._view_of(txn), self._environment

        self._use("read", hold)
        self.share()
        return pin

    def unpin(self, pin: object) -> None:
        with _stores_lock:  # so that no fork finds the transaction half closed
            self._pins.pop(pin, None)
            self.release()

    def pinned_positions(self, pin: object) -> Values:
        """A pinned commit's values other than the model itself: sources' positions, and what goes with them."""
        keys = [key for key in self.pinned_keys(pin) if not key.startswith(RUN_PREFIX)]
        return self.read_pinned(pin, lambda _: [(key, bytes(unseal(key, self._pins[pin][0].get(key)))) for key in keys])

    def pinned_keys(self, pin: object) -> list[bytes]:
        """All but the keys that every model has."""
        keys = self.read_pinned(pin, lambda _: list(map(bytes, self._pins[pin][0].cursor().iternext(values=False))))
        return [key for key in keys if key not in (FORMAT_KEY, MANIFEST_KEY, ORIGIN_KEY)]

    def copy_pinned(self, pin: object, keys: Iterable[bytes], path: Path) -> None:
        """Add values, with the checksums that they have, to another data file."""

        def copy(_: View) -> None:
            txn: Any = self._pins[pin][0]
            folders.write_values(path, [(key, txn.get(key)) for key in keys])

        self.read_pinned(pin, copy)

    def read_pinned(self, pin: object, job: Callable[..., Result], *arguments: Any) -> Result:
        self._enter()
        try:
            # Holding the transaction too keeps the commit if another thread closes the snapshot.
            held = self._pins.get(pin)
            if held is None:
                raise UsageError("this snapshot is closed, or belongs to the process that forked; take a new one")
            return job(held[1], *arguments)
        finally:
            held = None
            self._busy.pop()

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """The right to commit. While it is held, reading gives the commit that the next will build on."""
        with turns.turn(self.folder):
            swapping.conclude(self.folder)
            if not self._is_in_place():
                self.manifest()  # which moves to a copy that has taken the file's place
            # A writer can be killed after storing a commit and before announcing it to readers. LMDB puts that right
            # only when the next write transaction begins (mdb_mutex_failed, in mdb.c).
            self._use("write to", lambda: self._environment.begin(write=True).abort())
            yield

    def commit(self, manifest: Manifest, values: Values = (), *, moving: bool = False) -> None:
        """Durably replace the manifest and the values, all or nothing. The caller holds the turn."""

        def write() -> None:
            environment = self._environment
            environment.reader_check()  # a killed reader's pages would never be reused
            with environment.begin() as txn:
                seen = txn.id()
            with environment.begin(write=True) as txn:
                if txn.id() != seen + 1:
                    raise StoreError(f"{self.folder} has a commit that this writer had not seen; run again")
                retired = _delete_some(txn, manifest.retired)
                for key, content in values:
                    if content is None:
                        txn.delete(key)
                    else:
                        txn.put(key, seal(key, content))
                stored = replace(manifest, retired=retired, tight=False, moving=moving)
                txn.put(MANIFEST_KEY, seal(MANIFEST_KEY, encode_manifest(stored)))
            # Keep the file as long as LMDB takes it to be, so that opening it needs no search for damage.
            with contextlib.suppress(OSError):
                if (used := folders.used_bytes(environment)) > self.file_bytes():
                    os.truncate(self.folder / folders.DATA_FILE, used)

        if not self._is_in_place():
            raise self._replaced()
        self._use("write to", write)

    def is_tight(self) -> bool:
        """Whether the file is just as it was written afresh. A writer that was killed can leave pages past its end."""
        return self.read(
            lambda view: view.manifest.tight and folders.used_bytes(self._environment) == self.file_bytes()
        )

    def index_bytes(self) -> int:
        """The size of the pages that hold keys and small values."""
        pages = self.read(lambda _: self._environment.stat())
        return int((pages["branch_pages"] + pages["leaf_pages"]) * pages["psize"])

    def file_bytes(self) -> int:
        with folders.reporting("read", self.folder):
            return (self.folder / folders.DATA_FILE).stat().st_size


def _spread(view: View, call: tuple[Callable[..., Any], tuple[Any, ...]]) -> Any:
    return call[0](view, *call[1])


def let_go(job: Callable[..., None], *arguments: Any) -> None:
    """Call `release` or `unpin` without waiting: the collector may do so inside a call that a fork is waiting for."""
    if not _stores_lock.acquire(blocking=False):
        _thread.start_new_thread(job, arguments)
        return
    try:
        job(*arguments)
    finally:
        _stores_lock.release()


def _delete_some(txn: lmdb.Transaction, retired: tuple[int, ...]) -> tuple[int, ...]:
    """Delete a few pieces of retired runs. Returns the runs that still have some."""
    cursor, allowed = txn.cursor(), _DELETES_PER_COMMIT
    for position, run in enumerate(retired):
        prefix = run_prefix(run)
        while cursor.set_range(prefix) and cast(bytes, cursor.key()).startswith(prefix):
            if not allowed:
                return retired[position:]
            cursor.delete()
            allowed -= 1
    return ()


# LMDB handles must not cross a fork. So a fork waits for the calls under way, and the child connects afresh.
_forking = contextlib.ExitStack()


def _before_fork() -> None:
    _stores_lock.acquire()
    for store in list(_stores):
        _forking.enter_context(store._paused())


def _after_fork() -> None:
    _forking.close()
    _stores_lock.release()


def _after_fork_in_child() -> None:
    for store in list(_stores):
        store._busy.clear()
        store._disconnect()
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
