"""Textbook figures."""

import math

import pytest

import streamlm


def test_vocabulary_by_count(path, tmp_path):
    with streamlm.open(path, write=True) as model:
        model.add(["happy " * 5, "learning because " * 3, "i am i am ."])
        assert [row.word for row in model.vocab(top=3)] == ["happy", "because", "learning"]
        assert [row.word for row in model.vocab(count=3)] == ["because", "learning"]
        assert [(row.word, row.count) for row in model.vocab(min_count=4)] == [("happy", 5)]
        with model.restrict(tmp_path / "top.lm", top=3) as top:
            assert [unknown for _, _, unknown in top.full_scores("am i learning", eos=False)] == [True, True, False]


def test_more_unknown_words_flatter_perplexity(path, tmp_path):
    with streamlm.open(path, write=True, order=2) as model:
        model.add("i am happy because i am learning .")
        assert model.prob("am", "i", smoothing="mle") == 1
        assert model.prob("happy", "am", smoothing="mle") == model.prob("learning", "am", smoothing="mle") == 0.5
        assert model.perplexity("i am learning", eos=False, smoothing="mle") == pytest.approx(1.2599210498948732)
        with model.restrict(tmp_path / "top.lm", top=2) as top:
            assert top.prob("<unk>", "<unk>", smoothing="mle") == 0.5
            assert top.prob("i", "<unk>", smoothing="mle") == 0.25
            result = top.evaluate("i am learning", eos=False, smoothing="mle")
            assert (result.perplexity, result.oov_rate) == (1, 1 / 3)


def test_add_one(path):
    with streamlm.open(path, write=True, order=3) as model:
        model.add(["a b c"] * 2 + ["a b"] * 8)
        assert model.stats().vocabulary == 5
        assert model.prob("c", "a b", smoothing="laplace") == pytest.approx((2 + 1) / (10 + 5))
        assert model.prob("c", "c a", smoothing="laplace") == pytest.approx(0.2)


def test_stupid_backoff(path):
    with streamlm.open(path, write=True, order=3) as model:
        model.add("happy happy are you")
        assert model.prob("happy", smoothing="mle") == 0.4
        assert model.prob("happy", "are you", smoothing="stupid-backoff") == pytest.approx(0.064)


def test_interpolation(path):
    with streamlm.open(path, write=True, order=3) as model:
        # 112 tokens, 12 of them c. The last line makes that 68 of 170.
        model.add(["a b c"] * 3 + ["a b"] * 17 + ["b c"] * 9 + ["b"] * 11 + ["c " * 56 + "d"])
        assert [model.prob("c", context, smoothing="mle") for context in ("a b", "b", "")] == [0.15, 0.3, 0.4]
        assert model.prob("c", "a b", smoothing="interpolate:0.8,0.15,0.05") == pytest.approx(0.185)


TABLE = [
    ("<s>", "I", 1039, 24243, 0.0429, 0.01934),
    ("<s>", "Others", 17, 24243, 0.0007, 0.00033),
    ("I", "want", 46, 4131, 0.0111, 0.00140),
    ("Others", "want", 0, 4131, 0, 0.00003),
    ("want", "to", 101, 210, 0.4810, 0.00343),
    ("to", "go", 128, 9778, 0.0131, 0.00328),
    ("go", "to", 59, 383, 0.1540, 0.00201),
    ("to", "the", 1192, 9778, 0.1219, 0.03035),
    ("the", "beach", 14, 22244, 0.0006, 0.00029),
]


def test_a_bigram_table(path):
    inner = [word for first, second, count, *_ in TABLE[2:] for word in [first, second, "x"] * count]
    lines = ["I"] * 1039 + ["Others"] * 17
    for word, total in {row[0]: row[3] for row in TABLE[2:]}.items():
        inner += [word, "x"] * (total - inner.count(word) - lines.count(word))
    lines.append(" ".join(["x", *inner, *(f"x{number}" for number in range(29_534 - 10))]))
    with streamlm.open(path, write=True, order=2) as model:
        model.add(lines + ["x"] * (24_243 - len(lines)))
        assert model.stats().vocabulary == 29_534
        for first, second, count, total, mle, laplace in TABLE:
            assert (model.count(f"{first} {second}"), model.count(first)) == (count, total)
            assert round(model.prob(second, first, smoothing="mle"), 4) == mle
            assert round(model.prob(second, first, smoothing="laplace"), 5) == laplace
        assert f"{10 ** model.score('I want to go to the beach', eos=False, smoothing='mle'):.2e}" == "3.55e-11"
        sensible, jumbled = "Others want to go to the beach", "Others the beach go to want to"
        assert model.score(sensible, eos=False, smoothing="mle") == -math.inf
        assert [row.text for row in model.rank([jumbled, sensible], smoothing="laplace")] == [sensible, jumbled]
