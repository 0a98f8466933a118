"""What each tokenizer costs."""

import functools
import shutil
from pathlib import Path

import click

import streamlm
from streamlm.text.tokenizers import TOKENIZERS
from tools.benchmark.measuring import FILE, alternate, header, row, scratch


def ingest(folder: Path, text: Path, tokenizer: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with streamlm.open(folder, write=True, tokenizer=tokenizer) as model:
        model.ingest(text)


@click.command()
@click.argument("texts", type=FILE, nargs=-1, required=True)
@click.option("--tokenizer", "names", multiple=True, default=["words", "log"], type=click.Choice(list(TOKENIZERS)))
@click.option("--rounds", default=3)
def tokenizers(texts: tuple[Path, ...], names: tuple[str, ...], rounds: int) -> None:
    """Bytes a second that `ingest` learns of uncompressed TEXTS, beside the `space` tokenizer."""
    header("Text", "Tokenizer", "Speed", "Beside `space`")
    with scratch() as folder:
        for name in ("space", *names):  # loads the kernels
            with streamlm.open(folder / name, write=True, tokenizer=name) as model:
                model.add("a line")
        for text in texts:
            jobs = {name: functools.partial(ingest, folder / "model.lm", text, name) for name in ("space", *names)}
            times = alternate(jobs, rounds)
            for name, time in times.items():
                speed = f"{text.stat().st_size / time / 1e6:.1f} MB/s"
                row(text.name, f"`{name}`", speed, f"{times['space'] / time:.2f}x")
