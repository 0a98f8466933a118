"""Commands that list or write out what a model holds."""

from typing import Any

import click

import streamlm
from streamlm.cli import options
from streamlm.cli.output import conclude, heading, printable, progress_bars, show

_top = click.option("--top", type=int, metavar="K", help="The K most frequent words.")
_min_count = click.option("--min-count", type=int, metavar="C", help="Words seen at least C times.")


@click.command()
@options.model
@_top
@_min_count
@click.option("--count", type=int, metavar="C", help="Words seen exactly C times.")
@options.json
def vocab(path: str, as_json: bool, **choices: Any) -> None:
    """List words by count.

    \b
      streamlm vocab news.lm --top 50000 > words.txt
    """
    with streamlm.open(path) as model:
        words = model.vocab(**choices)
    heading("word\tcount", as_json)
    show(words, as_json, lambda row: f"{printable(row.word)}\t{row.count}")


@click.command()
@options.model
@click.option("--order", "-o", type=int, help="Their length.  [default: one more than the context's]")
@click.option("--context", default="", help="The words that they start with. <s> is the start of a line.")
@click.option("-k", "--top", "k", default=20, show_default=True, help="How many.")
@options.json
def ngrams(path: str, as_json: bool, **choices: Any) -> None:
    """List the most frequent n-grams of an order, or after a context.

    \b
      streamlm ngrams news.lm --order 3
      streamlm ngrams news.lm --context "want to"
    """
    with streamlm.open(path) as model:
        best = model.ngrams(**choices)
    heading("count\tn-gram", as_json)
    show(best, as_json, lambda row: f"{row.count}\t{printable(row.ngram)}")


@click.command()
@options.model
@click.argument("new", type=click.Path(readable=False))
@_top
@_min_count
@click.option("--vocab", metavar="FILE", help="The words in a file, one a line.")
@options.json
def restrict(path: str, new: str, as_json: bool, **choices: Any) -> None:
    """Derive in NEW the model that the same text gives when all other words are <unk>.

    \b
      streamlm restrict news.lm small.lm --top 50000
    """
    with streamlm.open(path) as model, progress_bars() as progress:
        restricted = model.restrict(new, progress=progress, **choices)
    with restricted:
        size = restricted.stats().vocabulary
    conclude(f"made {new}, with a vocabulary of {size:,}", as_json, model=click.format_filename(new), vocabulary=size)


@click.command()
@options.model
@click.argument("file", type=click.Path(readable=False))
@click.option("--format", type=click.Choice(["arpa", "counts"]), help="[default: arpa, or counts for *.counts]")
@options.smoothing
def export(path: str, file: str, format: str | None, smoothing: str) -> None:
    """Write the model as ARPA or as counts. FILE may be `-`, or end in .gz, .bz2, .xz or .zst.

    \b
      streamlm export news.lm news.arpa.gz
      streamlm export news.lm news.counts --format counts
    """
    with streamlm.open(path) as model, progress_bars(beside_output=file == "-") as progress:
        model.export(file, format, smoothing=smoothing, progress=progress)
