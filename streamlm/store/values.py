"""Keys, and the checksum that ends every value."""

import xxhash

from streamlm.errors import DamagedError

FORMAT_KEY = b"format"
MANIFEST_KEY = b"manifest"
CHECKSUM_BYTES = 8

Bytes = bytes | memoryview


def run_prefix(run: int) -> bytes:
    return b"run" + run.to_bytes(8, "big")


def piece_key(run: int, index: int) -> bytes:
    return run_prefix(run) + index.to_bytes(5, "big")


def _checksum(key: bytes, content: Bytes) -> bytes:
    # Seeded by the key, so that a sound value in the wrong place fails too.
    return xxhash.xxh3_64_digest(content, xxhash.xxh3_64_intdigest(key))


def seal(key: bytes, content: Bytes) -> bytes:
    return b"".join((content, _checksum(key, content)))


def unseal(key: bytes, value: Bytes | None) -> memoryview:
    if value is None:
        raise DamagedError(f"the value under {key!r} is missing")
    content = memoryview(value)[:-CHECKSUM_BYTES]
    if _checksum(key, content) != bytes(value[-CHECKSUM_BYTES:]):
        raise DamagedError(f"the value under {key!r} fails its checksum")
    return content
