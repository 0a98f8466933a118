"""Commands that change a whole model, all or nothing."""

from pathlib import Path
from typing import Any

import click

import streamlm
from streamlm.cli import options
from streamlm.cli.learning import writable
from streamlm.cli.output import counted, learnt_text, progress_bars, show
from streamlm.cli.reading import reader_for, reading_options
from streamlm.store.folder import is_vacant


@click.command()
@options.model
@reading_options
@options.json
def forget(path: str, as_json: bool, **reading: Any) -> None:
    """Take learnt text out again.

    The file's free space may hold it until the next `compact`.

    \b
      streamlm forget chat.lm withdrawn.txt
    """
    with streamlm.open(path, write=True, create=False) as model, progress_bars() as progress:
        gone = model.forget(reader_for(progress=progress, **reading), progress=progress)
    show([gone], as_json, lambda row: f"forgot {learnt_text(row)}")


@click.command()
@options.model
@click.option("--min-count", type=int, required=True, metavar="C", help="Keep the n-grams seen at least C times.")
@options.json
def prune(path: str, min_count: int, as_json: bool) -> None:
    """Drop rare n-grams of order 2 and up. This cannot be undone.

    \b
      streamlm prune news.lm --min-count 2
    """
    with streamlm.open(path, write=True, create=False) as model, progress_bars() as progress:
        dropped = model.prune(min_count, progress=progress)
    show([{"dropped": dropped}], as_json, lambda _: f"dropped {counted(dropped, 'n-gram')}")


@click.command()
@options.model
@click.argument("others", metavar="OTHER...", nargs=-1, required=True, type=click.Path(readable=False))
@options.json
def merge(path: str, others: tuple[str, ...], as_json: bool) -> None:
    """Add other models into this one, as if it had learnt their text. It is created if need be.

    \b
      streamlm merge year.lm january.lm february.lm
    """
    with streamlm.open(others[0]) as first:
        settings = first.settings if is_vacant(Path(path)) else {}
    with writable(path, **settings) as model, progress_bars() as progress:
        learnt = model.merge(*others, progress=progress)
    show([learnt], as_json, lambda row: f"merged {learnt_text(row)}")
