"""Merging, forgetting, pruning, and learning under a size."""

import shutil
import statistics
from pathlib import Path

import click
import kenlm

import streamlm
from tools.benchmark.measuring import FILE, build_kenlm, header, read_lines, row, scratch, seconds, write_lines


def compare_merging(text: list[str], folder: Path, order: int, rounds: int) -> None:
    """Leaves the model of the whole text in `whole.lm`."""
    for name, half in (("first", text[: len(text) // 2]), ("second", text[len(text) // 2 :])):
        with streamlm.open(folder / f"{name}.lm", write=True, order=order) as model:
            model.ingest(write_lines(folder / f"{name}.txt", half))

    def timed(method: str, second: str) -> float:
        shutil.rmtree(folder / "whole.lm", ignore_errors=True)
        with streamlm.open(folder / "first.lm") as first:
            first.backup(folder / "whole.lm")
        with streamlm.open(folder / "whole.lm", write=True) as model:
            return seconds(lambda: getattr(model, method)(folder / second))

    times = [(timed("ingest", "second.txt"), timed("merge", "second.lm")) for _ in range(rounds)]
    ingest, merge = map(statistics.median, zip(*times, strict=True))
    row("`ingest` of the second half into the first", f"{ingest:.2f} s")
    row("`merge` of the second half's model", f"{merge:.2f} s, {ingest / merge:.2f}x as fast")


@click.command()
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option("--order", default=5)
@click.option("--rounds", default=5, help="How many times merging and ingesting alternate. The rest is timed once.")
@click.option("--max-size", default="250M")
def upkeep(train: Path, test: Path, order: int, rounds: int, max_size: str) -> None:
    """Merge beside ingest, pruning beside lmplz, and ingest under a size."""
    text, lines = read_lines(train), read_lines(test)
    with scratch() as folder:
        header("Measure", "Result")
        compare_merging(text, folder, order, rounds)
        with streamlm.open(folder / "whole.lm", write=True) as model:
            row("`prune --min-count 2`", f"{seconds(lambda: model.prune(2)):.1f} s")
            peer = kenlm.Model(str(build_kenlm(train, folder, order, "--prune", 0, 1)))
            ours = model.evaluate(lines)
            theirs = 10 ** -(sum(map(peer.score, lines)) / ours.tokens)
            row("Perplexity then, and with `lmplz --prune 0 1`", f"{ours.perplexity:.4f} and {theirs:.4f}")
        with streamlm.open(folder / "small.lm", write=True, order=order) as model:
            took = seconds(lambda: model.ingest(train, max_size=max_size))
            result = f"{took:.1f} s; {model.stats().bytes / 1e6:.0f} MB, perplexity {model.perplexity(lines):.1f}"
            row(f"`ingest --max-size {max_size}` of it all", result)
