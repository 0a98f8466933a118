"""Each estimator's speed, prediction, and ARPA export."""

import statistics
from pathlib import Path

import click
import kenlm
import numpy as np

import streamlm
from tools.benchmark.measuring import (
    FILE,
    STREAMLM,
    alternate,
    header,
    lmplz,
    read_lines,
    row,
    run_watched,
    scratch,
    seconds,
)

ESTIMATORS = ["kneser-ney", "witten-bell", "katz", "interpolate", "laplace", "stupid-backoff", "mle"]
EXPORTABLE = ESTIMATORS[:3]
SMALL_VOCABULARY = 10_000


def compare_estimators(model: streamlm.Model, lines: list[str]) -> None:
    header("Estimator", "`score_many`, over Kneser-Ney's speed", "The first call after a commit", "Perplexity")
    model.score_many(lines)
    first = {name: seconds(lambda name=name: model.score_many(lines, smoothing=name)) for name in ESTIMATORS}
    times = alternate({name: lambda name=name: model.score_many(lines, smoothing=name) for name in ESTIMATORS}, 7)
    for name in ESTIMATORS:
        ratios = (f"{times['kneser-ney'] / time:.2f}x" for time in (times[name], first[name]))
        row(f"`{name}`", *ratios, f"{model.perplexity(lines, smoothing=name):.1f}")


def kenlm_top_ten(peer: kenlm.Model, words: list[str], text: str) -> list[str]:
    state, after = kenlm.State(), kenlm.State()
    peer.BeginSentenceWrite(state)
    for word in text.split():
        peer.BaseScore(state, word, after)
        state, after = after, state
    scores = np.array([peer.BaseScore(state, word, after) for word in words])
    return [words[number] for number in np.argpartition(scores, -10)[-10:]]


def compare_prediction(model: streamlm.Model, folder: Path, lines: list[str]) -> None:
    chance = np.random.default_rng(0)
    typed = [" ".join(words[: chance.integers(len(words))][-8:]) for words in map(str.split, lines[::37][:500])]
    with model.restrict(folder / "small.lm", top=SMALL_VOCABULARY) as small:
        small.export(folder / "small.arpa")
        peer, words = kenlm.Model(str(folder / "small.arpa")), [entry.word for entry in small.vocab()]
        jobs = {
            "kenlm": lambda: [kenlm_top_ten(peer, words, text) for text in typed],
            "small": lambda: [small.predict(text) for text in typed],
            "large": lambda: [model.predict(text) for text in typed],
        }
        times = {name: time / len(typed) for name, time in alternate(jobs, 5).items()}
    completing = statistics.median(seconds(lambda text=text: model.predict(text, prefix="pr")) for text in typed)
    header("The ten likeliest next words", "Mean time", "Ratio")
    row(f"A loop of KenLM's `BaseScore`, {SMALL_VOCABULARY:,} words", f"{times['kenlm'] * 1e6:.0f} µs", "")
    ratio = f"{times['kenlm'] / times['small']:.0f}x as fast"
    row(f"`predict`, {SMALL_VOCABULARY:,} words", f"{times['small'] * 1e6:.0f} µs", ratio)
    ratio = f"{times['large'] / times['small']:.1f}x the time"
    row(f"`predict`, {model.stats().vocabulary:,} words", f"{times['large'] * 1e6:.0f} µs", ratio)
    row("The same, completing `pr` (median)", f"{completing * 1e6:.0f} µs", "")


def compare_export(model: streamlm.Model, train: Path, folder: Path, lines: list[str], rounds: int) -> None:
    arpa, peaks = folder / "ours.arpa", []
    jobs = {"lmplz": lambda: lmplz(train, folder / "theirs.arpa", model.order)}
    jobs["ours"] = lambda: peaks.append(run_watched(*STREAMLM, "export", model.path, arpa))
    times = alternate(jobs, rounds)
    header("ARPA", "Result")
    row("`lmplz`", f"{times['lmplz']:.1f} s")
    row("`export`", f"{times['ours']:.1f} s, in {max(peaks) / 2**20:.0f} MiB of private memory")
    for name in EXPORTABLE:
        model.export(arpa, smoothing=name)
        peer = kenlm.Model(str(arpa))
        pairs = (zip(peer.full_scores(line), model.full_scores(line, smoothing=name), strict=True) for line in lines)
        worst = max(abs(theirs[0] - ours[0]) for pair in pairs for theirs, ours in pair)
        row(f"Largest difference in a token's log10 when KenLM loads `{name}`", f"{worst:.1e}")


@click.command()
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option("--order", default=5)
@click.option("--rounds", default=3, help="How many times each side writes its ARPA file; 0 leaves export out.")
def estimators(train: Path, test: Path, order: int, rounds: int) -> None:
    """Estimators beside Kneser-Ney; prediction and ARPA export beside KenLM."""
    lines = read_lines(test)
    with scratch() as folder, streamlm.open(folder / "model.lm", write=True, order=order) as model:
        model.ingest(train)
        model.compact()
        compare_estimators(model, lines)
        print()
        compare_prediction(model, folder, lines)
        if rounds:
            print()
            compare_export(model, train, folder, lines, rounds)
