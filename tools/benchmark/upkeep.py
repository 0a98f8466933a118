"""Merging, forgetting and pruning."""

import shutil
from pathlib import Path

import click
import kenlm

import streamlm
from tools.benchmark.measuring import FILE, build_kenlm, header, read_lines, row, scratch, seconds


@click.command()
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option("--order", default=5)
def upkeep(train: Path, test: Path, order: int) -> None:
    """Merge beside ingest, and pruning beside lmplz. Each is timed once."""
    text, lines = read_lines(train), read_lines(test)
    with scratch() as folder:
        for name, half in (("first", text[: len(text) // 2]), ("second", text[len(text) // 2 :])):
            (folder / f"{name}.txt").write_text("\n".join(half), encoding="utf-8")
            with streamlm.open(folder / f"{name}.lm", write=True, order=order) as model:
                model.ingest(folder / f"{name}.txt")
        shutil.copytree(folder / "first.lm", folder / "copy.lm")
        header("Measure", "Result")
        with streamlm.open(folder / "copy.lm", write=True) as model:
            row("`ingest` of the second half", f"{seconds(lambda: model.ingest(folder / 'second.txt')):.1f} s")
            row("`check`", f"{seconds(model.check):.1f} s")
            row("`forget` of 1,000 lines", f"{seconds(lambda: model.forget(text[:1000])):.1f} s")
        with streamlm.open(folder / "first.lm", write=True) as model:
            row("`merge` of the second half's model", f"{seconds(lambda: model.merge(folder / 'second.lm')):.1f} s")
            row("`prune --min-count 2`", f"{seconds(lambda: model.prune(2)):.1f} s")
            peer = kenlm.Model(str(build_kenlm(train, folder, order, "--prune", 0, 1)))
            ours = model.evaluate(lines)
            theirs = 10 ** -(sum(map(peer.score, lines)) / ours.tokens)
            row("Perplexity then, and with `lmplz --prune 0 1`", f"{ours.perplexity:.4f} and {theirs:.4f}")
