"""Commands that count and score."""

import math
from typing import Any

import click

import streamlm
from streamlm.cli import options
from streamlm.cli.output import heading, labelled, progress_bars, show
from streamlm.cli.reading import reading_options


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
    row = {"prob": probability, "log10": math.log10(probability) if probability else -math.inf}
    show([row], as_json, lambda row: f"{row['prob']:.6g}")


def _score_text(row: streamlm.LineScore) -> str:
    return f"{row.log10:.4f}\t{row.tokens}\t{row.oov}\t{row.perplexity:.2f}"


@click.command()
@options.model
@reading_options
@options.line_ends
@options.smoothing
@options.json
def score(path: str, bos: bool, eos: bool, smoothing: str, as_json: bool, **reading: Any) -> None:
    """Print each line's log10 probability, tokens, unknown words and perplexity.

    \b
      echo "I want to go" | streamlm score chat.lm
    """
    with streamlm.open(path) as model, progress_bars(beside_output=True) as progress:
        reader = streamlm.Reader(progress=progress, **reading)
        heading("log10\ttokens\toov\tperplexity", as_json)
        for rows in model.score_blocks(reader, bos, eos, smoothing=smoothing):
            show(rows, as_json, _score_text)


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
@options.json
def perplexity(path: str, bos: bool, eos: bool, smoothing: str, as_json: bool, **reading: Any) -> None:
    """Print the perplexity of text, with its share of unknown words.

    \b
      streamlm perplexity news.lm held-out.txt
    """
    with streamlm.open(path) as model, progress_bars() as progress:
        result = model.evaluate(streamlm.Reader(progress=progress, **reading), bos, eos, smoothing=smoothing)
    show([result], as_json, _evaluation_text)
