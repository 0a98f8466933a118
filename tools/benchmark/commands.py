"""Every command, from the shell, from Python and over HTTP, on a tiny and a large model."""

import contextlib
import itertools
import secrets
import shutil
import socket
import statistics
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import click

import streamlm
from tools.benchmark.measuring import (
    FILE,
    STREAMLM,
    duration,
    header,
    read_lines,
    row,
    run,
    scratch,
    seconds,
    write_lines,
)
from tools.benchmark.serve import receive, request, server

BATCH_LINES = 1000
SAMPLES = 200
# A call is repeated for this long, and one that takes twice as long is timed once.
PATIENCE_SECONDS = 0.25
TOKEN = secrets.token_hex(16)


class Ways(NamedTuple):
    """One job in each of the forms that it has."""

    shell: list[object] | None  # the command, and its arguments after MODEL
    python: Callable[[streamlm.Model], object] | None
    http: bytes | None = None
    changes: bool = False  # so that each call needs a fresh copy of the model


class Text(NamedTuple):
    held_out: Path
    lines: list[str]  # of `held_out`
    learnt: Path  # lines that both models have
    other: Path  # a model of `held_out`
    output: Path


def questions(text: Text, line: str) -> dict[str, Ways]:
    """They differ from line to line, so that no call finds the last one's answer in the processor's cache."""
    file, lines, words = text.held_out, text.lines, line.split()
    typed, word, pair = " ".join(words[:3]), words[3], " ".join(words[2:4])
    candidates, seed = [line, " ".join(reversed(words))], len(line)
    return {
        "stats": Ways(["stats"], lambda lm: lm.stats(), request("/v1/stats")),
        "count": Ways(["count", "--", pair], lambda lm: lm.count(pair), request("/v1/count", ngram=pair)),
        "word in lm": Ways(None, lambda lm: word in lm),
        "prob": Ways(
            ["prob", f"--context={typed}", "--", word],
            lambda lm: lm.prob(word, typed),
            request("/v1/prob", word=word, context=typed),
        ),
        "score, a line": Ways(None, lambda lm: lm.score(line), request("/v1/score", lines=[line])),
        "full_scores": Ways(None, lambda lm: lm.full_scores(line)),
        "perplexity, a line": Ways(None, lambda lm: lm.perplexity(line), request("/v1/perplexity", lines=[line])),
        "score": Ways(["score", file], lambda lm: lm.score_many(lines), request("/v1/score", lines=lines)),
        "score --explain": Ways(
            ["score", file, "--explain"],
            lambda lm: list(lm.score_blocks(lines, explain=True)),
            request("/v1/score", lines=lines, explain=True),
        ),
        "perplexity": Ways(
            ["perplexity", file], lambda lm: lm.perplexity(lines), request("/v1/perplexity", lines=lines)
        ),
        "filter": Ways(
            ["filter", file, "--max-perplexity", 500],
            lambda lm: list(lm.filter(lines, max_perplexity=500)),
            request("/v1/filter", lines=lines, max_perplexity=500),
        ),
        "rank": Ways(
            ["rank", "--", *candidates], lambda lm: lm.rank(candidates), request("/v1/rank", lines=candidates)
        ),
        "predict": Ways(["predict", "--", typed], lambda lm: lm.predict(typed), request("/v1/predict", text=typed)),
        "predict --prefix": Ways(
            ["predict", f"--prefix={word[:2]}", "--", typed],
            lambda lm: lm.predict(typed, prefix=word[:2]),
            request("/v1/predict", text=typed, prefix=word[:2]),
        ),
        "generate": Ways(
            ["generate", "--seed", seed], lambda lm: lm.generate(seed=seed), request("/v1/generate", seed=seed)
        ),
        "vocab --top 100": Ways(["vocab", "--top", 100], lambda lm: lm.vocab(100), request("/v1/vocab", top=100)),
        "vocab": Ways(["vocab"], lambda lm: lm.vocab()),
        "ngrams --context": Ways(
            ["ngrams", f"--context={word}"], lambda lm: lm.ngrams(context=word), request("/v1/ngrams", context=word)
        ),
        "ngrams --order 3": Ways(["ngrams", "--order", 3], lambda lm: lm.ngrams(3), request("/v1/ngrams", order=3)),
        "tune": Ways(["tune", file], lambda lm: lm.tune(lines)),
        "check": Ways(["check"], lambda lm: lm.check()),
        "export": Ways(["export", text.output], lambda lm: lm.export(text.output)),
        "backup": Ways(["backup", text.output], lambda lm: lm.backup(text.output)),
        "restrict --top 10000": Ways(
            ["restrict", text.output, "--top", 10_000], lambda lm: lm.restrict(text.output, top=10_000).close()
        ),
        "ingest": Ways(["ingest", file], lambda lm: lm.ingest(file), changes=True),
        "watch": Ways(["watch", file], lambda lm: list(lm.watch(file)), changes=True),
        "merge": Ways(["merge", text.other], lambda lm: lm.merge(text.other), changes=True),
        "forget": Ways(["forget", text.learnt], lambda lm: lm.forget(streamlm.Reader([text.learnt])), changes=True),
        "prune": Ways(["prune", "--min-count", 2], lambda lm: lm.prune(2), changes=True),
        "compact": Ways(["compact"], lambda lm: lm.compact(), changes=True),
        "add, a line": Ways(None, lambda lm: lm.add(line), request("/v1/add", TOKEN, lines=[line])),
    }


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


