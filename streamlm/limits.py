"""The stated limits. docs/limits.md explains them."""

MAX_ORDER = 16
MAX_LINE_BYTES = 32 << 20
# Positions in a batch's text and in its table of n-grams are 32-bit.
MAX_BATCH_BYTES = 1 << 30
MAX_BATCH_NGRAMS = (1 << 31) - 2
# Half of the id space, so that the probe for a free id stays short.
MAX_WORDS = 1 << 31
