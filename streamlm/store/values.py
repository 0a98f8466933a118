"""Keys, and the checksum that ends every value."""

from collections.abc import Sequence

import xxhash

from streamlm.errors import DamagedError

FORMAT_KEY = b"format"
MANIFEST_KEY = b"manifest"
ORIGIN_KEY = b"origin"
RUN_PREFIX = b"run"
POSITION_PREFIX = b"file"
LOOKUP_PREFIX = b"find"
CHECKSUM_BYTES = 8

Bytes = bytes | memoryview
Values = Sequence[tuple[bytes, Bytes | None]]  # None deletes one


def _named_key(prefix: bytes, name: str) -> bytes:
    # A digest, because LMDB's keys are short.
    return prefix + xxhash.xxh3_128_digest(name.encode(errors="surrogatepass"))


def checkpoint_key(name: str) -> bytes:
    return _named_key(b"checkpoint", name)


def state_key(name: str) -> bytes:
    return _named_key(b"state", name)


def run_prefix(run: int) -> bytes:
    return RUN_PREFIX + run.to_bytes(8, "big")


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
