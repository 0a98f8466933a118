"""Every example runs. Those on one page run in order, in one folder."""

import re
import shlex

import pytest

from manual import files
from manual.examples import PAGES, ROOT, Shell, blocks, commands
from streamlm.cli import streamlm as command_line

REFERENCE = ROOT / "docs/commands.md"


def _without_setting_up(examples):
    """`.ci/run` installs and tests for real, and `--scheduler local` starts the cluster that `dask` would."""
    for command, shown in examples:
        steps = [step for step in command.split(" && ") if not re.search("-m venv|pip install|-m pytest|^dask ", step)]
        if steps:
            yield " && ".join(steps), shown


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p) and p != REFERENCE], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files.provide(tmp_path, page)
    shell, names = Shell(tmp_path, files.PROGRAMS), dict(files.NAMES)
    for language, text in blocks(page):
        if language == "python":
            exec(text, names)
        else:
            shell.run(_without_setting_up(commands(language, text)))


def test_the_examples_in_the_help_are_well_formed():
    examples = [command for block in blocks(REFERENCE) for command, _ in commands(*block)]
    assert len(examples) > len(command_line.commands)
    for example in examples:
        _, name, *arguments = shlex.split(re.search(r"streamlm .*?(?= > |$)", example)[0])
        command = command_line.commands[name]
        _, unused, _ = command.make_parser(command.context_class(command)).parse_args(arguments)
        assert not unused, example
