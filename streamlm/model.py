"""The public handles: a live model, and a snapshot of one commit."""

import contextlib
import functools
import weakref
from pathlib import Path
from typing import Any, Self, Unpack

from streamlm.errors import UsageError
from streamlm.learning import Learning, refuse_closed
from streamlm.progress import Progress
from streamlm.questions import Questions
from streamlm.settings import Options, Settings, check_agreement, given
from streamlm.sources import Source
from streamlm.store import folder as folders
from streamlm.store.store import Store
from streamlm.text.tokenizers import Tokenizer


class Snapshot(Questions):
    """Answers from one commit, whatever is learnt meanwhile. Close it soon: until then the file cannot reuse space."""

    def __init__(self, model: "Model") -> None:
        self._store, self._settings, self._tokenizer = model._store, model._settings, model._tokenizer
        pin = self._store.pin()
        self._read = functools.partial(self._store.read_pinned, pin)
        self._release = weakref.finalize(self, self._store.unpin, pin)
        self._release.atexit = False

    def _one_commit(self) -> contextlib.AbstractContextManager[Questions]:
        return contextlib.nullcontext(self)

    def close(self) -> None:
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise UsageError("a snapshot cannot leave its process; send the model, and take a snapshot there")


class Model(Learning):
    """A live model: every call sees the newest commit. It can be pickled, forked and shared by threads."""

    def __init__(self, path: Source, *, write: bool = False, create: bool = True, **options: Unpack[Options]) -> None:
        """Open the model in a folder. With `write` it is created if need be, unless `create` is false.

        `order` (5) and `tokenizer` (space) are fixed at creation. Later they may be left out, and must agree if given.
        """
        self.path = Path(path).absolute()
        fields = given(options)
        if write and create and folders.is_vacant(self.path):
            Tokenizer(Settings(**fields))
            folders.create(self.path, Settings(**fields))
        self._store = Store.acquire(self.path)
        self._release = weakref.finalize(self, self._store.release)
        self._release.atexit = False
        try:
            self._settings = self._store.manifest().settings
            check_agreement(self._settings, fields, path)
            self._tokenizer = Tokenizer(self._settings)
        except BaseException:
            self._release()
            raise
        self._read = self._store.read
        self._writable = write

    def snapshot(self) -> Snapshot:
        self._check_open()
        return Snapshot(self)

    _one_commit = snapshot

    def compact(self, *, progress: Progress | None = None) -> None:
        """Merge everything into one run, which is the smallest and fastest form. Readers and writers carry on."""
        self._writer().compact(progress)

    def backup(self, target: Source) -> None:
        """Copy the newest commit into a new folder, without the file's free space. Writers carry on."""
        self._check_open()
        self._store.copy_to(Path(target).absolute())

    def close(self) -> None:
        """Finish the merging that this handle's commits made due, and let go of the files."""
        try:
            if self._release.alive and self._own_writer:
                self._writer().finish()
        finally:
            self._read = refuse_closed
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self._own_writer = None  # leave promptly; the next writer does the merging
        self.close()

    def __reduce__(self) -> Any:
        return functools.partial(Model, write=self._writable, create=False), (self.path,)

    def __repr__(self) -> str:
        return f"<streamlm.Model {str(self.path)!r}, order {self.order}>"


open = Model
