"""A process's one connection to a model, which is safe across threads, forks, a growing map and a new file."""

import _thread
import contextlib
import itertools
import math
import os
import threading
import time
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import lmdb

from streamlm.errors import StoreError, UsageError
from streamlm.store import folder as folders
from streamlm.store.manifest import Manifest
from streamlm.store.view import View

# For compiled code that keeps the GIL: a function that gives a transaction, and one that gives a transaction's commit.
# It is emptied before the map moves or closes.
Lease = list[Callable[..., Any]]

_SNAPSHOT_WAIT_SECONDS = 10.0
_FORK_WAIT_SECONDS = 0.05
_NO_COMMIT = -1
# py-lmdb's C extension begins and ends a read transaction without letting other threads run. Its CFFI form does not.
_KEEPS_GIL = isinstance(lmdb.Transaction.id, types.MethodDescriptorType)

_connections: set[Connection] = set()
_connections_lock = threading.RLock()


class MovedError(lmdb.Error):
    """A copy has taken the place of the file that is open."""


class _Pinned(NamedTuple):
    txn: lmdb.Transaction
    view: View
    environment: lmdb.Environment
    lease: Lease


class Connection:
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
        self._pins: dict[object, _Pinned] = {}
        self._lease: Lease = []
        # A gate that costs a question almost nothing: one list item for each call under way.
        self._busy: list[None] = []
        self._open = False
        self._gate = threading.RLock()

    @classmethod
    def acquire(cls, folder: Path) -> Self:
        with _connections_lock:
            folders.identity(folder)
            place = folders.place(folder)
            for known in [each for each in _connections if each._place == place]:
                known.folder = folder  # it may have been renamed
                known.share()  # first, or else the collector could release it meanwhile
                if known._catches_up():
                    return cast(Self, known)
                known._place = None
                known.release()
            _connections.add(new := cls(folder, place))
            return new.share()

    def _catches_up(self) -> bool:
        """Whether the folder holds this handle's model still: in the same file, or in a copy that it now moves to."""
        before = self._identity
        is_same = folders.identity(self.folder) == before
        with contextlib.suppress(StoreError):  # whoever opens the model meets it again
            self.manifest()
        return is_same or self._identity != before

    def share(self) -> Self:
        """Count one more user, who will call `release`."""
        with _connections_lock:
            self._users += 1
        return self

    def release(self) -> None:
        with _connections_lock:
            self._users -= 1
            if not self._users:
                _connections.remove(self)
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
                self._lease, self._open = self._lease or [self._environment.begin, lmdb.Transaction.id], True
            self._busy.append(None)

    @contextlib.contextmanager
    def _paused(self, seconds: float = math.inf) -> Iterator[bool]:
        """Hold new calls back. Gives whether those under way have ended in time."""
        with self._gate:
            self._open, deadline = False, time.monotonic() + seconds
            while (is_busy := bool(self._busy)) and time.monotonic() < deadline:
                time.sleep(0.0005)
            self._lease.clear()
            yield not is_busy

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
        environments = {self._environment, *(held.environment for held in self._pins.values())} - {None}
        for pin in list(self._pins):
            self._drop(pin)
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
            elif isinstance(error, MovedError):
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
                if all(held.environment is not self._environment for held in list(self._pins.values())):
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
                    raise MovedError("moved")
                view.commit = _NO_COMMIT  # so that every call looks again: no commit here will announce the move
            self._view = view
        return view

    def read[Result](self, job: Callable[..., Result], *arguments: Any) -> Result:
        """Run `job(view, *arguments)` on the newest commit. The job must not call the store."""
        return self.read_with(_spread, (job, arguments))  # type: ignore[no-any-return]

    def read_with[Result](self, job: Callable[[View, Any], Result], argument: Any) -> Result:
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

    def lease(self, pin: object = None) -> Lease:
        """For the newest commit, or a pinned one. Call this inside a job."""
        if not _KEEPS_GIL:
            return []
        if pin is None:
            return self._lease
        held = self._pins.get(pin)
        return held.lease if held else []

    def _use[Result](self, action: str, job: Callable[[], Result]) -> Result:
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

    def pin(self) -> object:
        """Hold the newest commit until `unpin`. Its pages are not reused meanwhile."""
        pin = object()

        def hold() -> None:
            txn = self._environment.begin(buffers=True)
            lease: Lease = [itertools.repeat(txn).__next__, lmdb.Transaction.id]
            self._pins[pin] = _Pinned(txn, self._view_of(txn), self._environment, lease)

        self._use("read", hold)
        self.share()
        return pin

    def _drop(self, pin: object) -> None:
        if held := self._pins.pop(pin, None):
            held.lease.clear()

    def unpin(self, pin: object) -> None:
        with _connections_lock:  # so that no fork finds the transaction half closed
            self._drop(pin)
            self.release()

    def read_pinned[Result](self, pin: object, job: Callable[..., Result], *arguments: Any) -> Result:
        self._enter()
        try:
            # Holding the transaction too keeps the commit if another thread closes the snapshot.
            held = self._pins.get(pin)
            if held is None:
                raise UsageError("this snapshot is closed, or belongs to the process that forked; take a new one")
            return job(held.view, *arguments)
        finally:
            held = None
            self._busy.pop()

    def file_bytes(self) -> int:
        with folders.reporting("read", self.folder):
            return (self.folder / folders.DATA_FILE).stat().st_size


def _spread(view: View, call: tuple[Callable[..., Any], tuple[Any, ...]]) -> Any:
    return call[0](view, *call[1])


def let_go(job: Callable[..., None], *arguments: Any) -> None:
    """Call `release` or `unpin` without waiting: the collector may do so inside a call that a fork is waiting for."""
    if not _connections_lock.acquire(blocking=False):
        _thread.start_new_thread(job, arguments)
        return
    try:
        job(*arguments)
    finally:
        _connections_lock.release()


# LMDB handles must not cross a fork. So a fork waits for the calls under way, and the child connects afresh.
_forking = contextlib.ExitStack()


def _before_fork() -> None:
    _connections_lock.acquire()
    # A call on one model may make a call on another, as in a merge. So one that stays busy is paused first next time.
    queue, seconds = list(_connections), _FORK_WAIT_SECONDS
    while busy := next((each for each in queue if not _forking.enter_context(each._paused(seconds))), None):
        _forking.close()
        queue.remove(busy)
        queue, seconds = [busy, *queue], 2 * seconds


def _after_fork() -> None:
    _forking.close()
    _connections_lock.release()


def _after_fork_in_child() -> None:
    for connection in list(_connections):
        connection._busy.clear()
        connection._disconnect()
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
