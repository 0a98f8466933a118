"""Time, memory and disk as the corpus grows."""

import os
import resource
import shutil
import time
from pathlib import Path

import click

import streamlm
from tools.benchmark.measuring import FILE, STREAMLM, header, read_lines, row, run, run_watched, scratch, seconds

HELD_OUT_LINES = 200_000


def first_part(train: Path, share: float, target: Path) -> Path:
    with train.open("rb") as file:
        target.write_bytes(file.read(int(share * train.stat().st_size)) + file.readline())
    return target


def cold_read(model: Path, question: list[str]) -> int:
    """The bytes that one `prob` reads from disk when none of the model is in memory."""
    command = *STREAMLM, "prob", model, question[-1], "--context", " ".join(question[:-1])
    run(*command)  # so that the program itself is in memory
    with (model / "data.mdb").open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
    run(*command)
    return 512 * (resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock - before)


def measure(text: Path, lines: list[str], path: Path, order: int) -> dict[str, str]:
    sizes = []
    with streamlm.open(path, write=True, order=order) as model:
        start = time.perf_counter()
        peak = run_watched(*STREAMLM, "ingest", path, text, meanwhile=lambda: sizes.append(model.stats()))
        took, stats = time.perf_counter() - start, model.stats()
        # While the model is small, the file's fixed costs outweigh it.
        highest = max(
            each.bytes / each.live_bytes for each in [*sizes, stats] if each.live_bytes > stats.live_bytes / 4
        )
        compacting, compacted = seconds(model.compact), model.stats().bytes
        tokens = model.evaluate(lines).tokens
        scoring = sorted(seconds(lambda: model.score_many(lines)) for _ in range(5))[2]
    cold = cold_read(path, max(lines[:100], key=len).split()[:order])
    return {
        "Text": f"{text.stat().st_size / 1e6:,.0f} MB",
        "Tokens": f"{stats.tokens / 1e6:.1f}M",
        "Words": f"{stats.vocabulary / 1e6:.2f}M",
        "N-grams": f"{sum(stats.ngrams) / 1e6:.1f}M",
        "`ingest`": f"{took:.1f} s",
        "Time a token": f"{took / stats.tokens * 1e9:.0f} ns",
        "Peak private memory": f"{peak / 2**20:,.0f} MiB",
        "File over live data, at most": f"{highest:.2f}x",
        "`compact`": f"{compacting:.1f} s",
        "File then": f"{compacted / 1e6:,.0f} MB",
        "Bytes an n-gram": f"{compacted / sum(stats.ngrams):.1f}",
        "`score_many`": f"{tokens / scoring / 1e6:.1f}M tokens/s",
        "Read from disk by one cold `prob`": f"{cold / 1e6:.1f} MB",
    }


@click.command()
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option("--order", default=5)
def capacity(train: Path, test: Path, order: int) -> None:
    """Ingest a hundredth, a tenth and all of a large corpus. Each is timed once."""
    lines, columns = read_lines(test), []
    lines = lines[:: len(lines) // HELD_OUT_LINES + 1]
    with scratch() as folder:
        for share in (0.01, 0.01, 0.1, 1):  # the first warms the compile cache
            text = train if share == 1 else first_part(train, share, folder / "part.txt")
            columns.append(measure(text, lines, folder / "model.lm", order))
            shutil.rmtree(folder / "model.lm")
    header("", "A hundredth", "A tenth", "All")
    for name in columns[0]:
        row(name, *(column[name] for column in columns[1:]))
