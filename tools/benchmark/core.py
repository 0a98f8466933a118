"""The main job: learn a corpus, and score held-out text."""

import itertools
import os
import shutil
from pathlib import Path

import click
import kenlm
import numpy as np

import streamlm
from tools.benchmark.measuring import (
    FILE,
    STREAMLM,
    alternate,
    build_kenlm,
    header,
    read_lines,
    row,
    run_watched,
    scratch,
)

SMALL_COMMITS = 300


def compare_building(train: Path, folder: Path, order: int, rounds: int) -> None:
    peaks = []

    def ingest():
        shutil.rmtree(folder / "model.lm", ignore_errors=True)
        peaks.append(run_watched(*STREAMLM, "ingest", folder / "model.lm", train, "--order", order))

    times = alternate({"kenlm": lambda: build_kenlm(train, folder, order), "ours": ingest}, rounds)
    ratio = f"{times['kenlm'] / times['ours']:.1f}x"
    row("Text to queryable model", f"{times['kenlm']:.1f} s", f"{times['ours']:.1f} s", ratio)
    row("Peak private memory while ingesting", "", f"{max(peaks) / 2**20:.0f} MiB", "")


def compare_answers(model: streamlm.Model, peer: kenlm.Model, lines: list[str]) -> None:
    theirs, ours = (np.array([s for line in lines for s, _, _ in each.full_scores(line)]) for each in (peer, model))
    row("Perplexity", f"{10 ** -theirs.mean():.4f}", f"{model.perplexity(lines):.4f}", "")
    row("Largest difference in a token's log10", "", f"{np.abs(ours - theirs).max():.1e}", "")


def compare_scoring(model: streamlm.Model, peer: kenlm.Model, lines: list[str], state: str) -> None:
    jobs = {
        "kenlm": lambda: [peer.score(line) for line in lines],
        "`score_many`": lambda: model.score_many(lines),
        "`score`, one call a line": lambda: [model.score(line) for line in lines],
    }
    tokens = model.evaluate(lines).tokens
    rates = {name: tokens / time / 1e6 for name, time in alternate(jobs, 9).items()}
    theirs = rates.pop("kenlm")
    for name, rate in rates.items():
        row(f"{name}, {state}", f"{theirs:.2f}M tokens/s", f"{rate:.2f}M tokens/s", f"{rate / theirs:.2f}x")


def compare_adding(large: streamlm.Model, tiny: streamlm.Model, lines: list[str]) -> None:
    first, second = itertools.tee(itertools.cycle(lines))
    times = alternate({"large": lambda: large.add(next(first)), "tiny": lambda: tiny.add(next(second))}, 301)
    ours = f"{times['large'] * 1e3:.2f} ms; {times['tiny'] * 1e3:.2f} ms on a tiny model"
    row("Median `add` of one line", "", ours, f"{times['large'] / times['tiny']:.2f}x the time")


@click.command()
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option("--order", default=5)
@click.option("--rounds", default=3, help="How many times each side builds its model.")
@click.option("--one-core", is_flag=True, help="Keep both sides to one core.")
def core(train: Path, test: Path, order: int, rounds: int, one_core: bool) -> None:
    """Ingest, exactness, scoring and size, beside KenLM."""
    if one_core:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    lines = read_lines(test)
    with train.open(encoding="utf-8") as file:
        more = list(itertools.islice(file, 0, 1000 * SMALL_COMMITS, 10))
    with scratch() as folder, streamlm.open(folder / "tiny.lm", write=True, order=order) as tiny:
        for line in more[:2]:  # warms the compile cache
            tiny.add(line)
        header("Measure", "KenLM", "streamlm", "Ratio")
        compare_building(train, folder, order, rounds)
        peer = kenlm.Model(str(folder / "kenlm.bin"))
        with streamlm.open(folder / "model.lm", write=True) as model:
            compare_answers(model, peer, lines)
            model.compact()
            ngrams = sum(model.stats().ngrams)
            sizes = [(folder / name).stat().st_size / ngrams for name in ("kenlm.bin", "model.lm/data.mdb")]
            row("Bytes an n-gram, compacted", f"{sizes[0]:.1f}", f"{sizes[1]:.1f}", "")
            compare_scoring(model, peer, lines, "compacted")
            for part in range(SMALL_COMMITS):
                model.add(more[part::SMALL_COMMITS])
            compare_scoring(model, peer, lines, f"live ({model.stats().runs} runs)")
            compare_adding(model, tiny, lines)
