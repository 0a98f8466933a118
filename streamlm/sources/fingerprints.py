"""Digests of a file's beginning. They are taken page by page, so that separate processes can each do a stretch."""

import xxhash

_FIRST_MARK = 8
_PAGE_BYTES = 8192
_DIGEST_BYTES = 8


def _page_digests(pages: memoryview) -> bytes:
    digest = xxhash.xxh3_64_digest
    return b"".join([digest(pages[start : start + _PAGE_BYTES]) for start in range(0, len(pages), _PAGE_BYTES)])


class Stretch:
    """What a `Fingerprint` needs of the bytes from `start` on: the digests of whole pages, and the bytes around."""

    def __init__(self, start: int) -> None:
        self.start = self.end = start
        self.head, self.pages, self.tail = b"", bytearray(), b""

    def update(self, data: bytes) -> None:
        # The first page is kept even if it is whole, since a file's first marks lie inside it.
        lacking = _PAGE_BYTES - self.start % _PAGE_BYTES - len(self.head)
        self.head += data[:lacking]
        rest = memoryview(self.tail + data[lacking:])
        whole = len(rest) - len(rest) % _PAGE_BYTES
        self.pages += _page_digests(rest[:whole])
        self.tail, self.end = bytes(rest[whole:]), self.end + len(data)


class Fingerprint:
    """The digest of a file's first `size` bytes, with marks: the digests of its first 8, 16, 32… bytes."""

    def __init__(self) -> None:
        self._pages, self._unfinished = xxhash.xxh3_64(), b""
        self.size = 0
        self.marks: tuple[int, ...] = ()

    @property
    def digest(self) -> int:
        return xxhash.xxh3_64_intdigest(self._unfinished, self._pages.intdigest())

    @property
    def next_mark(self) -> int:
        return _FIRST_MARK << len(self.marks)

    def update(self, data: bytes) -> None:
        stretch = Stretch(self.size)
        stretch.update(data)
        self.extend(stretch)

    def extend(self, stretch: Stretch) -> None:
        """Go on with a stretch that starts at `size`."""
        self._add_within_page(stretch.head)
        pages = stretch.pages
        while pages:
            taken = pages[: (self.next_mark - self.size) // _PAGE_BYTES * _DIGEST_BYTES]
            self._pages.update(taken)
            self._grow(len(taken) // _DIGEST_BYTES * _PAGE_BYTES)
            pages = pages[len(taken) :]
        self._add_within_page(stretch.tail)

    def _add_within_page(self, data: bytes) -> None:
        while data:
            taken = data[: self.next_mark - self.size]
            self._unfinished += taken
            if len(self._unfinished) == _PAGE_BYTES:
                self._pages.update(xxhash.xxh3_64_digest(self._unfinished))
                self._unfinished = b""
            self._grow(len(taken))
            data = data[len(taken) :]

    def _grow(self, size: int) -> None:
        self.size += size
        if self.size == self.next_mark:
            self.marks += (self.digest,)

    def copy(self) -> Fingerprint:
        other = Fingerprint()
        other._pages, other._unfinished = self._pages.copy(), self._unfinished
        other.size, other.marks = self.size, self.marks
        return other
