"""Arguments and options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from streamlm.smoothing import DEFAULT_SMOOTHING

Command = TypeVar("Command", bound=Callable[..., Any])


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


model = click.argument("path", metavar="MODEL", type=click.Path(readable=False))
json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
smoothing = click.option("--smoothing", default=DEFAULT_SMOOTHING, show_default=True, help="The estimator.")
line_ends = _together(
    click.option("--bos/--no-bos", default=True, help="Start each line from <s>.  [default: bos]"),
    click.option("--eos/--no-eos", default=True, help="Score </s> after each line.  [default: eos]"),
)
# A command takes these as `**reading` and passes them to `Reader`.
reading = _together(
    click.argument("sources", metavar="[SOURCE]...", nargs=-1, type=click.Path(readable=False)),
    click.option("--encoding", default="utf-8", show_default=True, help="The text's encoding."),
    click.option(
        "--errors",
        type=click.Choice(["strict", "replace"]),
        default="strict",
        help="Stop at bytes that do not decode, or read them as U+FFFD.",
    ),
)
