import gzip
import math
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import streamlm
from reference import Reference, words_of
from support import add_as_runs, batches, lines, orders, prose, scratch_model

EXPORTABLE = ["kneser-ney", "witten-bell", "katz"]


def read_arpa(text):
    head, *sections, end = text.split("\n\n")
    table = {}
    for n, section in enumerate(sections, 1):
        title, *rows = section.split("\n")
        assert title == f"\\{n}-grams:" and f"ngram {n}={len(rows)}" in head.split("\n")
        for row in rows:
            log10, words, *backoff = row.split("\t")
            assert len(words.split()) == n and tuple(words.split()) not in table
            table[tuple(words.split())] = float(log10), float(*backoff or [0])
    assert end == "\\end\\\n"
    return table


def backed_off(table, ngram):
    return table[ngram][0] if ngram in table else table.get(ngram[:-1], (0, 0))[1] + backed_off(table, ngram[1:])


@given(batches, orders, st.lists(lines, max_size=4), st.sampled_from(EXPORTABLE))
def test_arpa_gives_the_models_own_scores(batches, order, questions, smoothing):
    learnt = [line for batch in batches for line in batch]
    assume(any(map(words_of, learnt)))
    with scratch_model(order=order) as model, tempfile.TemporaryDirectory() as folder:
        add_as_runs(model, batches)
        model.export(Path(folder, "m.arpa"), smoothing=smoothing)
        table = read_arpa(Path(folder, "m.arpa").read_bytes().decode())
        assert all(math.isfinite(log10 + backoff) for log10, backoff in table.values())
        for line in questions + learnt[:3]:
            tokens = ("<s>", *(word if (word,) in table else "<unk>" for word in words_of(line)), "</s>")
            expected = [backed_off(table, tokens[max(0, end - order) : end]) for end in range(2, len(tokens) + 1)]
            assert [row[0] for row in model.full_scores(line, smoothing=smoothing)] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("smoothing", ["mle", "laplace", "interpolate", "stupid-backoff"])
def test_an_estimator_without_a_backoff_form_writes_nothing(chat, tmp_path, smoothing):
    with pytest.raises(streamlm.UsageError, match="no exact back-off form"):
        chat.export(tmp_path / "m.arpa", smoothing=smoothing)
    assert not (tmp_path / "m.arpa").exists()


def test_counts_are_compressed_if_the_name_says_so(path, tmp_path):
    text = [*prose(3000), "x" * 100_000]
    with streamlm.open(path, write=True) as model:
        model.add(text)
        model.export(tmp_path / "counts.gz", "counts")
    rows = gzip.decompress((tmp_path / "counts.gz").read_bytes()).decode().splitlines()
    assert sorted(rows) == sorted(f"{' '.join(ngram)}\t{count}" for ngram, count in Reference(text, 5).counts.items())
