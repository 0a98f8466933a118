"""What learning continuously is worth, on chat in time order."""

import math
from pathlib import Path

import click
import matplotlib.pyplot as plt
import numpy as np

import streamlm
from tools.benchmark.measuring import FILE, header, row, scratch

PLOTTED_POINTS = 40


def draw(sums: dict[str, np.ndarray], tokens: np.ndarray, step: int, credit: str, file: Path) -> None:
    starts = np.unique(np.linspace(0, len(tokens), PLOTTED_POINTS, endpoint=False).astype(int))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "streamlm", "font.size": 11})
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    for (name, log10), colour in zip(sums.items(), ("#d55e00", "#0072b2"), strict=True):
        perplexity = 10 ** -(np.add.reduceat(log10, starts) / np.add.reduceat(tokens, starts))
        label = f"{name}: {10 ** -(log10.sum() / tokens.sum()):.0f} overall"
        axes.plot(np.append(starts[1:], len(tokens)) * step / 1000, perplexity, color=colour, label=label)
    axes.set(xlabel="Messages since the half-way point, in thousands", ylabel="Perplexity (lower is better)")
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    axes.set_title(credit, loc="right", fontsize=8, color="#555555")
    figure.savefig(file, metadata={"Date": None})


@click.command()
@click.argument("messages", type=FILE)
@click.option("--field", default="text")
@click.option("--tokenizer", default="space")
@click.option("--order", default=5)
@click.option("--step", default=10, help="How many messages are scored before they are learnt.")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw both perplexities over time into this file.")
@click.option("--credit", default="", help="The source of the messages, for the plot.")
def chat(messages: Path, field: str, tokenizer: str, order: int, step: int, plot: Path | None, credit: str) -> None:
    """Perplexity on the second half of MESSAGES, lower-cased: frozen half-way, and learning as it goes."""
    blocks = streamlm.Reader([messages], field=field).blocks()
    lines = [text.lower() for block in blocks for text in block if text.strip()]
    first, second = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    with (
        scratch() as folder,
        streamlm.open(folder / "all.lm", write=True, order=1, tokenizer=tokenizer) as everything,
        streamlm.open(folder / "frozen.lm", write=True, order=order, tokenizer=tokenizer) as frozen,
        streamlm.open(folder / "live.lm", write=True, order=order, tokenizer=tokenizer) as live,
    ):
        everything.add(lines)
        size = everything.stats().vocabulary  # both sides are padded to it, so that an unknown word costs alike
        models = {"Frozen half-way": frozen, f"Learning every {step} messages": live}
        results = {name: [] for name in models}
        for model in models.values():
            model.add(first)
        for start in range(0, len(second), step):
            for name, model in models.items():
                results[name].append(model.evaluate(second[start : start + step], vocabulary_size=size))
            live.add(second[start : start + step])

    sums = {name: np.array([each.log10 for each in parts]) for name, parts in results.items()}
    tokens = np.array([each.tokens for each in results["Frozen half-way"]])
    perplexities = [math.pow(10, -log10.sum() / tokens.sum()) for log10 in sums.values()]
    header("Model", "Perplexity", "Unknown words", "Lower by")
    for (name, parts), perplexity in zip(results.items(), perplexities, strict=True):
        unknown = sum(each.oov for each in parts) / tokens.sum()
        row(name, f"{perplexity:.0f}", f"{unknown:.1%}", f"{perplexities[0] / perplexity:.2f}x")
    print(f"{len(second):,} messages, {tokens.sum():,} tokens, vocabulary padded to {size:,}")
    if plot:
        draw(sums, tokens, step, credit, plot)
