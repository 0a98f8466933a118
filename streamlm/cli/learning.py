"""Commands that learn text."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import streamlm
from streamlm.cli import options
from streamlm.cli.output import learnt_text, progress_bars, say, show
from streamlm.cli.reading import reader_for, reading_options
from streamlm.cli.running import pace_meter, stop_on_signals
from streamlm.settings import Options
from streamlm.store.folder import is_vacant, remove_if_unused
from streamlm.text.tokenizers import TOKENIZERS
from streamlm.watch.results import IDLE_SECONDS

# Each is named as in `Options`, and `take_settings` parts them from the reading options.
creation_options = options.together(
    click.option("--order", "-o", type=int, help="The longest n-gram. Fixed at creation.  [default: 5]"),
    click.option("--tokenizer", type=click.Choice(list(TOKENIZERS)), help="Fixed at creation.  [default: space]"),
    click.option(
        "--mask", metavar="NAME=REGEX", multiple=True, help="Read each match as <NAME>. Repeatable; fixed at creation."
    ),
    click.option("--vocab", metavar="FILE", help="Learn only these words, and the rest as <unk>. Fixed at creation."),
    click.option(
        "--trace",
        metavar="REGEX",
        help="Learn the lines that share a match as one sequence of events. Fixed at creation.",
    ),
)
resuming_options = options.together(
    click.option("--follow", "-f", is_flag=True, help="Go on as files grow, appear and are rotated, until a signal."),
    click.option("--again", is_flag=True, help="Learn files from their start, even if they were learnt before."),
    click.option(
        "--max-size", metavar="SIZE", help="Prune rare n-grams as needed to keep the file under this, such as 2G."
    ),
    click.option(
        "--idle",
        type=float,
        default=IDLE_SECONDS,
        show_default=True,
        metavar="SECONDS",
        help="In a live stream, a trace ends once it has had no event for so long.",
    ),
)


def take_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the options that are for `streamlm.open`."""
    return {name: given.pop(name) for name in (*Options.__annotations__, "vocab") if name in given}


@contextlib.contextmanager
def writable(path: str, **settings: Any) -> Iterator[streamlm.Model]:
    """The model, created if need be. A new one goes again if the command fails before it has learnt anything."""
    with contextlib.ExitStack() as stack:
        if is_vacant(folder := Path(path)):
            existed = folder.exists()
            stack.push(lambda failure, *_: remove_if_unused(folder, existed) if failure else None)
        yield stack.enter_context(streamlm.open(path, write=True, **settings))


@click.command()
@options.model
@reading_options
@resuming_options
@creation_options
@options.scheduler
@options.json
def ingest(
    path: str, again: bool, max_size: str | None, idle: float, scheduler: str | None, as_json: bool, **given: Any
) -> None:
    """Learn text, creating the model if need be. Run again, it learns only the lines that are new.

    \b
      streamlm ingest news.lm 2025.txt.gz articles/ --order 4
      streamlm ingest chat.lm export.jsonl --field message.text
      streamlm ingest app.lm '/var/log/app/*.log' --follow --max-size 2G
      echo "one more line" | streamlm ingest news.lm
    """
    settings = take_settings(given)
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(stop_on_signals())
        progress = None if given["follow"] else stack.enter_context(progress_bars())
        pace = stack.enter_context(pace_meter()) if progress is None else None
        reader = reader_for(progress=progress, **given)
        model = stack.enter_context(writable(path, **settings))
        learnt = model.ingest(
            reader,
            again=again,
            max_size=max_size,
            idle=idle,
            stop=stop,
            progress=progress,
            pace=pace,
            scheduler=scheduler,
        )
    show([learnt], as_json, lambda new: f"learnt {learnt_text(new)}")
    if stop.signal and not reader.follow:
        say("stopped by a signal; what was committed is learnt, and the same command goes on with a file from there")
        sys.exit(128 + stop.signal)
