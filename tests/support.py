"""Text to test with, and ways to run and check the product."""

import contextlib
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import strategies as st

import streamlm
from streamlm.ingest import merging

COMMAND = [sys.executable, "-m", "streamlm"]

words = st.sampled_from(["a", "b", "c", "d", "é", "e\u0301", "long-enough-word", "<unk>", "<UNK>", "<s>", "</s>"])
lines = st.one_of(st.lists(words, max_size=9).map(" ".join), st.text(max_size=12))
batches = st.lists(st.lists(lines, max_size=8), min_size=1, max_size=6)
orders = st.integers(1, 6)
PROPER = ["kneser-ney", "witten-bell", "katz", "interpolate", "laplace", "add-k:0.01"]
ESTIMATORS = [*PROPER, "mle", "stupid-backoff", "stupid-backoff:0.7"]


def prose(count, seed=0, vocabulary=2000):
    """Lines with a long-tailed vocabulary and repeated phrases."""
    chance = random.Random(seed)
    result = []
    for _ in range(count):
        line, word = [], 0
        for _ in range(chance.randint(1, 20)):
            word = (word * 7 + 1) % 50 if chance.random() < 0.4 else int(vocabulary ** chance.random())
            line.append(f"w{word}")
        result.append(" ".join(line))
    return result


@contextlib.contextmanager
def scratch_model(**options):
    with tempfile.TemporaryDirectory() as folder, streamlm.open(Path(folder, "m.lm"), write=True, **options) as model:
        yield model


def add_as_runs(model, batches):
    """Add batches that stay in runs of their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, "due", lambda runs, bulk=False: ())
        for batch in batches:
            model.add(batch)


def assert_same(model, reference, sample=None):
    """The statistics, and the count and probability of every n-gram or of a sample."""
    model.check()
    stats = model.stats()
    assert (stats.lines, stats.tokens) == (len(reference.sequences), reference.tokens)
    assert (stats.vocabulary, stats.ngrams) == (len(reference.vocabulary), reference.ngrams)
    ngrams = list(reference.counts)
    for ngram in random.Random(0).sample(ngrams, sample) if sample else ngrams:
        assert model.count(" ".join(ngram)) == reference.counts[ngram]
        if ngram != ("<s>",):
            expected = reference.prob(ngram[-1], ngram[:-1])
            assert model.prob(ngram[-1], " ".join(ngram[:-1])) == pytest.approx(expected, rel=1e-10)


def run(*arguments, text="", **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=300, **options)


def rows(*arguments, text=""):
    done = run(*arguments, "--json", text=text)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def failure(*arguments, text="", **options):
    """The one line with which a command fails."""
    done = run(*arguments, text=text, **options)
    assert done.returncode > 0
    assert done.stdout == ""
    (message,) = (line for line in done.stderr.splitlines() if "compiling" not in line)
    return message


def python(code, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], text=True, **options)
