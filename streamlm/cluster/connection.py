"""A client's connection to a cluster, whose every failure is one line, and in which no wait is endless."""

import asyncio
import concurrent.futures
import contextlib
import functools
import logging
import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import xxhash
from distributed import Client, Future, KilledWorker

from streamlm.cluster import LOCAL, Scheduler, leases, local
from streamlm.errors import ClusterError, Error, UsageError
from streamlm.threads import repeating

POLL_SECONDS = 0.01
_CONNECT_SECONDS = 4
_ANSWER_SECONDS = 60
_LOOK_SECONDS = 0.5
_SILENT_SECONDS = 10.0
_WORKERLESS_SECONDS = 120.0
_SAME_RELEASE = "install the client's release of streamlm, with its cluster extra, on every worker"
_log = logging.getLogger("streamlm")


@functools.cache
def _release() -> int:
    """Code that differs at all might count differently."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return xxhash.xxh3_64_intdigest(b"".join(file.read_bytes() for file in files))


def _on_worker(release: int, job: Callable[[], Any]) -> Any:
    if release != _release():
        raise ClusterError(f"a worker has another release of streamlm; {_SAME_RELEASE}")
    return job()


def _wrapped(job: Callable[[], Any]) -> Callable[[], Any]:
    """A call that any Python can unpickle. A worker dies of a task that it cannot, as for lack of streamlm."""
    sealed = pickle.dumps(functools.partial(_on_worker, _release(), job))
    return lambda: pickle.loads(sealed)()


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except KilledWorker:
        raise ClusterError("one part of the input has killed several workers; give them more memory") from None
    except Exception as error:  # Dask passes on whatever the scheduler or a worker raised
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        remedy = _SAME_RELEASE if isinstance(error, ImportError) else "see its logs, and run again"
        raise ClusterError(f"the cluster failed ({cause}); {remedy}") from error


class Cluster:
    def __init__(self, client: Client, processes: Sequence[Any], stop: threading.Event) -> None:
        """`processes` are the workers that were started for this client."""
        self._client: Any = client
        self._processes, self.stop = processes, stop
        self.lease = uuid.uuid4().hex
        self._workers: dict[str, int] = {}
        self._looked, self._workers_seen, self._said = -_LOOK_SECONDS, time.monotonic(), False

    def workers(self) -> dict[str, int]:
        """Each one's address and threads, as of a moment ago. It fails if there is no hope of any."""
        if (now := time.monotonic()) < self._looked + _LOOK_SECONDS:
            return self._workers
        try:
            self._workers = dict(self._client.nthreads(callback_timeout=_ANSWER_SECONDS))
        except Exception as error:  # which one depends on how far Dask has got with reconnecting
            raise ClusterError("the scheduler has gone; start it again, and run the same command") from error
        if self._workers:
            self._workers_seen = self._looked = now
        elif self._processes and all(process.poll() is not None for process in self._processes):
            raise ClusterError("the local workers have all died, perhaps for lack of memory; free some and run again")
        elif now > self._workers_seen + _WORKERLESS_SECONDS:
            raise ClusterError("the scheduler has no workers; start some with `dask worker ADDRESS`, and run again")
        elif now > self._workers_seen + _SILENT_SECONDS and not self._said:
            self._said = True
            _log.warning("waiting for the scheduler to have a worker")
        return self._workers

    def threads(self) -> int:
        return max(1, len(self._processes), sum(self.workers().values()))

    def submit(self, job: Callable[[], Any], worker: str | None, *, urgent: bool) -> Future[Any]:
        with _reporting():
            future: Future[Any] = self._client.submit(
                _wrapped(job),
                key=f"streamlm-{uuid.uuid4().hex}",
                workers=worker,
                priority=int(urgent),
            )
        return future

    def result(self, future: Future[Any], gives_up: Callable[[], bool]) -> Any:
        """Fetch it, or return None once `gives_up`. If its worker dies meanwhile, Dask runs the task again."""
        with _reporting():
            fetch = self._client.gather(future, asynchronous=True)
            fetching = asyncio.run_coroutine_threadsafe(fetch, self._client.loop.asyncio_loop)
            try:
                while not concurrent.futures.wait([fetching], POLL_SECONDS).done:
                    if not self.workers() or gives_up():
                        return None
                return fetching.result()
            finally:
                fetching.cancel()

    def on_every_worker(self, job: Callable[[], Any]) -> dict[str, Any]:
        """The answers of those that are there, by address. It first waits for one, or for all that were started."""
        while len(self.workers()) < max(1, sum(process.poll() is None for process in self._processes)):
            time.sleep(POLL_SECONDS)
        with _reporting():
            answers: dict[str, Any] = self._client.run(
                _wrapped(job), on_error="return", callback_timeout=_ANSWER_SECONDS
            )
            for answer in answers.values():
                if isinstance(answer, Exception) and not isinstance(answer, OSError):  # else it has just died
                    raise answer
        return {worker: answer for worker, answer in answers.items() if not isinstance(answer, Exception)}

    def _tell_workers(self, about_lease: Callable[[str], None]) -> None:
        with contextlib.suppress(Exception):  # a lease that is not heard of ends by itself
            self._client.run(about_lease, self.lease, on_error="ignore", callback_timeout=_CONNECT_SECONDS)

    @contextlib.contextmanager
    def leasing(self) -> Iterator[None]:
        try:
            with repeating(lambda: self._tell_workers(leases.renew), leases.LEASE_SECONDS / 6):
                yield
        finally:
            if not self._processes:
                self._tell_workers(leases.end)


def _client_of(address: str, *, direct: bool) -> Client:
    connecting = concurrent.futures.Future[Client]()

    def connect() -> None:
        try:
            if not address:  # for which Dask would start a cluster of its own kind
                raise ValueError
            options: Any = {"timeout": _CONNECT_SECONDS, "set_as_default": False, "direct_to_workers": direct}
            connecting.set_result(Client(address, **options))
        except Exception as error:
            connecting.set_exception(error)

    try:
        with warnings.catch_warnings(action="ignore"):  # a table of every package whose version differs
            # Dask's own timeout does not cover a port that accepts and then says nothing.
            threading.Thread(target=connect, daemon=True).start()
            return connecting.result(2 * _CONNECT_SECONDS)
    except ValueError:
        raise UsageError(f"{address!r} is no scheduler's address; give one such as tcp://host:8786, or local") from None
    except Exception as error:
        raise ClusterError(
            f"cannot reach a Dask scheduler at {address}; check the address and that it runs, or use local"
        ) from error


@contextlib.contextmanager
def connected(scheduler: Scheduler, stop: threading.Event | None = None) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        processes: Sequence[Any] = ()
        if isinstance(scheduler, str):
            # Dask's own account of a failure takes pages.
            log = logging.getLogger("distributed")
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL + 1)
            if scheduler == LOCAL:
                with _reporting():
                    scheduler, processes = stack.enter_context(local.started())
            # Only local workers are sure to be in reach. Others' results come through the scheduler.
            scheduler = stack.enter_context(_client_of(scheduler, direct=bool(processes)))
        if not isinstance(scheduler, Client):
            raise UsageError(f"the scheduler cannot be {scheduler!r}; give an address, 'local' or a distributed.Client")
        cluster = Cluster(scheduler, processes, stop or threading.Event())
        stack.enter_context(cluster.leasing())
        yield cluster
