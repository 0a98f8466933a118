"""How far each file has been learnt. A file is known by its content; its inode and its name only help to find it."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec
import xxhash
from msgspec.structs import replace

from streamlm.sources.fingerprints import Fingerprint
from streamlm.sources.opening import Inode
from streamlm.sources.records import Place
from streamlm.store.values import LOOKUP_PREFIX, POSITION_PREFIX

LookUp = Callable[[bytes], bytes | None]

_EDGE_BYTES = 4096
_ID_BYTES = 8
# A look-up lists only its newest positions, so that many files with one beginning do not take quadratic time.
_LISTED_BYTES = 16 * _ID_BYTES
_TIDY_FROM = 1024


class Edges(NamedTuple):
    """The first and last bytes read from a file: a quick test of whether it still holds what was read."""

    first: bytes = b""
    last: bytes = b""

    def after(self, data: bytes) -> Edges:
        first = self.first + data[: _EDGE_BYTES - len(self.first)]
        return Edges(first, (self.last + data[-_EDGE_BYTES:])[-_EDGE_BYTES:])


class Position(msgspec.Struct, frozen=True, omit_defaults=True):
    id: bytes
    name: bytes  # the file's real path when it was last seen
    source: bytes  # the path by which it was found
    inode: Inode
    since: float  # when it was first seen; all times are Unix times
    watched: float  # when any file was first seen under its name
    field: str | None = None
    offset: int = 0  # in the decompressed bytes
    digest: int = 0
    marks: tuple[int, ...] = ()
    place: Place = Place()
    modified: float = 0.0
    stamp: int = 0  # of a file that was read to its end, to see without reading it that it has not changed
    unread: bool = False  # it held more
    rotated: bool = False  # it has lost its first name, so it will soon stop growing
    gone: bool = False  # and nothing more is to be said about it

    @property
    def path(self) -> str:
        return os.fsdecode(self.name)

    def read_to(self, read: Fingerprint, place: Place) -> Position:
        field = place.layout.field if place.layout else self.field
        return replace(self, offset=read.size, digest=read.digest, marks=read.marks, place=place, field=field, stamp=0)


class Move(NamedTuple):
    before: Position | None
    after: Position


def fold_into(moves: dict[bytes, Move], move: Move) -> None:
    """Keep one move for each file, from its first position to its last."""
    moves[move.after.id] = Move(moves.get(move.after.id, move).before, move.after)


class OvertakenError(Exception):
    """Another writer has learnt from the same file meanwhile."""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Position).decode


def _lookup_key(kind: bytes, value: object) -> bytes:
    return LOOKUP_PREFIX + kind + xxhash.xxh3_128_digest(_encode(value))


def _lookup_keys(position: Position | None) -> Iterator[bytes]:
    if position:
        yield _lookup_key(b"i", position.inode)
        yield from (_lookup_key(b"p", name) for name in {position.name, position.source})
        yield from (_lookup_key(b"m", mark) for mark in position.marks)


def _load(look_up: LookUp, position_id: bytes) -> Position | None:
    value = look_up(POSITION_PREFIX + position_id)
    return None if value is None else _decode(value)


def _write(move: Move, values: dict[bytes, bytes], look_up: LookUp) -> None:
    before, after = move
    values[POSITION_PREFIX + after.id] = _encode(after)
    for key in set(_lookup_keys(after)).difference(_lookup_keys(before)):
        values[key] = (after.id + (values.get(key) or look_up(key) or b""))[:_LISTED_BYTES]


def values_for(moves: Iterable[Move], look_up: LookUp) -> dict[bytes, bytes]:
    """What a commit stores for these moves, one for each file. The caller holds the turn."""
    values: dict[bytes, bytes] = {}
    for move in moves:
        if _load(look_up, move.after.id) != move.before:
            raise OvertakenError
        _write(move, values, look_up)
    return values


class Ledger:
    """The stored positions, under those that this reader has reached and that may not be committed yet."""

    def __init__(self, look_up: LookUp) -> None:
        self._stored = look_up
        self._ahead: dict[bytes, bytes] = {}
        self._tidy_at = _TIDY_FROM

    def _look_up(self, key: bytes) -> bytes | None:
        return self._ahead.get(key) or self._stored(key)

    def note(self, move: Move) -> Move:
        _write(move, self._ahead, self._stored)
        if len(self._ahead) > self._tidy_at:
            self._ahead = {key: value for key, value in self._ahead.items() if self._stored(key) != value}
            self._tidy_at = max(_TIDY_FROM, 4 * len(self._ahead))
        return move

    def _ids(self, kind: bytes, value: object) -> list[bytes]:
        ids = self._look_up(_lookup_key(kind, value)) or b""
        return [ids[start : start + _ID_BYTES] for start in range(0, len(ids), _ID_BYTES)]

    def with_inode(self, inode: Inode) -> list[bytes]:
        return self._ids(b"i", inode)

    def with_path(self, path: str) -> list[bytes]:
        return self._ids(b"p", os.fsencode(path))

    def with_mark(self, mark: int) -> list[bytes]:
        return self._ids(b"m", mark)

    def positions(self, ids: Iterable[bytes]) -> list[Position]:
        return [position for each in dict.fromkeys(ids) if (position := _load(self._look_up, each))]


def new_id(inode: Inode, earlier: list[bytes]) -> bytes:
    """The same in every process, so that two which start on one file at once find each other out."""
    return xxhash.xxh3_64_digest(_encode((inode, earlier)))
