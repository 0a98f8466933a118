"""The `chars` tokenizer: a character is an extended grapheme cluster (UAX #29)."""

import functools
import re

import regex

from streamlm.text.spaces import SEPARATORS, hide_spaces

_separator = re.compile(f"[{SEPARATORS}]")
# The space that sets off <s> or </s> is not part of the line. Flags are matched apart, because
# \X takes quadratic time over a run of them.
_token = regex.compile(r"(?|(<s>) ?| ?(</s>)|(<unk>|<UNK>|\p{RI}{1,2}\p{GCB=Extend}*|\X\p{M}*))")
_stored = functools.lru_cache(4096)(hide_spaces)


def rewrite(line: str) -> str:
    return " ".join(map(_stored, _token.findall(_separator.sub(" ", line))))
