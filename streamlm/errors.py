"""Every failure that a caller can meet. A message is one line: the cause, then the remedy."""


class Error(Exception):
    """The base of all of streamlm's errors."""


class UsageError(Error, ValueError):
    """An option or argument is not valid, or conflicts with the model."""


class InputError(Error):
    """Text cannot be read."""


class EmptyModelError(Error):
    """The model has learnt nothing, so it has no probabilities."""


class ClusterError(Error):
    """A Dask cluster cannot be reached, or cannot do the work."""


class StoreError(Error):
    """The model cannot be opened, read or written."""


class DamagedError(StoreError):
    """The stored bytes are not those that were written."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)

    def __str__(self) -> str:
        return f"the model is damaged: {self.args[0]}; restore it from a backup, or learn its text into a new folder"


def cause_of(error: Error) -> str:
    """Its message without the remedy."""
    return str(error).rpartition("; ")[0]
