"""Commands that count and score."""

import os
import sys
from typing import Any

import click

import streamlm
from streamlm.cli import options
from streamlm.cli.output import heading, json_lines, labelled, progress_bars, say, show, write
from streamlm.cli.reading import reader_for, reading_options
from streamlm.cli.scores import coloured_text, explained_text, scores_text
from streamlm.results import Probability


@click.command()
@options.model
@click.argument("ngram")
@options.json
def count(path: str, ngram: str, as_json: bool) -> None:
    """Print how often an n-gram was seen.

    \b
      streamlm count chat.lm "want to"
      streamlm count chat.lm "<s> I"
    """
    with streamlm.open(path) as model:
        show([{"count": model.count(ngram)}], as_json, lambda row: str(row["count"]))


@click.command()
@options.model
@click.argument("word")
@click.option("--context", default="", help="The words before it. Start with <s> for the start of a line.")
@options.smoothing
@options.json
def prob(path: str, word: str, context: str, smoothing: str, as_json: bool) -> None:
    """Print the probability of a word in a context.

    \b
      streamlm prob chat.lm go --context "want to"
    """
    with streamlm.open(path) as model:
        probability = model.prob(word, context, smoothing=smoothing)
    show([Probability.of(probability)], as_json, lambda row: f"{row.prob:.6g}")


@click.command()
@options.model
@reading_options
@options.line_ends
@options.smoothing
@click.option("--explain", is_flag=True, help="Add each token's surprise (minus log10) and matched length.")
@options.json
def score(path: str, bos: bool, eos: bool, smoothing: str, explain: bool, as_json: bool, **reading: Any) -> None:
    """Print each line's log10 probability, tokens, unknown words and perplexity.

    \b
      echo "I want to go" | streamlm score chat.lm
      echo "Their are many uses" | streamlm score news.lm --explain
    """
    coloured = explain and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    as_text = coloured_text if coloured else explained_text if explain else scores_text
    with streamlm.open(path) as model, progress_bars(beside_output=True) as progress:
        reader = reader_for(progress=progress, **reading)
        blocks = model.score_blocks(reader, bos, eos, smoothing=smoothing, explain=explain)
        heading("log10\ttokens\toov\tperplexity", as_json or explain)
        for rows in blocks:
            write(json_lines(rows) if as_json else as_text(rows))


def _evaluation_text(result: streamlm.Evaluation) -> str:
    return labelled(
        {
            "perplexity": f"{result.perplexity:.4f}",
            "on known words": f"{result.perplexity_known:.4f}",
            "tokens": f"{result.tokens:,}",
            "unknown": f"{result.oov:,} ({result.oov_rate:.2%})",
        }
    )


@click.command()
@options.model
@reading_options
@options.line_ends
@options.smoothing
@click.option("--vocabulary-size", type=int, metavar="V", help="Pad the vocabulary to V, to compare models fairly.")
@options.scheduler
@options.json
def perplexity(
    path: str,
    bos: bool,
    eos: bool,
    smoothing: str,
    vocabulary_size: int | None,
    scheduler: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Print the perplexity of text, with its share of unknown words.

    \b
      streamlm perplexity news.lm held-out.txt
    """
    with streamlm.open(path) as model, progress_bars() as progress:
        reader = reader_for(progress=progress, **reading)
        result = model.evaluate(
            reader, bos, eos, smoothing=smoothing, vocabulary_size=vocabulary_size, scheduler=scheduler
        )
    show([result], as_json, _evaluation_text)


@click.command()
@options.model
@reading_options
@options.json
def tune(path: str, as_json: bool, **reading: Any) -> None:
    """Fit the estimators to held-out text, and list them by perplexity.

    Each row ends with a value for --smoothing. Stupid back-off gives no probabilities, so it is not listed.

    \b
      streamlm tune news.lm held-out.txt
    """
    with streamlm.open(path) as model, progress_bars() as progress:
        rows = model.tune(reader_for(progress=progress, **reading))
    heading(f"{'perplexity':>12}  {'known words':>12}  unknown  smoothing", as_json)
    show(rows, as_json, lambda r: f"{r.perplexity:12.2f}  {r.perplexity_known:12.2f}  {r.oov_rate:7.2%}  {r.smoothing}")
    if rows[0] is not (best := min(rows, key=lambda row: row.perplexity_known)):
        say(f"{rows[0].smoothing} leads only by what it gives unknown words; on known words {best.smoothing} is best")
