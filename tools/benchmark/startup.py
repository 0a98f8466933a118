"""How long a command takes to start, warm and on its first ever run."""

import functools
import os
import shutil
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import click

from tools.benchmark.measuring import FILE, STREAMLM, header, row, run, scratch, seconds
from tools.benchmark.serve import server


def _commands(text: Path, model: Path, other: Path, new: Path) -> dict[str, list[object]]:
    return {
        "--help": ["--help"],
        "stats": ["stats", model],
        "ingest": ["ingest", model, text, "--again"],
        "count": ["count", model, "of the"],
        "prob": ["prob", model, "the", "--context", "of"],
        "score": ["score", model, text],
        "perplexity": ["perplexity", model, text],
        "rank": ["rank", model, "of the", "the of"],
        "filter": ["filter", model, text, "--max-perplexity", 100],
        "predict": ["predict", model, "of the"],
        "generate": ["generate", model, "--seed", 0],
        "vocab": ["vocab", model],
        "ngrams": ["ngrams", model, "--order", 2],
        "tune": ["tune", model, text],
        "export": ["export", model, new],
        "watch": ["watch", new, text, "--tokenizer", "log", "--threshold", 1],
        "forget": ["forget", model, text],
        "prune": ["prune", model, "--min-count", 2],
        "merge": ["merge", model, other],
        "restrict": ["restrict", model, new, "--top", 100],
        "compact": ["compact", model],
        "check": ["check", model],
        "backup": ["backup", model, new],
    }


def _until_ready(model: Path) -> float:
    serving = server(model, 1)
    taken = seconds(serving.__enter__)
    serving.__exit__(None, None, None)
    return taken


def _timed(*command: object) -> Callable[[], float]:
    return functools.partial(seconds, functools.partial(run, *command))


@click.command()
@click.argument("text", type=FILE)
@click.option("--rounds", default=11)
@click.option("--only", multiple=True, metavar="COMMAND", help="Time this command, and not all of them.")
def startup(text: Path, rounds: int, only: tuple[str, ...]) -> None:
    """Whole commands on a model of a small TEXT, beside importing NumPy. `serve` is timed until it answers."""
    with scratch() as folder:
        original, work = folder / "original.lm", folder / "work"
        model = work / "model.lm"
        run(*STREAMLM, "ingest", original, text)
        work.mkdir()

        def afresh(job: Callable[[], float]) -> float:
            shutil.rmtree(work)
            shutil.copytree(original, model)
            return job()

        jobs = {name: _timed(*STREAMLM, *each) for name, each in _commands(text, model, original, work / "new").items()}
        jobs["serve"] = functools.partial(_until_ready, model)
        if unknown := set(only) - jobs.keys():
            raise click.BadParameter(f"no command {min(unknown)}", param_hint="--only")
        baseline = 'python -c "import numpy"'
        jobs = {baseline: _timed(sys.executable, "-c", "import numpy")} | {name: jobs[name] for name in only or jobs}
        _, *times = [list(map(afresh, jobs.values())) for _ in range(1 + rounds)]
        warm = dict(zip(jobs, map(statistics.median, zip(*times, strict=True)), strict=True))
        header("Command", "Warm", "Ratio", "With nothing compiled")
        for name, taken in warm.items():
            with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(work / "cache")):
                cold = "" if name == baseline else f"{afresh(jobs[name]):.1f} s"
            row(f"`{name}`", f"{taken * 1000:.0f} ms", f"{taken / warm[baseline]:.1f}x", cold)
