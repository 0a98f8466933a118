"""Commands that choose or make text."""

import math
import sys
from typing import Any

import click

import streamlm
from streamlm.cli import options
from streamlm.cli.output import heading, printable, progress_bars, show, write
from streamlm.cli.reading import reader_for, reading_options


@click.command()
@options.model
@click.argument("text", default="")
@click.option("-k", "--top", "k", default=10, show_default=True, help="How many words.")
@click.option("--prefix", default="", help="Only words that start with this.")
@options.smoothing
@options.json
def predict(path: str, text: str, k: int, prefix: str, smoothing: str, as_json: bool) -> None:
    """Print the likeliest next words after a line as typed so far.

    \b
      streamlm predict chat.lm "I want" -k 3
      streamlm predict chat.lm "I want to" --prefix st
    """
    with streamlm.open(path) as model:
        best = model.predict(text, k, prefix=prefix, smoothing=smoothing)
    show(best, as_json, lambda row: f"{printable(row.word)}\t{row.prob:.6g}")


@click.command()
@options.model
@click.argument("prompt", default="")
@click.option("-n", default=1, show_default=True, help="How many lines.")
@click.option("--seed", type=int, help="The same seed and counts give the same lines.")
@click.option(
    "--temperature", default=1.0, show_default=True, help="Lower favours likely words; 0 takes the likeliest."
)
@click.option("--max-tokens", default=100, show_default=True, help="The most words to add to a line.")
@options.smoothing
@options.json
def generate(path: str, prompt: str, as_json: bool, **choices: Any) -> None:
    """Make up lines, starting from a prompt if there is one.

    \b
      streamlm generate chat.lm "I want" -n 3 --seed 1
    """
    with streamlm.open(path) as model:
        show(
            [{"text": text} for text in model.generate(prompt, **choices)], as_json, lambda row: printable(row["text"])
        )


@click.command()
@options.model
@click.argument("texts", metavar="TEXT...", nargs=-1, required=True)
@options.smoothing
@options.json
def rank(path: str, texts: tuple[str, ...], smoothing: str, as_json: bool) -> None:
    """Order candidates, the likeliest first.

    \b
      streamlm rank news.lm "recognise speech" "wreck a nice beach"
    """
    with streamlm.open(path) as model:
        ranked = model.rank(texts, smoothing=smoothing)
    heading("log10\ttext", as_json)
    show(ranked, as_json, lambda row: f"{row.log10:.4f}\t{printable(row.text)}")


@click.command("filter")
@options.model
@reading_options
@click.option("--max-perplexity", type=float, help="Drop records that are less likely than this.")
@click.option("--min-perplexity", type=float, help="Drop records that are more likely than this, such as boilerplate.")
@options.smoothing
@options.scheduler
def filter_(
    path: str,
    max_perplexity: float | None,
    min_perplexity: float | None,
    smoothing: str,
    scheduler: str | None,
    **reading: Any,
) -> None:
    """Pass on, unchanged, the records whose perplexity is within bounds.

    \b
      streamlm filter wiki.lm crawl.txt --max-perplexity 800 > clean.txt
    """
    if max_perplexity is None and min_perplexity is None:
        raise click.UsageError("Give --max-perplexity, --min-perplexity or both.")
    most, least = math.inf if max_perplexity is None else max_perplexity, min_perplexity or 0.0
    with streamlm.open(path) as model, progress_bars(beside_output=True) as progress:
        reader = reader_for(progress=progress, **reading)
        chosen = model.filter(
            reader, max_perplexity=most, min_perplexity=least, smoothing=smoothing, scheduler=scheduler
        )
        for kept in chosen:
            write(_printable_lines(kept) if sys.stdout.isatty() else kept)


def _printable_lines(text: bytes) -> bytes:
    return b"".join(printable(line.decode(errors="replace")).encode() + b"\n" for line in text.splitlines())
