"""Work on other threads. Kernels release the GIL, so threads are enough to keep other cores busy."""

import contextlib
import functools
import itertools
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

# Past this, the part that needs the GIL is what limits the speed.
_MOST_THREADS = 8


def cores() -> int:
    return min(os.process_cpu_count() or 1, _MOST_THREADS)


def close(items: Iterable[object]) -> None:
    """End a generator now, or else a traceback that refers to it keeps its threads and files."""
    if isinstance(items, Generator):
        items.close()


def ahead[Item](items: Iterable[Item], idle: Callable[[], bool] | None = None) -> Generator[Item]:
    """Make each item on another thread while the caller uses the one before.

    While none is ready, `idle` is called for as long as it returns that it had something to do.
    A generator of `items` is closed once no more are wanted.
    """
    made: queue.SimpleQueue[tuple[Item] | BaseException | None] = queue.SimpleQueue()
    wanted: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def make() -> None:
        try:
            for item in items:
                made.put((item,))
                del item
                if not wanted.get():
                    return
            made.put(None)
        except BaseException as error:
            made.put(error)
        finally:
            close(items)

    # A daemon, because it may be waiting on a pipe that never closes.
    threading.Thread(target=make, daemon=True).start()
    try:
        while True:
            while idle and made.empty() and idle():
                pass
            if (outcome := made.get()) is None:
                return
            if isinstance(outcome, BaseException):
                raise outcome
            wanted.put(True)
            yield outcome[0]
    finally:
        wanted.put(False)


def _start[Result](pool: ThreadPoolExecutor, job: Callable[[], Result]) -> Callable[[], Result]:
    """Returns what waits for the result."""
    try:
        return pool.submit(job).result
    except RuntimeError as error:
        # Pools refuse work once the main thread has ended, but other threads and `atexit` handlers go on.
        if "shutdown" not in str(error):
            raise
        return job


def in_parallel[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
    """`map` on all cores, in order, reading only a few items ahead. A single item starts no thread."""
    rest, workers = iter(items), cores()
    first = list(itertools.islice(rest, 2))
    if len(first) < 2 or workers == 1:
        yield from map(function, itertools.chain(first, rest))
        return
    pending: deque[Callable[[], Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in itertools.chain(first, rest):
            pending.append(_start(pool, functools.partial(function, item)))
            if len(pending) > 2 * workers:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()


def all_at_once[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The same for items that never keep it waiting. The caller works too, and no thread is woken for each item."""
    rest = iter(items)
    first = list(itertools.islice(rest, cores()))
    if len(first) < 2:
        return list(map(function, itertools.chain(first, rest)))
    waiting, results = enumerate(itertools.chain(first, rest)), dict[int, Result]()
    taking, over = threading.Lock(), threading.Event()

    def work() -> None:
        try:
            while not over.is_set():
                with taking:
                    taken = next(waiting, None)
                if taken is None:
                    return
                results[taken[0]] = function(taken[1])
        finally:
            over.set()  # so an error stops the others too

    with ThreadPoolExecutor(len(first) - 1) as pool:
        try:
            helpers = [_start(pool, work) for _ in first[1:]]
            work()
        finally:
            over.set()
        for helper in helpers:
            helper()
    return [results[number] for number in range(len(results))]


@contextlib.contextmanager
def repeating(job: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call a job every so often, on another thread."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            job()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        over.set()
