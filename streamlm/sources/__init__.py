"""Read files and pipes as blocks of records, and keep track of how far each file has been learnt."""

from streamlm.sources.reader import Reader, ReadingOptions, Source
from streamlm.sources.records import Block

__all__ = ["Block", "Reader", "ReadingOptions", "Source"]
