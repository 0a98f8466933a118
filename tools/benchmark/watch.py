"""How fast `watch` is, beside the log parser Drain3."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

import click
from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig

import streamlm
from tools.benchmark.measuring import FILE, STREAMLM, alternate, header, read_lines, row, scratch

# One for each placeholder of the `log` tokenizer.
MASKS = {
    "url": r"\b[a-z]+://\S+",
    "email": r"\b[\w.+-]+@[\w-]+\.[\w.-]+",
    "ip": r"\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?",
    "time": r"\b(?:\d{4}-\d\d-\d\d|\d\d?:\d\d)[\d:.,TZ-]*",
    "path": r"(?<!\S)/\S*\d\S*",
    "num": r"(?<![\w.-])[A-Za-z_.-]*\d[\w.:-]*",
}


def drain(lines: list[str], masks: dict[str, str]) -> None:
    config = TemplateMinerConfig()
    config.masking_instructions = [MaskingInstruction(pattern, name) for name, pattern in masks.items()]
    miner = TemplateMiner(config=config)
    for line in lines:
        miner.add_log_message(line)


def by_command(folder: Path, log: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run([*STREAMLM, "watch", folder, log, "--tokenizer", "log"], check=True, stdout=subprocess.DEVNULL)


def by_call(folder: Path, log: Path) -> int:
    shutil.rmtree(folder, ignore_errors=True)
    with streamlm.open(folder, write=True, tokenizer="log") as model:
        return sum(1 for _ in model.watch(log))


@click.command()
@click.argument("log", type=FILE)
@click.option("--rounds", default=3)
def watch(log: Path, rounds: int) -> None:
    """Lines a second on an uncompressed LOG. Drain3 is given the lines in memory, and stores nothing."""
    lines = read_lines(log)
    with scratch() as folder:
        print(f"{by_call(folder / 'model.lm', log):,} alerts in {len(lines):,} lines", file=sys.stderr)
        jobs = {
            "Drain3, like masks": functools.partial(drain, lines, MASKS),
            "Drain3, no masks": functools.partial(drain, lines, {}),
            "`watch`, the whole command": functools.partial(by_command, folder / "model.lm", log),
            "`watch`, in a running process": functools.partial(by_call, folder / "model.lm", log),
        }
        times = alternate(jobs, rounds)
    header("Program", "Lines a second", "Beside Drain3 with masks", "Beside Drain3 without")
    for name, time in times.items():
        ratios = (f"{times[peer] / time:.2f}x" for peer in list(jobs)[:2])
        row(name, f"{len(lines) / time:,.0f}", *ratios)
