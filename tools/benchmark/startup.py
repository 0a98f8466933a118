"""How long a command takes to start, warm and on its first ever run."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import click

from tools.benchmark.measuring import FILE, STREAMLM, alternate, header, row, scratch, seconds


def _run(*command: object, cache: Path | None = None) -> None:
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache)} if cache else None
    subprocess.run(list(map(str, command)), check=True, capture_output=True, env=environment)


@click.command()
@click.argument("text", type=FILE)
@click.option("--rounds", default=11)
@click.option(
    "--first",
    default="ingest,prob,predict,watch",
    show_default=True,
    help="The commands to time once more, with an empty compile cache.",
)
def startup(text: Path, rounds: int, first: str) -> None:
    """Whole commands on a model of a small TEXT, beside importing NumPy."""
    with scratch() as folder:
        model = folder / "model.lm"
        commands = {
            "ingest": ["ingest", model, text, "--again"],
            "--help": ["--help"],
            "stats": ["stats", model],
            "prob": ["prob", model, "the", "--context", "of"],
            "predict": ["predict", model, "of the"],
            "watch": ["watch", folder / "log.lm", text, "--tokenizer", "log", "--again", "--threshold", 1],
        }
        jobs = {f"`{name}`": functools.partial(_run, *STREAMLM, *command) for name, command in commands.items()}
        for job in jobs.values():
            job()
        baseline = '`python -c "import numpy"`'
        warm = alternate({baseline: lambda: _run(sys.executable, "-c", "import numpy"), **jobs}, rounds)
        header("Command", "Warm", "Ratio", "With nothing compiled")
        for number, (name, taken) in enumerate(warm.items()):
            cold = ""
            if name.strip("`") in first.split(","):
                cold = f"{seconds(functools.partial(jobs[name], cache=folder / f'cache-{number}')):.1f} s"
            row(name, f"{taken * 1000:.0f} ms", f"{taken / warm[baseline]:.1f}x", cold)
