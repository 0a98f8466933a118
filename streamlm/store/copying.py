"""Write a model's newest commit into a file with no free space: a backup, or the model's own next file.

LMDB's own compacting copy will not do: it keeps the unused ends of pages, which can hold deleted text.
"""

from pathlib import Path

from msgspec.structs import replace

from streamlm.progress import Progress
from streamlm.store import folder as folders
from streamlm.store import swapping
from streamlm.store.store import Store
from streamlm.store.values import RUN_PREFIX, run_prefix

# About 32 MiB of pieces. Large writes leave the page cache in large pages, which are faster to score from.
_VALUES_PER_COMMIT = 128


def _copy(store: Store, path: Path, origin: bytes, progress: Progress | None) -> None:
    """Merges that are under way are left out, so their writers give them up."""
    pin = store.pin()
    try:
        manifest = store.read_pinned(pin, lambda view: replace(view.manifest, drafts=(), retired=()))
        live, total = tuple(run_prefix(run.id) for run in manifest.runs), sum(run.size for run in manifest.runs)
        keys = [key for key in store.pinned_keys(pin) if key.startswith(live) or not key.startswith(RUN_PREFIX)]
        for start in range(0, len(keys), _VALUES_PER_COMMIT):
            store.copy_pinned(pin, keys[start : start + _VALUES_PER_COMMIT], path)
            if progress:
                progress("copying", min(path.stat().st_size, total), total)
        # As a job of the store's, since a child that was forked while the file is open could never open it.
        store.read_pinned(pin, lambda _: folders.write_manifest(path, manifest, origin))
    finally:
        store.unpin(pin)


def back_up(store: Store, target: Path) -> None:
    with folders.building(target) as scratch, folders.reporting("copy to", target):
        _copy(store, scratch / folders.DATA_FILE, folders.new_origin(), None)


def shrink(store: Store, progress: Progress | None = None) -> None:
    """Give the file's free space back, and with it all that was ever deleted. Other writers wait meanwhile."""
    with store.turn():
        if store.is_tight():
            return
        with swapping.replacing(store.folder) as path:
            _copy(store, path, store.origin or b"", progress)
            folders.sync(path)  # first, because each question costs more from the next commit until the swap
            store.commit(store.manifest(), moving=True)
    store.manifest()  # which lets go of the old file
