"""Write a file that appears whole or not at all."""

import contextlib
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

lazy from xopen import xopen

from streamlm.errors import StoreError


@contextlib.contextmanager
def writing(name: str | os.PathLike[str]) -> Iterator[Callable[[bytes], object]]:
    """Gives the function to write with. `-` is standard output, and the name's ending chooses a compression."""
    if os.fspath(name) == "-":
        yield sys.stdout.buffer.write
        return
    target = Path(name)
    # A pipe or a device is written in place, and a link is followed.
    in_place = target.exists() and not target.is_file()
    final = target.resolve()
    unfinished = final.with_name(f".unfinished-{uuid.uuid4().hex}{target.suffix.lower()}")
    try:
        with open(target if in_place else unfinished, "wb") as raw, xopen(raw, "wb", threads=0) as file:
            yield file.write
        if not in_place:
            unfinished.replace(final)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StoreError(f"cannot write {name}: {error.strerror}; check the path, permissions and free space") from None
    finally:
        with contextlib.suppress(OSError):
            unfinished.unlink()
