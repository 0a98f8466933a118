"""Read UTF-8 in a kernel."""

from streamlm.native import inline, load_byte


@inline
def code_point(at: int) -> tuple[int, int]:
    """The character at an address, and the address after it."""
    point = load_byte(at)
    if point < 0x80:
        return point, at + 1
    point = point << 6 | load_byte(at + 1) & 0x3F
    if point < 0xE0 << 6:
        return point & 0x7FF, at + 2
    point = point << 6 | load_byte(at + 2) & 0x3F
    if point < 0xF0 << 12:
        return point & 0xFFFF, at + 3
    return (point << 6 | load_byte(at + 3) & 0x3F) & 0x1FFFFF, at + 4
