"""Measure streamlm beside its peers: `python -m tools.benchmark --help`. Run nothing else meanwhile."""

import compileall
import importlib
from pathlib import Path

import click

import streamlm

# A module that would have a library's name ends with an underscore.
MODULES = {file.stem.rstrip("_"): file.stem for file in Path(__file__).parent.glob("[a-z]*.py")}


class Benchmarks(click.Group):
    """A module here holds the command of its own name. It loads on demand, since each needs other peers."""

    def list_commands(self, ctx):
        return sorted(MODULES.keys() - {"measuring"})

    def get_command(self, ctx, cmd_name):
        if cmd_name in self.list_commands(ctx):
            return getattr(importlib.import_module(f"tools.benchmark.{MODULES[cmd_name]}"), cmd_name)
        return None


# As pip does when it installs. Under PYTHONDONTWRITEBYTECODE, each command would otherwise parse its source anew.
compileall.compile_dir(streamlm.__path__[0], quiet=1)
Benchmarks(help="Each command prints a table of docs/benchmarks.md. Rivals alternate, and figures are medians.")()
