"""The options of every command that reads text."""

import click

from streamlm.cli.options import together

# A command takes these as `**reading` and passes them to `Reader`.
reading_options = together(
    click.argument("sources", metavar="[SOURCE]...", nargs=-1, type=click.Path(readable=False)),
    click.option("--encoding", default="utf-8", show_default=True, help="The text's encoding."),
    click.option(
        "--errors",
        type=click.Choice(["strict", "replace"]),
        default="strict",
        help="Stop at bytes that do not decode, or read them as U+FFFD.",
    ),
)
