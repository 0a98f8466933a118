"""A scored line as text."""

import bisect
import shutil
from collections.abc import Iterator

import click

import streamlm
from streamlm.cli.output import printable

# The surprise at which each colour gives way to the next.
_SURPRISES = (2.0, 3.5, 5.0)
_COLOURS = (None, "yellow", "red", "bright_red")


def score_text(row: streamlm.LineScore) -> str:
    return f"{row.log10:.4f}\t{row.tokens}\t{row.oov}\t{row.perplexity:.2f}"


def explained_text(row: streamlm.LineScore) -> str:
    """A row for each token, then the line's own."""
    tokens = (
        f"  {printable(token.token)}\t{token.surprise:.4f}\t{token.matched}" + "\tunknown" * token.unknown
        for token in row.explain or ()
    )
    return "\n".join((*tokens, score_text(row)))


def coloured_text(row: streamlm.LineScore) -> str:
    """The line with each word in the colour of its surprise, over each word's figure."""
    words, figures = [], []
    for token in row.explain or ():
        colour = _COLOURS[bisect.bisect(_SURPRISES, token.surprise)]
        word, figure = printable(token.token), f"{token.surprise:.1f}"
        width = max(len(word), len(figure)) + 1
        styled = click.style(word, fg=colour, bold=colour == _COLOURS[-1], underline=token.unknown)
        words.append((styled + " " * (width - len(word)), width))
        figures.append(figure.ljust(width))
    return "\n".join(_wrapped(words, figures)) + click.style(f"\nperplexity {row.perplexity:.1f}\n", dim=True)


def _wrapped(words: list[tuple[str, int]], figures: list[str]) -> Iterator[str]:
    start, used, columns = 0, 0, shutil.get_terminal_size().columns
    for end, (_, width) in enumerate([*words, ("", columns + 1)]):
        if used + width > columns and end > start:
            yield "".join(word for word, _ in words[start:end])
            yield click.style("".join(figures[start:end]), dim=True)
            start, used = end, 0
        used += width
