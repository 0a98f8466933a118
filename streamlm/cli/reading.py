"""The options of every command that reads text."""

import os
import stat
import sys
from typing import Any

import click

import streamlm
from streamlm.cli.options import together
from streamlm.cli.output import is_typed, say
from streamlm.errors import UsageError
from streamlm.sources.folders import status_of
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


def _refuse_own_output(paths: list[str]) -> None:
    """A command that reads what it prints goes on until the disk is full."""
    output = os.fstat(sys.stdout.fileno())
    for path in paths if stat.S_ISREG(output.st_mode) else ():
        if (status := status_of(path)) and os.path.samestat(status, output):
            raise UsageError(f"{path} is both a source and the output; send the output to a file outside the sources")


def reader_for(**reading: Any) -> streamlm.Reader:
    reader = streamlm.Reader(**reading)
    _refuse_own_output(reader.paths)
    if is_typed():
        say("reading the lines that you type; end with Ctrl-D")
    return reader
