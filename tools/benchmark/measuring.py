"""What the benchmarks share: timing, memory, KenLM and the table."""

import contextlib
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click

STREAMLM = [sys.executable, "-m", "streamlm"]
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def alternate(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each job's median time. The jobs take turns, so that a noisy spell falls on all of them."""
    times = [[seconds(job) for job in jobs.values()] for _ in range(rounds)]
    return dict(zip(jobs, map(statistics.median, zip(*times, strict=True)), strict=True))


def private_bytes(process: int) -> int:
    """Resident memory that is not the page cache."""
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) << 10 if found else 0


def run(*command: object) -> None:
    """Run a command, and drop what it prints unless it fails."""
    done = subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise click.ClickException(f"{command} failed: {done.stderr}")


def run_watched(*command: object, meanwhile: Callable[[], object] = tuple) -> int:
    """Run a command, and return its peak private memory, sampled every 10 ms."""
    process, peak = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        peak = max(peak, private_bytes(process.pid))
        meanwhile()
        time.sleep(0.01)
    if process.returncode:
        raise click.ClickException(f"{command} failed")
    return peak


def _kenlm_program(name: str, *arguments: object) -> None:
    if not shutil.which(name):
        raise click.ClickException(f"KenLM's {name} is not on PATH; its source is in the kenlm package on PyPI")
    subprocess.run([name, *map(str, arguments)], check=True, capture_output=True)


def lmplz(train: Path, arpa: Path, order: int, *options: object) -> None:
    _kenlm_program("lmplz", "-o", order, "-S", "4G", "-T", arpa.parent, "--text", train, "--arpa", arpa, *options)


def build_kenlm(train: Path, folder: Path, order: int, *options: object) -> Path:
    """From text to KenLM's fastest form, the probing table."""
    lmplz(train, folder / "kenlm.arpa", order, *options)
    _kenlm_program("build_binary", "probing", folder / "kenlm.arpa", folder / "kenlm.bin")
    return folder / "kenlm.bin"


def read_lines(file: Path) -> list[str]:
    return [line for line in file.read_text(encoding="utf-8").split("\n") if line.strip()]


def write_lines(file: Path, lines: list[str]) -> Path:
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return file


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Set TMPDIR to choose the disk."""
    with tempfile.TemporaryDirectory(prefix="streamlm-benchmark-") as folder:
        yield Path(folder)


def duration(time: float) -> str:
    scale, unit = (1, "s") if time >= 0.9995 else (1e3, "ms") if time >= 0.9995e-3 else (1e6, "µs")
    return f"{time * scale:.3g} {unit}"


def header(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
