"""A model's keys and values: reading them, and committing them in turn."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import lmdb
from msgspec.structs import replace

from streamlm.errors import DamagedError, StoreError
from streamlm.store import folder as folders
from streamlm.store import swapping, turns
from streamlm.store.connection import Connection, MovedError
from streamlm.store.manifest import Manifest, encode_manifest
from streamlm.store.values import FORMAT_KEY, MANIFEST_KEY, ORIGIN_KEY, RUN_PREFIX, Values, run_prefix, seal, unseal
from streamlm.store.view import View

# LMDB rewrites each free-list record that it has drawn on at every later commit, so the records are kept small.
_DELETES_PER_COMMIT = 16


class Store(Connection):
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
                    raise MovedError("moved")  # so those were a copy's pages, which a writer may be reusing
                for key, value in txn.cursor():
                    unseal(bytes(key), value)

        self.manifest()  # to be on the newest file
        self._use("read", verify)

    def pinned_positions(self, pin: object) -> Values:
        """A pinned commit's values other than the model itself: sources' positions, and what goes with them."""
        keys = [key for key in self.pinned_keys(pin) if not key.startswith(RUN_PREFIX)]
        values = self.read_pinned(pin, lambda _: [bytes(unseal(key, self._pins[pin].txn.get(key))) for key in keys])
        return list(zip(keys, values, strict=True))

    def pinned_keys(self, pin: object) -> list[bytes]:
        """All but the keys that every model has."""
        keys = self.read_pinned(pin, lambda _: list(map(bytes, self._pins[pin].txn.cursor().iternext(values=False))))
        return [key for key in keys if key not in (FORMAT_KEY, MANIFEST_KEY, ORIGIN_KEY)]

    def copy_pinned(self, pin: object, keys: Iterable[bytes], path: Path) -> None:
        """Add values, with the checksums that they have, to another data file."""

        def copy(_: View) -> None:
            txn: Any = self._pins[pin].txn
            folders.write_values(path, [(key, txn.get(key)) for key in keys])

        self.read_pinned(pin, copy)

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
