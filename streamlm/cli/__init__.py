"""The command line. A command parses, calls the method of the same name, and prints."""

import atexit
import gc
import importlib
import logging
import os
import pkgutil
import signal
import sys
from typing import Any, NoReturn

import click

from streamlm.cli.output import MessageHandler, say
from streamlm.errors import Error

_LEARNING = "`streamlm ingest MODEL TEXT` learns text, and the model is then ready"
# What those who know other toolkits try first.
_ELSEWHERE = {
    **dict.fromkeys(("add", "build", "build_binary", "fit", "learn", "lmplz", "train"), _LEARNING),
    **dict.fromkeys(("eval", "evaluate", "ppl", "query"), "`score` scores each line, and `perplexity` all of them"),
    "complete": "`predict` gives the next words, and with --prefix completes one",
    "import": "ARPA and KenLM files hold no counts, so `ingest` the text behind them",
    "purge": "`forget` takes text out, and `compact` then purges it from the disk",
    "restore": "a backup is a model, so use it as it is",
}


class _Commands(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] in _ELSEWHERE:
            ctx.fail(f"No such command {args[0]!r}: {_ELSEWHERE[args[0]]}.")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Whole sentences, which click would cut to one line."""
        with formatter.section("Commands"):
            formatter.write_dl([(name, each.get_short_help_str(200)) for name, each in sorted(self.commands.items())])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="streamlm")
def streamlm() -> None:
    """An n-gram language model that never stops learning.

    \b
      streamlm ingest chat.lm monday.txt      learn, at any time
      streamlm perplexity chat.lm today.txt   ask, with no training step

    MODEL is a folder. SOURCE is a file, a folder, a glob or `-`; with none, standard input is read.
    """


def _add_commands() -> None:
    """In a function, since a lazy import that passed through a global name would be loaded."""
    for module in pkgutil.iter_modules(__path__):
        for command in vars(importlib.import_module(f"{__name__}.{module.name}")).values():
            if isinstance(command, click.Command):
                streamlm.add_command(command)


_add_commands()


def _fail(message: str, status: int) -> NoReturn:
    say(f"error: {message}")
    sys.exit(status)


def _usage_text(error: click.UsageError) -> str:
    text = error.format_message()
    text += "." * (not text.endswith((".", "?", "?)")))
    if "unexpected extra argument" in text:
        text += " Put quotes around text that has spaces."
    return f"{text} See `{error.ctx.command_path if error.ctx else 'streamlm'} --help`."


def main() -> None:
    atexit.register(gc.freeze)  # or else a tenth of a short command goes on collecting what the exit frees anyway
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115  # a service may start with it closed
    log = logging.getLogger("streamlm")
    log.addHandler(MessageHandler())
    log.setLevel(logging.INFO)
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        status = streamlm.main(prog_name="streamlm", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        _fail(_usage_text(error), error.exit_code)
    except Error as error:
        _fail(str(error), 1)
    except MemoryError:
        _fail("out of memory; the model stands as of its last commit, so free some and run again", 1)
    except click.Abort, KeyboardInterrupt:
        _fail("interrupted; the model stands as of its last commit", 130)
    except OSError as error:
        # Or else Python tries the same write again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        _fail(f"cannot write the output: {error.strerror}; check where it goes", 1)
    sys.exit(status)
