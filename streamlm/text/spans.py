"""Find where a token came from in its line. Only a line that is shown needs this, so tokenizers keep no places."""

import bisect
import re

from streamlm.text.spaces import tokens_of, unbroken
from streamlm.text.tokenizers import Tokenizer

_LONGEST_SEARCHED, _LONGEST_SOUGHT = 1 << 16, 1000


def span_of(tokenizer: Tokenizer, line: str, tokens: list[str], index: int) -> tuple[int, int] | None:
    """The characters behind one of a line's tokens. For a placeholder, they run up to the next white space.

    Only the start of a very long line is searched, and a token beyond it gives None.
    """

    def tokens_before(end: int) -> int:
        return len(tokens_of(tokenizer.fragment(line[:end])))

    def stretch_end(place: int) -> int:
        found = unbroken.search(line, place)
        return found.end() if found else len(line)

    if index >= len(tokens):
        return len(line), len(line)
    if len(line) > _LONGEST_SEARCHED:
        line = line[:_LONGEST_SEARCHED]
        if index >= tokens_before(len(line)):
            return None
    place = bisect.bisect_right(range(len(line)), index, key=lambda place: tokens_before(stretch_end(place)))
    stretch = unbroken.search(line, place)
    start, end = stretch.span() if stretch else (place, len(line))
    for number in range(min(tokens_before(start), index), index + 1):
        sought = re.escape(tokenizer.readable(tokens[number])[:_LONGEST_SOUGHT])
        if found := re.compile(sought, re.IGNORECASE).search(line, start, min(end, start + 2 * _LONGEST_SOUGHT)):
            if number == index:
                return found.span()
            start = found.end()
    return start, end
