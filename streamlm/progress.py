"""How long work reports on itself."""

from collections.abc import Callable

# Called with the name of the stage, the bytes done, and their total if it is known. It may come from any thread.
Progress = Callable[[str, int, int | None], None]
