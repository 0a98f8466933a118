"""The command that shows what is surprising in a stream."""

import contextlib
import functools
import os
import sys
from typing import Any

import click

import streamlm
from streamlm.cli import options
from streamlm.cli.learning import creation_options, resuming_options, take_settings, writable
from streamlm.cli.output import json_lines, printable, say, status_line, write
from streamlm.cli.reading import reader_for, reading_options
from streamlm.cli.running import pace_meter, stop_on_signals
from streamlm.layout import EOS, MARKERS
from streamlm.watch.results import LineVerdict, TraceVerdict, Verdict

_SHOWN_CHARACTERS = 400  # on each side of the marked word
_NOTE_INDENT = " " * 8


def _marked(verdict: LineVerdict, coloured: bool) -> str:
    if verdict.span is None:
        return printable(verdict.text)
    (start, end), text = verdict.span, verdict.text
    before = "…" * (start > _SHOWN_CHARACTERS) + text[max(0, start - _SHOWN_CHARACTERS) : start]
    after = text[end : end + _SHOWN_CHARACTERS] + "…" * (len(text) > end + _SHOWN_CHARACTERS)
    word = printable(text[start:end][:_SHOWN_CHARACTERS])
    mark = click.style(word or " ", fg="red", bold=True, reverse=True) if coloured else f"»{word}«"
    return printable(before) + mark + printable(after)


def _named(token: str) -> str:
    return "the end" if token == MARKERS[EOS] else f'"{token}"'


def _expected(verdict: Verdict) -> str:
    return " or ".join(map(_named, verdict.expected))


def _as_text(coloured: bool, verdict: LineVerdict | TraceVerdict) -> str:
    if isinstance(verdict, LineVerdict):
        subject = _marked(verdict, coloured)
        notes = [f"{verdict.source}:{verdict.line}: expected {_expected(verdict)}"] if verdict.word else []
    else:
        subject = f"{printable(verdict.key)} ({verdict.events:,} event{'s' * (verdict.events > 1)})"
        notes = [
            f"{fault}{f' {count:,} times' * (count > 1)}: {event}"
            for fault, events in (("missing", verdict.missing), ("extra", verdict.extra))
            for event, count in events.items()
        ]
        if verdict.out_of_order:
            notes += f"out of order: {_named(verdict.out_of_order)}", f"expected {_expected(verdict)}"
    if verdict.repeats and not verdict.muted:
        notes.append(f"seen {verdict.repeats + 1:,} times in this burst")
    below = "".join(f"{_NOTE_INDENT}{printable(note)}\n" for note in notes)
    return f"{verdict.surprise:5.1f} {'!' if verdict.anomaly else ' '} {subject}\n{below}"


@click.command()
@options.model
@reading_options
@resuming_options
@creation_options
@click.option("--learn/--no-learn", default=True, help="Learn what is scored, or change nothing.  [default: learn]")
@click.option("--all", "everything", is_flag=True, help="Print every line or trace, with its surprise.")
@click.option("--threshold", type=float, help="The least surprise that is an anomaly.  [default: from the stream]")
@options.json
def watch(
    path: str,
    learn: bool,
    everything: bool,
    threshold: float | None,
    again: bool,
    max_size: str | None,
    idle: float,
    as_json: bool,
    **given: Any,
) -> None:
    """Score each line or trace against what came before, print the surprising ones, and learn them all.

    \b
      streamlm watch app.lm /var/log/app.log --tokenizer log --follow
      streamlm watch jobs.lm jobs.log --tokenizer log --trace 'job-\\d+' --json
      streamlm watch app.lm incident.log --no-learn
    """
    settings = take_settings(given)
    as_text = functools.partial(_as_text, sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
    is_new = not os.path.exists(path)
    with contextlib.ExitStack() as stack:
        stop, pace = stack.enter_context(stop_on_signals()), stack.enter_context(pace_meter())
        reader = reader_for(**given)
        model = stack.enter_context((writable if learn else streamlm.open)(path, **settings))
        if is_new and not settings["tokenizer"]:
            say("the new model cuts text at white space; for logs, start one with --tokenizer log")
        blocks = model.watch_blocks(
            reader,
            learn=learn,
            all=everything,
            threshold=threshold,
            idle=idle,
            again=again,
            max_size=max_size,
            stop=stop,
            pace=pace,
        )
        for verdicts in stack.enter_context(contextlib.closing(blocks)):
            status_line("")
            write(json_lines(verdicts) if as_json else "".join(map(as_text, verdicts)).encode(errors="replace"))
    if stop.signal and not reader.follow:
        sys.exit(128 + stop.signal)
