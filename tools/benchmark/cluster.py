"""Counting on Dask workers beside a local ingest."""

import shutil
import subprocess
import time
from pathlib import Path

import click
import psutil

from tools.benchmark.measuring import FILE, STREAMLM, header, private_bytes, row, scratch


def _watched(*arguments: object) -> tuple[float, float, int, int]:
    """A command's seconds, its own processor seconds, and the peak private memory of it and of its largest child."""
    start, own, children = time.perf_counter(), 0, 0
    process = psutil.Popen([*STREAMLM, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        busy = sum(process.cpu_times()[:2])
        own = max(own, private_bytes(process.pid))
        try:
            children = max([children, *(private_bytes(child.pid) for child in process.children())])
        except FileNotFoundError, ProcessLookupError:
            continue  # a worker has just ended
        time.sleep(0.05)
    if process.returncode:
        raise click.ClickException(f"{arguments} failed")
    return time.perf_counter() - start, busy, own, children


@click.command()
@click.argument("train", type=FILE)
@click.option("--order", default=5)
def cluster(train: Path, order: int) -> None:
    """`ingest` and `perplexity`, with and without `--scheduler local`. Each is timed once."""
    header("Command", "Time", "Client's processor time", "Client's memory", "A worker's memory")
    with scratch() as folder:
        for command, options in (("ingest", ["--order", order]), ("perplexity", [])):
            for scheduler in ([], ["--scheduler", "local"]):
                if command == "ingest":
                    shutil.rmtree(folder / "model.lm", ignore_errors=True)
                passed, busy, own, worker = _watched(command, folder / "model.lm", train, *options, *scheduler)
                sizes = (f"{size >> 20} MiB" if size else "" for size in (own, worker))
                row(f"`{' '.join([command, *scheduler])}`", f"{passed:.1f} s", f"{busy:.1f} s", *sizes)
