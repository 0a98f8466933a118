"""Read text from files and standard input, as blocks of lines."""

from streamlm.sources.reader import Reader, Source

__all__ = ["Reader", "Source"]
