"""Where the command starts: what has to be set before the slow imports."""

import gc
import signal

lazy from streamlm import cli

# Imports and compiling make many objects that last, and the default has the collector go over them again and again.
_OBJECTS_PER_COLLECTION = 20_000


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # Ctrl-C waits until `cli.main` can answer it
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    cli.main()


if __name__ == "__main__":
    main()
