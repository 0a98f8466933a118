"""A cluster on this machine, for as long as one command runs. Run as a program, this module is one of its workers.

Dask's own `LocalCluster` serves HTTP whatever it is told, and its workers run the caller's script over again.
"""

import asyncio
import contextlib
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Any

from distributed import Scheduler, SpecCluster, Worker

from streamlm.threads import cores

_LOOPBACK = "127.0.0.1"


class _WithoutHttp:
    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


class _Scheduler(_WithoutHttp, Scheduler):
    pass


class _Worker(_WithoutHttp, Worker):
    pass


@contextlib.contextmanager
def started() -> Iterator[tuple[str, list[subprocess.Popen[bytes]]]]:
    """The scheduler's address, and a worker process for each core."""
    with contextlib.ExitStack() as stack:
        options = {"host": _LOOPBACK, "port": 0, "dashboard": False}
        address = stack.enter_context(SpecCluster(scheduler={"cls": _Scheduler, "options": options})).scheduler_address
        command = [sys.executable, "-P", "-m", __name__, address]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        workers = []
        for _ in range(cores()):
            # In a session of its own, so that Ctrl-C stops only the client, which first finishes its commit.
            worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=environment, start_new_session=True
            )
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        yield address, workers


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


async def _work(address: str) -> None:
    # No memory limit: Dask would count the pages of a mapped model against it.
    async with _Worker(address, host=_LOOPBACK, nthreads=1, memory_limit=0) as worker:
        await worker.finished()


if __name__ == "__main__":
    logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    asyncio.run(_work(sys.argv[1]))
