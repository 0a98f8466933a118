"""Put tokens back together as people write them."""

import itertools
from collections.abc import Sequence

import regex

from streamlm.text.scripts import KATAKANA_SET, UNSPACED_SET

_UNSPACED = rf"[{UNSPACED_SET}{KATAKANA_SET}\u3001-\u303f\uff01-\uff0f\uff1a-\uff1f]"
_takes_no_space_before = regex.compile(r"[\p{Pe}\p{Pf}\p{Terminal_Punctuation}%…=/]").match
_takes_no_space_after = regex.compile(r"(?r)[\p{Ps}\p{Pi}¿¡$=/]").match
_is_unspaced = regex.compile(_UNSPACED, regex.VERSION1).match
_is_symbols = regex.compile(r"[^\w<]+").fullmatch


def join(tokens: Sequence[str]) -> str:
    parts, in_quotes = list(tokens[:1]), False
    for left, right in itertools.pairwise(tokens):
        in_quotes ^= left == '"'
        touching = (
            (in_quotes and '"' in (left, right))
            or (_is_symbols(left) and _takes_no_space_after(left))
            or (_is_symbols(right) and _takes_no_space_before(right))
            or (_is_unspaced(left) and _is_unspaced(right))
        )
        parts.append(right if touching else f" {right}")
    return "".join(parts)
