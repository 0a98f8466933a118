"""The neighbours of a file, among which its rotated generations are found."""

import collections
import contextlib
import os
from functools import cached_property

from streamlm.sources.names import origins
from streamlm.sources.opening import Inode, inode_of


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def _changed_at(path: str) -> int:
    return status.st_mtime_ns if (status := status_of(path)) else 0


class _Listing:
    def __init__(self, folder: str) -> None:
        self._folder, self._changed_at = folder, _changed_at(folder)
        self._entries: list[os.DirEntry[str]] = []
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            self._entries = [entry for entry in entries if entry.is_file(follow_symlinks=False)]

    def is_current(self) -> bool:
        return _changed_at(self._folder) == self._changed_at

    @cached_property
    def by_origin(self) -> dict[str, list[str]]:
        found = collections.defaultdict(list)
        for entry in self._entries:
            for origin in origins(entry.path):
                found[origin].append(entry.path)
        return found

    @cached_property
    def by_inode(self) -> dict[Inode, str]:
        return {inode_of(status): entry.path for entry in self._entries if (status := status_of(entry.path))}


class Folders:
    """Lists each folder once, so make a new one to look again."""

    def __init__(self) -> None:
        self._listings: dict[str, _Listing] = {}

    def _beside(self, path: str) -> _Listing:
        folder = os.path.dirname(path)
        if folder not in self._listings:
            self._listings[folder] = _Listing(folder)
        return self._listings[folder]

    def relatives(self, path: str) -> list[str]:
        """The files that are named after this one, oldest first."""
        return oldest_first(self._beside(path).by_origin.get(path, []))

    def is_current(self, path: str) -> bool:
        """Whether no file beside this one has come, gone or been renamed since they were listed."""
        return self._beside(path).is_current()

    def locate(self, inode: Inode, last_path: str) -> str | None:
        status = status_of(last_path)
        return last_path if status and inode_of(status) == inode else self._beside(last_path).by_inode.get(inode)


def oldest_first(paths: list[str]) -> list[str]:
    return sorted(paths, key=_changed_at)
