"""Constants that kernels share with code that must not load the compiler. docs/format.md has the stored format."""

from streamlm.arrays import fields, record


def packed(text: str) -> int:
    """Up to seven bytes, as `load_part` reads them."""
    return int.from_bytes(text.encode(), "little")


# A run is one stream of bytes, stored in pieces. A piece repeats the first bytes of the next, so that a short read
# never has to cross from one to the other.
PIECE_BITS = 18
PIECE_BYTES = 1 << PIECE_BITS
OVERLAP_BYTES = 256
# A run as kernels take it. `pieces` is the address of a table that has each piece's address less its offset.
RUN = record(fields("i8", "pieces size"))

# The markers have the first ids. Every other word's id comes from its hash.
MARKERS = ("<s>", "</s>", "<unk>")
BOS, EOS, UNK = range(3)
FIRST_WORD = len(MARKERS)
# Their text as kernels load it, and that of the unknown word's other spelling.
BOS_TEXT, EOS_TEXT, UNK_TEXT, UPPER_UNK_TEXT = map(packed, (*MARKERS, "<UNK>"))
# How to treat the ends of a line, as bits.
ADD_BOS, ADD_EOS, SKIP_BLANK, EXACT = 1, 2, 4, 8
BOTH_ENDS = ADD_BOS | ADD_EOS
LINE_FEED = 10
# An odd number that spreads bits when it multiplies. Stored ids depend on it.
MIX = 0x2545F4914F6CDD1D

# Counts of counts are kept up to this count, whose slot also takes every larger one.
TALLY_TOP = 9
RAW_TALLY, ADJUSTED_TALLY = 0, 1
