"""Start a server: check its options, take its port, and run one worker or several."""

import contextlib
import functools
import logging
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator

lazy import uvicorn
lazy from uvicorn.config import STARTUP_FAILURE
lazy from uvicorn.server import HANDLED_SIGNALS
lazy from uvicorn.supervisors.multiprocess import SIGNALS, Multiprocess

from streamlm import extras
from streamlm.errors import UsageError
from streamlm.model import Model
from streamlm.server.access import TOKEN_VARIABLE, Access
from streamlm.sources import Source
lazy from streamlm.server import door, worker

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8000
_METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_GRACE_SECONDS = 10
_HUNG_SECONDS = 60
_log = logging.getLogger("streamlm")


@contextlib.contextmanager
def _reporting(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is not a host name"
        raise UsageError(f"cannot listen on {host} port {port}: {cause}; choose another --host or --port") from None


def _run_here(config: uvicorn.Config, listener: socket.socket, stop: threading.Event) -> None:
    class Server(uvicorn.Server):
        async def on_tick(self, counter: int) -> bool:
            return stop.is_set() or await super().on_tick(counter)

    Server(config).run([listener])


@contextlib.contextmanager
def _keeping_handlers(signals: Iterable[int]) -> Iterator[None]:
    with contextlib.ExitStack() as restoring:
        for number in signals:
            restoring.callback(signal.signal, number, signal.getsignal(number))
        yield


def _supervise(config: uvicorn.Config, listener: socket.socket, stop: threading.Event) -> None:
    with _keeping_handlers(HANDLED_SIGNALS):
        # It would take over SIGHUP and job control too, so that a closed terminal would not end the server.
        with _keeping_handlers(SIGNALS.keys() - HANDLED_SIGNALS):
            supervisor = Multiprocess(config, [listener])
        supervisor.should_exit = stop
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise UsageError("a worker could not start; see its message above")


@contextlib.contextmanager
def _shared_metrics() -> Iterator[str]:
    """A folder for the workers' request times. The Prometheus client learns of it only from their environment."""
    before = os.environ.get(_METRICS_VARIABLE)
    with tempfile.TemporaryDirectory(prefix="streamlm-metrics-") as folder:
        os.environ[_METRICS_VARIABLE] = folder
        try:
            yield folder
        finally:
            del os.environ[_METRICS_VARIABLE]
            if before is not None:
                os.environ[_METRICS_VARIABLE] = before


def _check(port: int, workers: int) -> None:
    extras.require("server", "serving")
    if not 0 <= port < 1 << 16:
        raise UsageError(f"there is no port {port}; use 1 to 65535, or 0 for any that is free")
    if workers < 1:
        raise UsageError(f"workers cannot be {workers}; use 1 or more")
    if workers > 1 and threading.current_thread() is not threading.main_thread():
        raise UsageError("only the main thread can run several workers; call from there, or use one worker")


def serve(
    path: Source,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    workers: int = 1,
    write: bool = False,
    token: str | None = None,
    private: bool = False,
    allow_hosts: Iterable[str] = (),
    stop: threading.Event | None = None,
    ready: Callable[[str], object] | None = None,
) -> None:
    """Answer HTTP requests about a model, until a signal comes or `stop` is set.

    `write` switches /v1/add on, and needs a `token`, which by default is $STREAMLM_TOKEN. Reads need it too beyond
    loopback, with `private`, and with `allow_hosts`, the names of a proxy. `ready` is called with the server's URL.
    """
    _check(port, workers)
    with _reporting(host, port):
        # IPv4 first, since not every client tries both of localhost's addresses.
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    token = os.environ.get(TOKEN_VARIABLE) or None if token is None else token
    access = Access(host, str(address[0]), token=token, write=write, private=private, allow_hosts=allow_hosts)
    with Model(path) as model:
        folder, tokenizer = model.path, model.stats().tokenizer
    with contextlib.ExitStack() as stack:
        with _reporting(host, port):
            listener = stack.enter_context(socket.socket(family, kind, protocol))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)

        worker.warm_kernels(tokenizer)  # once, so that workers only load them
        if workers > 1:
            metrics_folder = stack.enter_context(_shared_metrics())
            application = functools.partial(worker.supervised_application, folder, access, metrics_folder)
        else:
            application = functools.partial(worker.application, folder, access)
        config = uvicorn.Config(
            application,
            factory=True,
            workers=workers,
            http=door.BoundedProtocol,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            timeout_worker_healthcheck=_HUNG_SECONDS,
        )
        with _reporting(host, port):
            listener.listen(config.backlog)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        _log.info("serving %s at %s (%s)", path, url, access.describe())
        if ready:
            ready(url)
        (_supervise if workers > 1 else _run_here)(config, listener, stop or threading.Event())
