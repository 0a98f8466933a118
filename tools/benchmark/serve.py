"""The HTTP server on loopback: its rates, and what slow requests do to the others."""

import contextlib
import itertools
import json
import re
import selectors
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import click

import streamlm
from tools.benchmark.measuring import FILE, STREAMLM, alternate, header, read_lines, row, seconds

CONNECTIONS = 4
SMALL_REQUESTS = 3000
BATCH_LINES = 1000
PROBE_SECONDS = 2.0


def request(path: str, token: str = "", **body: object) -> bytes:
    content = json.dumps(body).encode() if body else b""
    fields = f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n" if body else ""
    fields += f"Authorization: Bearer {token}\r\n" if token else ""
    return f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n{fields}\r\n".encode() + content


def receive(connection: socket.socket) -> None:
    """A bare client, since a library's own cost would hide the differences between routes."""
    head, _, content = connection.recv(1 << 16).partition(b"\r\n\r\n")
    if not head.startswith(b"HTTP/1.1 200"):
        raise click.ClickException(f"the server answered {head + content!r}")
    if missing := int(re.search(rb"content-length: (\d+)", head)[1]) - len(content):
        connection.recv(missing, socket.MSG_WAITALL)


def send_all(port: int, requests: list[bytes], connections: int) -> None:
    """Each connection sends its next request when its last is answered."""
    rest = iter(requests)
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as waiting:
        for first in itertools.islice(rest, connections):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.sendall(first)
            waiting.register(connection, selectors.EVENT_READ)
        while waiting.get_map():
            for key, _ in waiting.select():
                receive(key.fileobj)
                if following := next(rest, None):
                    key.fileobj.sendall(following)
                else:
                    waiting.unregister(key.fileobj)


@contextlib.contextmanager
def server(model: Path, workers: int, *options: object) -> Iterator[int]:
    command = [*STREAMLM, "serve", model, "--port", "0", "--workers", str(workers), *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            found = next(filter(None, (re.search(r"http://\S+:(\d+)", line) for line in process.stderr)), None)
            if not found:
                raise click.ClickException(f"the server did not start; try `streamlm serve {model}`")
            yield int(found[1])
        finally:
            process.terminate()


def compare_small(port: int, lines: list[str], connections: int, rounds: int) -> None:
    health = [request("/healthz")] * SMALL_REQUESTS
    scores = [request("/v1/score", lines=[line]) for line in itertools.islice(itertools.cycle(lines), SMALL_REQUESTS)]
    jobs = {"base": lambda: send_all(port, health, connections), "ours": lambda: send_all(port, scores, connections)}
    base, ours = (SMALL_REQUESTS / time for time in alternate(jobs, rounds).values())
    name = f"One-line requests, {connections} at a time"
    row(name, f"{ours:,.0f}/s", f"`/healthz`: {base:,.0f}/s", f"{ours / base:.2f}x")


def compare_batches(port: int, model: streamlm.Model, lines: list[str], connections: int, rounds: int) -> None:
    batches = [request("/v1/score", lines=lines[at : at + BATCH_LINES]) for at in range(0, len(lines), BATCH_LINES)]
    jobs = {"base": lambda: model.score_many(lines), "ours": lambda: send_all(port, batches, connections)}
    base, ours = (len(lines) / time for time in alternate(jobs, 3 * rounds).values())
    name = f"{BATCH_LINES:,}-line requests, {connections} at a time"
    row(name, f"{ours:,.0f} lines/s", f"`score_many`, all cores: {base:,.0f} lines/s", f"{ours / base:.2f}x")


def compare_waits(port: int, lines: list[str], name: str, slow: bytes | None) -> None:
    """The times of one-line requests, while another client sends a slow one over and over."""
    done, slow_times, waits = threading.Event(), [], []

    def repeat() -> None:
        while slow and not done.is_set():
            slow_times.append(seconds(lambda: send_all(port, [slow], 1)))

    (other := threading.Thread(target=repeat)).start()
    with socket.create_connection(("127.0.0.1", port)) as connection:
        until, probes = time.monotonic() + PROBE_SECONDS, itertools.cycle(lines)
        while time.monotonic() < until:
            connection.sendall(request("/v1/score", lines=[next(probes)]))
            waits.append(seconds(lambda: receive(connection)) * 1e3)
    done.set()
    other.join()
    figures = statistics.median(waits), statistics.quantiles(waits, n=100)[-1], max(waits)
    row(name, f"{statistics.median(slow_times) * 1e3:,.0f} ms" if slow else "", *(f"{each:.2f} ms" for each in figures))


@click.command()
@click.argument("model", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("test", type=FILE)
@click.option("--workers", default=1)
@click.option("--rounds", default=5)
def serve(model: Path, test: Path, workers: int, rounds: int) -> None:
    """Request rates beside /healthz and `score_many`, and waits beside slow requests."""
    lines = read_lines(test)
    with server(model, workers) as port, streamlm.open(model) as opened:
        header("Measure", "Server", "Beside", "Ratio")
        for connections in (1, CONNECTIONS):
            compare_small(port, lines, connections, rounds)
        for connections in (1, CONNECTIONS):
            compare_batches(port, opened, lines, connections, rounds)
        print()
        header("One-line requests beside", "which takes", "Median", "99th percentile", "Longest")
        for name, slow in {
            "Nothing": None,
            "Katz on 30,000 lines": request("/v1/score", lines=lines[:30_000], smoothing="katz"),
            "`explain` on 1,000 lines": request("/v1/score", lines=[line[:250] for line in lines[:1000]], explain=True),
            "`generate`, 10 lines": request("/v1/generate", n=10, seed=0),
            "`predict`, k = 10,000": request("/v1/predict", k=10_000),
        }.items():
            compare_waits(port, lines, name, slow)
