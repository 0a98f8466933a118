"""Scripts that are written without spaces, as the insides of `regex` character sets."""

UNSPACED_SET = r"[[\p{Han}\p{Hiragana}\p{Line_Break=Complex_Context}]&&[\p{L}\p{Nl}]]"
KATAKANA_SET = r"\p{Word_Break=Katakana}"
