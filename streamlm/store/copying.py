"""Write a model's newest commit into a file with no free space: a backup, or the model's own next file.

LMDB's own compacting copy will not do: it keeps the unused ends of pages, which can hold deleted text.
"""

from pathlib import Path

from msgspec.structs import replace

from streamlm.arrays import keep_freed_memory
from streamlm.progress import Progress
from streamlm.store import folder as folders
from streamlm.store import swapping
from streamlm.store.manifest import Manifest
from streamlm.store.store import Store
from streamlm.store.values import RUN_PREFIX, run_prefix

# About 32 MiB of pieces. Large writes leave the page cache in large pages, which are faster to score from.
_VALUES_PER_COMMIT = 128


def _copy(store: Store, path: Path, origin: bytes, progress: Progress | None, keep_drafts: bool = False) -> None:
    keep_freed_memory()
    pin = store.pin()
    try:
        manifest: Manifest = store.read_pinned(pin, lambda view: view.manifest)
        manifest = replace(manifest, drafts=manifest.drafts if keep_drafts else (), retired=())
        live = (*(run_prefix(run.id) for run in manifest.runs), *(run_prefix(draft.id) for draft in manifest.drafts))
        keys = [key for key in store.pinned_keys(pin) if key.startswith(live) or not key.startswith(RUN_PREFIX)]
        for start in range(0, len(keys), _VALUES_PER_COMMIT):
            store.copy_pinned(pin, keys[start : start + _VALUES_PER_COMMIT], path)
            if progress:
                progress("copying", min(path.stat().st_size, manifest.live_bytes), manifest.live_bytes)
        # As a job of the store's, since a child that was forked while the file is open could never open it.
        store.read_pinned(pin, lambda _: folders.write_manifest(path, manifest, origin))
    finally:
        store.unpin(pin)


def back_up(store: Store, target: Path) -> None:
    with folders.building(target) as scratch, folders.reporting("copy to", target):
        _copy(store, scratch / folders.DATA_FILE, folders.new_origin(), None)


def shrink(store: Store, progress: Progress | None = None, *, keep_drafts: bool = False) -> None:
    """Give the file's free space back, and with it all that was ever deleted. Other writers wait meanwhile.

    Without `keep_drafts`, the merges that are under way are left out, and their writers give them up.
    """
    with store.turn():
        if store.is_tight() and (keep_drafts or not store.manifest().drafts):
            return
        with swapping.replacing(store.folder) as path:
            _copy(store, path, store.origin or b"", progress, keep_drafts)
            folders.sync(path)  # first, because each question costs more from the next commit until the swap
            store.commit(store.manifest(), moving=True)
    store.manifest()  # which lets go of the old file
