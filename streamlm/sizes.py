"""Numbers of bytes, as people write them."""

import re
from numbers import Integral

from streamlm.errors import UsageError

Size = int | str
_SIZE = re.compile(r"(\d{1,20}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE | re.ASCII)


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):  # noqa: B007
        if size < 999.5:
            break
        size /= 1000
    return f"{size:.3g} {unit}"


def as_bytes(name: str, size: Size, least: int) -> int:
    """k, M, G and T are powers of 1000, and Ki, Mi, Gi and Ti of 1024."""
    if isinstance(size, Integral | float | str) and (found := _SIZE.fullmatch(str(size).strip())):
        number, prefix, binary = found.groups("")
        count: int = round(float(number) * (1024 if binary else 1000) ** "bkmgt".index(prefix.lower() or "b"))
        if count >= least:
            return count
    raise UsageError(f"{name} cannot be {size!r:.60}; give {size_text(least)} or more, as in 500M, 2G or 1.5GiB")
