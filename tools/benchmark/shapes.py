"""Text of other shapes than prose: very short lines, very long ones, other scripts and repetitive logs."""

import itertools
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import click
import kenlm

import streamlm
from streamlm.text.spaces import unbroken
from tools.benchmark.measuring import (
    FILE,
    STREAMLM,
    alternate,
    build_kenlm,
    duration,
    header,
    row,
    run,
    scratch,
    seconds,
    write_lines,
)

WORDS_A_LINE = {"short": 2, "long": 20_000}
MARKERS = {"<s>", "</s>", "<unk>", "<UNK>"}  # lmplz refuses them
HELD_OUT = 10
# What a user of KenLM's module writes in place of each command.
KENLM_START = "import sys, kenlm\nmodel, lines = kenlm.Model(sys.argv[1]), open(sys.argv[2], encoding='utf-8')\n"
COMMANDS = {
    ("score",): "sys.stdout.writelines(f'{model.score(line):.4f}\\n' for line in lines)",
    ("perplexity",): "log10 = tokens = 0\nfor line in lines:\n"
    "    log10 += model.score(line)\n    tokens += len(line.split()) + 1\nprint(10 ** (-log10 / tokens))",
    (
        "filter",
        "--max-perplexity=500",
    ): "sys.stdout.writelines(each for each in lines if model.perplexity(each) <= 500)",
}


def words_of(file: Path, characters: int) -> Iterator[list[str]]:
    """The lines at the start of a file, cut so that both sides see the same words."""
    for line in itertools.chain.from_iterable(streamlm.Reader([file], errors="replace").blocks()):
        if words := [word for word in unbroken.findall(line) if word not in MARKERS]:
            yield words
        if (characters := characters - len(line)) <= 0:
            return


def recut(lines: Iterator[list[str]], length: int) -> Iterator[list[str]]:
    words = itertools.chain.from_iterable(lines)
    return iter(lambda: list(itertools.islice(words, length)), [])


def compare(name: str, text: list[str], folder: Path, order: int, size: int, rounds: int) -> None:
    """Every tenth line is held out, and those are repeated up to `size` bytes."""
    train = write_lines(folder / "train.txt", [line for number, line in enumerate(text) if number % HELD_OUT])
    lines = text[::HELD_OUT]
    lines *= max(size // len("\n".join(lines).encode()), 1)
    test, path = write_lines(folder / "test.txt", lines), folder / "model.lm"
    shutil.rmtree(path, ignore_errors=True)
    theirs = seconds(lambda: build_kenlm(train, folder, order, "--discount_fallback"))
    ours = seconds(lambda: run(*STREAMLM, "ingest", path, train, "--order", order))
    cells, config = [f"{duration(ours)}; {theirs / ours:.1f}x"], kenlm.Config()
    config.show_progress = False
    peer = kenlm.Model(str(folder / "kenlm.bin"), config)
    with streamlm.open(path, write=True) as model:
        model.compact()
        tokens, learnt = model.evaluate(lines).tokens, model.stats().tokens
        jobs = {
            "kenlm": lambda: [peer.score(line) for line in lines],
            "many": lambda: model.score_many(lines),
            "loop": lambda: [model.score(line) for line in lines],
        }
        theirs, *times = alternate(jobs, rounds).values()
    cells += (f"{tokens / time / 1e6:.1f}M; {theirs / time:.2f}x" for time in times)
    for (command, *options), script in COMMANDS.items():
        theirs = seconds(lambda s=script: run(sys.executable, "-c", KENLM_START + s, folder / "kenlm.bin", test))
        ours = seconds(lambda c=command, o=options: run(*STREAMLM, c, path, test, *o))
        cells.append(f"{duration(ours)}; {theirs / ours:.2f}x")
    row(name, f"{learnt / 1e6:.2f}M", f"{tokens / len(lines):,.0f}", *cells)


@click.command()
@click.argument("texts", type=FILE, nargs=-1)
@click.option("--recut", "prose", type=FILE, help="A text to cut into very short lines, and into very long ones.")
@click.option("--length", "lengths", multiple=True, default=list(WORDS_A_LINE), type=click.Choice(list(WORDS_A_LINE)))
@click.option("--order", default=5)
@click.option("--megabytes", default=10, help="The most to learn of each text, and about how much to score.")
@click.option("--rounds", default=3)
def shapes(
    texts: tuple[Path, ...], prose: Path | None, lengths: tuple[str, ...], order: int, megabytes: int, rounds: int
) -> None:
    """Learning and scoring of each of TEXTS, and how many times as fast as KenLM. Rates are tokens a second."""
    size = megabytes * 10**6
    shaped = {f"{name.title()} lines": recut(words_of(prose, size), WORDS_A_LINE[name]) for name in lengths if prose}
    shaped |= {f"`{text.name}`": words_of(text, size) for text in texts}
    with scratch() as folder:
        with streamlm.open(folder / "warm.lm", write=True, order=order) as model:  # warms the compile cache
            model.ingest(write_lines(folder / "warm.txt", ["a line"]))
            model.score("a line")
        calls = "`ingest`", "`score_many`", "`score`, one call a line"
        header("Text", "Tokens learnt", "Tokens a line", *calls, *(f"`streamlm {each[0]}`" for each in COMMANDS))
        for name, text in shaped.items():
            compare(name, list(map(" ".join, text)), folder, order, size, rounds)
