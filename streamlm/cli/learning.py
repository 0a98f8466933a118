"""Commands that learn text."""

from typing import Any

import click

import streamlm
from streamlm.cli import options
from streamlm.cli.output import progress_bars, show
from streamlm.cli.reading import reading_options
from streamlm.text.tokenizers import TOKENIZERS


@click.command()
@options.model
@reading_options
@click.option("--order", type=int, help="The longest n-gram. Fixed at creation.  [default: 5]")
@click.option("--tokenizer", type=click.Choice(list(TOKENIZERS)), help="Fixed at creation.  [default: space]")
@options.json
def ingest(path: str, order: int | None, tokenizer: str | None, as_json: bool, **reading: Any) -> None:
    """Learn text, creating the model if need be.

    \b
      streamlm ingest news.lm 2025.txt 2026.txt --order 4
      echo "one more line" | streamlm ingest news.lm
    """
    with progress_bars() as progress:
        reader = streamlm.Reader(progress=progress, **reading)
        with streamlm.open(path, write=True, order=order, tokenizer=tokenizer) as model:
            learnt = model.ingest(reader, progress=progress)
    show([learnt], as_json, lambda new: f"learnt {new.lines:,} lines, {new.tokens:,} tokens")
