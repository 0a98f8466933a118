"""Arguments and options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

from streamlm.smoothing import DEFAULT_SMOOTHING, FORMS


def together[Command: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


model = click.argument("path", metavar="MODEL", type=click.Path(readable=False))
json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
smoothing = click.option("--smoothing", default=DEFAULT_SMOOTHING, show_default=True, help=f"The estimator: {FORMS}.")
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Have a Dask cluster's workers read the sources, which may then be URLs. `local` starts one on this machine.",
)
line_ends = together(
    click.option("--bos/--no-bos", default=True, help="Start each line from <s>.  [default: bos]"),
    click.option("--eos/--no-eos", default=True, help="Score </s> after each line.  [default: eos]"),
)
