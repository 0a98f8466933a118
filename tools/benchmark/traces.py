"""How well `watch` finds the traces that are labelled as anomalous."""

import random
import re
from collections import defaultdict
from pathlib import Path

import click
import numpy as np

import streamlm
from tools.benchmark.measuring import FILE, header, read_lines, row, scratch


def f1(flagged: np.ndarray, labels: np.ndarray) -> float:
    return 2 * (flagged & labels).sum() / (flagged.sum() + labels.sum())


def measure(name: str, train: Path, test: Path, pattern: str, anomalous: set[str]) -> None:
    with scratch() as folder, streamlm.open(folder / "m.lm", write=True, tokenizer="log", trace=pattern) as model:
        model.ingest(train)
        verdicts = list(model.watch(test, learn=False, all=True))
    surprise, flagged = np.array([each.surprise for each in verdicts]), np.array([each.anomaly for each in verdicts])
    labels = np.array([each.key in anomalous for each in verdicts])
    best = max(f1(surprise >= threshold, labels) for threshold in np.unique(surprise))
    mistakes = (flagged & ~labels).sum(), (~flagged & labels).sum()
    row(name, f"{best:.3f}", f"{f1(flagged, labels):.3f}", *map(str, mistakes))


def grouped(log: Path, pattern: str) -> dict[str, list[str]]:
    lines = defaultdict(list)
    for block in streamlm.Reader([log]).blocks():
        for line in block:
            lines[re.search(pattern, line)[0]].append(f"{line}\n")
    return lines


@click.command()
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.argument("labels", type=FILE)
@click.option("--trace", "pattern", required=True)
@click.option("--splits", default=5, help="How many times the normal traces of both files are dealt out afresh.")
def traces(train: Path, test: Path, labels: Path, pattern: str, splits: int) -> None:
    """Learn TRAIN and watch TEST with --no-learn. A line of LABELS is a key, a tab, and 1 for an anomaly."""
    anomalous = {key for key, label in map(str.split, read_lines(labels)) if label == "1"}
    header("Split", "F1, best threshold", "F1, own threshold", "False alarms", "Missed")
    measure("As given", train, test, pattern, anomalous)
    learnt = grouped(train, pattern)
    lines = learnt | grouped(test, pattern)
    for seed in range(splits):
        normal = [key for key in lines if key not in anomalous]
        random.Random(seed).shuffle(normal)
        parts = {"train.log": normal[: len(learnt)], "test.log": [*normal[len(learnt) :], *sorted(anomalous)]}
        with scratch() as folder:
            for name, keys in parts.items():
                (folder / name).write_text("".join(line for key in keys for line in lines[key]))
            measure(f"Dealt afresh, seed {seed}", folder / "train.log", folder / "test.log", pattern, anomalous)
