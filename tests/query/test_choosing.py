from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import streamlm
from reference import Reference
from support import ESTIMATORS, add_as_runs, batches, orders, prose, scratch_model


def brute_force(model, vocabulary, text, k, prefix, smoothing):
    words = [
        word for word in vocabulary if word != "<unk>" and word.startswith(prefix) and (word != "</s>" or not prefix)
    ]
    rated = sorted((-model.prob(word, f"<s> {text}", smoothing=smoothing), word) for word in words)
    return [streamlm.Prediction(word, -negated) for negated, word in rated if negated][:k]


@given(
    batches,
    orders,
    st.lists(st.sampled_from(["a", "b", "zebra"]), max_size=4).map(" ".join),
    st.integers(1, 8),
    st.sampled_from(["", "", "a", "long-enough", "long-enoughs", "<", "é"]),
)
def test_predict_equals_a_brute_force_ranking(batches, order, text, k, prefix):
    reference = Reference([line for batch in batches for line in batch], order)
    assume(reference.sequences)
    with scratch_model(order=order) as model:
        add_as_runs(model, batches)
        for smoothing in ESTIMATORS:
            expected = brute_force(model, reference.vocabulary, text, k, prefix, smoothing)
            assert model.predict(text, k, prefix=prefix, smoothing=smoothing) == expected


@pytest.mark.parametrize("smoothing", ESTIMATORS)
def test_predict_in_wide_contexts_across_runs(path, smoothing):
    text = prose(4000, vocabulary=1500) + [f"id x{number}" for number in range(1500)]
    vocabulary = Reference(text, 1).vocabulary
    with streamlm.open(path, write=True, order=3) as model:
        add_as_runs(model, [text[::2], text[1::4], text[3::4]])
        for typed, prefix in [
            ("", ""),
            ("w1", ""),
            ("w1 w8", ""),
            ("w900 w2", ""),
            ("zebra", ""),
            ("id", ""),
            ("w1", "w1"),
            ("", "x"),
            ("id", "x"),
            ("w900 w2", "w"),
            ("w1 w8", "w"),
        ]:
            expected = brute_force(model, vocabulary, typed, 300, prefix, smoothing)
            for k in (1, 10, 60, 300):
                assert model.predict(typed, k, prefix=prefix, smoothing=smoothing) == expected[:k]


@pytest.mark.parametrize(("smoothing", "temperature"), [("kneser-ney", 1), ("interpolate", 0.5), ("katz", 2)])
def test_generate_draws_from_the_distribution(chat, smoothing, temperature):
    weights = {row.word: row.prob ** (1 / temperature) for row in chat.predict("I want to", 99, smoothing=smoothing)}
    lines = chat.generate("I want to", 2000, seed=1, temperature=temperature, max_tokens=1, smoothing=smoothing)
    drawn = Counter((*line.split(), "</s>")[3] for line in lines)
    for word, weight in weights.items():
        assert drawn[word] / 2000 == pytest.approx(weight / sum(weights.values()), abs=0.03)


@pytest.mark.parametrize("temperature", [0.6, 1, 2])
@pytest.mark.parametrize("smoothing", ["kneser-ney", "katz", "laplace", "interpolate"])
def test_generate_gives_rare_followers_and_other_words_their_chance(path, smoothing, temperature):
    text = prose(300, vocabulary=150) + [f"id w{number % 90}" for number in range(130)] + ["id w95"] * 5
    with streamlm.open(path, write=True, order=3) as model:
        model.add(text)
        ranked = model.predict("id", 999, smoothing=smoothing)
        lines = model.generate("id", 1500, seed=1, temperature=temperature, max_tokens=1, smoothing=smoothing)
    drawn = Counter((*line.split(), "</s>")[1] for line in lines)
    expected = np.cumsum([row.prob ** (1 / temperature) for row in ranked])
    # Kolmogorov and Smirnov's bound, which a right sampler passes 999 times in 1,000.
    assert np.abs(np.cumsum([drawn[row.word] for row in ranked]) / 1500 - expected / expected[-1]).max() < 0.05


def test_generate_at_no_temperature_draws_all_that_tie(path):
    with streamlm.open(path, write=True) as model:
        model.add([f"id x{number}" for number in range(40)])
        drawn = model.generate("id", 300, seed=0, temperature=0, smoothing="mle")
    assert set(drawn) == {f"id x{number}" for number in range(40)}


def test_generate_depends_on_the_seed_and_not_on_batching(path):
    text = prose(300)
    with streamlm.open(path, write=True) as model, scratch_model() as other:
        model.add(text)
        add_as_runs(other, [text[200:], text[:200]])
        assert model.generate(n=5, seed=3) == other.generate(n=5, seed=3) != model.generate(n=5, seed=4)


@pytest.mark.parametrize("smoothing", ESTIMATORS)
def test_an_unseen_prompt_goes_on_and_stops(chat, smoothing):
    for line in chat.generate("zebras want", 20, seed=0, max_tokens=6, smoothing=smoothing):
        assert line.startswith("zebras want") and "<" not in line and len(line.split()) <= 8
    assert chat.generate("zebras want", temperature=0, max_tokens=2, smoothing=smoothing) == ["zebras want to go"]


@given(batches, st.integers(1, 3), st.integers(1, 6), st.sampled_from([(), ("a",), ("<s>",), ("a", "b"), ("zebra",)]))
def test_lists_are_by_count_and_then_by_text(batches, length, k, context):
    assume(len(context) < length)
    counts = Reference([line for batch in batches for line in batch], 3).counts
    listed = sorted((-count, " ".join(ngram), ngram) for ngram, count in counts.items())
    with scratch_model(order=3) as model:
        add_as_runs(model, batches)
        expected = [
            (text, -c) for c, text, ngram in listed if len(ngram) == length and ngram[: len(context)] == context
        ]
        assert [(row.ngram, row.count) for row in model.ngrams(length, k, context=list(context))] == expected[:k]
        expected = [(text, -c) for c, text, ngram in listed if len(ngram) == 1 and text not in ("<s>", "</s>", "<unk>")]
        assert [(row.word, row.count) for row in model.vocab(k)] == expected[:k]


@pytest.mark.parametrize("k", [1, 30, 1500])
def test_a_long_walk_skips_only_what_is_too_rare(path, k):
    text = prose(3000, vocabulary=300)
    counts = Reference(text, 3).counts
    listed = sorted((-count, " ".join(ngram)) for ngram, count in counts.items() if len(ngram) == 3)
    assert len(listed) > 10_000
    with streamlm.open(path, write=True, order=3) as model:
        add_as_runs(model, [text[::2], text[1::2]])
        assert [(-row.count, row.ngram) for row in model.ngrams(3, k)] == listed[:k]


def test_filter_keeps_lines_within_the_bounds(chat):
    lines = ["I want to go", "go to want I", "you want to stay"]
    low, high, middle = map(chat.perplexity, lines)
    assert low < middle < high
    assert list(chat.filter(lines, max_perplexity=middle)) == [lines[0], lines[2]]
    assert list(chat.filter(lines, min_perplexity=middle)) == lines[1:]


def test_a_space_can_be_completed_where_it_is_a_token(path):
    with streamlm.open(path, write=True, tokenizer="chars") as model:
        model.add("a b")
        assert [row.word for row in model.predict("a", prefix=" ")] == [" "]
