import math
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import streamlm
from reference import Reference
from streamlm.threads import cores
from support import add_as_runs, prose, scratch_model


def test_kneser_ney_by_hand(path):
    with streamlm.open(path, write=True, order=2) as model:
        model.add(["pump starts", "pump stops", "fan starts"])
        assert all(discounts.fallback for discounts in model.stats().discounts)
        # Words before each word: pump 1, fan 1, stops 1, starts 2, </s> 2. V is 6.
        unigram = (2 - 1) / 7 + (3 * 0.5 + 2 * 1) / 7 / 6
        assert model.prob("starts") == pytest.approx(unigram)
        assert model.prob("starts", "pump") == pytest.approx((1 - 0.5) / 2 + 2 * 0.5 / 2 * unigram)


def test_the_interfaces_agree_and_match_the_reference(path):
    text, questions = prose(1500), [*prose(3000, seed=1), "", " ".join(prose(60, seed=2))]
    reference = Reference(text, 5)
    with streamlm.open(path, write=True) as model:
        model.add(text)
        assert not any(discounts.fallback for discounts in model.stats().discounts)
        scores = model.score_many(iter(questions))
        assert scores.tolist() == [model.score(line) for line in questions]
        assert scores.tolist() == [row.log10 for rows in model.score_blocks(questions) for row in rows]
        for line, score in list(zip(questions, scores, strict=True))[-12:]:
            assert score == pytest.approx(sum(map(math.log10, reference.token_probs(line))))
        tokens = sum(len(line.split()) + 1 for line in questions if line)
        assert model.perplexity(questions) == pytest.approx(10 ** -((scores.sum() - model.score("")) / tokens))


def test_full_scores_give_the_matched_length_and_unknown_words(chat):
    assert [row[1:] for row in chat.full_scores("I want to fly home")] == [
        (2, False),
        (3, False),
        (3, False),
        (1, True),
        (1, False),
        (2, False),
    ]


def test_line_ends_can_be_left_off(chat):
    bare = math.log10(chat.prob("want") * chat.prob("to", "want"))
    assert chat.score("want to", bos=False, eos=False) == pytest.approx(bare)
    assert chat.score("want to", bos=False) == pytest.approx(bare + math.log10(chat.prob("</s>", "want to")))
    assert chat.score("<s> want to </s>") == chat.score("want to") == chat.score("<s> want to </s>", False, False)


def test_perplexity_on_known_words_leaves_the_unknown_out(chat):
    scores = chat.full_scores("I want zebras")
    result = chat.evaluate("I want zebras")
    assert (result.tokens, result.oov) == (4, 1)
    assert result.perplexity_known == pytest.approx(10 ** -(sum(s for s, _, unknown in scores if not unknown) / 3))


@pytest.mark.parametrize("blank", ["", " \n"])
def test_one_blank_string_has_the_perplexity_of_its_end_as_in_kenlm(chat, blank):
    assert chat.perplexity(blank) == pytest.approx(1 / chat.prob("</s>", "<s>"))
    assert chat.perplexity([blank, "I want"]) == chat.perplexity("I want")
    with pytest.raises(streamlm.InputError, match="only blank lines"):
        chat.perplexity([blank])


def test_a_line_of_100000_words_has_a_finite_score(chat):
    assert chat.score("go " * 100_000, False, False) == pytest.approx(
        math.log10(chat.prob("go")) + 99_999 * math.log10(chat.prob("go", "go"))
    )


def test_membership(chat):
    assert [word in chat for word in ("want", "</s>", "<s>", "zebra", "<unk>", "want to")] == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    "question",
    [
        lambda model: model.count("I want to go"),
        lambda model: model.count(""),
        lambda model: model.prob("to go"),
        lambda model: model.perplexity(["", " "]),
        lambda model: model.score(b"bytes"),
        lambda model: model.score_many(7),
        lambda model: model.score("I", "mle"),
        lambda model: model.score("I", smoothing=["mle"]),
        lambda model: model.perplexity("I", vocabulary_size="x"),
        lambda model: model.predict(k=None),
        lambda model: model.generate(temperature=None),
        lambda model: model.filter(["I"], max_perplexity=None),
        lambda model: model.rank(None),
        lambda model: model.export(None),
        lambda model: model.backup(None),
        lambda model: model.merge([model]),
        lambda model: model.ingest("-", colour="red"),
    ],
)
def test_a_question_without_an_answer_is_an_error(chat, question):
    with pytest.raises(streamlm.Error):
        question(chat)


def test_long_lines_get_the_same_answers_alone_and_shared_among_blocks(chat):
    lines = [" ".join(["I want to go"] * repeats) for repeats in (1, 300, 400, 9000, 2, 20_000)]
    alone = [chat.score(line) for line in lines]
    assert chat.score_many(lines).tolist() == alone
    assert [row.log10 for rows in chat.score_blocks(lines) for row in rows] == alone
    assert [sum(log10 for log10, _, _ in chat.full_scores(line)) for line in lines] == pytest.approx(alone)
    assert chat.prob("to", lines[3] + " I want") == chat.prob("to", lines[0] + " I want")


@pytest.mark.parametrize("place", [0, 3000, 50_000, 99_999])
def test_a_bad_line_anywhere_in_a_long_list_is_an_error(chat, place):
    lines = ["I want to go"] * 100_000
    lines[place] = None
    with pytest.raises(streamlm.UsageError, match="NoneType"):
        chat.score_many(lines)


def test_the_perplexity_of_a_long_list_takes_no_memory_for_each_line(chat):
    lines = ["I want"] * 1_000_000
    chat.perplexity(lines)
    tracemalloc.start()
    try:
        assert chat.perplexity(lines) == pytest.approx(chat.perplexity(lines[0]))
        assert tracemalloc.get_traced_memory()[1] < cores() * 2_000_000
    finally:
        tracemalloc.stop()


def test_one_line_at_a_time_from_many_threads(path):
    text = [*prose(300), "a\nb", "w1 " * 4000]
    with streamlm.open(path, write=True) as model, ThreadPoolExecutor(4) as pool:
        model.add(prose(500, seed=1))
        assert list(pool.map(model.score, text * 20)) == model.score_many(text * 20).tolist()


def test_remembered_words_are_those_of_the_model_and_commit_asked(twins):
    """Words that start alike, share a hash, or are too long to be remembered."""
    words = [*twins[0], "abcdefgh", "abcdefghi", "abcdefghijklmno", "abcdefghijklmnop", "abcdefghijklmnoq", "a"]
    chance = random.Random(0)
    with scratch_model(order=3) as one, scratch_model(order=3) as other:
        learnt = {one: [], other: []}
        for step in range(2, 14):
            for model, text in learnt.items():
                text.append(" ".join(chance.choices(words[:step], k=6)))
                add_as_runs(model, [text[-1:]])
            line = " ".join(chance.choices(words, k=100))
            for model, text in [*learnt.items()] * 2:
                expected = sum(map(math.log10, Reference(text, 3).token_probs(line)))
                assert model.score(line) == pytest.approx(expected, rel=1e-10)
