"""The options of every command that reads text."""

from typing import Any

import click

import streamlm
from streamlm.cli.options import together
from streamlm.cli.output import is_typed, say
from streamlm.sources.names import FORMATS

# A command takes these as `**reading` and passes them to `reader_for`.
reading_options = together(
    click.argument("sources", metavar="[SOURCE]...", nargs=-1, type=click.Path(readable=False)),
    click.option("--format", type=click.Choice(FORMATS), help="[default: from the file's name, or else text]"),
    click.option("--field", metavar="NAME", help="The column or JSON field that holds the text; a.b is a nested one."),
    click.option("--encoding", default="utf-8", show_default=True, help="The text's encoding."),
    click.option(
        "--errors",
        type=click.Choice(["strict", "replace"]),
        help="Stop at bad input, or report it and go on: bad bytes become U+FFFD and malformed records are skipped.  "
        "[default: strict for files, replace for live streams]",
    ),
)


def reader_for(**reading: Any) -> streamlm.Reader:
    reader = streamlm.Reader(**reading)
    if is_typed():
        say("reading the lines that you type; end with Ctrl-D")
    return reader
