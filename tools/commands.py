"""Write docs/commands.md from the commands' own help: `python -m tools.commands`."""

import inspect
from pathlib import Path

import click

from streamlm.cli import streamlm

PAGE = Path(__file__).parent.parent / "docs/commands.md"
_OPENING = """# Commands

<!-- Written by `python -m tools.commands`. Change the commands' help, not this page. -->

MODEL is a folder. SOURCE is [a file, a folder, a glob or `-`](sources.md); with none, standard input is read. Results
go to standard output and messages to standard error. A failure is one line with its cause and remedy, and the exit
status is 1, or 2 for a malformed command line. Each command has a [Python method](python.md) of the same name."""


def _escaped(text: str) -> str:
    """Outside code spans, Markdown would take <s> for a tag and * for emphasis."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = (part.replace("<", "\\<").replace("*", "\\*") for part in parts[::2])
    return "`".join(parts)


def _table(headings: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    lines = [headings, ("---", "---"), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _paragraphs(command: click.Command) -> list[str]:
    return inspect.cleandoc(command.help).split("\n\n")


def _section(name: str, command: click.Command) -> str:
    context = click.Context(command, info_name=name)
    parts = [f"## {name}", f"`streamlm {name} {' '.join(command.collect_usage_pieces(context))}`"]
    for paragraph in _paragraphs(command):
        if paragraph.startswith("\b"):
            parts.append("```sh\n" + "\n".join(map(str.strip, paragraph.splitlines()[1:])) + "\n```")
        else:
            parts.append(_escaped(paragraph))
    options = (option for option in command.params if isinstance(option, click.Option))
    if records := [record for option in options if (record := option.get_help_record(context))]:
        parts.append(_table(("Option", "Does"), [(f"`{form}`", _escaped(text)) for form, text in records]))
    return "\n\n".join(parts)


def reference() -> str:
    commands = sorted(streamlm.commands.items())
    index = [(f"[`{name}`](#{name})", _escaped(_paragraphs(command)[0])) for name, command in commands]
    sections = (_section(name, command) for name, command in commands)
    return "\n\n".join([_OPENING, _table(("Command", "Does"), index), *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
