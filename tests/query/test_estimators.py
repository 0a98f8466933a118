import math

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import streamlm
from reference import Reference
from support import ESTIMATORS, PROPER, add_as_runs, batches, orders, prose, scratch_model

contexts = st.lists(st.sampled_from(["a", "b", "c", "<unk>", "<s>", "</s>", "zebra"]), max_size=7)


def distribution(model, vocabulary, context, smoothing):
    return [model.prob(word, " ".join(context), smoothing=smoothing) for word in vocabulary]


def assert_valid(model, reference, contexts):
    for smoothing in ESTIMATORS:
        for context in contexts:
            found = distribution(model, reference.vocabulary, context, smoothing)
            expected = [reference.prob(word, context, smoothing) for word in reference.vocabulary]
            assert found == pytest.approx(expected, rel=1e-9, abs=0), (smoothing, context)
            if smoothing in PROPER or (smoothing == "mle" and any(found)):
                assert math.fsum(found) == pytest.approx(1, abs=1e-9)
            assert smoothing == "mle" or min(found) > 0


@given(batches, orders, contexts, st.data())
def test_every_estimator_equals_the_reference_and_sums_to_one(batches, order, context, data):
    reference = Reference([line for batch in batches for line in batch], order)
    assume(reference.sequences)
    with scratch_model(order=order) as model:
        add_as_runs(model, batches)
        assert_valid(model, reference, [context, data.draw(st.sampled_from(sorted(reference.counts)))])


def test_wide_contexts_and_good_turing_discounts(path):
    text = prose(2500, vocabulary=400)
    reference = Reference(text, 3)
    assert all(reference.good_turing[1:])
    with streamlm.open(path, write=True, order=3) as model:
        add_as_runs(model, [text[:2000], text[2000:2400], text[2400:]])
        assert_valid(model, reference, [(), ("<s>",), ("w1",), ("w1", "w8"), ("w399", "w2"), ("<s>", "w1")])


@pytest.mark.parametrize(
    ("text", "order"),
    [
        pytest.param(["pump starts", "pump stops", "fan starts"], 3, id="too little for discounts"),
        pytest.param(["pump starts now", "fan stops now"] * 50, 3, id="no singletons"),
        pytest.param(["a a", "a b", "a <unk>", "b a"] * 7, 2, id="every word follows one context"),
        pytest.param(["a b c", "b"], 1, id="order 1"),
        pytest.param(["a b c", "b", "a b c d e f g h i j k l"], 10, id="order 10"),
    ],
)
def test_awkward_texts(path, text, order):
    reference = Reference(text, order)
    first = text[0].split()
    with streamlm.open(path, write=True, order=order) as model:
        model.add(text)
        assert_valid(model, reference, [(), first[:1], ["<s>", *first], first[::-1], ["zebra"], first * 9])


def test_discounts_that_turn_negative_part_way(path):
    text = ["a p b b q q c c c", " ".join("123456789" * 3), " ".join("ABCDEFGHIJ" * 2)]
    fallbacks = []
    with streamlm.open(path, write=True, order=1) as model:
        for learnt, line in enumerate(text, 1):
            model.add(line)
            assert_valid(model, Reference(text[:learnt], 1), [()])
            fallbacks.append(model.stats().discounts[0].fallback)
    assert fallbacks == [False, True, False]


@pytest.mark.parametrize(
    "smoothing",
    ["good-turing", "add-k:-1", "add-k", "add-k:nan", "interpolate:0.5,0.4,0.3", "interpolate:1", "mle:2", "add-k:x"],
)
def test_a_wrong_estimator_lists_the_valid_forms(chat, smoothing):
    with pytest.raises(streamlm.UsageError, match=r"^cannot smooth with .*kneser-ney, witten-bell.* or mle$"):
        chat.score("I want", smoothing=smoothing)


@pytest.mark.parametrize("smoothing", PROPER)
@pytest.mark.parametrize("text", [["a b", "a c"], ["a b", "a <unk>", "b <unk> c"]])
def test_a_padded_vocabulary_still_sums_to_one(path, smoothing, text):
    def probability(word):
        return 1 / model.perplexity(word, eos=False, smoothing=smoothing, vocabulary_size=1000)

    with streamlm.open(path, write=True, order=2) as model:
        model.add(text)
        end = model.evaluate("a", smoothing=smoothing, vocabulary_size=1000).log10 - math.log10(probability("a"))
        after_a = [
            10 ** model.evaluate(f"a {word}", eos=False, smoothing=smoothing, vocabulary_size=1000).log10
            / probability("a")
            for word in ("a", "b", "c", "zebra")
        ]
        assert 10**end + sum(after_a[:3]) + 996 * after_a[3] == pytest.approx(1)
        with pytest.raises(streamlm.UsageError, match="already 5"):
            model.perplexity("a", vocabulary_size=4)


def test_tune_finds_the_best_parameters(path):
    held_out = prose(300, seed=1)
    with streamlm.open(path, write=True, order=3) as model:
        model.add(prose(1500))
        rows = model.tune(iter(held_out))
        assert [row.perplexity for row in rows] == sorted(
            model.perplexity(held_out, smoothing=r.smoothing) for r in rows
        )
        best = {row.smoothing.partition(":")[0]: row for row in rows}
        assert set(best) == {"kneser-ney", "witten-bell", "katz", "interpolate", "laplace", "add-k", "mle"}
        k = float(best["add-k"].smoothing[6:])
        assert all(
            model.perplexity(held_out, smoothing=f"add-k:{k * f}") > best["add-k"].perplexity for f in (0.8, 1.25)
        )
        weights = [float(weight) for weight in best["interpolate"].smoothing[12:].split(",")]
        for giver in range(4):
            for taker in set(range(4)) - {giver}:
                moved = list(weights)
                moved[giver], moved[taker] = weights[giver] * 0.8, weights[taker] + weights[giver] * 0.2
                other = model.perplexity(held_out, smoothing="interpolate:" + ",".join(map(str, moved)))
                assert other > best["interpolate"].perplexity
