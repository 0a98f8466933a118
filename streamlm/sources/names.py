"""What the names of sources say: which files they mean, their format, and which file a rotated one came from."""

import glob
import os
import re
import stat
import urllib.parse
from collections.abc import Iterator

from streamlm.errors import InputError

STANDARD_INPUT = "-"
FORMATS = ("text", "jsonl", "csv", "tsv", "counts")
_FORMAT_OF_SUFFIX = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".counts": "counts",
}
_COMPRESSION = re.compile(r"\.(gz|bz2|xz|zst)$", re.IGNORECASE)
# A counter or a date, at the end or before the suffix: app.log.1, app.log-20260131, app-2026-01-31.log
_GENERATION = re.compile(r"(.+?)(?:\.\d+|[-_.]\d{4}[-_.]?\d\d[\dT_.:-]*Z?)(\.[A-Za-z]\w*)?")
_MODEL_FILE = "data.mdb"
_URL = re.compile(r"[A-Za-z][\w+.:-]*://")


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def as_path(name: str) -> str:
    """A file:// URL as the path that it names, quoted or not. Any other name stays as it is."""
    path = re.sub("^file://(localhost(?=/))?", "", name)
    return path if path == name or os.path.lexists(path) else urllib.parse.unquote(path)


def without_secrets(url: str) -> str:
    """The URL as it is shown and stored: less any user, password and HTTP query."""
    url = re.sub("://[^/]*@", "://", url)
    return re.sub(r"(https?://[^?]*)\?.*", r"\1", url)


def file_name(source: str) -> str:
    """What ends with the file's suffix: a path, or the first whole URL of a chain such as zip://a.csv::s3://b.zip"""
    return next(filter(is_url, without_secrets(source).split("::"))) if is_url(source) else source


def uncompressed(name: str) -> str:
    return _COMPRESSION.sub("", name)


def rotated_from(path: str) -> str | None:
    """The log of which this is a numbered or dated generation, by the look of its name."""
    folder, name = os.path.split(uncompressed(path))
    found = _GENERATION.fullmatch(name)
    return os.path.join(folder, found[1] + (found[2] or "")) if found else None


def origins(path: str) -> list[str]:
    """Every file that this one could be a copy or a new name of, nearest first."""
    start = len(path) - len(os.path.basename(path))
    shorter = [path[:end] for end in range(len(path) - 1, start, -1) if path[end] in ".-_~"]
    log = rotated_from(path)
    return [*shorter, log] if log and log not in shorter else shorter


def format_of(path: str) -> str:
    suffix = os.path.splitext(rotated_from(path) or uncompressed(path))[1]
    return _FORMAT_OF_SUFFIX.get(suffix.lower(), "text")


def is_pipe(name: str) -> bool:
    """Whether it can be read only once."""
    try:
        mode = 0 if name == STANDARD_INPUT else os.stat(name).st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def is_model(name: str) -> bool:
    return os.path.isfile(os.path.join(name, _MODEL_FILE))


def is_glob(name: str) -> bool:
    return glob.escape(name) != name and not os.path.lexists(name)


def _refuse_folder(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise InputError(f"cannot list {error.filename}: {error.strerror}; check its permissions")


def _files_under(top: str) -> Iterator[str]:
    for folder, folders, files in os.walk(top, onerror=_refuse_folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if _MODEL_FILE not in files:
            paths = (os.path.join(folder, name) for name in sorted(files) if not name.startswith("."))
            yield from filter(os.path.isfile, paths)


def expand(name: str) -> Iterator[str]:
    """The files that a name means now. A folder or a glob leaves out hidden files, models and pipes."""
    if name == STANDARD_INPUT or is_url(name):
        yield name
    elif os.path.isdir(name):
        yield from _files_under(name)
    elif is_glob(name):
        found: list[str] = []
        for path in sorted(glob.glob(name, recursive=True)):
            if os.path.isdir(path):
                found += _files_under(path)
            elif os.path.isfile(path) and not is_model(os.path.dirname(path)):
                found.append(path)
        yield from dict.fromkeys(found)
    else:
        yield name
