"""Shapes: which numbers a node stores, and how wide they are. A node's last byte, its tag, is its shape's index here.

A number of no width is implied: a count is 1, a raw figure equals the adjusted one, or the style settles it. The table
says where each number is either way, so reading a node takes no decision. Its order is part of the stored format.
"""

import enum
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamlm.arrays import Record, fields, record
from streamlm.native import array_at, constant, inline, load_byte, load_item, trailing_zeros

ID_BYTES = 4
WIDEST = 7


class _Style(enum.IntEnum):
    EMPTY = 0
    # One follower, whose counts are the totals. Its adjusted count is 1, 2 or more.
    LONE_ONE = 1
    LONE_TWO = 2
    LONE_MORE = 3
    ONES = 4  # one group, in which every adjusted count is 1
    NARROW = 5  # one group
    WIDE = 6
    NARROW_PRUNED = 7
    WIDE_PRUNED = 8


EMPTY, LONE_ONE, LONE_TWO, LONE_MORE, ONES, NARROW, WIDE, NARROW_PRUNED, WIDE_PRUNED = map(int, _Style)
_ENTRY = "raw adjusted child"
_HEADER = "homes raw_dropped adjusted_dropped raw_total adjusted_total ones twos more size"


def _each(names: str, suffix: str) -> str:
    return " ".join(f"{name}_{suffix}" for name in names.split())


# A number is the `bits` that are `at` an offset from its entry's start or its node's end, joined with its `fill`.
# `width` is the bytes stored for it.
_SHAPE = record(
    fields("i8", _each("raw adjusted raw_total adjusted_total ones twos more size", "fill")),
    fields("i1", _each(f"{_ENTRY} {_HEADER}", "at")),
    fields("u1", _each(f"{_ENTRY} {_HEADER}", "bits")),
    fields("u1", "entry_bytes slot_bytes header_bytes tag"),
    fields("u1", _each(f"{_ENTRY} {_HEADER}", "width")),
)
_SHAPE_BYTES = _SHAPE.itemsize
# The widths of the raw and the adjusted count, by the width of the totals.
_COUNT_WIDTHS = {
    1: ((0, 0), (1, 0), (0, 1), (1, 1)),
    2: ((0, 1), (1, 1), (2, 1), (0, 2), (2, 2)),
    3: ((0, 2), (2, 2), (3, 2), (0, 3), (3, 3)),
    4: ((4, 3), (4, 4)),
    WIDEST: ((WIDEST, WIDEST),),
}


class _Form(NamedTuple):
    style: int
    raw: int
    adjusted: int
    child: int
    totals: int


def _forms() -> Iterator[_Form]:
    yield _Form(EMPTY, 0, 0, 0, 0)
    for raw in 0, 1, 2, 4:
        yield _Form(LONE_ONE, raw, 0, 0, WIDEST)
        yield _Form(LONE_TWO, raw, 1, 0, WIDEST)
        yield from (_Form(LONE_MORE, raw, adjusted, 0, WIDEST) for adjusted in (1, 2, 4) if not 0 < raw < adjusted)
    for (raw, totals), child in itertools.product(((0, 1), (1, 1), (2, 2)), range(3)):
        yield _Form(ONES, raw, 0, child, totals)
    for totals, pairs in _COUNT_WIDTHS.items():
        for (raw, adjusted), child in itertools.product(pairs, (0, 1, 2, 3, 4, 5, WIDEST)):
            # Only the top order has no subtrees, and its two counts are equal.
            if (child == 0 and raw) or child > max(totals + 1, 3) or child < totals - 3:
                continue
            styles = [WIDE, WIDE_PRUNED] if raw == adjusted or totals > 3 or (raw == 0 and child == 0) else [WIDE]
            if totals <= 3 and child <= 3:
                styles += [NARROW, NARROW_PRUNED] if totals <= 2 else [NARROW]
            yield from (_Form(style, raw, adjusted, child, totals) for style in styles)


