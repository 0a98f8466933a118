"""White space, and the stand-ins for it inside a token. A stored token holds none, so ARPA can list it."""

import re

# What `trie.tokens.split` cuts at, as the inside of a character set.
SEPARATORS = r"\x00-\x20\x7f-\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
SPACE, ESCAPE = "␣", "␛"

unbroken = re.compile(f"[^{SEPARATORS}]+")
_hidden = re.compile(f"[{SEPARATORS}{SPACE}{ESCAPE}]")
_stand_in = re.compile(f"{SPACE}|{ESCAPE}([0-3f][0-9a-f]{{3}})")


def tokens_of(tokenized: bytes) -> list[str]:
    return unbroken.findall(tokenized.decode())


def hide_spaces(token: str) -> str:
    """Different tokens stay different, because the stand-ins themselves are escaped."""
    return _hidden.sub(lambda found: SPACE if found[0] == " " else f"{ESCAPE}{ord(found[0]):04x}", token)


def show_spaces(token: str) -> str:
    if SPACE not in token and ESCAPE not in token:
        return token
    return _stand_in.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", token)
