"""A live stream into a large model: how soon a line can be asked about, and what that costs."""

import bisect
import itertools
import multiprocessing
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import click
import numpy as np

import streamlm
from tools.benchmark.measuring import FILE, STREAMLM, header, private_bytes, read_lines, row, scratch

TICK_SECONDS = 0.01
PROBE_SECONDS = 0.004
SCORED_LINES = 2000  # few enough to be scored on one thread


def new_text(lines: list[str]) -> Iterator[str]:
    """The corpus without end. Each pass swaps every word for a neighbour in frequency, so its n-grams are new."""
    words = [word for word, _ in Counter(word for line in lines for word in line.split()).most_common()]
    for shift in itertools.count(1):
        swap = dict(zip(words, words[shift:] + words[:shift], strict=True)).__getitem__
        yield from (" ".join(map(swap, line.split())) + "\n" for line in lines)


def write_log(log: Path, text: Iterator[str], each_tick: int, ticks: int, written: list[float]) -> None:
    start = time.monotonic()
    with log.open("ab", buffering=0) as file:
        for tick in range(ticks):
            data = "".join(itertools.islice(text, each_tick)).encode()
            time.sleep(max(0, start + tick * TICK_SECONDS - time.monotonic()))
            written.append(time.monotonic())
            file.write(data)


def keep_scoring(model: streamlm.Model, lines: list[str], parent: Connection) -> None:
    """Each message ends a spell, and is answered with its tokens a second."""
    blocks = [lines[start : start + SCORED_LINES] for start in range(0, len(lines), SCORED_LINES)]
    work = itertools.cycle([(block, model.evaluate(block).tokens) for block in blocks])
    while True:
        tokens, start = 0, time.monotonic()
        while not parent.poll():
            block, size = next(work)
            model.score_many(block)
            tokens += size
        parent.recv()
        parent.send(tokens / (time.monotonic() - start))


def end_spell(reader: Connection) -> float:
    reader.send(None)
    return reader.recv()


def report_memory(samples: list[int]) -> None:
    fifths = [part / 2**20 for part in np.array_split(np.array(samples), 5)]
    row("Follower's private memory in each fifth, median", ", ".join(f"{np.median(f):.0f}" for f in fifths) + " MiB")
    row("Follower's private memory in each fifth, peak", ", ".join(f"{f.max():.0f}" for f in fifths) + " MiB")


@click.command()
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option("--minutes", default=10.0, show_default=True)
@click.option("--rate", default=5000, show_default=True, help="Lines a second.")
def follow(train: Path, test: Path, minutes: float, rate: int) -> None:
    """Learn TRAIN, then follow a log of new text while another process scores TEST without a pause."""
    each_tick, ticks = round(rate * TICK_SECONDS), round(60 * minutes / TICK_SECONDS)
    text = new_text(read_lines(train))
    with scratch() as folder:
        path, log = folder / "model.lm", folder / "stream.log"
        subprocess.run([*STREAMLM, "ingest", path, train], check=True, stdout=subprocess.DEVNULL)
        model, context = streamlm.open(path), multiprocessing.get_context("spawn")
        reader, child = context.Pipe()
        scoring = context.Process(target=keep_scoring, args=(model, read_lines(test), child), daemon=True)
        scoring.start()
        end_spell(reader)
        time.sleep(3)
        at_rest, first = end_spell(reader), model.stats().lines + 1
        log.write_text(next(text))
        with subprocess.Popen([*STREAMLM, "ingest", path, log, "--follow"], stdout=subprocess.DEVNULL) as follower:
            try:
                written: list[float] = []
                writing = threading.Thread(target=write_log, args=(log, text, each_tick, ticks, written), daemon=True)
                times, learnt, memory, swelling, runs = [], [-1], [], [], []
                while learnt[-1] < ticks * each_tick:
                    if follower.poll() is not None:
                        raise click.ClickException("the follower failed")
                    time.sleep(PROBE_SECONDS)
                    if (lines := model.count("</s>") - first) == learnt[-1]:
                        continue
                    times.append(time.monotonic())
                    learnt.append(lines)
                    if lines == 0:
                        end_spell(reader)
                        writing.start()
                    stats = model.stats()
                    memory.append(private_bytes(follower.pid))
                    swelling.append(stats.bytes / stats.live_bytes)
                    runs.append(stats.runs)
                meanwhile = end_spell(reader)
            finally:
                follower.terminate()
                scoring.terminate()  # or else it fails once its pipe closes
    seen = (times[bisect.bisect_left(learnt, (tick + 1) * each_tick) - 1] for tick in range(ticks))
    delays = np.percentile(1e3 * (np.fromiter(seen, float) - written), [50, 99, 100])
    header(f"Following {rate:,} lines/s for {minutes:g} minutes", "Result")
    row("From written to queryable: median, 99th percentile, longest", ", ".join(f"{d:.0f}" for d in delays) + " ms")
    report_memory(memory)
    row("File over live data: highest, last", f"{max(swelling):.2f}x, {swelling[-1]:.2f}x")
    row("Model at the end", f"{stats.tokens / 1e6:.0f}M tokens, {stats.live_bytes / 1e6:.0f} MB live")
    row("Runs: median, most", f"{statistics.median(runs):.0f}, {max(runs)}")
    row("A reader's scoring on one thread: before, meanwhile", f"{at_rest / 1e6:.2f}M, {meanwhile / 1e6:.2f}M tokens/s")