def _widths(form: _Form) -> dict[str, int]:
    style, totals = form.style, form.totals
    widths = dict.fromkeys(_HEADER.split(), 0) | {"raw": form.raw, "adjusted": form.adjusted, "child": form.child}
    if style >= ONES:
        widths.update(size=1, raw_total=totals if form.raw else 0)
    if style >= NARROW:
        widths.update(dict.fromkeys(("ones", "twos", "more"), min(totals, ID_BYTES)), adjusted_total=totals)
    if style in (WIDE, WIDE_PRUNED):
        widths.update(size=totals, homes=min(totals, ID_BYTES))
    if style >= NARROW_PRUNED:
        widths.update(raw_dropped=widths["raw_total"], adjusted_dropped=totals)
    return widths


def _shape(form: _Form) -> dict[str, int]:
    widths = _widths(form)
    entry_bytes, header_bytes = form.raw + form.adjusted + form.child, 1 + sum(map(widths.__getitem__, _HEADER.split()))
    numbers = {}  # at, bits and fill
    for names, at in (_ENTRY, 0), (_HEADER, -header_bytes):
        for name in names.split():
            numbers[name] = at, 8 * widths[name], int(name == "adjusted" and not form.adjusted)
            at += widths[name]
    if not form.raw:
        numbers["raw"] = numbers["adjusted"]
    if LONE_ONE <= form.style <= LONE_MORE:
        numbers["size"] = numbers[("ones", "twos", "more")[form.style - LONE_ONE]] = -1, 0, 1
        for count in "raw", "adjusted":
            at, bits, fill = numbers[count]
            numbers[f"{count}_total"] = at - entry_bytes - header_bytes, bits, fill
    elif form.style == ONES:
        numbers["ones"] = numbers["adjusted_total"] = numbers["size"]
    if not form.raw:
        numbers["raw_total"], numbers["raw_dropped"] = numbers["adjusted_total"], numbers["adjusted_dropped"]
    shape = {"entry_bytes": entry_bytes, "slot_bytes": ID_BYTES + entry_bytes, "header_bytes": header_bytes}
    for name, (at, bits, fill) in numbers.items():
        shape |= {f"{name}_at": at, f"{name}_bits": bits, f"{name}_fill": fill, f"{name}_width": widths[name]}
    return shape


@functools.cache
def _by_size() -> list[_Form]:
    forms = sorted(_forms(), key=lambda form: (_shape(form)["header_bytes"] + 3 * _shape(form)["entry_bytes"], form))
    assert len(forms) <= 256
    return forms


@functools.cache
def _shape_table() -> bytes:
    shapes = enumerate(map(_shape, _by_size()))
    return np.array(
        [tuple(shape.get(name, tag) for name in _SHAPE.names or ()) for tag, shape in shapes], _SHAPE
    ).tobytes()


@functools.cache
def _set_table() -> bytes:
    """Sets of shapes, of 256 bits each: those wide enough for each width of four numbers, then those of some styles."""
    style, *widths = np.array(_by_size()).T
    sets = [each >= least for each in widths for least in range(8)]
    sets += [styles >> style & 1 for styles in range(1 << len(_Style))]
    return b"".join(np.packbits(each, bitorder="little").tobytes().ljust(32, b"\0") for each in sets)


_shapes = constant("shapes", _shape_table)
_shape_sets = constant("sets", _set_table)


@inline
def shape_of(end_address: int) -> int:
    """The address of the shape of the node that ends at an address."""
    return _shapes() + load_byte(end_address - 1) * _SHAPE_BYTES


@inline
def shape_at(address: int) -> Record:
    return array_at(address, (1,), _SHAPE)[0]


@inline
def is_lone(address: int) -> int:
    """1 if the shape is of a node whose one follower has all its totals, and else 0."""
    return shape_at(address).size_fill  # type: ignore[no-any-return]


@inline
def smallest_shape(styles: int, raw: int, adjusted: int, child: int, totals: int) -> int:
    """The address of the first shape with one of the styles, which are given as bits, and at least these widths."""
    sets, first = _shape_sets(), 0
    while True:
        fits = load_item(sets, 4 * raw) & load_item(sets, 4 * (8 + adjusted)) & load_item(sets, 4 * (16 + child))
        fits &= load_item(sets, 4 * (24 + totals)) & load_item(sets, 4 * (32 + styles))
        if fits:
            return _shapes() + (first + trailing_zeros(fits)) * _SHAPE_BYTES
        sets, first = sets + 8, first + 64
