"""The stated limits. docs/limits.md explains them."""

MAX_ORDER = 16
MAX_LINE_BYTES = 32 << 20
# JSON parsers recurse, so the true limit is Python's stack, which has room for about twice this.
MAX_NESTING = 500
MAX_TITLE_LINES = 100
MAX_READERS = 4096
# Positions in a batch's text and in its table of n-grams are 32-bit.
MAX_BATCH_BYTES = 1 << 30
MAX_BATCH_NGRAMS = (1 << 31) - 2
# Half of the id space, so that the probe for a free id stays short.
MAX_WORDS = 1 << 31
# Past these, a trace ends early. Their bytes are those of the events' text, and 48 more for each event.
MAX_OPEN_TRACES = 200_000
MAX_OPEN_TRACE_BYTES = 512 << 20
MAX_TRACE_BYTES = 32 << 20
