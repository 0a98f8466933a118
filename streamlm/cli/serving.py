"""The command that serves a model over HTTP."""

from typing import Any, TextIO

import click

from streamlm.cli import options
from streamlm.cli.running import stop_on_signals
from streamlm.server import running


@click.command()
@options.model
@click.option("--host", default=running.DEFAULT_HOST, show_default=True, help="Beyond loopback, reads need a token.")
@click.option("--port", default=running.DEFAULT_PORT, show_default=True, help="0 takes any that is free.")
@click.option("--workers", default=1, show_default=True, help="How many processes answer.")
@click.option("--write", is_flag=True, help="Let /v1/add learn text. It needs a token.")
@click.option("--private", is_flag=True, help="Ask for the token on reads, even on loopback.")
@click.option(
    "--token-file",
    type=click.File(errors="replace"),
    metavar="FILE",
    help="The file that holds the token.  [default: the variable STREAMLM_TOKEN]",
)
@click.option(
    "--allow-host", "allow_hosts", multiple=True, metavar="NAME", help="Another name for the server, such as a proxy's."
)
def serve(path: str, token_file: TextIO | None, **choices: Any) -> None:
    """Answer questions over HTTP, and show the live model on a page.

    \b
      streamlm serve chat.lm
      streamlm serve chat.lm --workers 4 --write --token-file token.txt
    """
    with stop_on_signals() as stop:
        running.serve(path, token=token_file.read().strip() if token_file else None, stop=stop, **choices)
