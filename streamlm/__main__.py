"""Where the command starts: what has to be set before the slow imports."""

import gc
import os
import signal

lazy from streamlm import cli

# Imports and compiling make many objects that last, and the default has the collector go over them again and again.
# The first collection waits for as many as the imports make, so a short command has none.
_OBJECTS_AT_FIRST, _OBJECTS_PER_COLLECTION = 150_000, 20_000


def _collect_sooner(*_: object) -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.callbacks.remove(_collect_sooner)


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # Ctrl-C waits until `cli.main` can answer it
    gc.set_threshold(_OBJECTS_AT_FIRST)
    gc.callbacks.append(_collect_sooner)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or else NumPy starts a thread for each core, which spins
    cli.main()


if __name__ == "__main__":
    main()
