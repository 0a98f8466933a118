"""Each estimator that `nltk.lm` has too, on a text small enough for it."""

import functools
import itertools
import time
from pathlib import Path

import click
from nltk import lm
from nltk.lm.preprocessing import padded_everygram_pipeline
from nltk.util import ngrams

import streamlm
from tools.benchmark.measuring import FILE, alternate, duration, header, read_lines, row, scratch, seconds

# NLTK's Kneser-Ney has one fixed discount, where ours has three that it estimates.
PEERS = {
    "kneser-ney": lm.KneserNeyInterpolated,
    "witten-bell": lm.WittenBellInterpolated,
    "stupid-backoff": functools.partial(lm.StupidBackoff, 0.4),
    "add-k:0.5": functools.partial(lm.Lidstone, 0.5),
    "laplace": lm.Laplace,
    "mle": lm.MLE,
}
SCORING_SECONDS = 1.0


def fit(peer: lm.api.LanguageModel, lines: list[str]) -> None:
    peer.fit(*padded_everygram_pipeline(peer.order, [line.split() for line in lines]))


def scoring_rate(peer: lm.api.LanguageModel, lines: list[str]) -> float:
    """Tokens a second, over as many of the lines as it gets through in SCORING_SECONDS."""
    start, tokens = time.perf_counter(), 0
    for line in itertools.cycle(lines):
        for *context, word in ngrams(["<s>"] * (peer.order - 1) + line.split() + ["</s>"], peer.order):
            peer.logscore(word, context)
            tokens += 1
        if (passed := time.perf_counter() - start) > SCORING_SECONDS:
            return tokens / passed


def learn(folder: Path, lines: list[str], order: int) -> streamlm.Model:
    model = streamlm.open(folder, write=True, order=order)
    model.add(lines)
    return model


def spread(lines: list[str], count: int) -> list[str]:
    return lines[:: max(len(lines) // count, 1)][:count]


@click.command()
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option("--order", default=3)
@click.option("--lines", "count", default=5000, help="How many lines to take, evenly, of each text.")
@click.option("--only", multiple=True, default=list(PEERS), type=click.Choice(list(PEERS)))
def nltk(train: Path, test: Path, order: int, count: int, only: tuple[str, ...]) -> None:
    """Learning and scoring beside NLTK. One of our models serves every estimator."""
    text, lines = spread(read_lines(train), count), spread(read_lines(test), count)
    with scratch() as folder, learn(folder / "model.lm", text, order) as model:
        folders = (folder / str(number) for number in itertools.count())
        learning = alternate({"ours": lambda: learn(next(folders), text, order).close()}, 5)["ours"]
        tokens = model.evaluate(lines).tokens
        print(f"Order {order}, {model.stats().tokens:,} tokens learnt. Scoring is in tokens a second.\n")
        header("Estimator", "NLTK's `fit`", "`add`", "NLTK's `logscore`", "`score`, one call a line", "`score_many`")
        for name in only:
            peer = PEERS[name](order=order)
            fitting, theirs = seconds(functools.partial(fit, peer, text)), scoring_rate(peer, lines)
            jobs = {
                "loop": lambda name=name: [model.score(line, smoothing=name) for line in lines],
                "many": lambda name=name: model.score_many(lines, smoothing=name),
            }
            rates = (f"{tokens / t / 1e6:.1f}M; {tokens / t / theirs:,.0f}x" for t in alternate(jobs, 5).values())
            ours = f"{duration(learning)}; {fitting / learning:.0f}x"
            row(f"`{name}`", duration(fitting), ours, f"{theirs:,.0f}", *rates)