class Subject:
    """A model that is open here and in a server."""

    def __init__(self, path: Path, text: Text, closing: contextlib.ExitStack) -> None:
        self._output, self._copy, token_file = text.output, path.with_suffix(".copy"), path.with_suffix(".token")
        write_lines(token_file, [TOKEN])
        self._model = closing.enter_context(streamlm.open(path, write=True))
        self._port = closing.enter_context(server(path, 1, "--write", "--token-file", token_file))

    def _path_for(self, ways: Ways) -> Path:
        remove(self._output)
        if not ways.changes:
            return self._model.path
        remove(self._copy)
        self._model.backup(self._copy)
        return self._copy

    def shell(self, ways: Ways) -> float:
        path = self._path_for(ways)
        return seconds(lambda: run(*STREAMLM, ways.shell[0], path, *ways.shell[1:]))

    def python(self, ways: Ways) -> float:
        path = self._path_for(ways)
        with streamlm.open(path, write=True) if ways.changes else contextlib.nullcontext(self._model) as model:
            return seconds(lambda: ways.python(model))

    def cells(self, samples: list[Ways], *, compiles: bool) -> Iterator[str]:
        with contextlib.ExitStack() as stack:
            connections = []

            def http(ways: Ways) -> float:
                if not connections:  # not sooner, since the server closes one that is idle
                    connections.append(stack.enter_context(socket.create_connection(("127.0.0.1", self._port))))
                return seconds(lambda: (connections[0].sendall(ways.http), receive(connections[0])))

            if compiles and samples[0].python:
                self.python(samples[0])
            for form, time in zip(samples[0], (self.shell, self.python, http), strict=False):
                yield duration(typical(map(time, itertools.cycle(samples)))) if form else ""


def typical(times: Iterable[float]) -> float:
    """The median, without the first call unless that is the only one."""
    taken = []
    for time in times:
        taken.append(time)
        if taken[0] > 2 * PATIENCE_SECONDS or sum(taken[1:]) > PATIENCE_SECONDS or len(taken) > SAMPLES:
            break
    return statistics.median(taken[1:] or taken)


def prepare(train: Path, lines: list[str], folder: Path, order: int, model: Path | None) -> Text:
    """Make the models. The large one has had a commit since its bulk load, so `compact` has work to do."""
    with train.open(encoding="utf-8") as file:
        first = [line.rstrip("\n") for line in itertools.islice(file, BATCH_LINES)]
    files = write_lines(folder / "held-out.txt", lines), write_lines(folder / "learnt.txt", first)
    if model:
        with streamlm.open(model) as given:
            given.backup(folder / "large.lm")
    for name, source in {"tiny": files[1], "other": files[0], "large": train}.items():
        with streamlm.open(folder / f"{name}.lm", write=True, order=order) as made:
            if not made.stats().lines:
                made.ingest(source)
            made.add(first[0])
    return Text(files[0], lines, files[1], folder / "other.lm", folder / "output")


@click.command()
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option("--order", default=5)
@click.option("--model", type=click.Path(exists=True, path_type=Path), help="A model of TRAIN, to copy and not build.")
@click.option("--only", multiple=True, metavar="NAME", help="The rows that start with this.")
@click.option("--skip", multiple=True, metavar="NAME", help="Leave out the rows that start with this.")
def commands(train: Path, test: Path, order: int, model: Path | None, only: tuple[str], skip: tuple[str]) -> None:
    """Each command's time on a model of 1,000 lines and on one of TRAIN. Text is 1,000 lines of TEST."""
    lines = read_lines(test)
    lines = [line[:200] for line in lines[:: max(len(lines) // BATCH_LINES, 1)][:BATCH_LINES]]
    with scratch() as folder, contextlib.ExitStack() as closing:
        text = prepare(train, lines, folder, order, model)
        asked = [questions(text, line) for line in lines if len(line.split()) > 3][:SAMPLES]
        tiny, large = (Subject(folder / f"{size}.lm", text, closing) for size in ("tiny", "large"))
        header("Command", *(f"{size}: {form}" for size in ("Tiny", "Large") for form in ("shell", "Python", "HTTP")))
        for name in asked[0]:
            if name.startswith(only or "") and not name.startswith(skip):
                samples = [each[name] for each in asked]
                command, comma, rest = name.partition(",")
                cells = *tiny.cells(samples, compiles=True), *large.cells(samples, compiles=False)
                row(f"`{command}`{comma}{rest}", *cells)
