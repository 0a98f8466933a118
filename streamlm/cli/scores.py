"""Scored lines as text."""

import bisect
import operator
import shutil
from collections.abc import Iterator, Sequence
from typing import Any

import click

import streamlm
from streamlm.cli.output import printable
lazy from streamlm.query.figures import table

# The surprise at which each colour gives way to the next.
_SURPRISES = (2.0, 3.5, 5.0)
_COLOURS = (None, "yellow", "red", "bright_red")


def _table(rows: Sequence[Any], **decimals: int) -> bytes:
    """The named fields of each row."""
    return table([list(map(operator.attrgetter(name), rows)) for name in decimals], list(decimals.values()))


def scores_text(rows: list[streamlm.LineScore]) -> bytes:
    return _table(rows, log10=4, tokens=0, oov=0, perplexity=2)


def explained_text(rows: list[streamlm.LineScore]) -> bytes:
    """For each line, a row for each token and then the line's own."""
    tokens = [*(row.explain or ()) for row in rows]
    words, table = [token.token for token in tokens], _table(tokens, surprise=4, matched=0).decode().splitlines()
    if not "".join(words).isprintable():
        words = list(map(printable, words))
    shown = [
        f"  {word}\t{figures}\tunknown" if token.unknown else f"  {word}\t{figures}"
        for token, word, figures in zip(tokens, words, table, strict=True)
    ]
    lines, end = list[str](), 0
    for row, own in zip(rows, scores_text(rows).decode().splitlines(), strict=True):
        start, end = end, end + len(row.explain or ())
        lines += shown[start:end]
        lines.append(own)
    return "\n".join([*lines, ""]).encode()


def coloured_text(rows: list[streamlm.LineScore]) -> bytes:
    return "".join(f"{_coloured(row)}\n" for row in rows).encode()


def _coloured(row: streamlm.LineScore) -> str:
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
